//! Suspension: all pods go, and everything else stays.
//!
//! `RayClusterSuspending` is stored before any pod is deleted, and holds until the last is gone. Neither a crash nor a
//! change of mind can therefore leave old and new pods mixed.

use ray_api::cluster::{SUSPENDED, SUSPENDING};
use reconcile_kit::{Action, Reasons, Step};

use super::snapshot::delete;
use super::{Draft, Snapshot};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    Active,
    Suspending,
    Suspended,
}

impl Phase {
    pub(super) fn stored(seen: &Snapshot<'_>) -> Self {
        match () {
            () if seen.holds(SUSPENDING) => Self::Suspending,
            () if seen.holds(SUSPENDED) => Self::Suspended,
            () => Self::Active,
        }
    }

    pub(super) fn next(self, suspend: bool, seen: &Snapshot<'_>) -> Self {
        match (suspend || self == Self::Suspending, seen.pods.is_empty()) {
            (false, _) => Self::Active,
            (true, false) => Self::Suspending,
            (true, true) => Self::Suspended,
        }
    }
}

pub(super) fn remove_pods(seen: &Snapshot<'_>, draft: &mut Draft<'_>) {
    if seen.holds(SUSPENDING) || !seen.settings.gates.conditions {
        delete_all(seen, "the cluster is suspended", draft);
    }
}

/// By one request if no stranger has the cluster's label. Otherwise singly, and the head last, as its annotations may
/// be the only record of why the rest must go.
pub(super) fn delete_all(seen: &Snapshot<'_>, why: &str, draft: &mut Draft<'_>) {
    let reasons =
        Reasons { done: "DeletedPod", failed: "FailedToDeletePodCollection", condition: "FailedDeleteAllPods" };
    let (heads, workers): (Vec<_>, Vec<_>) = seen.pods.iter().partition(|pod| pod.head.is_some());
    let (heads, workers) = (delete(heads), delete(workers));
    if seen.strangers.is_empty() && heads.len() + workers.len() > 1 {
        let all = Action::DeleteAll(seen.pods.iter().map(|pod| (&**pod).into()).collect());
        draft.plan.push(Step::new(reasons, [all]).because(why));
    } else {
        draft.plan.push(Step::new(reasons, workers).because(why).required());
        draft.plan.push(Step::new(reasons, heads).because(why).scoped("head"));
    }
}
