//! RayClusterReplicaSet's spec and status.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, LabelSelector};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::disruption::{Disruption, DisruptionStatus, ReplacementLimits};
use crate::is_default;
use crate::pod::Exit;
use crate::repair::{Repair, RepairStatus};
use crate::rollout::RolloutReport;
use crate::serving::{Serving, ServingStatus};
use crate::template::ClusterTemplate;

/// The clusters to keep.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ReplicaSetSpec {
    /// The number of clusters.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0), extend("x-default" = 1))]
    pub replicas: Option<i32>,
    /// Selects the set's clusters. It must match the template's labels.
    pub selector: LabelSelector,
    /// What new clusters are made from. Changing it leaves existing ones alone.
    pub template: ClusterTemplate,
    /// How long a whole cluster must have been ready to count as available.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(range(min = 0))]
    pub min_ready_seconds: i32,
    /// What becomes of a cluster that has lost a pod. Changing it rolls nothing.
    // Our CRDs always fill it in, so its absence shows that another CRD is installed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-default" = {}))]
    pub repair: Option<Repair>,
    /// How traffic follows each cluster: labels, drains and the model server's metrics. Changing it rolls nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub serving: Option<Serving>,
    /// How long starting clusters may each hold part of what one needs before the younger give way. Default: for ever.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub give_way_seconds: Option<i32>,
    /// What becomes of a serving cluster whose node is being drained. Changing it rolls nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disruption: Option<Disruption>,
    /// How outgoing clusters may be replaced. A fleet sets it. Without a fleet, the default is a maxSurge of 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replacement_limits: Option<ReplacementLimits>,
}

impl ReplicaSetSpec {
    /// `replicas` or its default.
    pub fn replicas(&self) -> i32 {
        self.replicas.unwrap_or(1)
    }
}

/// What the controller last saw. Every count is in clusters.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ReplicaSetStatus {
    /// The generation that this status describes.
    #[serde(skip_serializing_if = "is_default")]
    pub observed_generation: i64,
    /// Clusters that are not terminating.
    pub replicas: i32,
    /// Those of them that have all the template's labels.
    #[serde(skip_serializing_if = "is_default")]
    pub fully_labeled_replicas: i32,
    /// Clusters whose head and workers are all ready.
    #[serde(skip_serializing_if = "is_default")]
    pub ready_replicas: i32,
    /// Clusters that have been ready for minReadySeconds.
    #[serde(skip_serializing_if = "is_default")]
    pub available_replicas: i32,
    /// Deleted clusters that may still have pods. They count against replicas.
    #[serde(skip_serializing_if = "is_default")]
    pub terminating_replicas: i32,
    /// Starting clusters that are unschedulable, refused by a quota, or queued.
    #[serde(skip_serializing_if = "is_default")]
    pub unplaced_replicas: i32,
    /// ClustersReady, and any trouble.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// What repair goes by.
    #[serde(skip_serializing_if = "is_default")]
    pub repair: RepairStatus,
    /// What has been heard from the model servers.
    #[serde(skip_serializing_if = "is_default")]
    pub serving: ServingStatus,
}

/// A ReplicaSet's whole status. Programs build a [`ReplicaSetStatus`] field by field, so later fields are kept here.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(description = "What the controller last saw. Every count is in clusters.")]
#[serde(rename_all = "camelCase")]
pub struct FullStatus {
    /// The counts, the conditions and the records of repair and serving.
    #[serde(flatten)]
    pub base: ReplicaSetStatus,
    /// What its fleet's rollout goes by.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rollout: RolloutReport,
    /// The clusters that it is to replace.
    #[serde(default, skip_serializing_if = "is_default")]
    pub disruption: DisruptionStatus,
    /// The last container to stop in a cluster that was not ready. It is kept after the cluster has gone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_failure: Option<ContainerFailure>,
}

/// A container that has stopped, and where it ran.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerFailure {
    /// Its RayCluster.
    pub cluster: String,
    /// Its pod.
    pub pod: String,
    /// Its node.
    pub node: String,
    /// How it stopped.
    #[serde(flatten)]
    pub exit: Exit,
}

impl std::ops::Deref for FullStatus {
    type Target = ReplicaSetStatus;

    fn deref(&self) -> &ReplicaSetStatus {
        &self.base
    }
}

/// Condition, also on fleets: every cluster is ready. If not, its reason and message give the cause.
pub const CLUSTERS_READY: &str = "ClustersReady";
/// Condition, also on fleets: deleted clusters still count. It tells a fleet so even under a CRD that lacks
/// `terminatingReplicas`.
pub const CLUSTERS_TERMINATING: &str = "ClustersTerminating";
/// Condition, also on fleets: deleted clusters no longer count, because their pods are long past their deadline.
pub const TERMINATION_STUCK: &str = "TerminationStuck";
/// Condition, also on fleets: a model is loading.
pub const CLUSTERS_LOADING: &str = "ClustersLoading";
/// The reason of [`CLUSTERS_READY`] when it is True.
pub const ALL_READY: &str = "AllClustersReady";

/// The message of [`CLUSTERS_TERMINATING`].
pub fn terminating_message(count: usize, names: &str) -> String {
    format!("{count} terminating; waiting for the pods of {names} to go")
}

/// The count in such a message, which is at least one.
pub fn terminating_in(message: &str) -> i32 {
    message.split(' ').next().and_then(|count| count.parse().ok()).unwrap_or(1)
}
