//! The CRDs of RayJob and RayCronJob.

use serde_json::{Value, json};

use super::{column, definition, deprecated_version, rules, schema, version, wide};
use crate::cron_job::{CronJobSpec, CronJobStatus};
use crate::job::{JobSpec, JobStatus};
use crate::{RayCronJob, RayJob};

/// RayJob's CRD.
pub fn job() -> Value {
    let mut schema = schema::of_kind::<JobSpec, JobStatus>("Runs a command on a Ray cluster.");
    rules::for_job(&mut schema);
    // KubeRay's columns come first and in its order, as scripts read them by position.
    let columns = [
        column("Job status", "string", ".status.jobStatus"),
        column("Deployment status", "string", ".status.jobDeploymentStatus"),
        column("Ray cluster name", "string", ".status.rayClusterName"),
        column("Start time", "string", ".status.startTime"),
        column("End time", "string", ".status.endTime"),
        column("Age", "date", ".metadata.creationTimestamp"),
        wide(column("Reason", "string", ".status.reason")),
        wide(column("Message", "string", ".status.message")),
    ];
    let deprecated = deprecated_version::<RayJob>(&schema, &columns);
    let mut definition = definition::<RayJob>("rjob", &[version::<RayJob>(schema, &columns), deprecated]);
    definition["spec"]["names"]["categories"] = json!(["all"]);
    definition
}

/// RayCronJob's CRD.
pub fn cron_job() -> Value {
    let mut schema = schema::of_kind::<CronJobSpec, CronJobStatus>("Creates RayJobs on a schedule.");
    rules::for_cron_job(&mut schema);
    let columns = [
        column("Schedule", "string", ".spec.schedule"),
        column("Timezone", "string", ".spec.timeZone"),
        column("Last schedule", "date", ".status.lastScheduleTime"),
        column("Age", "date", ".metadata.creationTimestamp"),
        column("Suspend", "boolean", ".spec.suspend"),
    ];
    let mut definition = definition::<RayCronJob>("rcj", &[version::<RayCronJob>(schema, &columns)]);
    definition["spec"]["names"]["categories"] = json!(["all"]);
    definition
}
