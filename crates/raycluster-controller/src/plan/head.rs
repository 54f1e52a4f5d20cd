//! The head pod.

use ray_api::cluster::{HEAD_RESTART_DISABLED, NAME_TAKEN, PROVISIONED, READY};
use ray_api::pod::Cause;
use ray_api::{keys, names};
use reconcile_kit::conditions::{after, find};
use reconcile_kit::{Action, Held, NewObject, Reasons, Step};

use super::snapshot::delete;
use super::{Draft, Snapshot, access};
use crate::observed::{Job, Pod};
use crate::pod::Blueprint;

const CREATE: Reasons =
    Reasons { done: "CreatedHeadPod", failed: "FailedToCreateHeadPod", condition: "FailedCreateHeadPod" };
const DELETE: Reasons =
    Reasons { done: "DeletedHeadPod", failed: "FailedToDeleteHeadPod", condition: "FailedDeleteHeadPod" };

const LONGEST_BACKOFF_SECONDS: i64 = 60;

/// Gives whether the workers are to be looked after.
pub(super) fn converge(blueprint: &Blueprint<'_>, seen: &Snapshot<'_>, draft: &mut Draft<'_>) -> bool {
    let Some(head) = seen.head() else { return create(blueprint, seen, draft) };
    let (spared, seconds): (Vec<_>, Vec<_>) =
        seen.heads().filter(|other| other.meta.uid != head.meta.uid).partition(|other| seen.spares(other));
    draft.spared.extend(spared.iter().map(|pod| pod.meta.name.to_string()));
    draft
        .plan
        .push(Step::new(DELETE, delete(seconds)).scoped("second").because(format!("{} is the head", head.meta.name)));
    if is_due(head, seen, draft) {
        draft.plan.push(Step::new(DELETE, delete([head])).because(ending(head)));
    }
    true
}

fn create(blueprint: &Blueprint<'_>, seen: &Snapshot<'_>, draft: &mut Draft<'_>) -> bool {
    if stays_lost(seen) {
        let message = format!("the head pod is gone; remove the annotation {} to get another", keys::NO_HEAD_RESTART);
        draft.wait = Some(Cause::new(HEAD_RESTART_DISABLED, message));
        return false;
    }
    let job = seen.named::<Job>(&names::cleanup_job(&seen.meta.name)).filter(|job| job.succeeded.is_none());
    if let Some(job) = job.filter(|_| blueprint.cluster.uses_redis()) {
        let message =
            format!("waiting for Job {} of an earlier cluster, which could remove this one's keys", job.meta.name);
        draft.wait = Some(Cause::new(NAME_TAKEN, message));
        return false;
    }
    let (group, stem) = (&blueprint.cluster.head, names::head_pod_stem(&seen.meta.name));
    let is_taken = |name: &str| seen.named::<Pod>(name).is_some();
    let name = match group.rest.metadata.name.as_str() {
        "" if seen.settings.fixed_head_name => stem,
        "" => draft.context.names.unique(&format!("{stem}-"), is_taken),
        own => own.into(),
    };
    if is_taken(&name) {
        draft.wait = Some(Cause::new(NAME_TAKEN, format!("waiting for another owner's pod {name} to go")));
        // A pod of a cluster with another name does not wake this one.
        draft.plan.wake_at(after(seen.now, 5));
        return false;
    }
    access::require_own_account(blueprint, draft);
    // Workers without a head would hold their GPUs for nothing.
    draft.plan.push(Step::new(CREATE, [Action::Create(NewObject { name, ..blueprint.pod(group) })]).required());
    true
}

/// Whether a head that goes is not replaced.
pub(super) fn stays_lost(seen: &Snapshot<'_>) -> bool {
    keys::is_true(&seen.cluster.annotations, keys::NO_HEAD_RESTART) && seen.holds(PROVISIONED)
}

/// Whether Ray has ended in this pod, and it is time to replace it.
///
/// A pod that fails at once, as when its kubelet refuses it, would be replaced many times a second and take its cause
/// with it. So it stays for as long as the cluster had been down when it was made, which doubles with each try.
pub(super) fn is_due(pod: &Held<Pod>, seen: &Snapshot<'_>, draft: &mut Draft<'_>) -> bool {
    if !pod.state.ended {
        return false;
    }
    let down = find(&seen.cluster.status.conditions, READY).filter(|ready| ready.status != "True");
    let down_for = down.map_or(0, |down| pod.meta.created.duration_since(down.last_transition_time.0).as_secs());
    // Two seconds make one, whatever fraction the creation time has lost.
    let due = after(pod.meta.created, down_for.clamp(2, LONGEST_BACKOFF_SECONDS));
    if seen.now < due {
        draft.plan.wake_at(due);
    }
    seen.now >= due
}

/// Why a pod in which Ray has ended is deleted.
pub(super) fn ending(pod: &Held<Pod>) -> String {
    match &pod.state.readiness {
        Err(cause) => format!("Ray has ended in {} ({}: {})", pod.meta.name, cause.reason, cause.message),
        Ok(_) => format!("Ray has ended in {}", pod.meta.name),
    }
}
