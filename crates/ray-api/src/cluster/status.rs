//! A cluster's status.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::conditions::Cause;
use crate::conditions::{INVALID_SPEC, REPLICA_FAILURE};
use crate::quantity::Quantity;
use crate::{StringMap, is_default};

/// What the controller last saw. Counts are in pods.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterStatus {
    /// The generation that this status describes.
    #[serde(skip_serializing_if = "is_default")]
    pub observed_generation: i64,
    /// ready or suspended, whichever was reached last. The conditions tell the present.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub state: String,
    /// The API server's message while ReplicaFailure is True.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// The state of the head and the workers, and any trouble.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// Workers that the spec asks for.
    #[serde(skip_serializing_if = "is_default")]
    pub desired_worker_replicas: i32,
    /// The fewest workers that the spec allows.
    #[serde(skip_serializing_if = "is_default")]
    pub min_worker_replicas: i32,
    /// The most workers that the spec allows.
    #[serde(skip_serializing_if = "is_default")]
    pub max_worker_replicas: i32,
    /// Workers that are running.
    #[serde(skip_serializing_if = "is_default")]
    pub available_worker_replicas: i32,
    /// Workers that are running and ready.
    #[serde(skip_serializing_if = "is_default")]
    pub ready_worker_replicas: i32,
    /// CPU of the head and the desired workers.
    #[serde(rename = "desiredCPU", skip_serializing_if = "Option::is_none")]
    pub desired_cpu: Option<Quantity>,
    /// Memory of the head and the desired workers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub desired_memory: Option<Quantity>,
    /// GPUs of the head and the desired workers.
    #[serde(rename = "desiredGPU", skip_serializing_if = "Option::is_none")]
    pub desired_gpu: Option<Quantity>,
    /// TPUs of the head and the desired workers.
    #[serde(rename = "desiredTPU", skip_serializing_if = "Option::is_none")]
    pub desired_tpu: Option<Quantity>,
    /// Where the head is.
    pub head: HeadInfo,
    /// The head Service's ports by name: the node port if there is one, else the target port.
    #[serde(skip_serializing_if = "StringMap::is_empty")]
    pub endpoints: StringMap,
    /// When each state was last entered.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub state_transition_times: BTreeMap<String, Time>,
    /// When this status was written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_update_time: Option<Time>,
}

impl ClusterStatus {
    /// What the cluster's operator says is wrong, beyond what the pods show.
    pub fn complaint(&self) -> Option<Cause> {
        let find = |kind| self.conditions.iter().find(|condition| condition.type_ == kind);
        let holding = |kind| find(kind).filter(|condition| condition.status == "True");
        let held_up = find(READY).filter(|ready| WAITS.contains(&ready.reason.as_str()));
        let condition = holding(INVALID_SPEC).or(holding(REPLICA_FAILURE)).or(held_up);
        condition.map(Cause::from).or_else(|| (!self.reason.is_empty()).then(|| Cause::new("Failed", &self.reason)))
    }
}

/// Where the head is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct HeadInfo {
    /// The head pod's name.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub pod_name: String,
    /// The head pod's address.
    #[serde(rename = "podIP", skip_serializing_if = "String::is_empty")]
    pub pod_ip: String,
    /// The head Service's name.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub service_name: String,
    /// The head Service's address, or the pod's if it is headless.
    #[serde(rename = "serviceIP", skip_serializing_if = "String::is_empty")]
    pub service_ip: String,
}

/// `state` once all pods have been ready.
pub const STATE_READY: &str = "ready";
/// `state` once suspension has removed all pods.
pub const STATE_SUSPENDED: &str = "suspended";

/// Condition: all pods have been ready at once since the cluster was created or resumed.
pub const PROVISIONED: &str = "RayClusterProvisioned";
/// Condition: the head pod is ready.
pub const HEAD_POD_READY: &str = "HeadPodReady";
/// Condition: every group has its desired number of ready workers.
pub const WORKERS_READY: &str = "WorkersReady";
/// Condition: all is well. If not, its reason and message are those of the most pressing other condition.
pub const READY: &str = "Ready";
/// Condition: pods are being removed for suspension.
pub const SUSPENDING: &str = "RayClusterSuspending";
/// Condition: suspension has removed all pods.
pub const SUSPENDED: &str = "RayClusterSuspended";
/// Condition: part of the spec has no effect. The message says which, and what to do.
pub const SETTING_IGNORED: &str = "SettingIgnored";
/// Condition: another operator ran the cluster, and its spec has not changed since. Until it does, no pod is deleted
/// that KubeRay would have kept.
pub const TAKEN_OVER: &str = "TakenOver";

/// The reasons of [`READY`] for waits that neither the pods nor another condition show.
pub const WAITS: [&str; 2] = [NAME_TAKEN, HEAD_RESTART_DISABLED];
/// Something else has the name that a child needs.
pub const NAME_TAKEN: &str = "NameTaken";
/// The head is gone, and an annotation forbids another.
pub const HEAD_RESTART_DISABLED: &str = "HeadRestartDisabled";
