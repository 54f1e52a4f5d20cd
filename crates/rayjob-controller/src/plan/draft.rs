//! A plan in the making, and the changes of state that several states share.

use ray_api::job::{self, JobStatus, RayStatus, State};
use reconcile_kit::conditions::time;
use reconcile_kit::{Context, Event, Object, Plan};

use super::snapshot::Snapshot;
use crate::model::RayJob;

pub(super) struct Draft<'a> {
    pub(super) plan: Plan<JobStatus>,
    /// The status to store.
    pub(super) status: JobStatus,
    pub(super) context: &'a mut Context,
}

impl<'a> Draft<'a> {
    pub(super) fn new(job: &Object<RayJob>, context: &'a mut Context) -> Self {
        let mut status = job.status.clone();
        // Taking over from KubeRay, which never sets it, is no cause to write to every job that has ended.
        if !status.state.is_final() || status.observed_generation > 0 {
            status.observed_generation = job.meta.generation;
        }
        Self { plan: Plan::default(), status, context }
    }

    /// Ends the attempt as a failure. The job is retried if it may be.
    pub(super) fn fail(&mut self, snapshot: &Snapshot<'_>, reason: &str, message: impl Into<String>) {
        let status = &mut self.status;
        (status.reason, status.message) = (reason.into(), message.into());
        status.failed = status.failed.saturating_add(1);
        // A job that has not answered may still be running.
        let is_retriable = ![job::DEADLINE_EXCEEDED, job::STATUS_CHECK_TIMEOUT].contains(&reason);
        if is_retriable && snapshot.can_start_again() && status.failed <= snapshot.spec.backoff_limit {
            status.state = State::Retrying;
            let note = format!("Attempt {} has failed with {reason}: {}", status.failed, status.message);
            self.plan.events.push(Event::warning("Retrying", note));
        } else {
            self.plan.events.push(Event::warning("Failed", format!("{reason}: {}", status.message)));
            self.finish(snapshot, State::Failed);
        }
    }

    /// Ends the attempt with the result that Ray has reported.
    pub(super) fn end_as_ray_reports(&mut self, snapshot: &Snapshot<'_>, reason: Option<&str>) {
        if self.status.ray_status == RayStatus::Failed {
            let message = self.status.message.clone();
            return self.fail(snapshot, reason.unwrap_or(job::APP_FAILED), message);
        }
        if self.status.ray_status == RayStatus::Succeeded {
            self.status.succeeded = self.status.succeeded.saturating_add(1);
        }
        self.status.reason = reason.unwrap_or_default().into();
        self.finish(snapshot, State::Complete);
    }

    fn finish(&mut self, snapshot: &Snapshot<'_>, state: State) {
        self.status.state = state;
        self.status.end_time = Some(time(snapshot.now));
    }

    pub(super) fn begin_suspending(&mut self) {
        self.status.state = State::Suspending;
        self.status.message.clear();
    }

    /// Whether this plan leaves the job in its stored state, so far.
    pub(super) fn keeps_state(&self, snapshot: &Snapshot<'_>) -> bool {
        self.status.state == snapshot.stored.state
    }
}
