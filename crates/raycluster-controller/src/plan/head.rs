//! The head pod.

use ray_api::cluster::{HEAD_RESTART_DISABLED, NAME_TAKEN, PROVISIONED, READY};
use ray_api::conditions::Cause;
use ray_api::pod::describe_stuck;
use ray_api::replica_set::TERMINATION_STUCK;
use ray_api::{keys, names};
use reconcile_kit::conditions::{after, find};
use reconcile_kit::{Action, Cached, NewObject, Reasons, Step};

use super::access;
use super::draft::Draft;
use super::snapshot::{Snapshot, delete};
use crate::observed::{Job, Pod};
use crate::pod::Blueprint;

const CREATE: Reasons =
    Reasons { done: "CreatedHeadPod", failed: "FailedToCreateHeadPod", condition: "FailedCreateHeadPod" };
const DELETE: Reasons =
    Reasons { done: "DeletedHeadPod", failed: "FailedToDeleteHeadPod", condition: "FailedDeleteHeadPod" };

const LONGEST_BACKOFF_SECONDS: i64 = 60;

/// Gives whether the workers are to be looked after.
pub(super) fn converge(blueprint: &Blueprint<'_>, snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) -> bool {
    let Some(head) = snapshot.head() else { return create(blueprint, snapshot, draft) };
    let (spared, seconds): (Vec<_>, Vec<_>) =
        snapshot.heads().filter(|other| other.meta.uid != head.meta.uid).partition(|other| snapshot.spares(other));
    draft.spared.extend(spared.iter().map(|pod| pod.meta.name.to_string()));
    draft
        .plan
        .push(Step::new(DELETE, delete(seconds)).scoped("second").because(format!("{} is the head", head.meta.name)));
    if snapshot.is_stuck(head) {
        // It may still be running behind a broken network, and the workers would then have two heads.
        let message = format!("no new head starts while head {}", describe_stuck(&head.meta.name, &head.state.node));
        draft.wait = Some(Cause::new(TERMINATION_STUCK, message));
    }
    if is_due_for_replacement(head, snapshot, draft) {
        draft.plan.push(Step::new(DELETE, delete([head])).because(describe_end(head)));
    }
    true
}

fn create(blueprint: &Blueprint<'_>, snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) -> bool {
    if is_restart_disabled(snapshot) {
        let message = format!("the head pod is gone; remove the annotation {} to get another", keys::NO_HEAD_RESTART);
        draft.wait = Some(Cause::new(HEAD_RESTART_DISABLED, message));
        return false;
    }
    let job = snapshot.named::<Job>(&names::cleanup_job(&snapshot.meta.name)).filter(|job| job.succeeded.is_none());
    if blueprint.cluster.uses_redis()
        && let Some(job) = job
    {
        let message =
            format!("waiting for Job {} of an earlier cluster, which could remove this one's keys", job.meta.name);
        draft.wait = Some(Cause::new(NAME_TAKEN, message));
        return false;
    }
    let (group, stem) = (&blueprint.cluster.head, names::head_pod_stem(&snapshot.meta.name));
    let is_taken = |name: &str| snapshot.named::<Pod>(name).is_some();
    let name = match group.rest.metadata.name.as_str() {
        "" if snapshot.settings.fixed_head_name => stem,
        "" => draft.context.names.unique(&format!("{stem}-"), is_taken),
        own => own.into(),
    };
    if is_taken(&name) {
        draft.wait = Some(Cause::new(NAME_TAKEN, format!("waiting for another owner's pod {name} to go")));
        // A pod of a cluster with another name does not wake this one.
        draft.plan.wake_at(after(snapshot.now, 5));
        return false;
    }
    access::require_own_account(blueprint, draft);
    // Workers without a head would hold their GPUs for nothing.
    draft.plan.push(Step::new(CREATE, [Action::Create(NewObject { name, ..blueprint.pod(group) })]).required());
    true
}

/// Whether a head that goes is not replaced.
pub(super) fn is_restart_disabled(snapshot: &Snapshot<'_>) -> bool {
    keys::is_true(&snapshot.cluster.annotations, keys::NO_HEAD_RESTART) && snapshot.holds(PROVISIONED)
}

/// Whether Ray has ended in this pod, and it is time to replace it.
///
/// A pod that fails at once, as when its kubelet refuses it, would be replaced many times a second and take its cause
/// with it. So it stays for as long as the cluster had been down when it was made, which doubles with each try.
pub(super) fn is_due_for_replacement(pod: &Cached<Pod>, snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) -> bool {
    if !pod.state.ended {
        return false;
    }
    let down = find(&snapshot.status.conditions, READY).filter(|ready| ready.status != "True");
    let down_for = down.map_or(0, |down| pod.meta.created.duration_since(down.last_transition_time.0).as_secs());
    // At least 2 s, as the creation time is rounded down to a second.
    let due = after(pod.meta.created, down_for.clamp(2, LONGEST_BACKOFF_SECONDS));
    if snapshot.now < due {
        draft.plan.wake_at(due);
    }
    snapshot.now >= due
}

/// Why a pod in which Ray has ended is deleted.
pub(super) fn describe_end(pod: &Cached<Pod>) -> String {
    match &pod.state.readiness {
        Err(cause) => format!("Ray has ended in {} ({}: {})", pod.meta.name, cause.reason, cause.message),
        Ok(_) => format!("Ray has ended in {}", pod.meta.name),
    }
}
