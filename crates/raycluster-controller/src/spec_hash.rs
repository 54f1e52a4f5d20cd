//! The digest on a head pod, by which `upgradeStrategy: Recreate` tells that the spec has changed.

use ray_api::cluster::ClusterSpec;
use ray_api::identity;
use serde_json::{Value, json};

use crate::ClusterController;

/// What scaling, suspension and Kueue's admission change. None of it calls for new pods.
const SPEC_FIELDS: [&str; 2] = ["upgradeStrategy", "suspend"];
const GROUP_FIELDS: [&str; 5] = ["replicas", "minReplicas", "maxReplicas", "scaleStrategy", "suspend"];
const POD_FIELDS: [&str; 2] = ["tolerations", "schedulingGates"];

impl ClusterController {
    /// The digest of `spec`. Empty, which restarts nothing, if it is nested too deeply to read.
    pub(crate) fn spec_hash(&self, spec: &ClusterSpec) -> String {
        let Ok(mut spec) = serde_json::to_value(spec) else { return String::new() };
        remove(Some(&mut spec), &SPEC_FIELDS);
        for group in identity::groups_mut(&mut spec) {
            remove(Some(group), &GROUP_FIELDS);
            remove(group.pointer_mut("/template/spec"), &POD_FIELDS);
        }
        identity::normalise_spec(&mut spec);
        (self.digest)(spec).hex()
    }

    /// Names this build's way of hashing, in a form that KubeRay never uses. A digest by any other hasher is not
    /// compared, but replaced.
    pub(crate) fn hasher(&self) -> String {
        format!("{}-{}", ray_kit::OPERATOR, (self.digest)(json!({})).name(0))
    }
}

fn remove(object: Option<&mut Value>, fields: &[&str]) {
    if let Some(Value::Object(object)) = object {
        object.retain(|field, _| !fields.contains(&field.as_str()));
    }
}
