//! The `Progressing` condition and its deadline.

use jiff::Timestamp;
use ray_api::fleet::{FleetCondition, FleetStatus, PROGRESSING, TIMED_OUT};
use ray_api::keys;
use ray_api::pod::Cause;
use ray_api::replica_set::CLUSTERS_LOADING;
use ray_api::rollout::{AWAITING_PROMOTION, ROLLOUT_FAILED};
use ray_api::serving::CLUSTERS_DRAINING;
use reconcile_kit::conditions::{after, time};

use crate::conditions::{Editor, FALSE, TRUE, UNKNOWN, stored};
use crate::replica_set::CREATE;
use crate::revisions::Revisions;

const COMPLETE: &str = "NewReplicaSetAvailable";
const UPDATED: &str = "ReplicaSetUpdated";
const PAUSED: &str = "DeploymentPaused";
/// The reasons under which no deadline runs.
const RESTING: [&str; 3] = [COMPLETE, AWAITING_PROMOTION, ROLLOUT_FAILED];
/// The conditions that stop it.
const EXCUSES: [&str; 2] = [CLUSTERS_LOADING, CLUSTERS_DRAINING];

/// Sets the condition from the stored status, the present `counts` and the other conditions. Gives the deadline, if it
/// is running.
pub(crate) fn update(revisions: &Revisions<'_>, counts: &FleetStatus, editor: &mut Editor<'_>) -> Option<Timestamp> {
    let (fleet, now) = (revisions.fleet, editor.now);
    let Some(seconds) = revisions.spec.progress_deadline() else {
        editor.flag(PROGRESSING, None);
        return None;
    };
    let new = revisions.new_set();
    let name = new.map_or_else(|| revisions.next_name(), |new| new.meta.name.to_string());
    let say = |reason: &str, what: &str| Cause::new(reason, format!("ReplicaSet {name:?} {what}"));
    let former = stored(fleet, PROGRESSING);
    let was = |reason: &str| former.is_some_and(|former| former.reason == reason);
    let is_same_rollout = former.is_some_and(|former| is_about(former, &name) && former.reason != CREATE.failed);
    let holds = |kind: &str| editor.list.iter().any(|condition| condition.kind == kind);
    let (has_failed, is_canary) = (holds(ROLLOUT_FAILED), holds(AWAITING_PROMOTION));
    let is_excused = EXCUSES.into_iter().any(holds);
    let excuse_changed = is_excused != EXCUSES.iter().any(|kind| stored(fleet, kind).is_some());

    // Some(..) restarts the deadline, and None keeps the condition as it is.
    let event = match () {
        () if has_failed => (!was(ROLLOUT_FAILED)).then(|| (FALSE, say(ROLLOUT_FAILED, "has been given up"))),
        () if is_canary && is_same_rollout && was(AWAITING_PROMOTION) => None,
        () if is_canary => Some((UNKNOWN, say(AWAITING_PROMOTION, "waits to be promoted"))),
        () if revisions.spec.paused && (was(TIMED_OUT) || was(PAUSED) && is_same_rollout) => None,
        () if revisions.spec.paused => Some((UNKNOWN, say(PAUSED, "waits, as the fleet is paused"))),
        () if revisions.is_complete() && !(is_same_rollout && was(COMPLETE)) => {
            Some((TRUE, say(COMPLETE, "has rolled out")))
        }
        () if was(PAUSED) => Some((UNKNOWN, say("DeploymentResumed", "goes on, as the fleet is resumed"))),
        () if !is_same_rollout => Some(match new {
            None => (TRUE, say(UPDATED, "is yet to be created")),
            Some(new)
                if new.annotations.contains_key(keys::REVISION_HISTORY)
                    || !new.annotations.contains_key(keys::CURRENT_FOR) =>
            {
                (TRUE, say("FoundNewReplicaSet", "has the present template"))
            }
            Some(_) => (TRUE, say("NewReplicaSetCreated", "has been created")),
        }),
        // Scaling and repair after a rollout have no deadline.
        () if was(COMPLETE) && counts.replicas == counts.updated_replicas => None,
        () if has_progressed(&fleet.status, counts) || excuse_changed || RESTING.into_iter().any(was) => {
            Some((TRUE, say(UPDATED, "is progressing")))
        }
        () => None,
    };
    let condition = match (event, former) {
        (Some((status, cause)), _) => {
            let condition = editor.set(PROGRESSING, status, &cause);
            condition.last_update_time = Some(time(now));
            condition
        }
        (None, Some(former)) => editor.set(PROGRESSING, &former.status, &Cause::new(&former.reason, &former.message)),
        (None, None) => return None,
    };
    let reason = condition.reason.as_str();
    if is_excused || revisions.spec.paused || reason == TIMED_OUT || RESTING.contains(&reason) {
        return None;
    }
    // The stored time has lost its fraction of a second.
    let deadline = after(condition.last_update_time.as_ref()?.0, i64::from(seconds) + 1);
    if deadline <= now {
        editor.set(PROGRESSING, FALSE, &say(TIMED_OUT, &format!("has made no progress for {seconds} s")));
        return None;
    }
    Some(deadline)
}

/// The message names the ReplicaSet, which is how a later pass tells that another rollout has begun.
pub(crate) fn is_about(progressing: &FleetCondition, replica_set: &str) -> bool {
    progressing.message.contains(&format!("{replica_set:?}"))
}

fn has_progressed(before: &FleetStatus, now: &FleetStatus) -> bool {
    let old = |status: &FleetStatus| status.replicas.saturating_sub(status.updated_replicas);
    now.updated_replicas > before.updated_replicas
        || now.ready_replicas > before.ready_replicas
        || now.available_replicas > before.available_replicas
        || old(now) < old(before)
}
