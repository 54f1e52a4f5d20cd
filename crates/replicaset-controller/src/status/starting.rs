//! What a ReplicaSet tells its fleet about clusters that are starting: that they are loading, have no room, or fail.

use jiff::Timestamp;
use ray_api::conditions::{Cause, REPLICA_FAILURE};
use ray_api::repair::Repair;
use ray_api::replica_set::ReplicaSetStatus;
use ray_api::rollout::{IMAGE_PULL, QUOTA_EXCEEDED, UnplacedReason};
use reconcile_kit::conditions::{self, after};
use reconcile_kit::{Plan, summarise};

use crate::assess::{Assessment, Phase, evidence, is_quota_refusal, model_server_timeout, pod_that_cannot_pull};
use crate::model::ReplicaSet;

/// For the `ClustersLoading` condition, which stops the fleet's progress deadline.
pub(super) fn loading(
    clusters: &[&Assessment],
    repair: &Repair,
    now: Timestamp,
    plan: &mut Plan<ReplicaSetStatus>,
) -> Option<Cause> {
    let names = summarise(clusters.iter().filter(|it| is_within_startup_probe(it)).map(|it| it.name()));
    if !names.is_empty() {
        return Some(Cause::new("WithinStartupProbe", format!("a container is within its startup probe in {names}")));
    }
    let mut waiting = Vec::new();
    for assessed in clusters {
        let Some(since) = waits_for_server_since(assessed) else { continue };
        let deadline = after(since, model_server_timeout(repair));
        if now < deadline {
            plan.wake_at(deadline);
            waiting.push(assessed.name());
        }
    }
    if waiting.is_empty() {
        return None;
    }
    Some(Cause::new("AwaitingEngine", format!("the model server has not answered yet in {}", summarise(waiting))))
}

fn is_within_startup_probe(assessed: &Assessment) -> bool {
    let cluster = &assessed.cluster;
    !assessed.pods_keep_failing() && cluster.live_pods().any(|pod| pod.state.loading && !cluster.is_crash_looping(pod))
}

fn waits_for_server_since(assessed: &Assessment) -> Option<Timestamp> {
    let cluster = &assessed.cluster;
    if assessed.pods_keep_failing() || cluster.live_pods().any(|pod| cluster.is_crash_looping(pod)) {
        return None;
    }
    if assessed.server.awaited_since.is_some() {
        return assessed.server.awaited_since;
    }
    // A head's own readiness probe, or an init container that fetches the weights, keeps its pod unready meanwhile.
    let is_ordinary_start = assessed.is_coming_up() && assessed.why_unready().is_some_and(Cause::is_routine);
    if assessed.server.not_answering.is_none() || !is_ordinary_start || !cluster.is_scheduled() {
        return None;
    }
    cluster.live_pods().map(|pod| pod.state.scheduled.unwrap_or(pod.meta.created)).max()
}

/// The clusters that have no room.
pub(super) struct Unplaced {
    pub(super) count: usize,
    /// For the `ClustersUnplaced` condition.
    pub(super) cause: Option<Cause>,
}

/// `missing` clusters have not been created. They count if a quota has refused them.
pub(super) fn unplaced(set: &ReplicaSet, clusters: &[&Assessment], missing: usize) -> Unplaced {
    let blocked: Vec<_> = clusters.iter().filter_map(|it| Some((it, it.scheduling_blocker()?))).collect();
    // They share a template, so the one of which most is known speaks for all.
    let best_known = blocked.iter().min_by_key(|(assessed, blocker)| {
        let fits_no_node = blocker.reason == UnplacedReason::Unschedulable;
        (!fits_no_node, assessed.gave_way(), blocker.reason == UnplacedReason::AwaitingScheduler)
    });
    let cause = best_known.map(|(assessed, blocker)| about(assessed, blocker.reason.as_str(), &blocker.message));
    let mut unplaced = Unplaced { count: blocked.len(), cause };
    if missing > 0
        && let Some(refusal) = conditions::holding(&set.status.conditions, REPLICA_FAILURE)
        && is_quota_refusal(&refusal.message)
    {
        unplaced.count = unplaced.count.saturating_add(missing);
        unplaced.cause.get_or_insert(Cause::new(QUOTA_EXCEEDED, &refusal.message));
    }
    unplaced
}

/// For the `ClustersFailing` condition, on which a fleet rolls back.
pub(super) fn failing(clusters: &[&Assessment]) -> Option<Cause> {
    let starting = || clusters.iter().filter(|it| it.is_coming_up() && !it.cluster.object.on_hold);
    for assessed in starting() {
        if let Some(message) = crash_loop(assessed) {
            return Some(about(assessed, "CrashLoopBackOff", &message));
        }
    }
    starting().find_map(|it| Some(about(it, IMAGE_PULL, &evidence(pod_that_cannot_pull(&it.cluster)?))))
}

/// A head may crash for want of its workers, so the crashes of an unscheduled cluster do not count.
fn crash_loop(assessed: &Assessment) -> Option<String> {
    let Phase::Starting(cause) = &assessed.phase else { return None };
    let cluster = &assessed.cluster;
    if let Some(pod) = cluster.live_pods().find(|pod| cluster.is_crash_looping(pod) && !pod.state.is_ready()) {
        return Some(evidence(pod));
    }
    if assessed.pods_keep_failing() { Some(cause.message.clone()) } else { None }
}

/// A cause whose message begins with the cluster's name.
pub(super) fn about(assessed: &Assessment, reason: &str, message: &str) -> Cause {
    Cause::new(reason, format!("cluster {}: {message}", assessed.name()))
}
