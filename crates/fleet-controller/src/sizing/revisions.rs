//! A fleet and its revisions as numbers, and the surge limit that all growth is subject to.

use ray_api::disruption::{ReplacementLimits, Stage};
use ray_api::keys;
use ray_api::strategy::Bounds;
use reconcile_kit::{Cached, count};

use crate::model::ReplicaSet;

/// One ReplicaSet's counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct ReplicaCounts {
    /// Its `spec.replicas`.
    pub(crate) desired: i32,
    pub(crate) available: i32,
    /// Its clusters that count against the surge, terminating ones included.
    pub(crate) total: i32,
    /// Its clusters that have never been ready, and have no room.
    pub(crate) unplaced: i32,
    /// Its draining clusters that a larger size would put back in service.
    pub(crate) restorable: i32,
    /// Its clusters that are to be replaced, at any stage.
    pub(crate) outgoing: i32,
    /// Those of them that are draining, and can be put back in service.
    pub(crate) outgoing_draining: i32,
    /// Those of them that will not serve again, and in whose place it has created nothing yet.
    pub(crate) departed: i32,
    /// Its `spec.replacementLimits`.
    pub(crate) limits: ReplacementLimits,
    /// Whether pods remain of clusters that no longer count.
    pub(crate) has_stuck_pods: bool,
    /// Whether its status is for an earlier spec. It may have made or deleted any number of clusters since.
    pub(crate) is_stale: bool,
    /// The fleet's `replicas` when it was last sized.
    pub(crate) desired_annotation: Option<i32>,
    /// The fleet's `replicas` plus `maxSurge` when it was last sized.
    pub(crate) max_annotation: Option<i32>,
}

impl ReplicaCounts {
    pub(crate) fn of(set: &ReplicaSet) -> Self {
        // It ends drains by itself until it has its size.
        let missing = set.desired.saturating_sub(set.status.replicas).max(0);
        let disruption = &set.status.disruption;
        Self {
            outgoing: count(disruption.outgoing.len()),
            outgoing_draining: count(disruption.at(Stage::Draining).count()),
            departed: count(disruption.at(Stage::Leaving).count()).min(missing),
            limits: set.replacement_limits(),
            desired: set.desired,
            available: set.status.available_replicas.max(0),
            total: set.status.replicas.saturating_add(set.terminating),
            unplaced: set.status.unplaced_replicas.max(0),
            restorable: set.status.rollout.restorable_replicas.saturating_sub(missing).max(0),
            has_stuck_pods: set.has_stuck_pods(),
            is_stale: !set.is_observed,
            desired_annotation: set.annotation(keys::DESIRED_REPLICAS),
            max_annotation: set.annotation(keys::MAX_REPLICAS),
        }
    }

    /// Its available clusters, less any that it has already been told to delete.
    pub(super) fn staying_available(&self) -> i32 {
        self.available.min(self.desired)
    }
}

/// One revision of the fleet, and what this reconcile decides for it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Revision<'a> {
    /// None for the new revision until its ReplicaSet is created.
    pub(crate) replica_set: Option<&'a Cached<ReplicaSet>>,
    pub(crate) counts: ReplicaCounts,
    /// Whether it has the fleet's present template.
    pub(crate) is_new: bool,
    /// Whether it is the last that had all the fleet's clusters available.
    pub(crate) is_last_good: bool,
    /// Whether it is the new one, and has missed the progress deadline.
    pub(crate) has_timed_out: bool,
    /// Whether it gets back a cluster that it gave up, in the mode `Restoring`.
    pub(crate) is_restored: bool,
    /// The size at which it should come to rest.
    pub(crate) target: i32,
    /// The size that it gets now.
    pub(crate) next: i32,
    /// The `replacementLimits` that it gets now.
    pub(crate) next_limits: ReplacementLimits,
    /// Whether it keeps its size because its share of a scale-up does not fit within `maxSurge` yet.
    pub(crate) blocked_by_surge: bool,
}

impl Revision<'_> {
    /// Whether it has a ReplicaSet of this name.
    pub(crate) fn is_named(&self, name: &str) -> bool {
        self.replica_set.is_some_and(|set| *set.meta.name == *name)
    }

    /// The clusters that it has, or may create without being told again.
    pub(super) fn occupied(&self) -> i32 {
        let surge = self.counts.limits.max_surge.max(self.next_limits.max_surge);
        self.counts.desired.saturating_add(surge).max(self.counts.total)
    }

    /// Whether it has been told, or is told now, that an outgoing cluster may go before its replacement is available.
    pub(crate) fn lets_one_go_early(&self) -> bool {
        self.counts.limits.max_unavailable > 0 || self.next_limits.max_unavailable > 0
    }
}

