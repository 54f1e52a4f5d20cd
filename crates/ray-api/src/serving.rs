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
    /// Asks an idle model server for one token, and a new one before its first traffic. Default: none is asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token_check: Option<TokenCheck>,
}

impl Default for Serving {
    fn default() -> Self {
        Self {
            labels: StringMap::new(),
            metrics_port: None,
            drain_seconds: 300,
            stall_seconds: None,
            token_check: None,
        }
    }
}

/// A request for one token, which replicaset-controller sends to the head's /v1/completions.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct TokenCheck {
    /// How long a server may be idle before it is asked.
    #[schemars(range(min = 1), extend("x-default" = 10))]
    pub period_seconds: i32,
    /// How long the token may take, while the server's metrics show no other work.
    // It must exceed the time allowed for a connection, or a network fault would look like a hang.
    #[schemars(range(min = 5), extend("x-default" = 60))]
    pub timeout_seconds: i32,
    /// The head's port for the request. Default: metricsPort.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 65535))]
    pub port: Option<i32>,
    /// The model to name in the request. Default: none, which vLLM and SGLang accept.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub model: String,
    /// Where the server's API key is. replicaset-controller must be allowed to get this Secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_key_secret_ref: Option<SecretKey>,
}

impl Default for TokenCheck {
    fn default() -> Self {
        Self { period_seconds: 10, timeout_seconds: 60, port: None, model: String::new(), api_key_secret_ref: None }
    }
}

/// One key of a Secret in the same namespace.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct SecretKey {
    /// The Secret's name.
    pub name: String,
    /// The key within it.
    pub key: String,
}

/// The prefixes of pod labels that controllers, Services and gang schedulers depend on.
pub const RESERVED_PREFIXES: [&str; 6] =
    ["ray.io/", "rayfleet.dev/", "volcano.sh/", "scheduling.x-k8s.io/", "kai.scheduler/", "kueue.x-k8s.io/"];
/// Further such labels. The last two are YuniKorn's.
pub const RESERVED_KEYS: [&str; 6] =
    [keys::APP_NAME, keys::CREATED_BY, keys::FLEET_NAME, keys::TEMPLATE_HASH, "applicationId", "queue"];
pub(crate) const RESERVED_PROBLEM: &str =
    "has a key that the controllers or a scheduler depend on; choose your own, such as example.com/serving";
pub(crate) const NEEDS_METRICS: &str = "needs the model server's metrics; set metricsPort too";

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
    /// What else is known of some of them, by the same key.
    // Programs build an `Engine` field by field, so it cannot gain these.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub details: BTreeMap<String, ServerDetails>,
}

/// What is known of a model server beyond that it has been up.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ServerDetails {
    /// The restarts of all its head's containers together. The record ends when they change.
    #[serde(skip_serializing_if = "is_default")]
    pub restarts: i32,
    /// The data-parallel engine that has stalled, if the others have not. stalledAt is then that engine's count.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub stalled_engine: String,
    /// A digest of the port and the model with which it has passed a token check.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub passed_token_check: String,
    /// Why it gets no traffic, as one word.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub failure_reason: String,
    /// What it last answered.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub failure_message: String,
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
/// The reason for a cluster whose model server has answered, and now refuses connections or gives server errors.
pub const ENGINE_DOWN: &str = "EngineDown";
/// The reason for a cluster whose model server has passed a token check, and now gives no token although it is idle.
pub const TOKEN_CHECK_FAILED: &str = "TokenCheckFailed";
/// The reason for a new cluster that waits for a token check, which cannot be made as it is configured.
pub const TOKEN_CHECK_REJECTED: &str = "TokenCheckRejected";
/// Condition on ReplicaSets and fleets: a model server's requests and tokens are not known.
pub const METRICS_UNREADABLE: &str = "MetricsUnreadable";
/// Condition on ReplicaSets and fleets: the token check does not work, so it says nothing of a model server.
pub const TOKEN_CHECK_UNUSABLE: &str = "TokenCheckUnusable";
