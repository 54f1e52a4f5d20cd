//! Checks on a RayCronJob.

use super::Invalid;
use crate::StringMap;
use crate::cron_job::{CronJobSpec, MAX_CRON_JOB_NAME};
use crate::job::JobSpec;
use crate::limits::Limits;
use crate::schedule::Schedule;

const TEMPLATE: &str = "spec.jobTemplate";

/// Checks that a RayCronJob's name can start the names of its RayJobs.
pub fn cron_job_name(name: &str) -> Result<(), Invalid> {
    super::embedded::short_name(name, MAX_CRON_JOB_NAME)
}

/// Checks a RayCronJob's spec, and gives its schedule and its template.
pub fn cron_job(spec: &CronJobSpec, limits: Limits) -> Result<(Schedule, JobSpec), Invalid> {
    let schedule = Schedule::new(&spec.schedule, spec.time_zone.as_deref())?;
    let template =
        spec.job_template.view().map_err(|error| Invalid::new(TEMPLATE, format!("cannot be read: {error}")))?;
    super::job(&template, &StringMap::new(), &StringMap::new(), limits).map_err(|invalid| invalid.spec_at(TEMPLATE))?;
    Ok((schedule, template))
}
