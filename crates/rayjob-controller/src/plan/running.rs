//! The state Running: follows the job in Ray until it ends.
//!
//! Ray is asked before any timer or suspension is acted on, and its result wins. A controller that has been down
//! therefore neither fails nor repeats a job that has succeeded meanwhile.

use jiff::Timestamp;
use ray_api::job::{self, RayStatus, SubmissionMode};
use ray_kit::dashboard::{Dashboard, JobInfo};
use reconcile_kit::conditions::{after, time};
use reconcile_kit::{Event, Lookup, Projection, Query};
use serde::de::IgnoredAny;

use super::deadline::Deadline;
use super::draft::Draft;
use super::poll::{ANSWER_SECONDS, POLL_SECONDS, Poll, poll};
use super::snapshot::Snapshot;
use super::{http_mode, service, waits};
use crate::model::{Cluster, Progress};

/// A job fails when its submitter has ended, and Ray has been silent for this long.
const SILENCE_AFTER_SUBMITTER_SECONDS: i64 = 30;
/// How far the clock that dates a submitter's end may differ from ours.
const CLOCK_SKEW_SECONDS: i64 = 2;

pub(super) fn follow(snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) {
    if let Some(cluster) = snapshot.live_cluster() {
        draft.status.ray_cluster_status.clone_from(&cluster.state.status);
        service::point_at(cluster, snapshot, draft);
    }
    if snapshot.stored.ray_status.has_ended() {
        return await_submitter(snapshot, draft);
    }
    if snapshot.live_cluster().is_none() {
        return fail_if_cluster_is_gone(snapshot, draft);
    }
    if snapshot.mode() == SubmissionMode::Sidecar && !snapshot.sidecar_has_started() {
        return draft.fail(snapshot, job::APP_FAILED, waits::HEAD_IS_GONE);
    }
    let id_may_change =
        snapshot.mode() == SubmissionMode::Interactive && snapshot.stored.ray_status == RayStatus::NotSeen;
    if id_may_change && !snapshot.spec.job_id.is_empty() && snapshot.spec.job_id != snapshot.stored.job_id {
        return draft.status.job_id.clone_from(&snapshot.spec.job_id);
    }
    let dashboard = snapshot.dashboard();
    let poll = match &dashboard {
        Ok(dashboard) => poll(snapshot, dashboard, draft),
        Err(why) => Some(Poll { asked_at: snapshot.now, job: Err(why.clone()) }),
    };
    let Some(Poll { asked_at, job }) = poll else { return };
    // An answer says nothing of what a submitter has done since.
    let submitter = snapshot.submitter_progress();
    let ended_submitter =
        submitter.filter(|it| it.ended_at().is_some_and(|at| after(at, CLOCK_SKEW_SECONDS) < asked_at));
    match (job, dashboard) {
        (Ok(Some(job)), _) => found(snapshot, &job, ended_submitter.is_some(), draft),
        (Ok(None), Ok(dashboard)) => not_found(snapshot, &dashboard, ended_submitter, draft),
        (Err(why), _) | (_, Err(why)) => unanswered(snapshot, &why, asked_at, draft),
    }

    if !draft.keeps_state(snapshot) || draft.status.ray_status.has_ended() {
        return;
    }
    Deadline::active(snapshot.spec).enforce(asked_at, snapshot, draft);
    if draft.keeps_state(snapshot) && snapshot.is_to_be_suspended() {
        draft.begin_suspending();
    }
}

/// The API server is asked first, as a cache can be behind.
pub(super) fn fail_if_cluster_is_gone(snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) {
    let name = &snapshot.stored.ray_cluster_name;
    let is_cached = snapshot.cache.named::<Cluster>(&snapshot.meta.namespace, name).is_some();
    if !is_cached {
        let fields = format!("metadata.name={name}");
        let query = Query { kind: Cluster::SOURCE.kind, is_namespaced: true, fields, only_metadata: true };
        let found = draft.context.lookups.list::<IgnoredAny>(query, POLL_SECONDS);
        if !matches!(found, Lookup::Found(clusters) if clusters.is_empty()) {
            return draft.plan.wake_at(after(snapshot.now, POLL_SECONDS));
        }
    }
    draft.fail(snapshot, job::APP_FAILED, waits::cluster_is_gone(snapshot));
}

fn found(snapshot: &Snapshot<'_>, job: &JobInfo, submitter_has_ended: bool, draft: &mut Draft<'_>) {
    let (first_seen, start_time) = (&snapshot.stored.ray_job_info.start_time, job.start_time.map(time));
    draft.status.job_status_check_failure_start_time = None;
    if first_seen.is_some() && start_time.is_some() && *first_seen != start_time {
        let message = "the head has lost the job, and something has submitted it again; that second run is stopped";
        return draft.fail(snapshot, job::APP_FAILED, message);
    }
    let status = &mut draft.status;
    status.ray_status = job.status;
    status.message.clone_from(&job.message);
    status.ray_job_info.start_time = start_time;
    status.ray_job_info.end_time = job.end_time.map(time);
    if job.status.has_ended() {
        // The grace period of its submitter needs a start.
        status.ray_job_info.end_time.get_or_insert(time(snapshot.now));
        await_submitter(snapshot, draft);
    } else if submitter_has_ended {
        let note = "The submitter has ended, and no longer shows the job's log. The job goes on, and is still followed";
        draft.plan.notices.push(Event::warning("SubmitterEnded", note));
    }
}

