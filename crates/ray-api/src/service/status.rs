//! A RayService's status.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::cluster::ClusterStatus;
use crate::is_default;
use crate::shared::Shared;

/// What the controller last saw.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RayServiceStatus {
    /// The last generation whose edits have reached the clusters.
    #[serde(skip_serializing_if = "is_default")]
    pub observed_generation: i64,
    /// Whether it serves, upgrades or is suspended, and what it waits for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The cluster that has the traffic.
    #[serde(rename = "activeServiceStatus")]
    pub active: ServingCluster,
    /// The cluster that is to have it next.
    #[serde(rename = "pendingServiceStatus")]
    pub pending: ServingCluster,
    /// The ready pods that requests are sent to.
    #[serde(skip_serializing_if = "is_default")]
    pub num_serve_endpoints: i32,
    /// Running while the condition Ready is True.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub service_status: String,
    /// When this status was written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_update_time: Option<Time>,
}

/// One of a service's two clusters.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ServingCluster {
    /// Its name. Without one there is no such cluster.
    #[serde(rename = "rayClusterName", skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// A copy of its status.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ray_cluster_status: Option<Shared<ClusterStatus>>,
    /// What Ray says of each application.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub application_statuses: BTreeMap<String, ApplicationStatus>,
    /// In an incremental upgrade: the percentage of each deployment's replicas that it is to run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target_capacity: Option<i32>,
    /// In an incremental upgrade: its share of the traffic.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub traffic_routed_percent: Option<i32>,
    /// When that last changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_traffic_migrated_time: Option<Time>,
}

/// What Ray says of an application.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ApplicationStatus {
    /// Ray's word, such as DEPLOYING or RUNNING.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub status: String,
    /// Ray's explanation.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// The same for each of its deployments.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub serve_deployment_statuses: BTreeMap<String, DeploymentStatus>,
}

/// What Ray says of a deployment.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct DeploymentStatus {
    /// Ray's word, such as UPDATING or HEALTHY.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub status: String,
    /// Ray's explanation.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
}

/// `serviceStatus` while the service is ready.
pub const RUNNING: &str = "Running";

/// Condition: requests have a pod to go to.
pub const READY: &str = "Ready";
/// The reason of [`READY`] when it is True.
pub const NON_ZERO_ENDPOINTS: &str = "NonZeroServeEndpoints";
/// A reason of [`READY`]: it has been True.
pub const ZERO_ENDPOINTS: &str = "ZeroServeEndpoints";
/// A reason of [`READY`] and [`UPGRADE_IN_PROGRESS`]: the service has yet to serve.
pub const INITIALIZING: &str = "Initializing";
/// A reason of [`READY`]: that has taken too long, and the service is given up.
pub const INITIALIZING_TIMED_OUT: &str = "InitializingTimeout";
/// A reason of [`READY`]: the spec is refused, and nothing serves.
pub const VALIDATION_FAILED: &str = "ValidationFailed";

/// Condition: there is both an active and a pending cluster.
pub const UPGRADE_IN_PROGRESS: &str = "UpgradeInProgress";
/// The reason of [`UPGRADE_IN_PROGRESS`] when it is True.
pub const BOTH_CLUSTERS_EXIST: &str = "BothActivePendingClustersExist";
/// A reason of [`UPGRADE_IN_PROGRESS`]: there is just the active cluster.
pub const NO_PENDING_CLUSTER: &str = "NoPendingCluster";
/// The reason of [`UPGRADE_IN_PROGRESS`] when it is Unknown: the active cluster has been lost.
pub const NO_ACTIVE_CLUSTER: &str = "NoActiveCluster";

/// Condition: an incremental upgrade is being undone.
pub const ROLLBACK_IN_PROGRESS: &str = "RollbackInProgress";
/// The reason of [`ROLLBACK_IN_PROGRESS`] when it is True.
pub const CLUSTER_SPEC_CHANGED: &str = "DesiredClusterSpecChanged";

/// Condition: everything that the service owns is being deleted.
pub const SUSPENDING: &str = "Suspending";
/// Condition: that is done.
pub const SUSPENDED: &str = "Suspended";
/// The first reason of [`SUSPENDING`].
pub const SUSPEND_REQUESTED: &str = "SuspendRequested";
/// The reason of several conditions while the deletions go on.
pub const SUSPEND_IN_PROGRESS: &str = "SuspendInProgress";
/// Their reason afterwards.
pub const SUSPEND_COMPLETE: &str = "SuspendComplete";
/// The reason of [`SUSPENDED`] once it is False again.
pub const RESUMED: &str = "RayServiceResumed";
