//! What each cluster's state comes to. A cluster is assessed once in a reconcile, and every decision reads the result.

mod crash_loop;
mod evidence;
mod first_answer;
mod health;
mod model_server;
mod pod_health;
mod queue;
mod readiness;
mod scheduler_messages;
mod scheduling;

use jiff::Timestamp;
use ray_api::conditions::Cause;
use ray_api::ready::{Readiness, Severity};
use ray_api::repair::{Health, Policy, Repair};
use ray_api::rollout::UnplacedReason;
use reconcile_kit::conditions::after;

pub(crate) use self::crash_loop::crashing_pod;
pub(crate) use self::evidence::evidence;
pub(crate) use self::health::{Broken, HealthAssessment, model_server_timeout};
pub(crate) use self::model_server::{ModelServer, ServerSettings};
pub(crate) use self::scheduler_messages::{
    Shortage, is_quota_refusal, is_server_error, mentions_cordoned_nodes, quota_refusal, shortage,
    waits_for_quota_in_use,
};
pub(crate) use self::scheduling::{SchedulingBlocker, pod_that_cannot_pull};
use crate::model::ClusterState;

/// Where a cluster is in its life. Whether it is also broken is a separate question: a broken cluster goes on serving
/// under `repair.policy: None`, and a starting one is broken once it has exceeded `repair.startupSeconds`.
pub(crate) enum Phase {
    /// Its user has suspended it.
    Suspended(Cause),
    /// Kueue keeps it suspended until there is quota for it.
    Queued(Cause, UnplacedReason),
    /// We have suspended it, so that another cluster can be scheduled.
    GaveWay(Cause),
    /// It has never been ready, and cannot get all its pods onto nodes.
    Unscheduled(Cause, SchedulingBlocker),
    /// It has never been ready, and is on its way up.
    Starting(Cause),
    /// All its pods are ready, and its model server has answered.
    Ready { since: Timestamp },
    /// It has been ready, and no longer is.
    Degraded(Cause),
}

/// One cluster, and all that has been concluded about it.
pub(crate) struct Assessment {
    pub(crate) cluster: ClusterState,
    pub(crate) phase: Phase,
    pub(crate) server: ModelServer,
    /// None for a cluster that is never repaired.
    pub(crate) health: Option<HealthAssessment>,
    /// Whether it would be ready, had its model server not stalled.
    pub(crate) is_only_stalled: bool,
}

/// What the health of one ReplicaSet's clusters is judged by.
#[derive(Clone, Copy)]
pub(crate) struct RepairSettings {
    pub(crate) repair: Repair,
    pub(crate) revision_has_served: bool,
    pub(crate) replaces_first: bool,
}

/// Judges the pods, then the model server, and then the cluster's health. Each of the last two is left out without its
/// settings.
pub(crate) fn assess(
    cluster: &ClusterState,
    server: Option<&ServerSettings<'_>>,
    settings: Option<RepairSettings>,
    now: Timestamp,
) -> Assessment {
    let of_pods = readiness::of_pods(cluster);
    let server = server.map(|settings| model_server::assess(cluster, &of_pods, settings, now)).unwrap_or_default();
    let with_server = server.apply_to(of_pods);
    let blocker = scheduling::blocker(cluster);
    let health = settings.map(|RepairSettings { repair, revision_has_served, replaces_first }| {
        let (readiness, is_unscheduled) = (&with_server, blocker.is_some());
        let inputs =
            health::Inputs { cluster, readiness, server: &server, is_unscheduled, revision_has_served, replaces_first };
        health::assess(&inputs, &repair, now)
    });
    let is_only_stalled = with_server.is_ok() && server.stall.is_some();
    let readiness = match settings.zip(health.as_ref()) {
        Some((settings, health)) => with_health(with_server, health, settings.repair.policy),
        None => with_server,
    };
    Assessment { phase: phase(cluster, readiness, blocker), cluster: cluster.clone(), server, health, is_only_stalled }
}

fn with_health(readiness: Readiness, health: &HealthAssessment, policy: Policy) -> Readiness {
    match (readiness, &health.broken) {
        // Each new pod would otherwise look like an ordinary start.
        (Err(cause), _) if health.pods_keep_failing() && Severity::of(&cause) != Severity::Trouble => {
            Err(Cause::new("CrashLoopBackOff", format!("its pods keep failing; {}", health.record.evidence)))
        }
        // A cluster that is about to be replaced must not count as available.
        (Ok(_), Some(broken)) if policy == Policy::Replace => Err(broken.cause.clone()),
        (readiness, _) => readiness,
    }
}

