//! The `Progressing` condition and its deadline, which runs from the condition's `lastUpdateTime`.
//!
//! Only the new revision's own progress restarts the deadline. While the rollout waits for something else, the deadline
//! is paused, and it restarts when that wait ends.

use jiff::Timestamp;
use ray_api::conditions::{Cause, INVALID_SPEC, REPLICA_FAILURE};
use ray_api::fleet::{FleetStatus, PROGRESSING, TIMED_OUT};
use ray_api::keys;
use ray_api::rollout::{AWAITING_PROMOTION, DEADLINE_PAUSED, ROLLOUT_FAILED, Wait};
use reconcile_kit::conditions::{after, time};

use super::editor::{Editor, FALSE, TRUE, UNKNOWN};
use crate::compat;
use crate::replica_set_writer::CREATE;
use crate::state::FleetState;

const COMPLETE: &str = "NewReplicaSetAvailable";
const UPDATED: &str = "ReplicaSetUpdated";
const PAUSED: &str = "DeploymentPaused";
/// The reasons under which no deadline runs.
const NO_DEADLINE_REASONS: [&str; 3] = [COMPLETE, AWAITING_PROMOTION, ROLLOUT_FAILED];

#[derive(Default)]
pub(super) struct Progress {
    /// When the rollout times out, or its wait becomes a long one.
    pub(super) deadline: Option<Timestamp>,
    /// A wait that has lasted as long as the deadline, and that may need someone's help. It fails no revision.
    pub(super) long_wait: Option<Cause>,
    /// The ReplicaSet that the condition describes, if the condition has been written anew.
    pub(super) now_about: Option<String>,
}

/// A new value for the condition, which restarts the deadline.
struct Change {
    status: &'static str,
    reason: &'static str,
    /// The message, after the ReplicaSet's name.
    text: &'static str,
}

/// Sets the condition from the stored status, the present `counts` and the conditions that the editor has by now.
pub(super) fn update(
    state: &FleetState<'_>,
    counts: &FleetStatus,
    wait: Option<Cause>,
    editor: &mut Editor<'_>,
) -> Progress {
    let mut progress = Progress::default();
    editor.flag(DEADLINE_PAUSED, None);
    let Some(seconds) = state.spec.progress_deadline() else {
        editor.flag(PROGRESSING, None);
        return progress;
    };
    let name = state.new.map_or_else(|| state.next_name(), |new| new.meta.name.to_string());
    let cause = |reason: &str, text: &str| Cause::new(reason, format!("ReplicaSet {name:?} {text}"));
    let now = editor.now;

    let condition = if let Some(change) = change(state, &name, counts, wait.is_some(), editor) {
        progress.now_about = Some(name.clone());
        let condition = editor.set(PROGRESSING, change.status, &cause(change.reason, change.text));
        condition.last_update_time = Some(time(now));
        condition
    } else if let Some(stored) = state.fleet.stored_condition(PROGRESSING) {
        editor.set(PROGRESSING, &stored.status, &Cause::new(&stored.reason, &stored.message))
    } else {
        return progress;
    };

    let reason = condition.reason.as_str();
    if state.spec.paused || NO_DEADLINE_REASONS.contains(&reason) {
        return progress;
    }
    if let Some(wait) = wait {
        let since = editor.set(DEADLINE_PAUSED, TRUE, &wait).last_update_time.as_ref().map_or(now, |time| time.0);
        let end = after(since, i64::from(seconds) + 1);
        // A deletion that the API server refuses does not end by itself.
        if Wait::ends_unaided(&wait.reason) && editor.find(REPLICA_FAILURE).is_none() {
            return progress;
        }
        return if now < end {
            Progress { deadline: Some(end), ..progress }
        } else {
            Progress { long_wait: Some(wait), ..progress }
        };
    }
    if reason == TIMED_OUT {
        return progress;
    }
    let Some(last_progress) = &condition.last_update_time else { return progress };
    // The stored time has lost its fraction of a second.
    let deadline = after(last_progress.0, i64::from(seconds) + 1);
    if now < deadline {
        progress.deadline = Some(deadline);
    } else {
        editor.set(PROGRESSING, FALSE, &cause(TIMED_OUT, &format!("has made no progress for {seconds} s")));
    }
    progress
}

