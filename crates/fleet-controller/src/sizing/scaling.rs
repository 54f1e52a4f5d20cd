//! A change of `replicas`, shared out among the revisions in proportion, so that it does not move a rollout on.
//!
//! With sizes 8 and 5 and a surge of 3, going from 10 replicas to 15 raises the maximum from 13 to 18. That gives
//! 8 × 18 / 13 ≈ 11 and 5 × 18 / 13 ≈ 7.

use std::cmp::Reverse;

use super::revisions::{Growth, ReplicaCounts, Revision, Sizing, to_count};

/// Sets each `next`.
pub(super) fn share_out(fleet: &mut Sizing<'_>) {
    for revision in &mut fleet.revisions {
        revision.next = revision.counts.desired;
    }
    if fleet.active() <= 1 {
        give_all_to_one(fleet);
    } else if new_revision_is_saturated(fleet) {
        for old in fleet.revisions.iter_mut().filter(|revision| !revision.is_new) {
            old.next = 0;
        }
    } else if !fleet.bounds.recreate || fleet.is_rollout_blocked {
        share_in_proportion(fleet);
        keep_min_available(fleet);
    }
    if !fleet.is_rollout_blocked {
        keep_one_new_cluster(fleet);
        withhold_growth(fleet, |revision| !revision.is_new);
    } else if fleet.revisions.iter().any(|revision| revision.is_last_good && revision.next > 0) {
        withhold_growth(fleet, |revision| revision.has_timed_out);
    }
    // If one revision took less than its share, the rollout would give the rest to another, which may be broken.
    let growth = if fleet.active() > 1 { Growth::AllOrNothing } else { Growth::AsFarAsFits };
    fleet.limit_growth(growth);
}

/// To the revision that has clusters, or else to the new one, or else to the latest.
fn give_all_to_one(fleet: &mut Sizing<'_>) {
    // Of equals, `max_by_key` gives the last.
    if let Some(chosen) = fleet.revisions.iter_mut().max_by_key(|revision| (revision.next > 0, revision.is_new)) {
        chosen.next = fleet.replicas;
    }
}

fn new_revision_is_saturated(fleet: &Sizing<'_>) -> bool {
    let Some(new) = fleet.revisions.iter().find(|revision| revision.is_new) else { return false };
    let ReplicaCounts { desired, available, desired_annotation, .. } = new.counts;
    desired == fleet.replicas && available == fleet.replicas && desired_annotation == Some(fleet.replicas)
}

fn share_in_proportion(fleet: &mut Sizing<'_>) {
    let max_total = if fleet.replicas > 0 { fleet.max_total() } else { 0 };
    // Negative in a scale-down.
    let mut left = i64::from(max_total) - fleet.sum(|revision| revision.next);
    let is_growing = left > 0;

    // The largest goes first. Among equals, the newer grows first and the older shrinks first.
    let mut active: Vec<&mut Revision<'_>> = fleet.revisions.iter_mut().filter(|revision| revision.next > 0).collect();
    if is_growing {
        active.reverse();
    }
    active.sort_by_key(|revision| Reverse(revision.next));
    for revision in &mut active {
        if left == 0 {
            break;
        }
        let wanted = i64::from(share(&revision.counts, max_total, fleet.last_total)) - i64::from(revision.next);
        let change = if is_growing { wanted.min(left) } else { wanted.max(left) };
        revision.next = to_count(i64::from(revision.next) + change);
        left -= change;
    }
    // What rounding has left over.
    if let Some(largest) = active.first_mut() {
        largest.next = to_count(i64::from(largest.next) + left);
    }
    // No revision has a use for more than `replicas`, however large the surge.
    for revision in active {
        revision.next = revision.next.min(fleet.replicas.max(revision.counts.desired));
    }
}

/// A revision's size under the new maximum, with halves rounded up.
fn share(counts: &ReplicaCounts, max_total: i32, last_total: i32) -> i32 {
    let former_max = i128::from(counts.max_annotation.unwrap_or(last_total));
    if max_total == 0 {
        return 0;
    }
    if former_max <= 0 {
        return counts.desired;
    }
    let share = (2 * i128::from(counts.desired) * i128::from(max_total) + former_max) / (2 * former_max);
    i32::try_from(share).unwrap_or(i32::MAX)
}

/// Moves cuts from available clusters to unavailable ones, until enough stay available. A Deployment does not, but
/// its pods come back in seconds.
fn keep_min_available(fleet: &mut Sizing<'_>) {
    let available_cut = |revision: &Revision<'_>| (revision.counts.staying_available() - revision.next).max(0);
    let unavailable_kept = |revision: &Revision<'_>| (revision.next - revision.counts.staying_available()).max(0);
    let lacking =
        fleet.available_to_keep() - fleet.sum(|revision| revision.counts.staying_available().min(revision.next));
    let moved = to_count(lacking.min(fleet.sum(available_cut)).min(fleet.sum(unavailable_kept)));

    let (mut to_restore, mut to_cut) = (moved, moved);
    for revision in &mut fleet.revisions {
        let (restored, cut) = (available_cut(revision).min(to_restore), unavailable_kept(revision).min(to_cut));
        revision.next += restored - cut;
        to_restore -= restored;
        to_cut -= cut;
    }
}

/// The rollout would create it again at once, and its start, and with it the progress deadline, would begin anew.
fn keep_one_new_cluster(fleet: &mut Sizing<'_>) {
    let has_none_left =
        |revision: &&mut Revision<'_>| revision.is_new && revision.counts.desired > 0 && revision.next == 0;
    let (replicas, total, max_total) = (fleet.replicas, fleet.sum(|revision| revision.next), fleet.max_total());
    let Some(new) = fleet.revisions.iter_mut().find(has_none_left) else { return };
    if replicas == 0 {
        return;
    }
    new.next = 1;
    let old = fleet.revisions.iter_mut().filter(|revision| !revision.is_new && revision.next > 0);
    if total >= max_total.into()
        && let Some(least_needed) = old.max_by_key(|revision| revision.next - revision.counts.staying_available())
    {
        least_needed.next -= 1;
    }
}

/// The share of a revision that has failed, been undone or been overtaken goes to the last good one if that is running.
/// Otherwise the rollout gives it to the new one.
fn withhold_growth(fleet: &mut Sizing<'_>, is_abandoned: impl Fn(&Revision<'_>) -> bool) {
    if !fleet.revisions.iter().any(|revision| revision.is_last_good) {
        return;
    }
    let mut withheld = 0_i32;
    for abandoned in fleet.revisions.iter_mut().filter(|revision| is_abandoned(revision) && !revision.is_last_good) {
        let growth = (abandoned.next - abandoned.counts.desired).max(0);
        abandoned.next -= growth;
        withheld = withheld.saturating_add(growth);
    }
    for good in fleet.revisions.iter_mut().filter(|revision| revision.is_last_good && revision.next > 0) {
        good.next = good.next.saturating_add(withheld).min(fleet.replicas).max(good.next);
    }
}
