//! When a cluster counts as broken, and what a ReplicaSet remembers in order to tell.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::conditions::Cause;
use crate::install::how_to_install;
use crate::is_default;

/// What becomes of a cluster that has lost a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Repair {
    /// Replace deletes a broken cluster and makes another. None only reports it.
    #[schemars(extend("x-default" = "Replace"))]
    pub policy: Policy,
    /// How long a pod may be missing, unschedulable, crash-looping, or unready after its startup.
    #[schemars(range(min = 0), extend("x-default" = 60))]
    pub grace_seconds: i32,
    /// With Replace, a restarted Ray container or a replaced pod breaks the cluster at once.
    #[schemars(extend("x-default" = "Ignore"))]
    pub on_pod_restart: OnPodRestart,
    /// How long a first start may take once all pods are scheduled. Default: any time.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub startup_seconds: Option<i32>,
}

impl Default for Repair {
    fn default() -> Self {
        Self { policy: Policy::Replace, grace_seconds: 60, on_pod_restart: OnPodRestart::Ignore, startup_seconds: None }
    }
}

/// What is done about a broken cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Policy {
    /// It is deleted, and another is made.
    Replace,
    /// It is only reported.
    None,
}

/// What a restart within a cluster means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OnPodRestart {
    /// Nothing, if the cluster is ready again within the grace.
    Ignore,
    /// The cluster is broken.
    Replace,
}

/// What the controller has seen for itself. It is kept here so that a restart loses none of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RepairStatus {
    /// By the cluster's UID.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub clusters: BTreeMap<String, Health>,
    /// When the next broken cluster is due to be replaced.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_time: Option<Time>,
    /// When one was last replaced.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_time: Option<Time>,
    /// Why, as one word.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub last_reason: String,
    /// The evidence.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub last_message: String,
    /// When the present run of repairs began. A cluster made since then is a replacement.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_start_time: Option<Time>,
    /// How many replacements have been replaced in turn. Each doubles the backoff.
    #[serde(skip_serializing_if = "is_default")]
    pub relapses: i32,
    /// How many of those had lost a pod to an eviction or a deletion, which is no fault of their template.
    #[serde(skip_serializing_if = "is_default")]
    pub disrupted_relapses: i32,
    /// All repairs so far, by cause.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub counts: BTreeMap<String, i64>,
    /// Deleted clusters that no longer count against replicas, as their pods are long past their deletion deadline.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stuck_clusters: Vec<String>,
    /// Whether any of its clusters has ever been ready. A crash loop in a start is then no longer put down to the template.
    #[serde(skip_serializing_if = "is_default")]
    pub has_served: bool,
    /// The nodes of the clusters that were lately replaced, by name. New clusters prefer other nodes.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub suspect_nodes: BTreeMap<String, SuspectNode>,
}

/// A node that may have broken a cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SuspectNode {
    /// How many broken clusters had a pod there.
    pub failures: i32,
    /// When it is no longer suspected.
    pub until: Time,
}

impl SuspectNode {
    /// Whether it has been part of more than one failure.
    pub fn recurs(&self) -> bool {
        self.failures > 1
    }
}

/// A run of repairs ends after this long without one, which is several loads of a large model.
pub const RUN_SECONDS: i64 = 7200;

impl RepairStatus {
    /// Whether the last repair is recent enough for the next to count as part of the same run.
    pub fn is_in_run(&self, now: jiff::Timestamp) -> bool {
        self.last_time.as_ref().is_some_and(|last| now.duration_since(last.0).as_secs() < RUN_SECONDS)
    }

    /// The relapses of the present run that their template may be to blame for.
    pub fn failed_replacements_at(&self, now: jiff::Timestamp) -> i32 {
        self.relapses_at(now).saturating_sub(self.disrupted_relapses).max(0)
    }

    /// The nodes that are still suspected.
    pub fn suspects_at(&self, now: jiff::Timestamp) -> impl Iterator<Item = (&String, &SuspectNode)> {
        self.suspect_nodes.iter().filter(move |(_, suspect)| now < suspect.until.0)
    }

    /// The relapses of the present run.
    pub fn relapses_at(&self, now: jiff::Timestamp) -> i32 {
        if self.is_in_run(now) { self.relapses } else { 0 }
    }
}

/// What has been seen of one cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Health {
    /// Its generation when it was first seen fully ready. Absent if it has never been.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready: Option<i64>,
    /// The pods that it needed when it was last ready.
    #[serde(skip_serializing_if = "is_default")]
    pub size: i32,
    /// For onPodRestart: a digest of its pods and their restarts, from when it was ready.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub pods: String,
    /// When its grace began or, if it has never been ready, when all its pods were seen scheduled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Time>,
    /// The highest restart count among its workers when it stopped being ready or, before that, last lacked room.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restarts: Option<i32>,
    /// The same for its head. Default: restarts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub head_restarts: Option<i32>,
    /// Since when it has been crash-looping or its model server has been failing, if it has never been ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub crash_looping_since: Option<Time>,
    /// When its newest pod was created. A starting cluster's restarts count only since then.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub newest_pod: Option<Time>,
    /// Whether it has lost a pod to an eviction or a deletion since it was created, or last ready.
    #[serde(skip_serializing_if = "is_default")]
    pub disrupted: bool,
    /// How often in turn its pods have ended by themselves since then.
    #[serde(skip_serializing_if = "is_default")]
    pub endings: i32,
    /// When the last pod to end had been created.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_ended: Option<Time>,
    /// What was wrong when its grace began. The pod may be gone by its end.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub evidence: String,
    /// Whether it has been reported as broken.
    #[serde(skip_serializing_if = "is_default")]
    pub broken: bool,
    /// Whether it has been chosen for replacement.
    #[serde(skip_serializing_if = "is_default")]
    pub condemned: bool,
    /// While it is repaired by restarting its pods: those created up to this time are the ones to go.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restart_up_to: Option<Time>,
    /// When such a repair last began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_restart: Option<Time>,
}

/// Condition on ReplicaSets and fleets: a cluster is broken, or its replacement is not yet ready. The
/// message names one, with the evidence.
pub const CLUSTERS_BROKEN: &str = "ClustersBroken";
/// Its reason for a cluster that was not ready within `startupSeconds`.
pub const STARTUP_TIMEOUT: &str = "StartupTimeout";
/// Condition on ReplicaSets and fleets: a node has lately been part of more than one broken cluster.
pub const NODE_SUSPECTED: &str = "NodeSuspected";
/// Condition on ReplicaSets and fleets: the installed CRD has no `spec.repair`, so nothing is repaired.
pub const REPAIR_DISABLED: &str = "RepairDisabled";

/// The cause for [`REPAIR_DISABLED`] on an object of this kind.
pub fn disabled<K: k8s_openapi::Resource>() -> Cause {
    let fix = how_to_install(&format!("{}.{}", K::URL_PATH_SEGMENT, K::GROUP));
    let message =
        format!("the installed {} CRD drops spec.repair, so no cluster is repaired; for ours, {fix}", K::KIND);
    Cause::new("ForeignCRD", message)
}
