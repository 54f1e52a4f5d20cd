//! The share of `maxSurge` and `maxUnavailable` that goes to replacing outgoing clusters.
//!
//! Take 3 replicas with a surge of 1, and two clusters on cordoned nodes. Their ReplicaSet keeps its size of 3, and
//! gets a surge of 1, with which it replaces one and then the other. Meanwhile no other revision can grow.

use super::revisions::{Revision, Sizing, to_count};

impl Sizing<'_> {
    /// Whether the rollout is to take clusters from this revision. The targets must have been set.
    pub(crate) fn is_shrinking(&self, revision: &Revision<'_>) -> bool {
        !self.is_rollout_blocked && revision.counts.desired.min(self.replicas) > revision.target
    }

    /// Sets each `next_limits.max_surge`. A revision keeps what it has and still needs, as its replacement may be loading.
    pub(crate) fn share_surge(&mut self) {
        let needs =
            |it: &Revision<'_>| if self.is_shrinking(it) { 0 } else { it.counts.outgoing.min(it.counts.desired) };
        let needs: Vec<_> = self.revisions.iter().map(needs).collect();
        let mut left = self.max_total() - self.replicas;
        for (revision, needed) in self.revisions.iter_mut().zip(&needs) {
            revision.next_limits.max_surge = revision.counts.limits.max_surge.min(*needed).min(left);
            left -= revision.next_limits.max_surge;
        }
        if self.has_stale_revision() {
            return;
        }
        let (max_total, mut occupied) = (i64::from(self.max_total()), self.sum(|revision| revision.occupied()));
        for (revision, needed) in self.revisions.iter_mut().zip(&needs) {
            let by_others = occupied - i64::from(revision.occupied());
            let room = to_count(max_total - by_others - i64::from(revision.counts.desired));
            let more = ((*needed).min(room) - revision.next_limits.max_surge).clamp(0, left);
            revision.next_limits.max_surge += more;
            left -= more;
            occupied = by_others + i64::from(revision.occupied());
        }
    }

    /// Gives `max_unavailable: 1` to one of the ReplicaSets with these names. No other gets that until the status of
    /// the last to have it shows that it has been taken away.
    pub(crate) fn let_one_go_early(&mut self, candidates: &[&str]) {
        let is_candidate = |revision: &Revision<'_>| candidates.iter().any(|name| revision.is_named(name));
        if let Some(holder) = self.revisions.iter_mut().find(|it| it.counts.limits.max_unavailable > 0) {
            if holder.counts.is_stale || holder.counts.outgoing_draining > 0 || is_candidate(holder) {
                holder.next_limits.max_unavailable = 1;
            }
        } else if !self.has_stale_revision()
            && let Some(first) = self.revisions.iter_mut().find(|it| is_candidate(it))
        {
            first.next_limits.max_unavailable = 1;
        }
    }

    /// A scale-down takes an outgoing cluster, so the allowance would let a second one go.
    pub(super) fn take_back_unavailable(&mut self) {
        for revision in self.revisions.iter_mut().filter(|revision| revision.next < revision.counts.desired) {
            revision.next_limits.max_unavailable = 0;
        }
    }

    /// A change of `replicas` comes before a replacement, so the surge that it needs is taken back.
    pub(super) fn take_back_surge(&mut self) {
        let is_blocked = self.revisions.iter().any(|it| it.blocked_by_surge) && !self.has_stale_revision();
        let mut left = if is_blocked { 0 } else { to_count(i64::from(self.max_total()) - self.sum(|it| it.next)) };
        for revision in &mut self.revisions {
            revision.next_limits.max_surge = revision.next_limits.max_surge.min(left);
            left -= revision.next_limits.max_surge;
        }
    }

    /// An outgoing cluster that has left a shrinking revision is replaced by the growing one, if that is known to work.
    pub(super) fn shrink_by_departed(&mut self) {
        let has_proved_itself = |it: &Revision<'_>| !self.is_shrinking(it) && it.counts.available > 0;
        if self.has_stale_revision() || !self.revisions.iter().any(has_proved_itself) {
            return;
        }
        let shrinking: Vec<_> = self.revisions.iter().map(|revision| self.is_shrinking(revision)).collect();
        for (revision, _) in self.revisions.iter_mut().zip(shrinking).filter(|(_, is_shrinking)| *is_shrinking) {
            let remaining = revision.counts.desired - revision.counts.departed;
            revision.next = revision.next.min(remaining.max(revision.target));
        }
    }
}
