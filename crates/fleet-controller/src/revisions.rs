//! A fleet's ReplicaSets, and which of them has its present template.
//!
//! The hash only names a revision. Taking a changed hash for a changed template would restart every cluster whenever
//! the hash function changed.

use ray_api::fleet::FleetSpec;
use ray_api::pod::Cause;
use ray_api::replica_set::TERMINATION_STUCK;
use ray_api::strategy::Bounds;
use ray_api::{identity, keys, names};
use reconcile_kit::hash::Fingerprint;
use reconcile_kit::{Held, Object, conditions};

use crate::FleetController;
use crate::observed::{Fleet, Set, is_observed, size};
use crate::sizing::{Load, Sizing};

/// A fleet that can be scaled, with its ReplicaSets.
pub(crate) struct Revisions<'a> {
    pub(crate) fleet: &'a Object<Fleet>,
    pub(crate) spec: &'a FleetSpec,
    pub(crate) bounds: Bounds,
    /// Eldest first.
    pub(crate) sets: &'a [Held<Set>],
    /// The position of the one with the present template.
    pub(crate) new: Option<usize>,
    /// The digest of that template.
    pub(crate) digest: Fingerprint,
    /// What is wrong with that template. Nothing is rolled out while there is anything.
    pub(crate) flaw: Option<Cause>,
}

impl<'a> Revisions<'a> {
    pub(crate) fn new(
        controller: &FleetController,
        fleet: &'a Object<Fleet>,
        (spec, bounds): (&'a FleetSpec, Bounds),
        sets: &'a [Held<Set>],
    ) -> Result<Self, serde_json::Error> {
        let template = identity::of_template(&spec.template)?;
        let digest = (controller.digest)(template.clone());
        let mut revisions = Self { fleet, spec, bounds, sets, new: None, digest, flaw: None };
        let find =
            |is_new: &dyn Fn(&Held<Set>) -> bool| sets.iter().position(|set| !set.meta.is_terminating() && is_new(set));
        let is_marked = |key, value: String| move |set: &Held<Set>| set.annotations.get(key) == Some(&value);
        let name = revisions.next_name();
        // The marks find it when a mutating webhook has edited its template, and the name when one has removed them.
        revisions.new = find(&is_marked(keys::CURRENT_FOR, revisions.generation_mark()))
            .or_else(|| find(&|set| identity::of_template(&set.spec.template).is_ok_and(|theirs| theirs == template)))
            .or_else(|| find(&is_marked(keys::TEMPLATE_DIGEST, digest.hex())))
            .or_else(|| find(&|set| *set.meta.name == *name && !set.annotations.contains_key(keys::REVISION)));
        Ok(revisions)
    }

    pub(crate) fn new_set(&self) -> Option<&'a Held<Set>> {
        self.sets.get(self.new?)
    }

    pub(crate) fn old_sets(&self) -> impl Iterator<Item = &'a Held<Set>> {
        let new = self.new;
        self.sets.iter().enumerate().filter(move |(position, _)| Some(*position) != new).map(|(_, set)| set)
    }

    /// The value of the hash label for a ReplicaSet that is made now.
    pub(crate) fn next_hash(&self) -> String {
        self.digest.name(self.fleet.status.collision_count.unwrap_or(0))
    }

    pub(crate) fn next_name(&self) -> String {
        names::replica_set(&self.fleet.meta.name, &self.next_hash())
    }

    pub(crate) fn generation_mark(&self) -> String {
        keys::current_for(&self.fleet.meta.uid, self.fleet.meta.generation)
    }

    /// The revision number of the present template. It is never lowered.
    pub(crate) fn revision(&self) -> i64 {
        let next = self.old_sets().map(|set| set.revision()).max().unwrap_or(0).saturating_add(1);
        self.new_set().map_or(next, |new| new.revision().max(next))
    }

    /// Whether there are exactly `replicas` clusters, all available and of the present template.
    pub(crate) fn is_complete(&self) -> bool {
        let replicas = self.spec.replicas();
        let is_full = |new: &Held<Set>| {
            is_observed(new) && [size(new), new.status.replicas, new.status.available_replicas] == [replicas; 3]
        };
        self.new_set().is_some_and(is_full) && self.old_sets().all(|old| size(old) == 0 && old.status.replicas == 0)
    }

    pub(crate) fn sizing(&self) -> Sizing {
        let loads = self.sets.iter().map(|set| Load {
            size: size(set),
            available: set.status.available_replicas.max(0),
            present: set.status.replicas.saturating_add(set.terminating()),
            stuck: conditions::holds(&set.status.conditions, TERMINATION_STUCK),
            unobserved: !is_observed(set),
            sized_for: set.number(keys::DESIRED_REPLICAS),
            sized_within: set.number(keys::MAX_REPLICAS),
        });
        let (replicas, last_total) = (self.spec.replicas(), self.fleet.status.replicas);
        Sizing { replicas, bounds: self.bounds, loads: loads.collect(), new: self.new, good: None, last_total }
    }
}
