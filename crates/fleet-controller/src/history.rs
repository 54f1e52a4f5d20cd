//! Deleting the ReplicaSets that are beyond `revisionHistoryLimit`.

use ray_api::replica_set::TERMINATION_STUCK;
use reconcile_kit::{Action, Held, Reasons, Step, conditions, length};

use crate::observed::{Set, is_observed, size};
use crate::revisions::Revisions;

pub(crate) fn prune(revisions: &Revisions<'_>, last_good: &str) -> Step {
    let mut old: Vec<_> = revisions.old_sets().filter(|set| !set.meta.is_terminating()).collect();
    old.sort_by_key(|set| set.revision());
    old.truncate(old.len().saturating_sub(length(revisions.spec.history_limit())));
    old.retain(|set| *set.meta.name != *last_good);
    let deletes = old.into_iter().filter(|set| is_vacant(set)).map(|set| Action::Delete((&**set).into()));
    Step::new(Reasons::new("", "ReplicaSetDeleteError"), deletes)
}

/// Whether it has no pod left, and wants none. Until then it is the only record that those pods count.
pub(crate) fn is_vacant(set: &Held<Set>) -> bool {
    [size(set), set.status.replicas, set.terminating()] == [0; 3]
        && is_observed(set)
        && !conditions::holds(&set.status.conditions, TERMINATION_STUCK)
}
