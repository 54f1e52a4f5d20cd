//! Which mode a rollout is in.

use super::{canary, failure};
use crate::sizing::RolloutMode;
use crate::state::FleetState;

/// A stable revision is an old one that was good. Without it there can be neither a canary nor a rollback.
pub(super) fn choose(state: &FleetState<'_>, has_stable_revision: bool, replicas_changed: bool) -> RolloutMode {
    if has_stable_revision {
        if let Some(failure) = failure::current(state) {
            return match failure.kept {
                Some(keep) => RolloutMode::Halted { keep },
                None => RolloutMode::RollingBack,
            };
        }
        // A blocked rollout may keep the canary that it has, and may not start one.
        let may_run_canary = !state.is_rollout_blocked() || state.new.is_some();
        if may_run_canary && let Some(max_new) = canary::unpromoted_size(state) {
            return RolloutMode::Canary { max_new };
        }
    }
    if state.is_rollout_blocked() || replicas_changed { RolloutMode::ScaleOnly } else { RolloutMode::Rolling }
}
