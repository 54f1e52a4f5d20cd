//! Ties an attempt to one start of its head.
//!
//! Ray refuses a second job with the same ID, but a head that restarts forgets all IDs, and takes a new session name. So
//! the session is stored before anything can submit the job, and the job is submitted to no other.

use ray_api::job::{APP_FAILED, PINNED_SESSION};
use reconcile_kit::{Action, Reasons, Step};
use serde_json::json;

use super::draft::Draft;
use super::snapshot::Snapshot;

#[derive(PartialEq, Eq)]
pub(super) enum Session {
    /// It is the one that is stored for this attempt.
    Pinned,
    Unconfirmed,
}

/// Stores the head's session if the attempt has none, and fails the attempt if it has another.
pub(super) fn pin(session: &str, snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) -> Session {
    // A RayJob that was copied from another has that one's annotation, and may select the same cluster.
    let attempt = format!("{}/{}/", snapshot.meta.uid, snapshot.stored.ray_cluster_name);
    match snapshot.job.annotations.get(PINNED_SESSION).and_then(|stored| stored.strip_prefix(&attempt)) {
        Some(stored) if stored == session => return Session::Pinned,
        Some(_) => {
            let message = "the head has restarted since the job was due to be submitted, so it may have run";
            draft.fail(snapshot, APP_FAILED, message);
        }
        None => {
            let patch = json!({"metadata": {"annotations": {PINNED_SESSION: attempt + session}}});
            draft.plan.push(Step::new(Reasons::new("", "FailedToUpdateRayJob"), [Action::merge(snapshot.job, patch)]));
        }
    }
    Session::Unconfirmed
}
