//! The states in which a job has no cluster: New, ValidationFailed and Suspended.

use ray_api::job::{self, JobStatus, State, SubmissionMode};
use ray_api::{validate, warnings};
use ray_kit::origin;
use reconcile_kit::Event;
use reconcile_kit::conditions::time;

use super::draft::Draft;
use super::pod_group;
use super::snapshot::Snapshot;
use crate::model::Cluster;

const INVALID_SPEC: &str = "InvalidRayJobSpec";

/// Why a job is refused, as the event that says so.
pub(super) fn validate(snapshot: &Snapshot<'_>) -> Result<(), Event> {
    let (job, settings) = (snapshot.job, snapshot.settings);
    validate::job_name(&job.meta.name)
        .map_err(|invalid| Event::warning("InvalidRayJobMetadata", invalid.to_string()))?;
    let spec = job.spec.as_ref().map_err(|problem| Event::warning(INVALID_SPEC, problem))?;
    validate::job(spec, &job.labels, &job.annotations, settings.limits)
        .map_err(|invalid| Event::warning(INVALID_SPEC, invalid.to_string()))?;
    if spec.deletion_strategy.is_some() && !settings.gates.deletion_policy {
        let problem =
            "spec.deletionStrategy: needs the feature gate RayJobDeletionPolicy; switch that on, or remove it";
        return Err(Event::warning(INVALID_SPEC, problem));
    }
    Ok(())
}

/// Once for each edit. A job that has started is only warned about, as refusing it would leave its cluster for ever.
pub(super) fn warn_about_spec(snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) {
    if draft.status.observed_generation == snapshot.stored.observed_generation {
        return;
    }
    match validate(snapshot) {
        Ok(()) => {
            let found = warnings::job(snapshot.spec, &snapshot.job.annotations);
            draft.plan.events.extend(found.iter().map(|warning| Event::warning(warning.reason, warning.to_string())));
        }
        Err(refusal) => draft.plan.events.push(refusal),
    }
}

/// Stores the attempt's names. Nothing is created until they are.
pub(super) fn begin(snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) {
    let (job, spec, status) = (snapshot.job, snapshot.spec, &mut draft.status);
    if let Err(refusal) = validate(snapshot) {
        (status.state, status.reason) = (State::ValidationFailed, job::VALIDATION_FAILED.into());
        status.message = refusal.note;
        return;
    }
    if !job.has_our_finalizer() {
        return draft.plan.push(origin::add_finalizer(job, &job.finalizers, job::FINALIZER));
    }
    status.message.clear();
    if spec.suspend {
        status.state = State::Suspended;
        return;
    }
    let (names, prefix) = (&mut draft.context.names, format!("{}-", job.meta.name));
    // The seed of these names is the job's resourceVersion, so each attempt has its own.
    let is_taken = |name: &str| snapshot.cache.named::<Cluster>(&job.meta.namespace, name).is_some();
    status.ray_cluster_name = match spec.selected_cluster() {
        Some(selected) => selected.into(),
        None => names.fresh(&prefix, is_taken),
    };
    status.job_id = match spec.submission_mode {
        SubmissionMode::Interactive => String::new(),
        _ if spec.job_id.is_empty() => names.fresh(&prefix, |name| name == status.ray_cluster_name),
        _ => spec.job_id.clone(),
    };
    status.start_time = Some(time(snapshot.now));
    status.state = State::Initializing;
}

/// Gives a job that was refused another try, once it has been edited, or a gate or a limit lets it through.
pub(super) fn revive(snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) {
    let stored = snapshot.stored;
    // KubeRay does not say which generation it refused, and can refuse a job that has run.
    if stored.observed_generation == 0 || !stored.ray_cluster_name.is_empty() {
        return;
    }
    if stored.observed_generation != snapshot.meta.generation || validate(snapshot).is_ok() {
        draft.status = between_attempts(&draft.status, State::New);
    }
}

pub(super) fn resume(snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) {
    pod_group::shrink(snapshot, draft);
    if !snapshot.spec.suspend {
        draft.status.state = State::New;
    }
}

/// The status without all that belongs to one attempt.
pub(super) fn between_attempts(status: &JobStatus, state: State) -> JobStatus {
    let JobStatus { observed_generation, succeeded, failed, .. } = *status;
    JobStatus {
        state,
        observed_generation,
        succeeded,
        failed,
        start_time: status.start_time.clone(),
        ..JobStatus::default()
    }
}
