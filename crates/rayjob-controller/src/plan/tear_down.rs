//! The states Suspending and Retrying, which end when nothing of the attempt is left.

use ray_api::job::{ATTEMPT_DURATIONS, State};
use ray_api::pod::stuck_at;
use ray_kit::origin::{DELETE_CLUSTER, delete};
use reconcile_kit::{Action, Meta, Reasons, Step, length, summarise};
use serde_json::json;

use super::attempt;
use super::draft::Draft;
use super::snapshot::Snapshot;
use crate::model::{Cluster, ClusterPod, Submitter, SubmitterPod};

const DELETE_SUBMITTER: Reasons = Reasons::new("DeletedRayJobSubmitter", "FailedToDeleteRayJobSubmitter");
/// The durations of later attempts are not recorded.
const MAX_RECORDED_ATTEMPTS: usize = 100;

/// Goes on to its end even if `suspend` is taken back, so that two attempts never overlap.
pub(super) fn delete_children(snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) {
    let (cache, meta) = (snapshot.cache, snapshot.meta);
    let (clusters, submitters) = (cache.controlled::<Cluster>(meta), cache.controlled::<Submitter>(meta));
    draft.plan.push(Step::new(DELETE_SUBMITTER, delete(&submitters)));
    draft.plan.push(Step::new(DELETE_CLUSTER, delete(&clusters)));

    // Kueue gives the quota away as soon as the job is Suspended.
    let cluster_pods = cache
        .labelled_for::<ClusterPod>(&Meta { name: snapshot.stored.ray_cluster_name.as_str().into(), ..meta.clone() });
    let submitter_pods = cache.labelled_for::<SubmitterPod>(meta).into_iter().filter(|pod| !pod.has_ended);
    let mut left: Vec<Meta> = clusters.iter().map(|it| it.meta.clone()).collect();
    left.extend(submitters.iter().map(|it| it.meta.clone()));
    for pod in cluster_pods.iter().map(|pod| pod.meta.clone()).chain(submitter_pods.map(|pod| pod.meta.clone())) {
        // A pod on a dead node would hold the job up for ever.
        match pod.deleted.map(stuck_at) {
            Some(stuck_at) if stuck_at <= snapshot.now => continue,
            Some(stuck_at) => draft.plan.wake_at(stuck_at),
            None => {}
        }
        left.push(pod);
    }

    let is_suspending = snapshot.stored.state == State::Suspending;
    if !is_suspending {
        record_duration(snapshot, draft);
    }
    if left.is_empty() {
        draft.status =
            attempt::between_attempts(&draft.status, if is_suspending { State::Suspended } else { State::New });
    } else {
        draft.status.message = format!("waiting for {} to go", summarise(left.iter().map(|meta| &*meta.name)));
    }
}

/// For the metrics, as the next attempt overwrites the times in the status.
fn record_duration(snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) {
    let (mut durations, stored) = (snapshot.job.attempt_durations(), snapshot.stored);
    let is_next = durations.len() + 1 == length(stored.failed) && durations.len() < MAX_RECORDED_ATTEMPTS;
    if !snapshot.settings.job_metrics || !is_next {
        return;
    }
    let started = stored.start_time.as_ref().map_or(snapshot.now, |time| time.0);
    durations.push(snapshot.now.duration_since(started).as_secs().try_into().unwrap_or(0));
    let list = durations.iter().map(u32::to_string).collect::<Vec<_>>().join(",");
    let patch = Action::merge(snapshot.job, json!({"metadata": {"annotations": {ATTEMPT_DURATIONS: list}}}));
    draft.plan.push(Step::new(Reasons::new("", "FailedToUpdateRayJob"), [patch]));
}

/// A create that timed out can take effect after its attempt has ended.
pub(super) fn delete_leftovers(snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) {
    if matches!(snapshot.stored.state, State::Suspending | State::Retrying) {
        return;
    }
    let mut clusters = snapshot.cache.controlled::<Cluster>(snapshot.meta);
    clusters.retain(|cluster| *cluster.meta.name != snapshot.stored.ray_cluster_name);
    draft.plan.push(Step::new(DELETE_CLUSTER, delete(&clusters)).scoped("leftover"));
    if snapshot.submitter.is_none() {
        let submitters = snapshot.cache.controlled::<Submitter>(snapshot.meta);
        draft.plan.push(Step::new(DELETE_SUBMITTER, delete(&submitters)));
    }
}
