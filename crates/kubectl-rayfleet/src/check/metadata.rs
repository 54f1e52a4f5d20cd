//! The rules for an object's own metadata, which are the API server's and not in a CRD.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use ray_api::names;
use ray_api::validate::{self, Invalid};
use serde_json::{Value, json};

use crate::api::decode;

pub(super) fn schema() -> Value {
    let (text, any) = (json!({"type": "string"}), json!({"x-kubernetes-preserve-unknown-fields": true}));
    let map = json!({"type": "object", "additionalProperties": text});
    let mut properties = json!({
        "name": text, "generateName": text, "namespace": text, "labels": map, "annotations": map,
        "finalizers": {"type": "array", "items": text},
    });
    let servers = "uid resourceVersion generation selfLink creationTimestamp deletionTimestamp \
                   deletionGracePeriodSeconds ownerReferences managedFields";
    servers.split(' ').for_each(|field| properties[field] = any.clone());
    json!({"type": "object", "properties": properties})
}

/// Checks metadata that fits the schema.
pub(super) fn check(metadata: &Value) -> Result<(), Invalid> {
    name(metadata)?;
    let metadata: ObjectMeta =
        decode(metadata).map_err(|error| Invalid::new("metadata", format!("cannot be read ({error}); correct it")))?;
    let namespace = metadata.namespace.unwrap_or_default();
    let is_dns_label = names::is_object_name(&namespace) && namespace.len() <= 63 && !namespace.contains('.');
    if !namespace.is_empty() && !is_dns_label {
        let problem = "is not valid; use at most 63 lower-case letters, digits and inner dashes";
        return Err(Invalid::new("metadata.namespace", problem));
    }
    for key in metadata.annotations.unwrap_or_default().keys() {
        if !names::is_label_key(&key.to_lowercase()) {
            let problem = "has an invalid key; use at most 63 letters, digits and inner '-', '_' or '.', after an \
                           optional prefix/";
            return Err(Invalid::new(format!("metadata.annotations[{key}]"), problem));
        }
    }
    validate::labels(&metadata.labels.unwrap_or_default(), "metadata.labels")
}

fn name(metadata: &Value) -> Result<(), Invalid> {
    let problem = match metadata["name"].as_str() {
        None if metadata["generateName"].is_null() => "is missing; give the object a name",
        None => "is missing, and `kubectl apply` cannot use generateName; give the object a name",
        Some(name) if !names::is_object_name(name) => {
            "is not valid; use at most 253 lower-case letters, digits and inner dashes or dots"
        }
        Some(_) => return Ok(()),
    };
    Err(Invalid::new("metadata.name", problem))
}
