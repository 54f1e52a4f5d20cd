//! A plan in the making, and the changes of state that several states share.

use jiff::Timestamp;
use ray_api::job::{self, JobSpec, JobStatus, RayStatus, State};
use reconcile_kit::conditions::{after, time};
use reconcile_kit::{Context, Event, Object, Plan};

use super::deletion_rules;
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
        self.plan.events.extend(deletion_rules::no_rule_matches(snapshot.spec, &self.status));
    }

    pub(super) fn begin_suspending(&mut self) {
        self.status.state = State::Suspending;
        self.status.message.clear();
    }

    /// Ends an attempt whose job has not been submitted, if it is suspended or too late. Gives whether it has.
    pub(super) fn interrupt_start(&mut self, snapshot: &Snapshot<'_>) -> bool {
        if snapshot.is_to_be_suspended() {
            self.begin_suspending();
            return true;
        }
        let deadlines = [Deadline::active(snapshot.spec), Deadline::pre_running(snapshot.spec)];
        deadlines.into_iter().any(|deadline| self.fail_if_past(snapshot, &deadline, snapshot.now))
    }

    /// Fails the attempt if the deadline had passed at `known_until`, up to which it is known not to have ended. Gives
    /// whether it has.
    pub(super) fn fail_if_past(
        &mut self,
        snapshot: &Snapshot<'_>,
        deadline: &Deadline,
        known_until: Timestamp,
    ) -> bool {
        // A deadline below 1 is a mistake in an edit, which must not end a running job.
        let (Some(seconds @ 1..), Some(start)) = (deadline.seconds, &self.status.start_time) else { return false };
        let end = after(start.0, seconds.into());
        if known_until < end {
            if snapshot.now < end {
                self.plan.wake_at(end);
            }
            return false;
        }
        let mut message = format!("{} is {seconds}, and the attempt began at {}", deadline.field, start.0);
        if !self.status.message.is_empty() {
            message += &format!("; {}", self.status.message);
        }
        self.fail(snapshot, deadline.reason, message);
        true
    }
}

/// A limit on the time from an attempt's start.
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

    fn pre_running(spec: &JobSpec) -> Self {
        Self {
            field: "spec.preRunningDeadlineSeconds",
            reason: job::PRE_RUNNING_DEADLINE_EXCEEDED,
            seconds: spec.pre_running_deadline_seconds,
        }
    }
}
