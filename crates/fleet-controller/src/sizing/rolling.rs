//! RollingUpdate: the new revision grows within the surge, and the old ones shrink as far as availability allows.
//!
//! Take 10 replicas with a surge of 3 and 2 unavailable, so at most 13 clusters and at least 8 available. The new
//! revision starts at 3. The old one drops to 8, and once those two clusters' pods are gone the new one grows to 5.
//! From then on each new cluster that turns available costs an old one, whose place goes to another new one.

use super::revisions::{Growth, Revision, Sizing, to_count};

/// Sets each `next` one step nearer to its `target`. A step either grows or shrinks, and never both.
pub(super) fn step(fleet: &mut Sizing<'_>) {
    for revision in &mut fleet.revisions {
        let desired = revision.counts.desired;
        revision.next = if revision.target == 0 { desired } else { desired.max(revision.target).min(fleet.replicas) };
    }
    fleet.limit_growth(Growth::AsFarAsFits);
    // Availability is spent only when every ReplicaSet has acted on its last resize.
    let is_settled = |revision: &Revision<'_>| revision.next == revision.counts.desired && !revision.counts.is_stale;
    if fleet.revisions.iter().all(is_settled) {
        drop_unplaced_of_abandoned(fleet);
        scale_down(fleet);
        if fleet.replicas_changed() {
            cut_to_max_total(fleet);
        }
    }
}

/// An old revision other than the last good one has failed, been undone or been overtaken. Its clusters that wait for
/// room have loaded nothing, and their pods may hold the very quota that the new revision needs. A
/// scale-down takes any cluster that has gone down before those.
fn drop_unplaced_of_abandoned(fleet: &mut Sizing<'_>) {
    for abandoned in fleet.revisions.iter_mut().filter(|revision| !revision.is_new && !revision.is_last_good) {
        let keep = abandoned.counts.staying_available().max(abandoned.target);
        shrink_towards(abandoned, keep, &mut abandoned.counts.unplaced.into());
    }
}

fn scale_down(fleet: &mut Sizing<'_>) {
    // Old clusters that are down cost no availability, but they may come back, so they go only as new ones come up.
    let starting =
        fleet.sum(|revision| (revision.next.min(revision.target) - revision.counts.staying_available()).max(0));
    let mut may_remove = fleet.sum(|revision| revision.next) - fleet.available_to_keep() - starting;
    if may_remove <= 0 {
        return;
    }
    // The last good revision's are the likeliest to come back, so they go last.
    let mut in_order: Vec<_> = fleet.revisions.iter_mut().collect();
    in_order.sort_by_key(|revision| revision.is_last_good);
    for revision in in_order {
        let keep = revision.counts.staying_available().max(revision.target);
        shrink_towards(revision, keep, &mut may_remove);
    }

    let mut spare_available = fleet.sum(|revision| revision.counts.staying_available()) - fleet.available_to_keep();
    // Nodes wait for the outgoing clusters.
    let mut in_order: Vec<_> = fleet.revisions.iter_mut().collect();
    in_order.sort_by_key(|revision| revision.counts.outgoing == 0);
    for revision in in_order {
        shrink_towards(revision, revision.target, &mut spare_available);
    }
}

/// `scale_down` waits for starting clusters, which may never come up. A lower `replicas` must not wait with it, so what
/// exceeds the maximum is taken from the unavailable clusters: first from revisions that are above their targets.
fn cut_to_max_total(fleet: &mut Sizing<'_>) {
    let mut excess = fleet.sum(|revision| revision.next) - i64::from(fleet.max_total());
    for revision in &mut fleet.revisions {
        let keep = revision.counts.staying_available().max(revision.target);
        shrink_towards(revision, keep, &mut excess);
    }
    for revision in &mut fleet.revisions {
        shrink_towards(revision, revision.counts.staying_available(), &mut excess);
    }
}

/// Lowers `next` towards `size` by at most `budget`, and takes that off the budget.
fn shrink_towards(revision: &mut Revision<'_>, size: i32, budget: &mut i64) {
    let removed = (revision.next - size).clamp(0, to_count(*budget));
    revision.next -= removed;
    *budget -= i64::from(removed);
}
