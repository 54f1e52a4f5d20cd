//! RayService's spec and status.

mod status;

use jiff::SignedDuration;
use k8s_openapi::api::core::v1::Service;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use status::*;

use crate::cluster::{ClusterSpec, MANAGED_BY_OPERATOR};
use crate::invalid::Invalid;
use crate::shared::Shared;
use crate::{StringMap, is_default};

/// The longest RayService name. Its clusters' names are six characters longer.
pub const MAX_SERVICE_NAME: usize = 47;
/// Finalizer on a RayService: its deletion waits until its clusters are gone.
pub const FINALIZER: &str = "ray.io/rayservice-finalizer";
/// Annotation on a RayService: how long it may take to become ready for the first time.
pub const INITIALIZING_TIMEOUT: &str = "ray.io/initializing-timeout";

/// Annotation on a cluster: as JSON, the `rayClusterConfig` that it stands for.
pub const RECORDED_CLUSTER_CONFIG: &str = "rayfleet.dev/cluster-config";
/// Annotation on a cluster: as JSON, the last Serve config that was seen running on it.
pub const RECORDED_SERVE_CONFIG: &str = "rayfleet.dev/serve-config";
/// Annotation on a new cluster, until Serve has been seen running on it. It has had no traffic.
pub const NEVER_SERVED: &str = "rayfleet.dev/never-served";
/// Annotation on a cluster that has been replaced: when it lost its traffic.
pub const RETIRED_AT: &str = "rayfleet.dev/retired-at";
/// The annotations by which KubeRay tells whether a cluster still matches its RayService.
pub const KUBERAY_HASH_ANNOTATIONS: [&str; 2] =
    ["ray.io/hash-without-replicas-and-workers-to-delete", "ray.io/num-worker-groups"];

/// Ray Serve applications, and the cluster that they run on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RayServiceSpec {
    /// The cluster. Most edits to it bring a new cluster, which takes the traffic once it serves.
    pub ray_cluster_config: Shared<ClusterSpec>,
    /// Ray Serve's config, as YAML. An edit is applied to the running cluster.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub serve_config_v2: String,
    /// A Service to build the serve Service on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub serve_service: Option<Shared<Service>>,
    /// Sends requests to the workers alone.
    #[serde(default, skip_serializing_if = "is_default")]
    pub exclude_head_pod_from_serve_svc: bool,
    /// Deletes the clusters and the Services. When it is resumed, the service starts anew.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspend: bool,
    /// How long a cluster that has been replaced stays, to finish its requests. Default: 60.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub ray_cluster_deletion_delay_seconds: Option<i32>,
    /// How a new cluster takes the place of the old.
    #[serde(default, skip_serializing_if = "is_default")]
    pub upgrade_strategy: ServiceUpgradeStrategy,
    /// The controller in charge. With kueue.x-k8s.io/multikueue the service is left alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("enum" = [MANAGED_BY_OPERATOR, crate::kueue::MULTIKUEUE]))]
    pub managed_by: Option<String>,
    /// Ignored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_unhealthy_second_threshold: Option<i32>,
    /// Ignored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deployment_unhealthy_second_threshold: Option<i32>,
}

impl RayServiceSpec {
    /// Whether `managedBy` gives it to another controller.
    pub fn is_managed_elsewhere(&self) -> bool {
        self.managed_by.as_ref().is_some_and(|manager| manager != MANAGED_BY_OPERATOR)
    }
}

/// How a new cluster takes the place of the old.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ServiceUpgradeStrategy {
    /// NewCluster, which is the default, NewClusterWithIncrementalUpgrade or None.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    /// The steps of NewClusterWithIncrementalUpgrade.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_upgrade_options: Option<IncrementalOptions>,
}

/// The steps of an incremental upgrade.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct IncrementalOptions {
    /// How much capacity the new cluster gains, and then the old one loses, at a time.
    #[serde(default = "everything")]
    #[schemars(extend("x-default" = 100))]
    pub max_surge_percent: i32,
    /// How much of the traffic moves at a time.
    pub step_size_percent: i32,
    /// The time between two such moves.
    pub interval_seconds: i32,
    /// The class of the Gateway that splits the traffic.
    pub gateway_class_name: String,
}

fn everything() -> i32 {
    100
}

/// What an edit does that needs a new cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Upgrade {
    /// The new cluster takes all the traffic at once.
    NewCluster,
    /// It takes the capacity and the traffic in steps.
    Incremental(IncrementalOptions),
    /// Nothing.
    None,
}

/// The limit that these annotations of a RayService give, if any.
pub fn initializing_timeout(annotations: &StringMap) -> Result<Option<SignedDuration>, Invalid> {
    let Some(text) = annotations.get(INITIALIZING_TIMEOUT).filter(|text| !text.is_empty()) else { return Ok(None) };
    let limit = match text.parse() {
        Ok(seconds) => Some(SignedDuration::from_secs(seconds)),
        Err(_) => text.parse().ok(),
    };
    if limit.is_some_and(|limit| limit.is_positive()) {
        return Ok(limit);
    }
    let field = format!("metadata.annotations[{INITIALIZING_TIMEOUT}]");
    Err(Invalid::new(field, "is not a positive duration; write one such as 45m, 1h30m or 600"))
}

/// Whether a port of this name belongs to Ray Serve.
pub fn is_serve_port(name: &str) -> bool {
    name == "serve" || name.starts_with("serve-")
}
