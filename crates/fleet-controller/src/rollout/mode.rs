//! Which mode a rollout is in.

use reconcile_kit::Object;

use super::{canary, failure};
use crate::model::ReplicaSet;
use crate::sizing::RolloutMode;
use crate::state::FleetState;

pub(super) fn choose(
    state: &FleetState<'_>,
    last_good: Option<&Object<ReplicaSet>>,
    replicas_changed: bool,
) -> RolloutMode {
    if let Some(restored) = failure::restored(state) {
        return RolloutMode::Restoring { former_size: restored.replicas };
    }
    // Without an old revision that was good there can be neither a canary nor a rollback.
    if last_good.is_some_and(|good| !state.is_new(good)) {
        if let Some(failure) = failure::current(state) {
            return match failure.kept {
                Some(keep) => RolloutMode::Halted { keep },
                None => RolloutMode::RollingBack,
            };
        }
        // A blocked rollout may keep the canary that it has, and may not start one.
        let may_run_canary = !state.is_rollout_blocked() || state.new.is_some();
        if may_run_canary && let Some(max_new) = canary::unpromoted_size(state) {
            return RolloutMode::Canary { max_new };
        }
    }
    if !state.is_rollout_blocked() {
        return if replicas_changed { RolloutMode::ScaleOnly } else { RolloutMode::Rolling };
    }
    match last_good {
        Some(good) if !every_active_revision_may_grow(state, good) => RolloutMode::HeldBack,
        _ => RolloutMode::ScaleOnly,
    }
}

/// Whether a blocked rollout can share `replicas` among the revisions that have clusters, as a Deployment does.
fn every_active_revision_may_grow(state: &FleetState<'_>, last_good: &Object<ReplicaSet>) -> bool {
    let active: Vec<_> = state.replica_sets.iter().filter(|set| set.desired > 0).collect();
    let is_last_good = |set: &Object<ReplicaSet>| set.meta.uid == last_good.meta.uid;
    if !state.bounds.recreate {
        return active.iter().any(|set| state.is_new(set))
            && active.iter().all(|set| state.is_new(set) || is_last_good(set));
    }
    // Under Recreate, growing another revision means deleting all of this one first. A later edit alone is not worth that.
    let [only] = active[..] else { return false };
    let is_undone = state.is_new(last_good) && !is_last_good(only);
    !is_undone && !failure::has_failed(state, only)
}
