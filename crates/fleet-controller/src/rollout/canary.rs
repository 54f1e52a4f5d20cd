//! A rollout that stops at `rollout.canaryReplicas` until it is promoted.

use ray_api::conditions::Cause;
use ray_api::keys;

use crate::sizing::Revision;
use crate::state::FleetState;

/// The number of new clusters at which this rollout stops, if it does.
pub(super) fn unpromoted_size(state: &FleetState<'_>) -> Option<i32> {
    let size = state.spec.rollout?.canary_replicas?;
    if state.fleet.annotations.get(keys::PROMOTE) == Some(&state.revision().to_string()) {
        return None;
    }
    // Having no old cluster is not enough to end a canary, as a scale to 0 leaves none either.
    let has_old_clusters = state.old().any(|old| old.desired > 0);
    let has_outgrown_canary = state.new.is_some_and(|new| new.desired > size);
    if has_outgrown_canary && !has_old_clusters { None } else { Some(size) }
}

/// The `AwaitingPromotion` condition, once the canary is available.
pub(super) fn awaiting_promotion(state: &FleetState<'_>, revisions: &[Revision<'_>]) -> Option<Cause> {
    let new = state.new?;
    let size = revisions.iter().find(|revision| revision.is_new)?.target;
    let replicas = state.spec.replicas();
    let is_available = new.desired == size && new.status.available_replicas >= size;
    if !is_available || state.spec.paused || replicas == 0 {
        return None;
    }
    let (revision, name) = (state.revision(), &state.fleet.meta.name);
    let (reason, summary) = if size == 0 {
        ("NoCanary", format!("revision {revision} has no canary, which needs a surge beside the last old cluster"))
    } else {
        ("CanaryAvailable", format!("revision {revision} has {size} of {replicas} clusters"))
    };
    let advice = format!("run `kubectl rayfleet promote {name}` to go on, or `kubectl rayfleet undo {name}`");
    Some(Cause::new(reason, format!("{summary}; {advice}")))
}
