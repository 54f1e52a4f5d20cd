//! RayClusterFleet's spec and status.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use crate::conditions::{RECONCILING, STALLED};
use crate::disruption::Disruption;
use crate::is_default;
use crate::repair::Repair;
use crate::rollout::{Rollout, RolloutStatus};
use crate::serving::Serving;
use crate::strategy::Strategy;
use crate::template::ClusterTemplate;

/// The clusters to run, and how to replace them when the template changes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FleetSpec {
    /// The number of clusters.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0), extend("x-default" = 1))]
    pub replicas: Option<i32>,
    /// Selects the fleet's ReplicaSets. It must match the template's labels.
    pub selector: LabelSelector,
    /// What each cluster is made from. Any real change starts a rollout.
    pub template: ClusterTemplate,
    /// How old clusters are replaced.
    #[serde(default, skip_serializing_if = "is_default")]
    pub strategy: Strategy,
    /// How long a whole cluster must have been ready to count as available.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(range(min = 0))]
    pub min_ready_seconds: i32,
    /// Holds back rollouts. Scaling goes on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub paused: bool,
    /// How many empty old ReplicaSets are kept for rolling back.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0), extend("x-default" = 10))]
    pub revision_history_limit: Option<i32>,
    /// How long a rollout may go without progress before it is reported as failed. 2147483647 means for ever.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1), extend("x-default" = 600))]
    pub progress_deadline_seconds: Option<i32>,
    /// What becomes of a cluster that has lost a pod. Changing it rolls nothing.
    // Our CRDs always fill it in, so its absence shows that another CRD is installed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-default" = {}))]
    pub repair: Option<Repair>,
    /// How traffic follows each cluster: labels, drains and the model server's metrics. Changing it rolls nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub serving: Option<Serving>,
    /// What a rollout does about a lack of capacity, a canary and a failure. Changing it rolls nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollout: Option<Rollout>,
    /// What becomes of a serving cluster whose node is being drained. Changing it rolls nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disruption: Option<Disruption>,
}

impl FleetSpec {
    /// `replicas` or its default.
    pub fn replicas(&self) -> i32 {
        self.replicas.unwrap_or(1)
    }

    /// `revisionHistoryLimit` or its default.
    pub fn history_limit(&self) -> i32 {
        self.revision_history_limit.unwrap_or(10)
    }

    /// The progress deadline in seconds, unless it is switched off.
    pub fn progress_deadline(&self) -> Option<i32> {
        Some(self.progress_deadline_seconds.unwrap_or(600)).filter(|seconds| *seconds != i32::MAX)
    }
}

/// What the controller last saw. Every count is in clusters.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct FleetStatus {
    /// The generation that this status describes.
    #[serde(skip_serializing_if = "is_default")]
    pub observed_generation: i64,
    /// Clusters of all revisions that are not terminating.
    #[serde(skip_serializing_if = "is_default")]
    pub replicas: i32,
    /// Clusters made from the current template.
    #[serde(skip_serializing_if = "is_default")]
    pub updated_replicas: i32,
    /// Clusters whose head and workers are all ready.
    #[serde(skip_serializing_if = "is_default")]
    pub ready_replicas: i32,
    /// Clusters that have been ready for minReadySeconds.
    #[serde(skip_serializing_if = "is_default")]
    pub available_replicas: i32,
    /// Clusters that the ReplicaSets ask for and that are not available.
    #[serde(skip_serializing_if = "is_default")]
    pub unavailable_replicas: i32,
    /// Deleted clusters that may still have pods. They count against the surge.
    #[serde(skip_serializing_if = "is_default")]
    pub terminating_replicas: i32,
    /// How often a new ReplicaSet's name was taken. It salts the hash.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub collision_count: Option<i32>,
    /// Selects the fleet's head pods, for autoscalers.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub scaling_target_selector: String,
    /// The same as scalingTargetSelector, under the name that AIBrix's PodAutoscaler reads.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub selector: String,
    /// Available, Progressing, and any trouble.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<FleetCondition>,
    /// What a rollback goes by.
    #[serde(skip_serializing_if = "is_default")]
    pub rollout: RolloutStatus,
    /// The ReplicaSet whose rollout the Progressing condition describes.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub progressing_replica_set: String,
    /// Set while the present revision has failed, and there is no last good revision to take its place.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restored: Option<Restored>,
}

/// The ReplicaSet that gave up a cluster for one that then did not fit, and that has it back.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Restored {
    /// Its name.
    pub replica_set: String,
    /// How many clusters it had before.
    pub replicas: i32,
}

/// One aspect of a fleet's state.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FleetCondition {
    /// The aspect.
    #[serde(rename = "type")]
    pub kind: String,
    /// True, False or Unknown.
    pub status: String,
    /// The cause, as one word.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// The cause, for people.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// The generation that this condition describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// When the reason last changed, or the rollout last made progress.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_update_time: Option<Time>,
    /// When the status last changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_transition_time: Option<Time>,
}

/// Condition: at least `replicas - maxUnavailable` clusters are available.
pub const AVAILABLE: &str = "Available";
/// Condition: the rollout is moving or complete.
pub const PROGRESSING: &str = "Progressing";
/// Its reason once the progress deadline has passed.
pub const TIMED_OUT: &str = "ProgressDeadlineExceeded";
