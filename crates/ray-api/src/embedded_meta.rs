//! The metadata of a template, for a cluster or for a pod.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::StringMap;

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
