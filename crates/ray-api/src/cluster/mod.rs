//! RayCluster's spec and status.

mod groups;
mod options;
mod status;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use groups::*;
pub use options::*;
pub use status::*;

use crate::version::RayVersion;
use crate::{StringMap, is_default};

/// The `managedBy` value that, like none at all, leaves a cluster to us.
pub const MANAGED_BY_OPERATOR: &str = "ray.io/kuberay-operator";

/// A Ray head and its workers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterSpec {
    /// The head pod and its Service.
    pub head_group_spec: HeadGroup,
    /// Groups of identical workers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub worker_group_specs: Vec<WorkerGroup>,
    /// The Ray version in the images. It decides probes and validation only.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub ray_version: String,
    /// Removes all pods and keeps everything else.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspend: bool,
    /// The controller in charge. With kueue.x-k8s.io/multikueue the cluster is left alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("enum" = [MANAGED_BY_OPERATOR, crate::kueue::MULTIKUEUE]))]
    pub managed_by: Option<String>,
    /// What a change to this spec does to running pods.
    #[serde(default, skip_serializing_if = "is_default")]
    pub upgrade_strategy: UpgradeStrategy,
    /// Annotations for the head Service.
    #[serde(default, skip_serializing_if = "StringMap::is_empty")]
    pub head_service_annotations: StringMap,
    /// Runs Ray's autoscaler beside the head.
    #[serde(default, skip_serializing_if = "is_default")]
    pub enable_in_tree_autoscaling: bool,
    /// Settings for Ray's autoscaler.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub autoscaler_options: Option<Box<AutoscalerOptions>>,
    /// Token authentication.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub auth_options: Option<AuthOptions>,
    /// Keeps the cluster's state outside the head, so that it survives the head's loss.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gcs_fault_tolerance_options: Option<Box<FaultToleranceOptions>>,
    /// Network isolation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub network_policy: Option<Box<NetworkPolicyOptions>>,
    /// Mutual TLS between the nodes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tls_options: TlsOptions,
    /// Collection of logs and events for Ray's history server.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub history_server_options: Option<Box<HistoryServerOptions>>,
}

impl ClusterSpec {
    /// Whether `rayVersion` is readable and at least `version`.
    pub fn ray_at_least(&self, version: RayVersion) -> bool {
        RayVersion::parse(&self.ray_version).is_some_and(|ours| ours >= version)
    }

    /// The autoscaler version that the spec names, if any.
    pub fn autoscaler_version(&self) -> Option<AutoscalerVersion> {
        self.autoscaler_options.as_ref()?.version
    }

    /// The number of worker pods that the spec asks for, whether or not the cluster is suspended.
    pub fn desired_workers(&self) -> i32 {
        self.worker_group_specs.iter().map(|group| group.size().desired_pods()).fold(0, i32::saturating_add)
    }

    /// The head's group and then the workers', as far as they are alike.
    pub fn groups(&self) -> impl Iterator<Item = Group<'_>> {
        std::iter::once(self.head_group_spec.group()).chain(self.worker_group_specs.iter().map(WorkerGroup::group))
    }
}
