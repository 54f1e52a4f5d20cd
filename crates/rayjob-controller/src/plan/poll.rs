//! Asking Ray about a job.

use jiff::Timestamp;
use ray_kit::dashboard::{self, Dashboard, JobInfo};

use super::draft::Draft;
use super::snapshot::Snapshot;

pub(super) const POLL_SECONDS: i64 = 3;
/// An older answer is not acted on. This covers one call that hangs.
pub(super) const ANSWER_SECONDS: i64 = 15;

/// What Ray has said of the job, and when it was asked.
pub(super) struct Poll {
    pub(super) asked_at: Timestamp,
    /// The job, or None if Ray does not have it. An error means that nothing is known.
    pub(super) job: Result<Option<JobInfo>, String>,
}

/// Keeps asking Ray. None until there is a recent answer.
pub(super) fn poll(snapshot: &Snapshot<'_>, dashboard: &Dashboard, draft: &mut Draft<'_>) -> Option<Poll> {
    let call = dashboard.get_job(&snapshot.stored.job_id);
    draft.context.calls.send_every(&call, POLL_SECONDS);
    let answer = draft.context.calls.last_answer(&call, ANSWER_SECONDS)?;
    Some(Poll { asked_at: answer.sent_at, job: answer.result.and_then(|response| dashboard::job(&response)) })
}
