//! RayJob's spec and status.

mod deletion;
mod status;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use deletion::*;
pub use status::*;

use crate::cluster::{ClusterSpec, MANAGED_BY_OPERATOR};
use crate::pod::PodTemplate;
use crate::shared::Shared;
use crate::{StringMap, is_default, keys};

/// The longest RayJob name. Its cluster's name is six characters longer.
pub const MAX_JOB_NAME: usize = 47;
/// Finalizer on a RayJob: its deletion waits until Ray has been told to stop the job.
pub const FINALIZER: &str = "ray.io/rayjob-finalizer";
/// Label on a RayJob's cluster: the [`SubmissionMode`].
pub const SUBMISSION_MODE: &str = "ray.io/job-submission-mode";
/// Annotation on a RayJob: the one Ray session to which it may be submitted, as `UID/cluster/session`.
pub const PINNED_SESSION: &str = "rayfleet.dev/pinned-session";
/// Annotation on a RayJob: the seconds that each attempt took that was retried, separated by commas.
pub const ATTEMPT_DURATIONS: &str = "rayfleet.dev/attempt-durations";
/// Annotation on a submitter's Job: the cluster to which it submits.
pub const TARGET_CLUSTER: &str = "rayfleet.dev/target-cluster";
/// The name of the container that submits a job, unless a template gives another.
pub const SUBMITTER_CONTAINER: &str = "ray-job-submitter";

/// A command to run on a Ray cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct JobSpec {
    /// The cluster to create for each attempt. An edit reaches only the next attempt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ray_cluster_spec: Option<Shared<ClusterSpec>>,
    /// An existing cluster to use instead, named under the key ray.io/cluster.
    #[serde(skip_serializing_if = "StringMap::is_empty")]
    pub cluster_selector: StringMap,
    /// Who submits the job to Ray.
    #[schemars(extend("x-default" = "K8sJobMode"))]
    pub submission_mode: SubmissionMode,
    /// The command. In K8sJobMode and SidecarMode it passes through the submitter's shell, unquoted.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub entrypoint: String,
    /// The job's submission ID in Ray. Default: the RayJob's name and five random characters.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub job_id: String,
    /// Metadata for Ray to keep with the job.
    #[serde(skip_serializing_if = "StringMap::is_empty")]
    pub metadata: StringMap,
    /// Ray's runtime environment, as YAML.
    #[serde(rename = "runtimeEnvYAML", skip_serializing_if = "String::is_empty")]
    pub runtime_env_yaml: String,
    /// The CPUs to reserve for the command itself.
    #[serde(skip_serializing_if = "is_default")]
    pub entrypoint_num_cpus: f64,
    /// The GPUs to reserve for the command itself.
    #[serde(skip_serializing_if = "is_default")]
    pub entrypoint_num_gpus: f64,
    /// Other resources to reserve for the command itself, as a JSON object.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub entrypoint_resources: String,
    /// The submitter's pod in K8sJobMode. Default: one container with the head's image.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub submitter_pod_template: Option<Shared<PodTemplate>>,
    /// Settings for the submitter's Job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub submitter_config: Option<SubmitterConfig>,
    /// How often a failed job is run again, each time on a new cluster.
    #[schemars(extend("x-default" = 0))]
    pub backoff_limit: i32,
    /// How long an attempt may take in all. A job that exceeds it is not retried.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub active_deadline_seconds: Option<i32>,
    /// How long an attempt may take to reach the state Running.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub pre_running_deadline_seconds: Option<i32>,
    /// Deletes the cluster when the job has ended.
    #[serde(skip_serializing_if = "is_default")]
    pub shutdown_after_job_finishes: bool,
    /// How long that, or deletionStrategy's onSuccess and onFailure, waits.
    #[schemars(extend("x-default" = 0))]
    pub ttl_seconds_after_finished: i32,
    /// What is deleted when the job has ended, depending on how it did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_strategy: Option<DeletionStrategy>,
    /// Deletes the cluster of a job that has not ended. When it is resumed, the job starts again from the beginning.
    #[serde(skip_serializing_if = "is_default")]
    pub suspend: bool,
    /// The controller in charge. With kueue.x-k8s.io/multikueue the job is left alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("enum" = [MANAGED_BY_OPERATOR, crate::kueue::MULTIKUEUE]))]
    pub managed_by: Option<String>,
}

impl JobSpec {
    /// The name of the existing cluster to use, if there is a selector. It is empty if the selector names none.
    pub fn selected_cluster(&self) -> Option<&str> {
        if self.cluster_selector.is_empty() {
            return None;
        }
        Some(self.cluster_selector.get(keys::CLUSTER).map_or("", String::as_str))
    }

    /// Whether `managedBy` gives it to another controller.
    pub fn is_managed_elsewhere(&self) -> bool {
        self.managed_by.as_ref().is_some_and(|manager| manager != MANAGED_BY_OPERATOR)
    }

    /// How often the submitter is run again after it has failed.
    pub fn submitter_backoff_limit(&self) -> i32 {
        self.submitter_config.as_ref().and_then(|config| config.backoff_limit).unwrap_or(2)
    }

    /// `runtimeEnvYAML` as JSON. None if it is empty.
    pub fn runtime_env(&self) -> Result<Option<serde_json::Value>, crate::yaml::Error> {
        Ok(Some(crate::yaml::parse_as_kubectl(&self.runtime_env_yaml)?).filter(|env| !env.is_null()))
    }

    /// `entrypointResources` as a map. None if it is empty.
    pub fn resources(&self) -> Result<Option<Resources>, serde_json::Error> {
        if self.entrypoint_resources.trim().is_empty() {
            return Ok(None);
        }
        serde_json::from_str(&self.entrypoint_resources).map(Some)
    }
}

/// Amounts of Ray's resources, by name.
pub type Resources = std::collections::BTreeMap<String, serde_json::Number>;

/// Who submits a job to Ray.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum SubmissionMode {
    /// A Kubernetes Job, whose log is then the job's.
    #[default]
    #[serde(rename = "K8sJobMode")]
    K8sJob,
    /// The controller.
    #[serde(rename = "HTTPMode")]
    Http,
    /// A container in the head pod.
    #[serde(rename = "SidecarMode")]
    Sidecar,
    /// The user, who then sets jobId.
    #[serde(rename = "InteractiveMode")]
    Interactive,
}

impl SubmissionMode {
    /// As it is written in a spec.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::K8sJob => "K8sJobMode",
            Self::Http => "HTTPMode",
            Self::Sidecar => "SidecarMode",
            Self::Interactive => "InteractiveMode",
        }
    }

    /// The mode that is written so.
    pub fn parse(text: &str) -> Option<Self> {
        [Self::K8sJob, Self::Http, Self::Sidecar, Self::Interactive].into_iter().find(|mode| mode.as_str() == text)
    }
}

/// Settings for the submitter's Job.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SubmitterConfig {
    /// How often its pod is run again after it has failed. Default: 2.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backoff_limit: Option<i32>,
}
