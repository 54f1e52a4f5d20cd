//! In a cluster that has been ready and no longer is: telling a faulty pod from one that is on its way back up.

use jiff::Timestamp;
use ray_api::conditions::Cause;
use ray_api::pod::{Phase, Role};
use ray_api::ready::{HEAD_NOT_FOUND, Needs, TERMINATING, WORKERS_MISSING};
use ray_api::repair::Health;
use reconcile_kit::Cached;
use reconcile_kit::conditions::after;

use super::crash_loop::is_down;
use super::evidence::evidence;
use super::model_server::ModelServer;
use crate::model::{ClusterState, Pod, RESTART_LIMIT, crashes_since};

/// From best to worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum PodHealth {
    Ready,
    /// It is pulling its image, running init containers, or within its startup probe.
    Starting,
    /// It is running, is past its startup, and fails its readiness probe.
    Unready,
    Faulty,
}

pub(super) struct PodEvaluator<'a> {
    pub(super) now: Timestamp,
    /// It has the restart counts from when the cluster stopped being ready, and the pods that have failed since.
    pub(super) record: &'a Health,
    pub(super) server: &'a ModelServer,
    /// The seconds for which a pod may be Pending.
    pub(super) pending_timeout: i64,
}

impl PodEvaluator<'_> {
    /// What is wrong with the head, or else with the first group that has too few acceptable pods.
    pub(super) fn first_fault(&self, cluster: &ClusterState, needs: &Needs) -> Option<Cause> {
        // The other pods cannot be ready while the model loads, or while there is no head to join.
        let holds_up_others = |pod: &Cached<Pod>| {
            self.health(pod) == PodHealth::Starting && (pod.state.loading || pod.role == Role::Head)
        };
        let acceptable =
            if cluster.pods.iter().any(holds_up_others) { PodHealth::Unready } else { PodHealth::Starting };

        let workers = needs.groups().map(|(group, needed)| (Role::Worker(group.into()), needed));
        for (role, needed) in std::iter::once((Role::Head, 1)).chain(workers) {
            let pods = cluster.pods.iter().filter(|pod| pod.role == role);
            let (good, bad): (Vec<_>, Vec<_>) = pods.partition(|pod| self.health(pod) <= acceptable);
            if good.len() >= needed {
                continue;
            }
            if let Some(worst) = bad.into_iter().max_by_key(|pod| self.health(pod)) {
                return Some(Cause::new(self.reason(worst), evidence(worst)));
            }
            return Some(match role {
                Role::Worker(group) => Cause::new(WORKERS_MISSING, format!("a pod of group {group} is missing")),
                _ => Cause::new(HEAD_NOT_FOUND, "the head pod is missing"),
            });
        }
        None
    }

    /// When a Pending pod turns faulty. None for a pod in another phase.
    pub(super) fn pending_deadline(&self, pod: &Cached<Pod>) -> Option<Timestamp> {
        if pod.state.phase == Phase::Pending { Some(after(pod.meta.created, self.pending_timeout)) } else { None }
    }

    fn health(&self, pod: &Cached<Pod>) -> PodHealth {
        if pod.meta.is_terminating() {
            return PodHealth::Faulty;
        }
        if is_down(pod, self.server) && self.is_crash_looping(pod) {
            return PodHealth::Faulty;
        }
        let Err(cause) = &pod.state.readiness else { return PodHealth::Ready };
        if !cause.is_routine() {
            return PodHealth::Faulty;
        }
        if pod.state.loading {
            return PodHealth::Starting;
        }
        match self.pending_deadline(pod) {
            None => PodHealth::Unready,
            Some(deadline) if self.now < deadline => PodHealth::Starting,
            Some(_) => PodHealth::Faulty,
        }
    }

    fn is_crash_looping(&self, pod: &Cached<Pod>) -> bool {
        self.record.endings >= RESTART_LIMIT || crashes_since(self.record, pod) >= RESTART_LIMIT
    }

    fn reason<'a>(&self, pod: &'a Cached<Pod>) -> &'a str {
        if let Err(cause) = &pod.state.readiness
            && !cause.is_routine()
        {
            &cause.reason
        } else if pod.meta.is_terminating() {
            TERMINATING
        } else if self.is_crash_looping(pod) {
            "CrashLoopBackOff"
        } else {
            "PodNotReady"
        }
    }
}
