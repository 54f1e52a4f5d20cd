//! Replacing a cluster before its nodes are drained.
//!
//! A cluster that is to be replaced, though nothing is wrong with it, is *outgoing*. A ReplicaSet reports its outgoing
//! clusters in its status, and its fleet answers with the limits within which it may replace them.

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::is_default;

/// What becomes of a serving cluster whose node is being drained.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Disruption {
    /// ReplaceFirst refuses the eviction of its pods until another cluster has taken its place. None lets them be evicted.
    #[schemars(extend("x-default" = "None"))]
    pub policy: DisruptionPolicy,
    /// How long a cluster may hold up its node. It then drains and goes without a replacement. Default: for ever.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub timeout_seconds: Option<i32>,
}

/// Whether a serving cluster's pods may be evicted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DisruptionPolicy {
    /// They may.
    #[default]
    None,
    /// The cluster is replaced instead.
    ReplaceFirst,
}

/// The part of its fleet's maxSurge and maxUnavailable that a ReplicaSet may use to replace outgoing clusters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ReplacementLimits {
    /// How many clusters it may have beyond replicas.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(range(min = 0))]
    pub max_surge: i32,
    /// How far below replicas its available clusters may fall.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(range(min = 0))]
    pub max_unavailable: i32,
}

/// The clusters that a ReplicaSet is to replace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct DisruptionStatus {
    /// In the order in which they go.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub outgoing: Vec<Outgoing>,
    /// Whether most of the fleet's nodes are cordoned. Nothing then shows which is drained first.
    #[serde(skip_serializing_if = "is_default")]
    pub most_nodes_are_cordoned: bool,
    /// Whether a cluster that is no replacement is down or suspended. One replacement then does not restore replicas.
    #[serde(skip_serializing_if = "is_default")]
    pub another_is_down: bool,
}

impl DisruptionStatus {
    /// The outgoing clusters at one stage.
    pub fn at(&self, stage: Stage) -> impl Iterator<Item = &Outgoing> {
        self.outgoing.iter().filter(move |outgoing| outgoing.stage == stage)
    }

    /// Whether this cluster may be given up before its replacement is available, as far as the nodes are concerned.
    /// Giving up one whose node is not drained yet would free nothing that its replacement could use.
    pub fn may_go_early(&self, outgoing: &Outgoing) -> bool {
        outgoing.reason != OutgoingReason::NodeCordoned || !self.most_nodes_are_cordoned
    }
}

/// A cluster that is to be replaced.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Outgoing {
    /// The RayCluster's name.
    pub cluster: String,
    /// Why it goes.
    pub reason: OutgoingReason,
    /// The node that waits for it to go, if one does.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub node: String,
    /// How far it is on its way out.
    pub stage: Stage,
    /// Since when it has been outgoing for this reason.
    pub since: Time,
    /// When disruption.timeoutSeconds began to run for it. That runs for one cluster at a time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_start: Option<Time>,
}

/// Why a cluster is outgoing, from the most urgent to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum OutgoingReason {
    /// Someone has deleted it.
    Deleted,
    /// A cloud has given notice that it will stop the node.
    NodeTerminating,
    /// The node has a NoExecute taint that a pod does not tolerate for ever.
    NodeTainted,
    /// It has the annotation rayfleet.dev/replace.
    Requested,
    /// The node is cordoned, or a node autoscaler has tainted it for removal.
    NodeCordoned,
}

/// How far an outgoing cluster is on its way out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Stage {
    /// It serves, and waits for its replacement.
    Waiting,
    /// It is finishing its requests, and can still be put back in service.
    Draining,
    /// It will not serve again.
    Leaving,
}

/// Such as "waits for its replacement, as node gpu-3 is cordoned".
impl fmt::Display for Outgoing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let stage = match self.stage {
            Stage::Waiting => "waits for its replacement",
            Stage::Draining => "is finishing its requests",
            Stage::Leaving => "is leaving",
        };
        let node = &self.node;
        match self.reason {
            OutgoingReason::Deleted => write!(f, "{stage}, as it has been deleted"),
            OutgoingReason::NodeTerminating => write!(f, "{stage}, as node {node} is about to be stopped"),
            OutgoingReason::NodeTainted => write!(f, "{stage}, as node {node} has a NoExecute taint"),
            OutgoingReason::Requested => write!(f, "{stage}, as it has the annotation {}", crate::keys::REPLACE),
            OutgoingReason::NodeCordoned => write!(f, "{stage}, as node {node} is cordoned"),
        }
    }
}

/// Condition on ReplicaSets and fleets: there are outgoing clusters. A fleet's reason says what they wait for.
pub const CLUSTERS_OUTGOING: &str = "ClustersOutgoing";
/// Condition on ReplicaSets and fleets: `ReplaceFirst` is asked for, and the controller lacks a right that it needs.
pub const REPLACE_FIRST_DISABLED: &str = "ReplaceFirstDisabled";
