//! A valid fleet with its ReplicaSets, and which of them is the new one.
//!
//! As for a Deployment, the "new" ReplicaSet is the one with the fleet's present template, and all others are "old".

use ray_api::annotations::CurrentFor;
use ray_api::conditions::Cause;
use ray_api::fleet::FleetSpec;
use ray_api::strategy::Bounds;
use ray_api::{keys, names};
use reconcile_kit::hash::Fingerprint;
use reconcile_kit::{Cached, Object};

use crate::model::{Fleet, ReplicaSet};

/// A fleet whose spec is valid enough for it to be scaled.
pub(crate) struct FleetState<'a> {
    pub(crate) fleet: &'a Object<Fleet>,
    pub(crate) spec: &'a FleetSpec,
    pub(crate) bounds: Bounds,
    /// Oldest first.
    pub(crate) replica_sets: &'a [Cached<ReplicaSet>],
    /// The one with the present template, unless it is yet to be created.
    pub(crate) new: Option<&'a Cached<ReplicaSet>>,
    /// The digest of the present template.
    pub(crate) digest: Fingerprint,
    /// What is wrong with the present template. The fleet is then scaled, and not rolled out.
    pub(crate) template_error: Option<Cause>,
}

impl<'a> FleetState<'a> {
    /// Finds the ReplicaSet with the present template, given in its normalised form.
    ///
    /// The hash is only a name. If a changed hash counted as a changed template, an upgrade that changed the hash
    /// function would restart every cluster.
    pub(crate) fn find_new(&self, template: &serde_json::Value) -> Option<&'a Cached<ReplicaSet>> {
        let find = |is_new: &dyn Fn(&Cached<ReplicaSet>) -> bool| {
            self.replica_sets.iter().find(|set| !set.meta.is_terminating() && is_new(set))
        };
        let (current_for, digest, name) = (self.current_for(), self.digest.hex(), self.next_name());
        // A mutating webhook may have edited its template, and then our annotations identify it. If the webhook has
        // removed those too, its name does.
        find(&|set| set.current_for().as_ref() == Some(&current_for))
            .or_else(|| find(&|set| ray_api::identity::of_template(&set.spec.template).is_ok_and(|it| it == *template)))
            .or_else(|| find(&|set| set.annotations.get(keys::TEMPLATE_DIGEST) == Some(&digest)))
            .or_else(|| find(&|set| *set.meta.name == *name && !set.annotations.contains_key(keys::REVISION)))
    }

    pub(crate) fn is_new(&self, set: &Object<ReplicaSet>) -> bool {
        self.new.is_some_and(|new| new.meta.uid == set.meta.uid)
    }

    pub(crate) fn old(&self) -> impl Iterator<Item = &'a Cached<ReplicaSet>> {
        self.replica_sets.iter().filter(|set| !self.is_new(set))
    }

    /// The value of the hash label for a ReplicaSet that is made now.
    pub(crate) fn next_hash(&self) -> String {
        self.digest.name(self.fleet.status.collision_count.unwrap_or(0))
    }

    pub(crate) fn next_name(&self) -> String {
        names::replica_set(&self.fleet.meta.name, &self.next_hash())
    }

    pub(crate) fn current_for(&self) -> CurrentFor {
        CurrentFor { fleet_uid: self.fleet.meta.uid.to_string(), generation: self.fleet.meta.generation }
    }

    /// The revision number of the present template.
    ///
    /// A promotion names a number, so none is used twice. The fleet's own annotations carry the count on when its
    /// ReplicaSets are lost, as when it is restored from a backup.
    pub(crate) fn revision(&self) -> i64 {
        let last_used = self.fleet.revision_in(keys::REVISION);
        if self.replica_sets.is_empty() {
            return last_used.max(self.fleet.revision_in(keys::PROMOTE)).max(0) + 1;
        }
        let highest_old = self.old().map(|set| set.revision()).max().unwrap_or(0);
        match self.new.map(|new| new.revision()) {
            Some(own) if own > highest_old && own >= last_used => own,
            _ => highest_old.max(last_used).saturating_add(1),
        }
    }

    /// Whether there are exactly `replicas` clusters, all available and of the present template. The replacement of an
    /// outgoing cluster may be starting beside them.
    pub(crate) fn is_complete(&self) -> bool {
        let Some(new) = self.new else { return false };
        let replicas = self.spec.replicas();
        let size = replicas..=replicas.saturating_add(new.replacement_limits().max_surge);
        let new_is_full =
            new.desired == replicas && size.contains(&new.status.replicas) && new.status.available_replicas == replicas;
        new.is_observed && new_is_full && self.old().all(|old| old.desired == 0 && old.status.replicas == 0)
    }

    /// Whether the present template may not be rolled out. Scaling goes on all the same, so that neither a mistake in
    /// the template nor an undo that is refused keeps GPUs from being freed.
    pub(crate) fn is_rollout_blocked(&self) -> bool {
        self.spec.paused || self.template_error.is_some() || self.fleet.annotations.contains_key(keys::ROLLBACK_TO)
    }

    /// `replicas` less `maxUnavailable`.
    pub(crate) fn min_available(&self) -> i32 {
        self.bounds.min_available(self.spec.replicas())
    }

    /// `replicas` plus `maxSurge`.
    pub(crate) fn max_total(&self) -> i32 {
        self.bounds.max_total(self.spec.replicas())
    }
}
