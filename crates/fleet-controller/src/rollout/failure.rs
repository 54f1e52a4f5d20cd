//! Which revision was last good, and whether the new one has failed.

use jiff::Timestamp;
use ray_api::conditions::Cause;
use ray_api::fleet::{FleetStatus, PROGRESSING, TIMED_OUT};
use ray_api::keys;
use ray_api::replica_set::CLUSTERS_READY;
use ray_api::rollout::{CLUSTERS_FAILING, IMAGE_PULL, OnFailure, RolloutFailure};
use reconcile_kit::conditions::{after, find, holding, valid_message, valid_reason};
use reconcile_kit::{Cached, Plan};

use crate::model::ReplicaSet;
use crate::state::FleetState;

/// The ReplicaSet to fall back on: the last that had all the fleet's clusters, and all of them available.
pub(super) fn last_good<'a>(state: &FleetState<'a>) -> Option<&'a Cached<ReplicaSet>> {
    let live = || state.replica_sets.iter().filter(|set| !set.meta.is_terminating());
    let replicas = state.spec.replicas();
    let active: Vec<_> = live().filter(|set| set.desired > 0).collect();
    if let [only] = active[..]
        && only.is_observed
        && only.desired == replicas
        && only.status.available_replicas == replicas
    {
        return Some(only);
    }
    if let Some(recorded) = live().find(|set| *set.meta.name == state.fleet.status.rollout.last_good) {
        return Some(recorded);
    }
    // A fleet that is taken over in mid-rollout has no record.
    let serving = live().filter(|set| !state.is_new(set) && set.status.available_replicas > 0);
    serving.max_by_key(|set| set.status.available_replicas)
}

/// The stored failure, unless the template has changed since or the user has asked for another try.
pub(super) fn current<'a>(state: &FleetState<'a>) -> Option<&'a RolloutFailure> {
    let failure = state.fleet.body.status.rollout.failure.as_ref()?;
    let is_about_new_revision = *state.new?.meta.name == failure.replica_set;
    if is_about_new_revision && !failure.is_retried(&state.fleet.annotations) { Some(failure) } else { None }
}

/// Why the new revision should be rolled back now, under `onFailure: Rollback`.
pub(super) fn detect(state: &FleetState<'_>, now: Timestamp, plan: &mut Plan<FleetStatus>) -> Option<Cause> {
    let new = state.new?;
    if state.spec.rollout?.on_failure != OnFailure::Rollback || !new.is_observed {
        return None;
    }
    if let Some(failing) = holding(&new.status.conditions, CLUSTERS_FAILING) {
        // A registry has its bad moments.
        let grace = if failing.reason == IMAGE_PULL { state.spec.repair.unwrap_or_default().grace_seconds } else { 0 };
        let grace_end = after(failing.last_transition_time.0, grace.into());
        if grace_end <= now {
            return Some(failing.into());
        }
        plan.wake_at(grace_end);
    }
    let progressing = state.fleet.stored_condition(PROGRESSING)?;
    if progressing.reason != TIMED_OUT || !state.fleet.is_progressing_about(&new.meta.name) {
        return None;
    }
    let message = match find(&new.status.conditions, CLUSTERS_READY) {
        Some(ready) if !ready.message.is_empty() => format!("{}; {}", progressing.message, ready.message),
        _ => progressing.message.clone(),
    };
    Some(Cause::new(TIMED_OUT, message))
}

/// What to store of the new revision's failure. Under `onFailure: Halt` it keeps the clusters that are available.
pub(super) fn record(state: &FleetState<'_>, cause: &Cause) -> Option<RolloutFailure> {
    let new = state.new?;
    let kept = match state.spec.rollout.unwrap_or_default().on_failure {
        OnFailure::Halt => Some(new.status.available_replicas),
        OnFailure::Rollback => None,
    };
    Some(RolloutFailure {
        replica_set: new.meta.name.to_string(),
        reason: valid_reason(&cause.reason),
        message: valid_message(&cause.message),
        kept,
        retry: state.fleet.annotations.get(keys::RETRY).cloned().unwrap_or_default(),
    })
}

/// The `RolloutFailed` condition. The advice comes first, as the end of a long message is cut off.
pub(super) fn describe(state: &FleetState<'_>, failure: &RolloutFailure, stable: &ReplicaSet) -> Cause {
    let message = format!(
        "revision {} has failed, and revision {} takes its place until the template changes or you run \
         `kubectl rayfleet retry {}`: {}",
        state.revision(),
        stable.revision(),
        state.fleet.meta.name,
        failure.message,
    );
    Cause::new(&failure.reason, message)
}
