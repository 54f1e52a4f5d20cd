//! Decides what one RayJob needs. [`plan`] chooses a file by the state.
//!
//! ```text
//! New ─▶ Initializing ─▶ (Waiting) ─▶ Running ─▶ Complete or Failed
//!  ▲           └─────────────┴───────────┤
//!  ├──────────────────────────────────── Retrying, or
//!  └── Suspended ◀────────────────────── Suspending
//! ```
//!
//! A reconcile acts on the stored state, and at most changes it. So nothing is created before its name is stored, and
//! nothing is deleted before the reason is.

mod attempt;
mod children;
mod deadline;
mod deletion_rules;
mod draft;
mod finished;
mod http_mode;
mod pod_group;
mod poll;
mod running;
mod service;
mod session;
mod snapshot;
mod starting;
mod stop;
mod tear_down;
mod waits;

use draft::Draft;
use ray_api::job::{JobSpec, JobStatus, State};
use reconcile_kit::conditions::valid_message;
use reconcile_kit::{Cache, Context, Failure, Object, Plan};
use snapshot::Snapshot;

use crate::model::RayJob;
use crate::settings::Settings;

pub(crate) fn plan(settings: &Settings, job: &Object<RayJob>, cache: &Cache, context: &mut Context) -> Plan<JobStatus> {
    if job.spec.as_ref().is_ok_and(JobSpec::is_managed_elsewhere) {
        return Plan::default();
    }
    // With a spec that cannot be read, a job that has started is followed to its end. Nothing is created, and
    // no deletion rule applies, until the spec is mended.
    let unreadable = JobSpec::default();
    let snapshot = Snapshot::new(settings, job, job.spec.as_ref().unwrap_or(&unreadable), cache, context.now);
    let mut draft = Draft::new(job, context);
    if job.meta.is_terminating() {
        stop::before_deletion(&snapshot, &mut draft);
        return draft.plan;
    }
    attempt::warn_about_spec(&snapshot, &mut draft);
    match job.status.state {
        State::New => attempt::begin(&snapshot, &mut draft),
        State::ValidationFailed => attempt::revive(&snapshot, &mut draft),
        State::Initializing => starting::initialize(&snapshot, &mut draft),
        State::Waiting => starting::wait_for_user(&snapshot, &mut draft),
        State::Running => running::follow(&snapshot, &mut draft),
        State::Suspending | State::Retrying => tear_down::delete_children(&snapshot, &mut draft),
        State::Suspended => attempt::resume(&snapshot, &mut draft),
        State::Complete | State::Failed => finished::clean_up(&snapshot, &mut draft),
        State::Unknown => return Plan::default(),
    }
    tear_down::delete_leftovers(&snapshot, &mut draft);
    Plan { status: Some(draft.status), ..draft.plan }
}

/// Puts a write that failed in the message. None if the job has that status already.
pub(crate) fn finalize_status(job: &Object<RayJob>, mut status: JobStatus, failures: &[Failure]) -> Option<JobStatus> {
    // Otherwise the message says how the job has ended.
    let is_under_way =
        !status.state.is_final() && status.state != State::ValidationFailed && status.state != State::Suspended;
    if is_under_way && let Some(failure) = failures.first() {
        status.message.clone_from(&failure.message);
    }
    status.message = valid_message(&status.message);
    if status == job.status { None } else { Some(status) }
}