fn phase(cluster: &ClusterState, readiness: Readiness, blocker: Option<SchedulingBlocker>) -> Phase {
    let cause = match readiness {
        Ok(since) => return Phase::Ready { since },
        Err(cause) => cause,
    };
    if let Some(SchedulingBlocker { reason, message }) = queue::blocker(cluster) {
        return Phase::Queued(Cause::new(reason.as_str(), message), reason);
    }
    if cluster.object.suspended && !cluster.object.is_remote {
        return if cluster.object.gave_way_to.is_some() { Phase::GaveWay(cause) } else { Phase::Suspended(cause) };
    }
    if cluster.has_been_ready() {
        return Phase::Degraded(cause);
    }
    match blocker {
        Some(blocker) => Phase::Unscheduled(cause, blocker),
        None => Phase::Starting(cause),
    }
}

impl Assessment {
    pub(crate) fn name(&self) -> &str {
        self.cluster.name()
    }

    /// A cause whose message begins with the cluster's name.
    pub(crate) fn about(&self, reason: &str, message: &str) -> Cause {
        Cause::new(reason, format!("cluster {}: {message}", self.name()))
    }

    pub(crate) fn is_ready(&self) -> bool {
        matches!(self.phase, Phase::Ready { .. })
    }

    pub(crate) fn is_draining(&self) -> bool {
        self.cluster.object.draining_since.is_some()
    }

    pub(crate) fn why_unready(&self) -> Option<&Cause> {
        match &self.phase {
            Phase::Ready { .. } => None,
            Phase::Suspended(cause)
            | Phase::Queued(cause, _)
            | Phase::GaveWay(cause)
            | Phase::Unscheduled(cause, _)
            | Phase::Starting(cause)
            | Phase::Degraded(cause) => Some(cause),
        }
    }

    /// When it is or will be available, if it is ready.
    pub(crate) fn available_at(&self, min_ready_seconds: i32) -> Option<Timestamp> {
        let Phase::Ready { since } = self.phase else { return None };
        // A node's clock may be ahead of ours.
        Some(if min_ready_seconds > 0 { after(since, min_ready_seconds.into()) } else { Timestamp::MIN })
    }

    /// Whether it is on its way up for the first time, with or without nodes.
    pub(crate) fn is_coming_up(&self) -> bool {
        matches!(self.phase, Phase::Unscheduled(..) | Phase::Starting(_))
    }

    pub(crate) fn is_queued(&self) -> bool {
        matches!(self.phase, Phase::Queued(..))
    }

    pub(crate) fn is_untried_by_kueue(&self) -> bool {
        self.cluster.workload.as_ref().is_some_and(|workload| workload.has_no_pending_reason())
    }

    pub(crate) fn gave_way(&self) -> bool {
        matches!(self.phase, Phase::GaveWay(_))
    }

    /// Why it has no nodes. A cluster that gave way did so for lack of room.
    pub(crate) fn scheduling_blocker(&self) -> Option<SchedulingBlocker> {
        match &self.phase {
            Phase::Unscheduled(_, blocker) => Some(blocker.clone()),
            Phase::Queued(cause, reason) => Some(SchedulingBlocker::new(*reason, &cause.message)),
            Phase::GaveWay(cause) => {
                Some(SchedulingBlocker::new(UnplacedReason::InsufficientResources, &cause.message))
            }
            _ => None,
        }
    }

    /// Its health record as of this reconcile, or the stored one if it is never repaired.
    pub(crate) fn health_record(&self) -> &Health {
        self.health.as_ref().map_or(&self.cluster.stored_health, |health| &health.record)
    }

    pub(crate) fn broken(&self) -> Option<&Broken> {
        self.health.as_ref()?.broken.as_ref()
    }

    /// Whether its pods keep failing and being replaced, which leaves no restart count.
    pub(crate) fn pods_keep_failing(&self) -> bool {
        self.health.as_ref().is_some_and(HealthAssessment::pods_keep_failing)
    }
}
