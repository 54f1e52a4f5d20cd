//! Deleting the ReplicaSets that are beyond `revisionHistoryLimit`.

use reconcile_kit::{Action, Reasons, Step, length};

use crate::state::FleetState;

/// The last good ReplicaSet is always kept, as a rollback needs it.
pub(crate) fn prune(state: &FleetState<'_>, last_good: &str) -> Step {
    let mut old: Vec<_> = state.old().filter(|set| !set.meta.is_terminating()).collect();
    old.sort_by_key(|set| set.revision());
    old.truncate(old.len().saturating_sub(length(state.spec.history_limit())));
    old.retain(|set| *set.meta.name != *last_good && set.is_fully_scaled_down());
    Step::new(Reasons::new("", "ReplicaSetDeleteError"), old.into_iter().map(|set| Action::Delete((&**set).into())))
}
