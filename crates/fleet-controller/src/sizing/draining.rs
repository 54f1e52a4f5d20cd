//! Calling off drains when the fleet has fallen below its minimum, as when a cluster is preempted in mid-rollout.

use super::revisions::{Revision, Sizing, to_count};

impl Sizing<'_> {
    /// Raises the `next` size of revisions that are on their way out, by as many of their draining clusters as it takes
    /// to have `min_available`. A ReplicaSet puts those back in service before it creates any.
    pub(crate) fn call_off_drains(&mut self, min_available: i32, new_revision_has_failed: bool) {
        if self.bounds.recreate || self.has_stale_revision() {
            return;
        }
        let returning =
            |revision: &Revision<'_>| (revision.next - revision.counts.desired).clamp(0, revision.counts.restorable);
        let available = self.sum(|revision| revision.counts.available.min(revision.next) + returning(revision));
        let mut lacking = to_count(i64::from(min_available) - available);

        let replicas = self.replicas;
        let mut leaving: Vec<_> =
            self.revisions.iter_mut().filter(|it| !it.is_new || new_revision_has_failed).collect();
        leaving.sort_by_key(|revision| !revision.is_last_good);
        for revision in leaving.into_iter().filter(|revision| !revision.blocked_by_surge) {
            let restored = lacking.min(revision.counts.restorable - returning(revision)).min(replicas - revision.next);
            revision.next += restored.max(0);
            lacking -= restored.max(0);
        }
    }
}
