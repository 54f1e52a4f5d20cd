//! The limits on the time from an attempt's start.

use jiff::Timestamp;
use ray_api::job::{self, JobSpec};
use reconcile_kit::conditions::after;

use super::draft::Draft;
use super::snapshot::Snapshot;

pub(super) struct Deadline {
    field: &'static str,
    reason: &'static str,
    seconds: Option<i32>,
}

impl Deadline {
    pub(super) fn active(spec: &JobSpec) -> Self {
        Self {
            field: "spec.activeDeadlineSeconds",
            reason: job::DEADLINE_EXCEEDED,
            seconds: spec.active_deadline_seconds,
        }
    }

    pub(super) fn pre_running(spec: &JobSpec) -> Self {
        Self {
            field: "spec.preRunningDeadlineSeconds",
            reason: job::PRE_RUNNING_DEADLINE_EXCEEDED,
            seconds: spec.pre_running_deadline_seconds,
        }
    }

    /// Fails the attempt if the deadline had passed at `known_until`, up to which it is known not to have ended.
    pub(super) fn enforce(&self, known_until: Timestamp, snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) {
        // A deadline below 1 is a mistake in an edit, which must not end a running job.
        let (Some(seconds @ 1..), Some(start)) = (self.seconds, &draft.status.start_time) else { return };
        let end = after(start.0, seconds.into());
        if known_until < end {
            if snapshot.now < end {
                draft.plan.wake_at(end);
            }
            return;
        }
        let mut message = format!("{} is {seconds}, and the attempt began at {}", self.field, start.0);
        if !draft.status.message.is_empty() {
            message += &format!("; {}", draft.status.message);
        }
        draft.fail(snapshot, self.reason, message);
    }
}
