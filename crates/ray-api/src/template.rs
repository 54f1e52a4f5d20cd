//! The template from which fleets and ReplicaSets make clusters.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::cluster::ClusterSpec;
use crate::shared::Shared;
use crate::{StringMap, is_default};

/// What each RayCluster is made from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ClusterTemplate {
    /// Labels, annotations and finalizers for each RayCluster. They do not reach its pods.
    #[serde(default, skip_serializing_if = "is_default")]
    pub metadata: EmbeddedMeta,
    /// The spec of each RayCluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spec: Option<Shared<ClusterSpec>>,
}

/// The metadata that a template may hold.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct EmbeddedMeta {
    /// Names a head pod or head Service. Ignored elsewhere.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// Ignored: children live in their owner's namespace.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    /// Labels for the object.
    #[serde(skip_serializing_if = "StringMap::is_empty")]
    pub labels: StringMap,
    /// Annotations for the object.
    #[serde(skip_serializing_if = "StringMap::is_empty")]
    pub annotations: StringMap,
    /// Finalizers for the object.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub finalizers: Vec<String>,
}
