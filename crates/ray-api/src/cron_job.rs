//! RayCronJob's spec and status.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::is_default;
use crate::job::JobSpec;
use crate::shared::Shared;

/// The longest RayCronJob name. Its RayJobs' names have a dash and up to ten digits more.
pub const MAX_CRON_JOB_NAME: usize = 36;
/// Label on a RayJob: the RayCronJob that made it.
pub const CRON_JOB_NAME: &str = "ray.io/cronjob-name";
/// Annotation on such a RayJob: the time for which it was scheduled.
pub const SCHEDULED_TIMESTAMP: &str = "ray.io/cronjob-scheduled-timestamp";

/// A RayJob to create again and again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CronJobSpec {
    /// Five cron fields, or a word such as @daily, or @every and a duration.
    pub schedule: String,
    /// The spec of each RayJob.
    pub job_template: Shared<JobSpec>,
    /// The schedule's time zone, such as Europe/Paris. Default: UTC.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_zone: Option<String>,
    /// No RayJob is created while this is set.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspend: bool,
}

/// What the controller has done.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct CronJobStatus {
    /// The time for which the last RayJob was scheduled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_schedule_time: Option<Time>,
}
