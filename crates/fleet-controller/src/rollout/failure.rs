//! Which revision was last good, and whether the new one has failed.

use jiff::Timestamp;
use ray_api::conditions::Cause;
use ray_api::fleet::{FleetStatus, PROGRESSING, Restored, TIMED_OUT};
use ray_api::keys;
use ray_api::replica_set::CLUSTERS_READY;
use ray_api::rollout::{CLUSTERS_FAILING, IMAGE_PULL, OnFailure, RolloutFailure};
use reconcile_kit::conditions::{after, find, holding, valid_message, valid_reason};
use reconcile_kit::{Cached, Object, Plan};

use crate::model::ReplicaSet;
use crate::state::FleetState;

/// The ReplicaSet to fall back on: the last that had all the fleet's clusters, and all of them available.
pub(super) fn last_good<'a>(state: &FleetState<'a>) -> Option<&'a Cached<ReplicaSet>> {
    let live = || state.replica_sets.iter().filter(|set| !set.meta.is_terminating());
    let replicas = state.spec.replicas();
    let active: Vec<_> = live().filter(|set| set.desired > 0).collect();
    let recorded = live().find(|set| *set.meta.name == state.fleet.status.rollout.last_good);
    // A scale-down can leave a revision that was given up with all the clusters.
    let is_undone = |set: &Object<ReplicaSet>| recorded.is_some_and(|good| state.is_new(good)) && !state.is_new(set);
    if let [only] = active[..]
        && !has_failed(state, only)
        && !is_undone(only)
        && only.is_observed
        && only.desired == replicas
        && only.status.available_replicas == replicas
    {
        return Some(only);
    }
    if recorded.is_some() {
        return recorded;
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

/// Whether the stored failure is this ReplicaSet's.
pub(super) fn has_failed(state: &FleetState<'_>, set: &Object<ReplicaSet>) -> bool {
    let failure = state.fleet.status.rollout.failure.as_ref();
    failure
        .is_some_and(|failure| failure.replica_set == *set.meta.name && !failure.is_retried(&state.fleet.annotations))
}

/// The stored failure of an earlier template, while the template that is to correct it cannot be rolled out.
pub(super) fn uncorrected<'a>(state: &FleetState<'a>) -> Option<&'a RolloutFailure> {
    let failure = state.fleet.body.status.rollout.failure.as_ref()?;
    if state.is_rollout_blocked() && state.old().any(|old| has_failed(state, old)) { Some(failure) } else { None }
}

/// The ReplicaSet that has its cluster back because of the current failure, if there is no last good one to go back to.
pub(super) fn restored<'a>(state: &FleetState<'a>) -> Option<&'a Restored> {
    current(state)?;
    let restored = state.fleet.body.status.restored.as_ref()?;
    if state.old().any(|old| *old.meta.name == restored.replica_set) { Some(restored) } else { None }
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
    // A deadline that was missed before any revision was good is judged again first, as a lack of room may now excuse it.
    let had_a_good_revision = !state.fleet.status.rollout.last_good.is_empty();
    if !had_a_good_revision || !state.fleet.has_timed_out(&new.meta.name) {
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
pub(super) fn describe(state: &FleetState<'_>, failure: &RolloutFailure, fallback: &ReplicaSet) -> Cause {
    let (revision, until) = match state.old().find(|old| *old.meta.name == failure.replica_set) {
        Some(old) => (old.revision(), "the present template can be rolled out".to_owned()),
        None => {
            let name = &state.fleet.meta.name;
            (state.revision(), format!("the template changes or you run `kubectl rayfleet retry {name}`"))
        }
    };
    let (fallback, cause) = (fallback.revision(), &failure.message);
    let message =
        format!("revision {revision} has failed, and revision {fallback} takes its place until {until}: {cause}");
    Cause::new(&failure.reason, message)
}
