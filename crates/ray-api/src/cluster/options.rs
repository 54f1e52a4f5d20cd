//! A cluster's optional features.

use k8s_openapi::api::core::v1::{EnvFromSource, EnvVarSource, SecurityContext};
use k8s_openapi::api::networking::v1::{NetworkPolicyEgressRule, NetworkPolicyIngressRule};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::is_default;
use crate::pod::{EnvVar, Resources, VolumeMount};
use crate::quantity::Quantity;

/// What a change to the spec does to running pods.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct UpgradeStrategy {
    /// Default: None.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub kind: Option<UpgradeKind>,
}

/// Whether running pods follow the spec.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum UpgradeKind {
    /// All pods are replaced.
    Recreate,
    /// Only new pods have the change.
    None,
}

/// Settings for Ray's autoscaler, and overrides for its container.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct AutoscalerOptions {
    /// Which autoscaler. Without it Ray chooses.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<AutoscalerVersion>,
    /// How long a worker may be idle. Ray's default is 60.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idle_timeout_seconds: Option<i32>,
    /// How fast Ray adds workers.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("enum" = ["Default", "Aggressive", "Conservative"]))]
    pub upscaling_mode: Option<String>,
    /// Replaces the head's image.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// Replaces IfNotPresent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image_pull_policy: Option<String>,
    /// Replaces 500m of CPU and 512Mi of memory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<Resources>,
    /// The container's security context.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<SecurityContext>")]
    pub security_context: Option<Value>,
    /// Replaces the shell.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub command: Vec<String>,
    /// Replaces the autoscaler's command line.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<String>,
    /// Added to the container's environment.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub env: Vec<EnvVar>,
    /// Added to the container's environment sources.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<EnvFromSource>")]
    pub env_from: Vec<Value>,
    /// Added to the container's mounts.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub volume_mounts: Vec<VolumeMount>,
}

/// A generation of Ray's autoscaler.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum AutoscalerVersion {
    /// The original.
    V1,
    /// Ray's default from 2.47.
    V2,
}

/// Token authentication.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AuthOptions {
    /// Authentication is on only when this is token.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<AuthMode>,
    /// A Secret with the key auth_token. Without it, one is generated.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub secret_name: String,
    /// Accepts Kubernetes tokens instead of a shared secret.
    #[serde(rename = "enableK8sTokenAuth", default, skip_serializing_if = "is_default")]
    pub kubernetes_tokens: bool,
}

/// Whether requests need a token.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum AuthMode {
    /// They do not.
    Disabled,
    /// They do.
    Token,
}

/// Where the cluster's state is kept outside the head.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct FaultToleranceOptions {
    /// The store. Default: redis.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backend: Option<StorageBackend>,
    /// host:port, or a redis:// or rediss:// URL.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub redis_address: String,
    /// The Redis user.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub redis_username: Option<Credential>,
    /// The Redis password.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub redis_password: Option<Credential>,
    /// The prefix of the cluster's keys. Default: its UID.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub external_storage_namespace: String,
    /// The volume for rocksdb.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage: Option<EmbeddedStorage>,
}

/// A store for the cluster's state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum StorageBackend {
    /// An external Redis.
    Redis,
    /// A volume on the head.
    Rocksdb,
}

/// A value, given directly or by reference.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Credential {
    /// The value itself.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub value: String,
    /// Where to find it, such as in a Secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<EnvVarSource>")]
    pub value_from: Option<Value>,
}

/// The volume for rocksdb.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct EmbeddedStorage {
    /// An existing claim to use.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claim_name: Option<String>,
    /// The size of a new claim. Default: 1Gi.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<Quantity>,
    /// The class of a new claim.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage_class_name: Option<String>,
    /// The access modes of a new claim. Default: ReadWriteOnce.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub access_modes: Vec<String>,
    /// The folder to use within the volume.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sub_path: Option<String>,
    /// Whether a new claim goes with the cluster, as it does by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("enum" = ["DeleteWithCluster", "Retain"]))]
    pub deletion_policy: Option<String>,
}

/// Network isolation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct NetworkPolicyOptions {
    /// The directions in which traffic from outside the cluster is denied.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("enum" = ["DenyAll", "DenyAllIngress", "DenyAllEgress"]))]
    pub mode: Option<String>,
    /// Exceptions for the head.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub head: Option<NetworkRules>,
    /// Exceptions for workers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worker: Option<NetworkRules>,
    /// Exceptions for single groups, instead of those for workers.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub worker_groups: Vec<GroupNetworkRules>,
}

/// Traffic to allow.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct NetworkRules {
    /// Incoming traffic.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<NetworkPolicyIngressRule>")]
    pub ingress_rules: Vec<Value>,
    /// Outgoing traffic.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<NetworkPolicyEgressRule>")]
    pub egress_rules: Vec<Value>,
}

/// Traffic to allow for one group.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GroupNetworkRules {
    /// The group.
    pub group_name: String,
    /// Its rules.
    #[serde(flatten)]
    pub rules: NetworkRules,
}

/// Mutual TLS between the nodes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct TlsOptions {
    /// Switches it on.
    #[serde(skip_serializing_if = "is_default")]
    pub enabled: bool,
}

/// Collection of logs and events for Ray's history server.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HistoryServerOptions {
    /// The collector's container.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub collector_options: Option<CollectorOptions>,
}

/// The history collector's container.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct CollectorOptions {
    /// Its image.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// Its pull policy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image_pull_policy: Option<String>,
    /// Its resources.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<Resources>,
    /// Its environment, which names the storage backend.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub env: Vec<EnvVar>,
}
