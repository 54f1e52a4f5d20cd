//! The size at which each revision should come to rest.

use super::revisions::{Sizing, to_count};

/// What a fleet is doing with its revisions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RolloutMode {
    /// The new revision gets every cluster.
    Rolling,
    /// The revisions follow `replicas`, and the rollout does not move on.
    ScaleOnly,
    /// The rollout is blocked, and only the last good revision may grow.
    HeldBack,
    /// The new revision gets at most `max_new` clusters, and at least one old cluster stays.
    Canary { max_new: i32 },
    /// The new revision has failed, and keeps at most `keep` clusters.
    Halted { keep: i32 },
    /// The new revision has failed, and the last good one gets every cluster.
    RollingBack,
    /// The new revision has found no room, and is itself the last good one. The old revision that gave up a cluster for
    /// it goes back to its former size.
    Restoring { former_size: i32 },
}

impl RolloutMode {
    pub(crate) fn new_revision_has_failed(self) -> bool {
        matches!(self, Self::Halted { .. } | Self::RollingBack | Self::Restoring { .. })
    }
}

pub(super) fn set(fleet: &mut Sizing<'_>, mode: RolloutMode) {
    let is_rollout_blocked = fleet.is_rollout_blocked;
    let new_size = to_count(fleet.sum(|revision| if revision.is_new { revision.counts.desired } else { 0 }));
    let max_new = match mode {
        RolloutMode::Rolling | RolloutMode::ScaleOnly => {
            for revision in &mut fleet.revisions {
                revision.target = if revision.is_new { fleet.replicas } else { 0 };
            }
            return;
        }
        RolloutMode::Restoring { former_size } => return restore(fleet, former_size),
        RolloutMode::HeldBack => new_size,
        _ if is_rollout_blocked => new_size,
        RolloutMode::Canary { max_new } => max_new.max(new_size),
        RolloutMode::Halted { keep } => keep.min(new_size),
        RolloutMode::RollingBack => 0,
    };
    let min_old = if matches!(mode, RolloutMode::Canary { .. }) { fleet.replicas.min(1) } else { 0 };
    let new_target = max_new.min(fleet.replicas).min(fleet.max_total() - min_old).max(0);

    // While the rollout is blocked, only a change of `replicas` may shrink an old revision.
    let old_keep_their_size = is_rollout_blocked && !fleet.replicas_changed();
    for revision in &mut fleet.revisions {
        let old_target = if old_keep_their_size { revision.counts.desired } else { 0 };
        revision.target = if revision.is_new { new_target } else { old_target };
    }
    let old_total = (fleet.replicas - new_target).max(min_old);
    let assigned = fleet.sum(|revision| if revision.is_new { 0 } else { revision.target });
    let mut unassigned = to_count(i64::from(old_total) - assigned);
    if mode != RolloutMode::RollingBack || is_rollout_blocked {
        unassigned -= keep_other_old_clusters(fleet, unassigned);
    }
    let Some(last_good) = fleet.revisions.iter_mut().find(|revision| revision.is_last_good) else { return };
    last_good.target += unassigned;

    // Under Recreate it cannot start beside the others, so it takes their place.
    if fleet.bounds.recreate && last_good.target > 0 && last_good.counts.desired == 0 {
        for revision in &mut fleet.revisions {
            revision.target = if revision.is_last_good { fleet.replicas } else { 0 };
        }
    }
}

/// The old revisions stay as they were, and the new one has the rest.
fn restore(fleet: &mut Sizing<'_>, former_size: i32) {
    let available_new = fleet.sum(|revision| if revision.is_new { revision.counts.staying_available() } else { 0 });
    let mut left_for_old = to_count(i64::from(fleet.replicas) - available_new);
    for old in fleet.revisions.iter_mut().filter(|revision| !revision.is_new) {
        old.target = left_for_old.min(if old.is_restored { former_size } else { old.counts.desired });
        left_for_old -= old.target;
    }
    let left_for_new = to_count(i64::from(fleet.replicas) - fleet.sum(|it| if it.is_new { 0 } else { it.target }));
    for new in fleet.revisions.iter_mut().filter(|revision| revision.is_new) {
        new.target = left_for_new;
    }
}

/// Replacing one old revision's clusters by another's would be a needless restart. So what the last good revision's
/// present clusters do not cover goes to other old revisions' available ones, newest first. Gives how many that is.
fn keep_other_old_clusters(fleet: &mut Sizing<'_>, unassigned: i32) -> i32 {
    let last_good = fleet.revisions.iter().find(|revision| revision.is_last_good);
    let covered = last_good.map_or(0, |good| good.counts.desired - good.target);
    let mut kept = 0;
    for other in fleet.revisions.iter_mut().rev().filter(|revision| !revision.is_new && !revision.is_last_good) {
        let more = (unassigned - covered - kept).min(other.counts.staying_available() - other.target).max(0);
        other.target += more;
        kept += more;
    }
    kept
}
