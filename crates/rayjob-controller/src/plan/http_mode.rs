//! Submits a job in HTTPMode.

use ray_api::job::SUBMISSION_FAILED;
use ray_kit::dashboard::{self, Dashboard, Submission};

use super::attempt;
use super::draft::Draft;
use super::poll::{ANSWER_SECONDS, POLL_SECONDS};
use super::running::unanswered;
use super::session::{self, Session};
use super::snapshot::Snapshot;
use crate::submitter;

/// A head takes longer than this to restart, so a session that it named so lately is still its own.
const SESSION_SECONDS: i64 = 4;

/// Call when Ray has said that it does not have the job.
pub(super) fn submit(snapshot: &Snapshot<'_>, dashboard: &Dashboard, draft: &mut Draft<'_>) {
    if let Err(refusal) = attempt::validate(snapshot) {
        draft.status.message = refusal.note;
        return;
    }
    let submit = dashboard.submit_job(&submitter::request(snapshot.spec, &snapshot.stored.job_id));
    if let Some(answer) = draft.context.calls.last_answer(&submit, ANSWER_SECONDS) {
        match answer.result.and_then(|response| dashboard::submission(&response)) {
            // The next poll finds it.
            Ok(Submission::Accepted) => {
                draft.status.job_status_check_failure_start_time = None;
                return;
            }
            Ok(Submission::Rejected(why)) => {
                return draft.fail(snapshot, SUBMISSION_FAILED, format!("Ray has rejected the job: {why}"));
            }
            Err(why) => unanswered(snapshot, &why, answer.sent_at, draft),
        }
    }
    if !draft.keeps_state(snapshot) || snapshot.is_to_be_suspended() {
        return;
    }
    let call = dashboard.get_session();
    draft.context.calls.send_every(&call, POLL_SECONDS);
    let Some(answer) = draft.context.calls.last_answer(&call, SESSION_SECONDS) else { return };
    match answer.result.and_then(|response| dashboard::session(&response)) {
        Ok(name) => {
            if session::pin(&name, snapshot, draft) == Session::Pinned {
                draft.context.calls.send_every(&submit, POLL_SECONDS);
            }
        }
        Err(why) => unanswered(snapshot, &why, answer.sent_at, draft),
    }
}
