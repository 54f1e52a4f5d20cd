//! Submits a job in HTTPMode.
//!
//! Ray refuses a second job with the same ID, but a head that restarts forgets all IDs. So the head's session is stored
//! before the first submission, and the job is submitted to no other.

use ray_api::job::{APP_FAILED, PINNED_SESSION, SUBMISSION_FAILED};
use ray_kit::dashboard::{self, Dashboard, Submission};
use reconcile_kit::{Action, Reasons, Step};
use serde_json::json;

use super::attempt;
use super::draft::Draft;
use super::poll::{ANSWER_SECONDS, POLL_SECONDS};
use super::running::unanswered;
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
    if pin_session(snapshot, dashboard, draft) == Session::Pinned {
        draft.context.calls.send_every(&submit, POLL_SECONDS);
    }
}

#[derive(PartialEq, Eq)]
enum Session {
    /// The head has the session that is stored for this attempt.
    Pinned,
    Unconfirmed,
}

/// Stores the head's session if the attempt has none, and fails the attempt if it has another.
fn pin_session(snapshot: &Snapshot<'_>, dashboard: &Dashboard, draft: &mut Draft<'_>) -> Session {
    let call = dashboard.get_session();
    draft.context.calls.send_every(&call, POLL_SECONDS);
    let Some(answer) = draft.context.calls.last_answer(&call, SESSION_SECONDS) else { return Session::Unconfirmed };
    let session = match answer.result.and_then(|response| dashboard::session(&response)) {
        Ok(session) => session,
        Err(why) => {
            unanswered(snapshot, &why, answer.sent_at, draft);
            return Session::Unconfirmed;
        }
    };
    // A RayJob that was copied from another has that one's annotation, and may select the same cluster.
    let attempt = format!("{}/{}/", snapshot.meta.uid, snapshot.stored.ray_cluster_name);
    match snapshot.job.annotations.get(PINNED_SESSION).and_then(|stored| stored.strip_prefix(&attempt)) {
        Some(stored) if stored == session => return Session::Pinned,
        Some(_) => {
            let message = "the head has restarted since the job was submitted, so it may have run";
            draft.fail(snapshot, APP_FAILED, message);
        }
        None => {
            let patch = json!({"metadata": {"annotations": {PINNED_SESSION: attempt + &session}}});
            draft.plan.push(Step::new(Reasons::new("", "FailedToUpdateRayJob"), [Action::merge(snapshot.job, patch)]));
        }
    }
    Session::Unconfirmed
}
