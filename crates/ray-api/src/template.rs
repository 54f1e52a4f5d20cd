//! The template from which fleets and ReplicaSets make clusters.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::cluster::ClusterSpec;
pub use crate::embedded_meta::EmbeddedMeta;
use crate::is_default;
use crate::shared::Shared;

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