/// None keeps the stored condition. `name` is the new ReplicaSet's.
fn change(
    state: &FleetState<'_>,
    name: &str,
    counts: &FleetStatus,
    is_waiting: bool,
    editor: &Editor<'_>,
) -> Option<Change> {
    let fleet = state.fleet;
    let change = |status, reason, text| Some(Change { status, reason, text });
    let stored_reason = fleet.stored_condition(PROGRESSING).map(|stored| stored.reason.as_str());
    let was = |reason: &str| stored_reason == Some(reason);
    let is_same_rollout = stored_reason.is_some() && fleet.is_progressing_about(name) && !was(CREATE.failed);

    if editor.find(ROLLOUT_FAILED).is_some() {
        return if was(ROLLOUT_FAILED) { None } else { change(FALSE, ROLLOUT_FAILED, "has failed") };
    }
    if editor.find(AWAITING_PROMOTION).is_some() {
        let is_unchanged = is_same_rollout && was(AWAITING_PROMOTION);
        return if is_unchanged { None } else { change(UNKNOWN, AWAITING_PROMOTION, "waits to be promoted") };
    }
    if state.spec.paused {
        // A pause does not hide a deadline that has been missed.
        let is_unchanged = was(TIMED_OUT) || is_same_rollout && was(PAUSED);
        return if is_unchanged { None } else { change(UNKNOWN, PAUSED, "waits, as the fleet is paused") };
    }
    if state.is_complete() && !(is_same_rollout && was(COMPLETE)) {
        return change(TRUE, COMPLETE, "has rolled out");
    }
    if was(PAUSED) {
        return change(UNKNOWN, "DeploymentResumed", "goes on, as the fleet is resumed");
    }
    if !is_same_rollout {
        let Some(new) = state.new else { return change(TRUE, UPDATED, "has not been created yet") };
        let is_reused = new.annotations.contains_key(keys::REVISION_HISTORY);
        let is_adopted = !new.annotations.contains_key(keys::CURRENT_FOR);
        if is_reused || is_adopted {
            return change(TRUE, "FoundNewReplicaSet", "has the current template");
        }
        return change(TRUE, "NewReplicaSetCreated", "has been created");
    }
    // Scaling and repair after a rollout have no deadline. But a rollout at 0 replicas is complete and has shown nothing.
    let has_been_good = fleet.status.rollout.last_good == name || fleet.has_foreign_crd() || state.is_complete();
    if was(COMPLETE) && has_been_good && counts.replicas == counts.updated_replicas {
        return None;
    }
    let was_waiting = fleet.stored_condition(DEADLINE_PAUSED).is_some() || compat::deadline_was_paused(fleet);
    let was_invalid = fleet.stored_condition(INVALID_SPEC).is_some() && !was(TIMED_OUT);
    let had_no_deadline = was_invalid || NO_DEADLINE_REASONS.into_iter().any(was);
    if is_waiting != was_waiting || had_no_deadline || new_revision_has_progressed(state, counts, editor.now) {
        return change(TRUE, UPDATED, "is progressing");
    }
    None
}

fn new_revision_has_progressed(state: &FleetState<'_>, counts: &FleetStatus, now: Timestamp) -> bool {
    let Some(reported) = state.new.and_then(|new| new.status.rollout.last_progress_time.as_ref()) else {
        return compat::counts_show_progress(&state.fleet.status, counts);
    };
    let noted = state.fleet.stored_condition(PROGRESSING).and_then(|stored| stored.last_update_time.as_ref());
    // A node's clock may be ahead of ours.
    Some(reported) > noted && reported.0 <= now
}
