//! Whether a rollout is waiting for something other than its new revision. If so, the progress deadline does not run.

use ray_api::conditions::Cause;
use ray_api::footprint::Footprint;
use ray_api::replica_set::{CLUSTERS_TERMINATING, TERMINATION_STUCK};
use ray_api::rollout::{CLUSTERS_FAILING, DEADLINE_PAUSED, Unplaced, UnplacedReason, Wait};
use reconcile_kit::conditions::{holding, holds};

use crate::compat;
use crate::model::ReplicaSet;
use crate::rollout::RolloutPlan;
use crate::state::FleetState;

/// The `DeadlinePaused` condition.
pub(super) fn cause(state: &FleetState<'_>, rollout: &RolloutPlan<'_>) -> Option<Cause> {
    let Some(new) = state.new else {
        return if state.bounds.recreate { for_old_pods(state) } else { None };
    };
    if !new.is_observed {
        // Every change of `replicas` passes through here, and must not restart the deadline.
        let stored = state.fleet.stored_condition(DEADLINE_PAUSED)?;
        return Some(Cause::new(&stored.reason, &stored.message));
    }
    if new.unavailable() <= 0 {
        return Some(for_old_pods(state).unwrap_or_else(|| for_old_clusters(state)));
    }
    if let Some(reported) = holding(&new.status.conditions, DEADLINE_PAUSED) {
        return Some(reported.into());
    }
    compat::loading(new).or_else(|| for_capacity(rollout, new))
}

fn for_old_pods(state: &FleetState<'_>) -> Option<Cause> {
    let reported = |kind| state.old().find_map(|old| holding(&old.status.conditions, kind));
    if let Some(terminating) = reported(CLUSTERS_TERMINATING) {
        return Some(Wait::OldPodsTerminating.because(&terminating.message));
    }
    let stuck = reported(TERMINATION_STUCK)?;
    if state.bounds.recreate { Some(Wait::TerminationStuck.because(&stuck.message)) } else { None }
}

fn for_old_clusters(state: &FleetState<'_>) -> Cause {
    match state.old().find_map(|old| holding(&old.status.conditions, DEADLINE_PAUSED)) {
        Some(reported) => reported.into(),
        None => Wait::OldClustersUnavailable.because("the new clusters are available, and too few of the old ones are"),
    }
}

/// A ReplicaSet reports the waits that it can tell by itself. It does not know which revision was last good, nor that
/// an old cluster has been deleted for it.
fn for_capacity(rollout: &RolloutPlan<'_>, new: &ReplicaSet) -> Option<Cause> {
    let unplaced = Unplaced::reported_in(&new.status)?;
    // Where a cluster has its room, the ReplicaSet has judged by that one, and has found no excuse.
    let another_cluster_has_room = if compat::lacks_report(new) {
        new.status.unplaced_replicas < new.unavailable()
    } else {
        new.status.rollout.is_known_to_fit
    };
    let has_another_problem = another_cluster_has_room
        || unplaced.reason == UnplacedReason::Unschedulable
        || holds(&new.status.conditions, CLUSTERS_FAILING);
    if has_another_problem || !(rollout.capacity.is_replacing() || asks_no_more_than_last_good(rollout, new)) {
        return None;
    }
    Some(Wait::WaitingForCapacity.because(unplaced.cause.message))
}

fn asks_no_more_than_last_good(rollout: &RolloutPlan<'_>, new: &ReplicaSet) -> bool {
    let last_good = rollout.revisions.iter().find(|revision| revision.is_last_good);
    let good = last_good.and_then(|revision| Footprint::of(&revision.replica_set?.spec.template));
    Footprint::of(&new.spec.template).zip(good).is_some_and(|(new, good)| new.is_within(&good))
}
