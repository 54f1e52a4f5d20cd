//! Stops in Ray a job whose RayJob has failed, or is being deleted.

use jiff::Timestamp;
use ray_api::job::{FINALIZER, RayStatus, SubmissionMode};
use ray_kit::{dashboard, origin};
use reconcile_kit::conditions::after;
use reconcile_kit::{Action, Reasons, Step};
use serde_json::json;

use super::draft::Draft;
use super::poll::{ANSWER_SECONDS, POLL_SECONDS};
use super::snapshot::Snapshot;
use crate::model::Progress;

/// A submission that was in flight when the job failed has arrived by then.
const IN_FLIGHT_SECONDS: i64 = 60;
/// A submitter that follows a job ends by itself once that is stopped. Suspending it would delete its pod, and its log.
const SUBMITTER_GRACE_SECONDS: i64 = 30;
/// How often a dashboard that does not answer is tried.
const RETRY_SECONDS: i64 = 30;

/// Whether Ray may have a job of this attempt that has not ended.
fn may_be_running(snapshot: &Snapshot<'_>) -> bool {
    let stored = snapshot.stored;
    let could_have_been_submitted = !stored.dashboard_url.is_empty() || snapshot.mode() == SubmissionMode::Sidecar;
    // A silent Ray can make the status FAILED, which then has no time.
    let ray_has_reported_end = stored.ray_status.has_ended() && stored.ray_job_info.end_time.is_some();
    !stored.job_id.is_empty() && (could_have_been_submitted || snapshot.submitter.is_some()) && !ray_has_reported_end
}

/// Asks Ray once to stop the job, and removes the finalizer whatever the answer.
pub(super) fn before_deletion(snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) {
    let job = snapshot.job;
    if !job.has_our_finalizer() {
        return;
    }
    if may_be_running(snapshot)
        && let Ok(dashboard) = snapshot.dashboard()
    {
        if let Some(until) = submission_may_arrive_until(snapshot).filter(|until| snapshot.now < *until) {
            suspend_submitter(snapshot, draft);
            return draft.plan.wake_at(until);
        }
        let call = dashboard.stop_job(&snapshot.stored.job_id);
        if draft.context.calls.last_answer(&call, i64::MAX).is_none() {
            return draft.context.calls.send_every(&call, 0);
        }
    }
    draft.plan.push(origin::remove_finalizer(job, &job.finalizers, FINALIZER));
}

/// A selected cluster outlives the RayJob, and would run a job that reached it after the request to stop.
fn submission_may_arrive_until(snapshot: &Snapshot<'_>) -> Option<Timestamp> {
    if snapshot.own_cluster().is_some() || snapshot.stored.ray_status != RayStatus::NotSeen {
        return None;
    }
    let deleted = snapshot.meta.deleted?;
    if snapshot.mode() == SubmissionMode::Http {
        return Some(after(deleted, ANSWER_SECONDS));
    }
    let may_get_a_pod = snapshot.submitter.is_some_and(|it| it.progress == Progress::Active && !it.is_suspended);
    (may_get_a_pod || submitter_is_running(snapshot)).then(|| after(deleted, IN_FLIGHT_SECONDS))
}

/// For a job that has ended, and whose cluster stays.
pub(super) fn remaining_work(snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) {
    let ended_at = snapshot.stored.end_time.as_ref().map(|time| time.0).unwrap_or_default();
    let grace_end = after(ended_at, SUBMITTER_GRACE_SECONDS);
    if snapshot.stored.ray_status == RayStatus::NotSeen || grace_end <= snapshot.now {
        suspend_submitter(snapshot, draft);
    } else if snapshot.submitter_progress() == Some(Progress::Active) {
        draft.plan.wake_at(grace_end);
    }
    if snapshot.mode() == SubmissionMode::Sidecar && !snapshot.sidecar_has_started() {
        return suspend_cluster(snapshot, draft);
    }
    if !may_be_running(snapshot) {
        return;
    }
    let Ok(dashboard) = snapshot.dashboard() else { return };
    let (calls, id) = (&mut draft.context.calls, &snapshot.stored.job_id);
    let get = dashboard.get_job(id);
    let Some(answer) = calls.last_answer(&get, i64::MAX) else { return calls.send_every(&get, 0) };
    match answer.result.and_then(|response| dashboard::job(&response)) {
        Ok(Some(job)) if job.status.has_ended() => {}
        Ok(Some(_)) => {
            if snapshot.now <= after(answer.ended_at, ANSWER_SECONDS) {
                calls.send_every(&dashboard.stop_job(id), POLL_SECONDS);
            }
            calls.send_every(&get, POLL_SECONDS);
        }
        Ok(None) => {
            if answer.sent_at < after(ended_at, IN_FLIGHT_SECONDS) || submitter_is_running(snapshot) {
                calls.send_every(&get, POLL_SECONDS);
            }
        }
        Err(_) => calls.send_every(&get, RETRY_SECONDS),
    }
}

fn submitter_is_running(snapshot: &Snapshot<'_>) -> bool {
    match snapshot.mode() {
        SubmissionMode::Sidecar => snapshot.submitter_progress() == Some(Progress::Active),
        _ => snapshot.submitter_pods().iter().any(|pod| !pod.has_ended),
    }
}

/// That ends its pods, and keeps the Job for those who look for it.
fn suspend_submitter(snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) {
    if let Some(submitter) = snapshot.submitter
        && submitter.progress == Progress::Active
        && !submitter.is_suspended
    {
        let patch = Action::merge(submitter, json!({"spec": {"suspend": true}}));
        draft.plan.push(Step::new(Reasons::new("StoppedRayJobSubmitter", "FailedToStopRayJobSubmitter"), [patch]));
    }
}

/// Nothing else keeps a sidecar from submitting the job when its head starts at last, or is replaced.
fn suspend_cluster(snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) {
    if let Some(cluster) = snapshot.own_cluster()
        && cluster.state.spec().is_some_and(|spec| !spec.suspend)
    {
        let patch = Action::merge(cluster, json!({"spec": {"suspend": true}}));
        let step = Step::new(origin::UPDATE_CLUSTER, [patch]);
        draft.plan.push(step.because("it is suspended, as its head would submit a job that has ended"));
    }
}
