//! How many clusters each revision should have. This is arithmetic alone, and follows the Deployment controller's.
//!
//! Each revision has a `target`, at which it should come to rest, and a `next` size, which is the step towards it that
//! `maxSurge` and `maxUnavailable` allow now.

mod draining;
mod replacement_limits;
mod revisions;
mod rolling;
mod scaling;
mod targets;

pub(crate) use revisions::{ReplicaCounts, Revision, Sizing};
pub(crate) use targets::RolloutMode;

use self::revisions::Growth;

impl Sizing<'_> {
    /// Sets each revision's `target`.
    pub(crate) fn set_targets(&mut self, mode: RolloutMode) {
        targets::set(self, mode);
    }

    /// Sets each revision's `next` size, once it has its `target` and its `next_limits`.
    pub(crate) fn set_next_sizes(&mut self, mode: RolloutMode) {
        if mode == RolloutMode::ScaleOnly {
            scaling::share_out(self);
            self.take_back_surge();
        } else if self.bounds.recreate {
            // Old revisions drop to their targets at once, and the new one may grow only when their pods are gone.
            for revision in &mut self.revisions {
                revision.next = revision.target;
            }
            self.limit_growth(Growth::AsFarAsFits);
        } else {
            rolling::step(self);
            self.shrink_by_departed();
        }
        if mode.new_revision_has_failed() {
            self.drop_unavailable_new_clusters();
        }
        self.take_back_unavailable();
    }

    /// A failed revision's unavailable clusters will not come up, so they go at once.
    fn drop_unavailable_new_clusters(&mut self) {
        for new in self.revisions.iter_mut().filter(|revision| revision.is_new && !revision.counts.is_stale) {
            new.next = new.next.min(new.counts.available.max(new.target));
        }
    }
}
