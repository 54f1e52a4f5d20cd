//! Deleting the ReplicaSets that are beyond `revisionHistoryLimit`.

use reconcile_kit::{Action, Reasons, Step, length};

use crate::rollout::RolloutPlan;
use crate::state::FleetState;

/// Only empty ReplicaSets count. This does not wait for a rollout to complete, as a bad one never does.
pub(crate) fn prune(state: &FleetState<'_>, rollout: &RolloutPlan<'_>) -> Step {
    let mut empty: Vec<_> =
        state.old().filter(|set| !set.meta.is_terminating() && set.is_fully_scaled_down()).collect();
    empty.sort_by_key(|set| set.revision());
    empty.truncate(empty.len().saturating_sub(length(state.spec.history_limit())));
    empty.retain(|set| !rollout.needs(set));
    Step::new(Reasons::new("", "ReplicaSetDeleteError"), empty.into_iter().map(|set| Action::Delete((&**set).into())))
}
