//! The finalizer that removes a deleted cluster's keys from Redis. Whatever goes wrong, it ends at its time-out.

use ray_api::conditions::Cause;
use ray_api::keys::{self, CLEANUP_FINALIZER};
use ray_api::pod::Role;
use ray_api::ready::TERMINATING;
use ray_api::{names, validate};
use reconcile_kit::conditions::after;
use reconcile_kit::{Action, Event, Object, Reasons, Step};

use super::draft::Draft;
use super::snapshot::{Snapshot, is_orphan};
use super::{status, suspend};
use crate::ClusterController;
use crate::observed::Job;
use crate::pod::Blueprint;
use crate::pod::redis::CLEANUP_SECONDS;

const FINALIZER_REASONS: Reasons = Reasons::new("", "FailedToUpdateFinalizers");
const KEYS_REMAIN: &str = "the cluster's keys may remain in Redis";

/// Adds the finalizer, before any pod can write a key. Gives whether it was missing.
pub(super) fn add_finalizer(blueprint: &Blueprint<'_>, snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) -> bool {
    let missing = blueprint.cluster.is_fault_tolerant() && snapshot.settings.clean_redis && !is_protected(snapshot);
    if missing {
        let patch = Action::add_finalizer(snapshot.cluster, &snapshot.cluster.finalizers, CLEANUP_FINALIZER);
        draft.plan.push(Step::new(FINALIZER_REASONS, [patch]));
    }
    missing
}

pub(super) fn finalize(controller: &ClusterController, snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) {
    if !is_protected(snapshot) {
        return report_deletion(snapshot, draft);
    }
    let timeout = snapshot.cluster.annotations.get(keys::CLEANUP_TIMEOUT).and_then(|seconds| seconds.parse().ok());
    let timeout = timeout.filter(|seconds| *seconds > 0).unwrap_or(CLEANUP_SECONDS);
    let deadline = after(snapshot.meta.deleted.unwrap_or(snapshot.now), timeout);
    let Some(wait) = clean(controller, snapshot, draft) else { return };
    // A namespace that is being deleted admits no Job, and takes an inner Redis with it.
    let is_hopeless = snapshot.status.reason.contains("because it is being terminated");
    if snapshot.now >= deadline || is_hopeless {
        let note = format!("Gave up {wait}; {KEYS_REMAIN}");
        // A Job that ran on could remove the keys of a successor.
        let job = snapshot.named::<Job>(&names::cleanup_job(&snapshot.meta.name)).filter(|job| is_ours(job, snapshot));
        draft.plan.steps = Vec::from_iter(job.map(|job| remove(job)));
        draft.plan.push(release(snapshot).announced(Event::warning("ForceDeletedStuckCluster", note)));
    } else {
        draft.plan.wake_at(deadline);
        let cause = Cause::new("CleaningRedis", format!("{wait}; the deletion goes ahead at {deadline} in any case"));
        draft.plan.status = Some(status::unready(snapshot, &cause));
    }
}

/// Most clusters are gone within seconds, and are not worth a write.
fn report_deletion(snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) {
    let lingers = after(snapshot.meta.deleted.unwrap_or(snapshot.now), 5);
    if snapshot.now < lingers {
        draft.plan.wake_at(lingers);
    } else {
        draft.plan.status = Some(status::unready(snapshot, &Cause::new(TERMINATING, "the cluster is being deleted")));
    }
}

/// Takes the next step, and gives what the deletion is waiting for, unless it is over.
fn clean(controller: &ClusterController, snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) -> Option<String> {
    let cluster = snapshot.cluster;
    let spec = snapshot.spec.as_ref().map_err(String::clone);
    let checked = spec.and_then(|spec| {
        validate::cluster(spec, &cluster.labels, &cluster.annotations).map_err(|invalid| invalid.to_string())
    });
    if !snapshot.settings.clean_redis || checked.as_ref().is_ok_and(|cluster| !cluster.uses_redis()) {
        draft.plan.push(release(snapshot));
        return None;
    }
    if cluster.finalizers.iter().any(|finalizer| finalizer == "orphan") {
        return Some("waiting for the pods to be orphaned".into());
    }
    if snapshot.other_pods.iter().any(|pod| pod.role == Role::Head && is_orphan(&pod.meta)) {
        let note = "The head pod was orphaned and still runs, so its keys stay in Redis";
        draft.plan.push(release(snapshot).announced(Event::normal("RedisCleanupSkipped", note)));
        return None;
    }
    if cluster.finalizers.iter().any(|finalizer| finalizer == keys::DRAIN_FINALIZER) {
        return Some("waiting for its requests to end".into());
    }
    suspend::delete_all(snapshot, "the cluster is deleted", &mut draft.plan);
    // A head that still runs would write its keys again.
    if let Some(head) = snapshot.head() {
        return Some(format!("waiting for head pod {} to go", head.meta.name));
    }
    match checked {
        Ok(cluster) => run_job(&Blueprint { controller, meta: snapshot.meta, cluster, service: None }, snapshot, draft),
        Err(problem) => Some(format!("waiting for a valid spec ({problem})")),
    }
}

fn run_job(blueprint: &Blueprint<'_>, snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) -> Option<String> {
    let name = names::cleanup_job(&snapshot.meta.name);
    let waiting = Some(format!("waiting for Job {name}"));
    let Some(job) = snapshot.named::<Job>(&name) else {
        let reasons = Reasons::new("CreatedRedisCleanupJob", "FailedToCreateRedisCleanupJob");
        draft.plan.push(Step::new(reasons, [Action::Create(blueprint.cleanup_job())]));
        return waiting;
    };
    let (remove, is_ours) = (remove(job), is_ours(job, snapshot));
    match job.succeeded {
        Some(true) if is_ours => draft.plan.steps.extend([release(snapshot).required(), remove]),
        Some(false) if is_ours => {
            let note = format!("Job {name} failed, and is kept for an hour for its log; {KEYS_REMAIN}");
            draft.plan.push(release(snapshot).announced(Event::warning("RedisCleanupFailed", note)));
        }
        // It was left by an earlier cluster of this name.
        Some(_) if job.cluster_uid.is_some() && !job.meta.is_terminating() => {
            draft.plan.push(remove);
            return waiting;
        }
        _ => return waiting,
    }
    None
}

fn is_ours(job: &Object<Job>, snapshot: &Snapshot<'_>) -> bool {
    job.cluster_uid.as_deref() == Some(&snapshot.meta.uid) || job.meta.is_controlled_by(snapshot.meta)
}

fn remove(job: &Object<Job>) -> Step {
    Step::new(Reasons::new("", "FailedToDeleteRedisCleanupJob"), [Action::Delete(job.into())])
}

fn is_protected(snapshot: &Snapshot<'_>) -> bool {
    snapshot.cluster.finalizers.iter().any(|finalizer| finalizer == CLEANUP_FINALIZER)
}

fn release(snapshot: &Snapshot<'_>) -> Step {
    let patch = Action::remove_finalizer(snapshot.cluster, &snapshot.cluster.finalizers, CLEANUP_FINALIZER);
    Step::new(FINALIZER_REASONS, [patch])
}
