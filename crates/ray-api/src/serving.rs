//! How traffic follows a cluster, and what a ReplicaSet remembers of each model server.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{StringMap, is_default, keys};

/// How traffic follows a cluster.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Serving {
    /// Labels that a head pod has only while its whole cluster is ready and not draining.
    #[serde(skip_serializing_if = "StringMap::is_empty")]
    pub labels: StringMap,
    /// The head's port at which vLLM or SGLang serves /metrics. A cluster is ready only once it has answered there.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 65535))]
    pub metrics_port: Option<i32>,
    /// The longest that a cluster is given to finish its requests before a scale-down or a rollout deletes it.
    #[schemars(range(min = 0), extend("x-default" = 300))]
    pub drain_seconds: i32,
    /// How long a model server may have requests and count no token before its cluster is broken. Default: any time.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub stall_seconds: Option<i32>,
}

impl Default for Serving {
    fn default() -> Self {
        Self { labels: StringMap::new(), metrics_port: None, drain_seconds: 300, stall_seconds: None }
    }
}

/// The prefixes of pod labels that controllers, Services and gang schedulers depend on.
pub const RESERVED_PREFIXES: [&str; 6] =
    ["ray.io/", "rayfleet.dev/", "volcano.sh/", "scheduling.x-k8s.io/", "kai.scheduler/", "kueue.x-k8s.io/"];
/// Further such labels. The last two are YuniKorn's.
pub const RESERVED_KEYS: [&str; 6] =
    [keys::APP_NAME, keys::CREATED_BY, keys::FLEET_NAME, keys::TEMPLATE_HASH, "applicationId", "queue"];
pub(crate) const RESERVED_PROBLEM: &str =
    "has a key that the controllers or a scheduler depend on; choose your own, such as example.com/serving";
pub(crate) const STALL_PROBLEM: &str = "needs the model server's metrics; set metricsPort too";

/// Whether `key` must not be a serving label.
pub fn is_reserved(key: &str) -> bool {
    RESERVED_KEYS.contains(&key) || RESERVED_PREFIXES.iter().any(|prefix| key.starts_with(prefix))
}

/// What has been heard from the model servers. It is kept here so that a restart takes no cluster out of service.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ServingStatus {
    /// The port that was asked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<i32>,
    /// The model servers that count as up, by their cluster's UID.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub engines: BTreeMap<String, Engine>,
}

/// A model server that counts as up.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Engine {
    /// Its head pod's UID and restart counts. The record ends when they change.
    pub head: String,
    /// Why it counts as up.
    pub state: EngineState,
    /// When it first answered, if its cluster was waiting for that.
    #[serde(skip_serializing_if = "is_default")]
    pub since: Option<Time>,
    /// The count of tokens at which it has stalled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stalled_at: Option<i64>,
}

/// Why a model server counts as up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum EngineState {
    /// Its cluster was ready before the port was set, and a mistyped port must not end its service.
    #[default]
    Assumed,
    /// The same, and it has been reported for not answering.
    Silent,
    /// It has answered.
    Answered,
}

/// Condition on ReplicaSets and fleets: clusters are finishing their requests, so the progress deadline does not run.
pub const CLUSTERS_DRAINING: &str = "ClustersDraining";
/// The reason for a cluster whose pods are ready, and whose model server has yet to answer.
pub const ENGINE_NOT_ANSWERING: &str = "EngineNotAnswering";
/// The reason for a cluster whose model server has requests, and counts no tokens.
pub const ENGINE_STALLED: &str = "EngineStalled";
