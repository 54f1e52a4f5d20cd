//! Which revision was last good, and whether the present one has failed.

use jiff::Timestamp;
use ray_api::fleet::{PROGRESSING, TIMED_OUT};
use ray_api::keys;
use ray_api::pod::Cause;
use ray_api::replica_set::CLUSTERS_READY;
use ray_api::rollout::{CLUSTERS_FAILING, IMAGE_PULL, OnFailure, RolloutFailure};
use reconcile_kit::conditions::{after, find, holding, valid_message, valid_reason};
use reconcile_kit::{Held, Plan};

use crate::conditions::stored;
use crate::observed::{Set, is_observed, size};
use crate::progress::is_about;
use crate::revisions::Revisions;

/// The position of the ReplicaSet to fall back on.
pub(crate) fn last_good(revisions: &Revisions<'_>) -> Option<usize> {
    let (sets, replicas) = (revisions.sets, revisions.spec.replicas());
    let live = || (0..sets.len()).filter(|at| !sets[*at].meta.is_terminating());
    let mut active = live().filter(|at| size(&sets[*at]) > 0);
    let only = active.next().filter(|_| active.next().is_none());
    let is_full = |set: &Held<Set>| is_observed(set) && [size(set), set.status.available_replicas] == [replicas; 2];
    // A fleet that is taken over in mid-rollout has no record.
    let serving = || live().filter(|at| Some(*at) != revisions.new && sets[*at].status.available_replicas > 0);
    only.filter(|at| is_full(&sets[*at]))
        .or_else(|| live().find(|at| *sets[*at].meta.name == revisions.fleet.status.rollout.last_good))
        .or_else(|| serving().max_by_key(|at| sets[*at].status.available_replicas))
}

/// The stored failure, unless the template has changed or the user has asked for another try.
pub(crate) fn standing<'a>(revisions: &Revisions<'a>) -> Option<&'a RolloutFailure> {
    let failure = revisions.fleet.body.status.rollout.failure.as_ref()?;
    let is_current = revisions.new_set().is_some_and(|new| *new.meta.name == failure.replica_set);
    (is_current && !failure.is_retried(&revisions.fleet.annotations)).then_some(failure)
}

/// Why the new revision should be rolled back now.
pub(crate) fn detect<S>(revisions: &Revisions<'_>, now: Timestamp, plan: &mut Plan<S>) -> Option<Cause> {
    revisions.spec.rollout.filter(|rollout| rollout.on_failure == OnFailure::Rollback)?;
    let new = revisions.new_set().filter(|new| is_observed(new))?;
    if let Some(failing) = holding(&new.status.conditions, CLUSTERS_FAILING) {
        // A registry has its bad moments.
        let grace =
            if failing.reason == IMAGE_PULL { revisions.spec.repair.unwrap_or_default().grace_seconds } else { 0 };
        let end = after(failing.last_transition_time.0, grace.into());
        if end <= now {
            return Some(failing.into());
        }
        plan.wake_at(end);
    }
    let progressing = stored(revisions.fleet, PROGRESSING)?;
    let unready = find(&new.status.conditions, CLUSTERS_READY).filter(|ready| !ready.message.is_empty());
    let because = unready.map(|ready| format!("; {}", ready.message)).unwrap_or_default();
    (progressing.reason == TIMED_OUT && is_about(progressing, &new.meta.name))
        .then(|| Cause::new(TIMED_OUT, format!("{}{because}", progressing.message)))
}

/// `kept` is for a revision that is not rolled back whole.
pub(crate) fn record(revisions: &Revisions<'_>, new: &Held<Set>, cause: &Cause, kept: i32) -> RolloutFailure {
    let halts = revisions.spec.rollout.unwrap_or_default().on_failure == OnFailure::Halt;
    RolloutFailure {
        replica_set: new.meta.name.to_string(),
        reason: valid_reason(&cause.reason),
        message: valid_message(&cause.message),
        kept: halts.then_some(kept),
        retry: revisions.fleet.annotations.get(keys::RETRY).cloned().unwrap_or_default(),
    }
}

/// For the `RolloutFailed` condition. The advice comes first, as a long cause is cut.
pub(crate) fn describe(revisions: &Revisions<'_>, failure: &RolloutFailure, stable: &Set) -> Cause {
    let message = format!(
        "revision {} has failed, and revision {} takes its place until the template changes or you run \
         `kubectl rayfleet retry {}`: {}",
        revisions.revision(),
        stable.revision(),
        revisions.fleet.meta.name,
        failure.message,
    );
    Cause::new(&failure.reason, message)
}