/// A submitter is given the time to print the end of the job's log.
fn await_submitter(snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) {
    let is_active = snapshot.submitter_progress() == Some(Progress::Active);
    if !is_active || snapshot.is_to_be_suspended() || snapshot.live_cluster().is_none() {
        return draft.end_as_ray_reports(snapshot, None);
    }
    let ended_at = draft.status.ray_job_info.end_time.as_ref().map(|time| time.0).unwrap_or_default();
    let grace_end = after(ended_at, snapshot.settings.submitter_grace_seconds.into());
    if snapshot.now < grace_end {
        draft.plan.wake_at(grace_end);
    } else {
        draft.end_as_ray_reports(snapshot, Some(job::GRACE_PERIOD_EXCEEDED));
    }
}

fn not_found(snapshot: &Snapshot<'_>, dashboard: &Dashboard, ended_submitter: Option<Progress>, draft: &mut Draft<'_>) {
    if snapshot.stored.ray_status != RayStatus::NotSeen {
        return draft.fail(snapshot, job::APP_FAILED, "Ray no longer has the job, as its head has restarted");
    }
    if snapshot.mode() == SubmissionMode::Http {
        return http_mode::submit(snapshot, dashboard, draft);
    }
    draft.status.job_status_check_failure_start_time = None;
    if snapshot.mode() == SubmissionMode::Interactive {
        let id = &snapshot.stored.job_id;
        draft.status.message =
            format!("Ray does not have the job {id}; submit it to this cluster, or correct spec.jobId");
        return;
    }
    let trouble = waits::of_submitter(snapshot, draft);
    match ended_submitter {
        Some(Progress::Failed { why, .. }) => {
            let trouble = trouble.map(|trouble| format!("; {trouble}")).unwrap_or_default();
            draft.fail(
                snapshot,
                job::SUBMISSION_FAILED,
                format!("the submitter has failed, and its log says why: {why}{trouble}"),
            );
        }
        Some(_) => draft.fail(snapshot, job::APP_FAILED, "the submitter has succeeded, and Ray does not have the job"),
        None => {
            draft.status.message =
                trouble.unwrap_or_else(|| format!("Ray does not have the job {} yet", snapshot.stored.job_id))
        }
    }
}

/// Runs the timer for calls that fail. `asked_at` is when the last one was made.
pub(super) fn unanswered(snapshot: &Snapshot<'_>, why: &str, asked_at: Timestamp, draft: &mut Draft<'_>) {
    let since = draft.status.job_status_check_failure_start_time.get_or_insert(time(snapshot.now)).0;
    let mut message = waits::of_dashboard(why);
    if snapshot.head().is_none_or(|head| !head.ray.state.is_ready())
        && let Some(cluster) = snapshot.live_cluster()
    {
        message += &format!("; {}", waits::of_cluster(snapshot, cluster));
    }
    // A submitter that ended while Ray still answered says nothing about this silence.
    let ended_with_ray = |it: &Progress| it.ended_at().is_some_and(|at| since <= after(at, ANSWER_SECONDS));
    let submitter = snapshot.submitter_progress().filter(ended_with_ray);
    let mut end = after(since, snapshot.settings.silence_seconds.into());
    if let Some(submitter_end) = submitter.as_ref().and_then(Progress::ended_at) {
        end = end.min(after(submitter_end.max(since), SILENCE_AFTER_SUBMITTER_SECONDS));
    }
    if asked_at < end {
        if snapshot.now < end {
            draft.plan.wake_at(end);
        }
        draft.status.message = message;
        return;
    }
    fail_for_silence(snapshot, submitter, format!("since {since}, {message}"), draft);
}

/// `ended_submitter` is the submitter, if it ended as Ray fell silent.
fn fail_for_silence(
    snapshot: &Snapshot<'_>,
    ended_submitter: Option<Progress>,
    message: String,
    draft: &mut Draft<'_>,
) {
    match ended_submitter {
        None => draft.fail(snapshot, job::STATUS_CHECK_TIMEOUT, message),
        Some(Progress::Failed { why, .. }) if snapshot.stored.ray_status == RayStatus::NotSeen => {
            draft.fail(snapshot, job::SUBMISSION_FAILED, format!("the submitter has failed: {why}; and {message}"));
        }
        Some(_) => {
            draft.status.ray_status = RayStatus::Failed;
            draft.fail(snapshot, job::GRACE_PERIOD_EXCEEDED, format!("the submitter has ended, and {message}"));
        }
    }
}
