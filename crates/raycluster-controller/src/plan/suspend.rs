//! Suspension: all pods go, and everything else stays.
//!
//! `RayClusterSuspending` is stored before any pod is deleted, and holds until the last is gone. Neither a crash nor a
//! change of mind can therefore leave old and new pods mixed.

use jiff::Timestamp;
use ray_api::cluster::{ClusterStatus, SUSPENDED, SUSPENDING};
use reconcile_kit::conditions::{after, holding};
use reconcile_kit::{Action, Plan, Reasons, Step};

use super::draft::Draft;
use super::snapshot::{Snapshot, delete};

/// replicaset-controller takes a suspended cluster out of traffic at once. If it is down, the quota must still be freed.
const LEAVE_TRAFFIC_SECONDS: i64 = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    Active,
    Suspending,
    Suspended,
}

impl Phase {
    pub(super) fn stored(snapshot: &Snapshot<'_>) -> Self {
        if snapshot.holds(SUSPENDING) {
            Self::Suspending
        } else if snapshot.holds(SUSPENDED) {
            Self::Suspended
        } else {
            Self::Active
        }
    }

    pub(super) fn next(self, snapshot: &Snapshot<'_>) -> Self {
        match (snapshot.cluster.suspend || self == Self::Suspending, snapshot.pods.is_empty()) {
            (false, _) => Self::Active,
            (true, false) => Self::Suspending,
            (true, true) => Self::Suspended,
        }
    }
}

pub(super) fn remove_pods(snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) {
    // With the feature gate off, the status has no conditions to wait for.
    let is_stored = snapshot.holds(SUSPENDING) || !snapshot.settings.gates.conditions;
    draft.plan.once_stored(is_stored, |plan| match traffic_deadline(snapshot) {
        Some(deadline) if snapshot.now < deadline => plan.wake_at(deadline),
        _ => delete_all(snapshot, "the cluster is suspended", plan),
    });
}

/// While the head still gets traffic: until when the pods are kept for that.
fn traffic_deadline(snapshot: &Snapshot<'_>) -> Option<Timestamp> {
    let head = snapshot.head()?;
    if head.meta.is_terminating() || !head.head.as_ref()?.is_in_traffic {
        return None;
    }
    let suspending = holding(&snapshot.status.conditions, SUSPENDING)?;
    Some(after(suspending.last_transition_time.0, LEAVE_TRAFFIC_SECONDS))
}

/// By one request if no other pod has the cluster's label. Otherwise singly, and the head last, as its annotations may
/// be the only record of why the rest must go.
pub(super) fn delete_all(snapshot: &Snapshot<'_>, why: &str, plan: &mut Plan<ClusterStatus>) {
    let reasons =
        Reasons { done: "DeletedPod", failed: "FailedToDeletePodCollection", condition: "FailedDeleteAllPods" };
    let (heads, workers): (Vec<_>, Vec<_>) = snapshot.pods.iter().partition(|pod| pod.head.is_some());
    let (heads, workers) = (delete(heads), delete(workers));
    if snapshot.other_pods.is_empty() && heads.len() + workers.len() > 1 {
        let all = Action::DeleteAll(snapshot.pods.iter().map(|pod| (&**pod).into()).collect());
        plan.push(Step::new(reasons, [all]).because(why));
    } else {
        plan.push(Step::new(reasons, workers).because(why).required());
        plan.push(Step::new(reasons, heads).because(why).scoped("head"));
    }
}
