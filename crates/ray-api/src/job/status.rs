//! A RayJob's status. It has no conditions, as KubeRay's CRD would drop them.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::cluster::ClusterStatus;
use crate::is_default;
use crate::shared::Shared;

/// What the controller last saw.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct JobStatus {
    /// The generation that this status describes.
    #[serde(skip_serializing_if = "is_default")]
    pub observed_generation: i64,
    /// Initializing, Waiting, Running, Retrying, Suspending, Suspended, Complete, Failed or ValidationFailed.
    #[serde(rename = "jobDeploymentStatus", skip_serializing_if = "is_default")]
    #[schemars(with = "String")]
    pub state: State,
    /// What Ray last reported: PENDING, RUNNING, STOPPED, SUCCEEDED or FAILED.
    #[serde(rename = "jobStatus", skip_serializing_if = "is_default")]
    #[schemars(with = "String")]
    pub ray_status: RayStatus,
    /// Why it has failed, as one word.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// What it waits for, what Ray says of it, or why it has failed.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// The submission ID of this attempt.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub job_id: String,
    /// The cluster of this attempt.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub ray_cluster_name: String,
    /// The host and port of that cluster's dashboard.
    #[serde(rename = "dashboardURL", skip_serializing_if = "String::is_empty")]
    pub dashboard_url: String,
    /// A copy of that cluster's status.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ray_cluster_status: Option<Shared<ClusterStatus>>,
    /// When this attempt began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_time: Option<Time>,
    /// When the state became Complete or Failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end_time: Option<Time>,
    /// The times that Ray reports.
    #[serde(skip_serializing_if = "is_default")]
    pub ray_job_info: RayTimes,
    /// 1 once the job has succeeded.
    #[schemars(extend("x-default" = 0))]
    pub succeeded: i32,
    /// How many attempts have failed.
    #[schemars(extend("x-default" = 0))]
    pub failed: i32,
    /// Since when every call to Ray has failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job_status_check_failure_start_time: Option<Time>,
}

/// When Ray got a job, and when that ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RayTimes {
    /// When Ray got it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_time: Option<Time>,
    /// When it ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end_time: Option<Time>,
}

/// Where a RayJob is in its life: its `jobDeploymentStatus`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum State {
    /// An attempt is about to begin.
    #[default]
    #[serde(rename = "")]
    New,
    /// Its cluster is starting.
    Initializing,
    /// Its cluster is ready, and the user has yet to submit the job.
    Waiting,
    /// It is being submitted, or Ray has it.
    Running,
    /// An attempt has failed, and its cluster is being deleted.
    Retrying,
    /// Its cluster is being deleted for a suspension.
    Suspending,
    /// It has no cluster, and waits to be resumed.
    Suspended,
    /// It has succeeded, or someone has stopped it in Ray.
    Complete,
    /// It has failed for good.
    Failed,
    /// Its spec is refused.
    ValidationFailed,
    /// A state of a later version. Such a job is left alone.
    #[serde(other)]
    Unknown,
}

impl State {
    /// Whether it will never change again.
    pub fn is_final(self) -> bool {
        matches!(self, Self::Complete | Self::Failed)
    }
}

/// What Ray reports of a job: a RayJob's `jobStatus`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum RayStatus {
    /// Ray has not been seen to have it.
    #[default]
    #[serde(rename = "")]
    NotSeen,
    /// It waits for its resources or its runtime environment.
    Pending,
    /// Its command is running.
    Running,
    /// Someone has stopped it.
    Stopped,
    /// Its command has exited with 0.
    Succeeded,
    /// Its command has failed, or could not be started.
    Failed,
    /// A status of a later Ray. It counts as no answer.
    #[serde(other)]
    Unknown,
}

impl RayStatus {
    /// Whether the job has ended.
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Stopped | Self::Succeeded | Self::Failed)
    }
}

/// Reason: Ray reports a failure, or has lost the job.
pub const APP_FAILED: &str = "AppFailed";
/// Reason: the job did not reach Ray.
pub const SUBMISSION_FAILED: &str = "SubmissionFailed";
/// Reason: `activeDeadlineSeconds` has passed. The job is not retried.
pub const DEADLINE_EXCEEDED: &str = "DeadlineExceeded";
/// Reason: `preRunningDeadlineSeconds` has passed.
pub const PRE_RUNNING_DEADLINE_EXCEEDED: &str = "PreRunningDeadlineExceeded";
/// Reason: Ray has not answered for too long. The job is not retried, as it may be running.
pub const STATUS_CHECK_TIMEOUT: &str = "JobStatusCheckTimeoutExceeded";
/// Reason: the submitter and the job have not ended together.
pub const GRACE_PERIOD_EXCEEDED: &str = "JobDeploymentStatusTransitionGracePeriodExceeded";
/// Reason: the spec is refused.
pub const VALIDATION_FAILED: &str = "ValidationFailed";