/// A fleet as numbers.
#[derive(Clone, Debug)]
pub(crate) struct Sizing<'a> {
    /// Its `spec.replicas`.
    pub(crate) replicas: i32,
    pub(crate) bounds: Bounds,
    /// Oldest first.
    pub(crate) revisions: Vec<Revision<'a>>,
    /// Its stored `status.replicas`.
    pub(crate) last_total: i32,
    /// Whether it is paused, or its template cannot be rolled out.
    pub(crate) is_rollout_blocked: bool,
}

/// What becomes of a revision that cannot grow as much as it wants to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Growth {
    AsFarAsFits,
    AllOrNothing,
}

impl Sizing<'_> {
    /// Whether `replicas` has changed since a ReplicaSet with clusters was last sized.
    pub(crate) fn replicas_changed(&self) -> bool {
        let mut active = self.revisions.iter().map(|revision| revision.counts).filter(|counts| counts.desired > 0);
        active.any(|counts| counts.desired_annotation.is_some_and(|then| then != self.replicas))
    }

    pub(super) fn max_total(&self) -> i32 {
        self.bounds.max_total(self.replicas)
    }

    /// How many available clusters a scale-down must leave. With a minimum of 2, that is 3 while a ReplicaSet has been
    /// allowed to let an outgoing cluster go early, and has not done so yet.
    pub(super) fn available_to_keep(&self) -> i64 {
        let has_unspent_allowance =
            |it: &Revision<'_>| it.lets_one_go_early() && it.counts.available >= it.counts.desired;
        i64::from(self.bounds.min_available(self.replicas))
            + self.sum(|revision| i32::from(has_unspent_allowance(revision)))
    }

    pub(super) fn has_stale_revision(&self) -> bool {
        self.revisions.iter().any(|revision| revision.counts.is_stale)
    }

    /// How many revisions are to have clusters.
    pub(super) fn active(&self) -> usize {
        self.revisions.iter().filter(|revision| revision.next > 0).count()
    }

    /// The sum of a count over all revisions.
    pub(super) fn sum(&self, count: impl Fn(&Revision<'_>) -> i32) -> i64 {
        self.revisions.iter().map(|revision| i64::from(count(revision))).sum()
    }

    /// Cuts each `next` that is a rise down to what fits beside the other revisions' clusters. A ReplicaSet's own
    /// terminating clusters are not counted here, as it waits for those itself.
    pub(super) fn limit_growth(&mut self, growth: Growth) {
        let (recreate, max_total) = (self.bounds.recreate, i64::from(self.max_total()));
        let blocks_others = |counts: &ReplicaCounts| counts.is_stale || recreate && counts.has_stuck_pods;
        let blockers = self.revisions.iter().filter(|revision| blocks_others(&revision.counts)).count();
        // A fleet may be switched to Recreate in mid-rollout. While it is blocked, waiting would not part its revisions.
        let overlap_already = self.is_rollout_blocked && self.active() > 1;
        let mut occupied = self.sum(|revision| revision.occupied());

        for revision in self.revisions.iter_mut().filter(|revision| revision.next > revision.counts.desired) {
            let (counts, surge) = (revision.counts, i64::from(revision.next_limits.max_surge));
            let occupied_by_others = occupied - i64::from(revision.occupied());
            let is_kept_apart = recreate && !(overlap_already && counts.desired > 0);
            let is_blocked = blockers > usize::from(blocks_others(&counts)) || is_kept_apart && occupied_by_others > 0;
            let room = if is_blocked { 0 } else { max_total - occupied_by_others - surge };
            let granted = to_count(room).clamp(counts.desired, revision.next);
            occupied = occupied_by_others + i64::from(revision.occupied()).max(i64::from(granted) + surge);
            revision.blocked_by_surge = growth == Growth::AllOrNothing && granted < revision.next;
            revision.next = if revision.blocked_by_surge { counts.desired } else { granted };
        }
    }
}

/// The nearest number that can be a count of clusters.
pub(super) fn to_count(number: i64) -> i32 {
    i32::try_from(number.max(0)).unwrap_or(i32::MAX)
}
