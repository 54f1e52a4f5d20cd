//! The `Progressing` condition and its deadline, which runs from the condition's `lastUpdateTime`.

use jiff::Timestamp;
use ray_api::conditions::Cause;
use ray_api::fleet::{FleetStatus, PROGRESSING, TIMED_OUT};
use ray_api::keys;
use ray_api::replica_set::CLUSTERS_LOADING;
use ray_api::rollout::{AWAITING_PROMOTION, ROLLOUT_FAILED};
use ray_api::serving::CLUSTERS_DRAINING;
use reconcile_kit::conditions::{after, time};

use super::editor::{Editor, FALSE, TRUE, UNKNOWN};
use crate::replica_set_writer::CREATE;
use crate::state::FleetState;

const COMPLETE: &str = "NewReplicaSetAvailable";
const UPDATED: &str = "ReplicaSetUpdated";
const PAUSED: &str = "DeploymentPaused";
/// The reasons under which no deadline runs.
const NO_DEADLINE_REASONS: [&str; 3] = [COMPLETE, AWAITING_PROMOTION, ROLLOUT_FAILED];
/// The conditions during which the deadline does not run. It starts afresh when they end.
const PAUSES_DEADLINE: [&str; 2] = [CLUSTERS_LOADING, CLUSTERS_DRAINING];

#[derive(Default)]
pub(super) struct Progress {
    /// When the rollout times out, if the deadline is running.
    pub(super) deadline: Option<Timestamp>,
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
pub(super) fn update(state: &FleetState<'_>, counts: &FleetStatus, editor: &mut Editor<'_>) -> Progress {
    let mut progress = Progress::default();
    let Some(seconds) = state.spec.progress_deadline() else {
        editor.flag(PROGRESSING, None);
        return progress;
    };
    let name = state.new.map_or_else(|| state.next_name(), |new| new.meta.name.to_string());
    let cause = |reason: &str, text: &str| Cause::new(reason, format!("ReplicaSet {name:?} {text}"));
    let (now, deadline_is_paused) = (editor.now, pauses_deadline(editor));

    let condition = if let Some(change) = change(state, &name, counts, editor) {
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
    if deadline_is_paused || state.spec.paused || reason == TIMED_OUT || NO_DEADLINE_REASONS.contains(&reason) {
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
fn change(state: &FleetState<'_>, name: &str, counts: &FleetStatus, editor: &Editor<'_>) -> Option<Change> {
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
    // Scaling and repair after a rollout have no deadline.
    if was(COMPLETE) && counts.replicas == counts.updated_replicas {
        return None;
    }
    let deadline_was_paused = PAUSES_DEADLINE.iter().any(|kind| fleet.stored_condition(kind).is_some());
    let had_no_deadline = NO_DEADLINE_REASONS.into_iter().any(was);
    if has_progressed(&fleet.status, counts) || pauses_deadline(editor) != deadline_was_paused || had_no_deadline {
        return change(TRUE, UPDATED, "is progressing");
    }
    None
}

fn pauses_deadline(editor: &Editor<'_>) -> bool {
    PAUSES_DEADLINE.iter().any(|kind| editor.find(kind).is_some())
}

fn has_progressed(before: &FleetStatus, now: &FleetStatus) -> bool {
    let old = |status: &FleetStatus| status.replicas.saturating_sub(status.updated_replicas);
    now.updated_replicas > before.updated_replicas
        || now.ready_replicas > before.ready_replicas
        || now.available_replicas > before.available_replicas
        || old(now) < old(before)
}
