//! What is deleted when a job has ended.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{RayStatus, State};

/// Either deletionRules, or both onSuccess and onFailure.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DeletionStrategy {
    /// What is deleted after a success.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_success: Option<OnResult>,
    /// What is deleted after any other end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_failure: Option<OnResult>,
    /// Of the rules that match and are due, the one that deletes most applies.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_rules: Option<Vec<DeletionRule>>,
}

/// What is deleted after one result.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct OnResult {
    /// What is deleted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<DeletionPolicy>,
}

/// What is deleted, and when.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DeletionRule {
    /// What is deleted.
    pub policy: DeletionPolicy,
    /// After which end, and how long after it.
    pub condition: DeletionCondition,
}

/// Exactly one of jobStatus and jobDeploymentStatus, and a delay.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct DeletionCondition {
    /// The result that Ray reports.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", extend("enum" = ["SUCCEEDED", "FAILED"]))]
    pub job_status: Option<RayStatus>,
    /// The RayJob's own state, which covers failures outside Ray too.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", extend("enum" = ["Failed"]))]
    pub job_deployment_status: Option<State>,
    /// The seconds from the job's end.
    #[schemars(range(min = 0), extend("x-default" = 0))]
    pub ttl_seconds: i32,
}

/// What is deleted. Each deletes more than the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum DeletionPolicy {
    /// Nothing.
    DeleteNone,
    /// The worker pods.
    DeleteWorkers,
    /// The cluster.
    DeleteCluster,
    /// The RayJob, and all that it owns.
    DeleteSelf,
}
