//! Adopting the ReplicaSets that a fleet's selector matches, and releasing those that it no longer does.

use ray_api::fleet::FleetStatus;
use ray_api::{names, selector};
use reconcile_kit::{Cache, Context, Meta, NewObject, Object, Plan, Target, Uid};

use crate::model::{Fleet, ReplicaSet};
use crate::replica_set_writer;
use crate::state::FleetState;

/// The fleets that may adopt a ReplicaSet, or that may be waiting for its name to become free.
pub(crate) fn fleets_concerned_by(changed: &Meta, cache: &Cache) -> Vec<Uid> {
    let set = cache.get::<ReplicaSet>(&changed.uid);
    let orphan = set.filter(|set| set.meta.controller.is_none());
    let is_going = set.is_none_or(|set| set.meta.is_terminating());
    if orphan.is_none() && !is_going {
        return Vec::new();
    }
    let hash = changed.name.rsplit('-').next().unwrap_or_default();
    let is_concerned = |fleet: &Object<Fleet>| {
        orphan.is_some_and(|orphan| fleet.selects(&orphan.labels))
            || is_going && names::replica_set(&fleet.meta.name, hash) == *changed.name
    };
    let fleets = cache.within::<Fleet>(&changed.namespace).filter(|fleet| is_concerned(fleet));
    fleets.map(|fleet| fleet.meta.uid.clone()).collect()
}

/// The ReplicaSets that have no owner, and that the fleet selects.
pub(crate) fn orphans(fleet: &Object<Fleet>, cache: &Cache) -> Vec<Target> {
    let mut orphans = cache.orphans::<ReplicaSet>(&fleet.meta.namespace);
    orphans.retain(|orphan| fleet.selects(&orphan.labels) && !orphan.meta.is_terminating());
    orphans.iter().map(|orphan| Target::from(&**orphan)).collect()
}

pub(crate) fn release_unselected(state: &FleetState<'_>, context: &mut Context, plan: &mut Plan<FleetStatus>) {
    let mut unselected = state.replica_sets.to_vec();
    unselected.retain(|set| !state.fleet.selects(&set.labels) && !set.meta.is_terminating());
    if unselected.is_empty() {
        return;
    }
    // The replacement is created as a dry run first, to see whether a webhook would change its labels too.
    let name = context.names.unique("dry-run-", |_| false);
    let replacement = NewObject { name, ..replica_set_writer::manifest(state, 0) };
    plan.release(&unselected, replacement, selector::keys(&state.spec.selector));
}

/// Whether a deleted fleet still seems to own a ReplicaSet that this fleet selects. The garbage collector is about to
/// delete it or to orphan it, and in the second case its clusters must count.
pub(crate) fn has_replica_set_of_deleted_fleet(fleet: &Object<Fleet>, cache: &Cache) -> bool {
    cache.within::<ReplicaSet>(&fleet.meta.namespace).any(|set| {
        let Some(owner) = &set.meta.controller else { return false };
        let owner_is_deleted_fleet =
            cache.get::<Fleet>(owner).is_none() && set.current_for().is_some_and(|it| *it.fleet_uid == **owner);
        owner_is_deleted_fleet && !set.meta.is_terminating() && fleet.selects(&set.labels)
    })
}
