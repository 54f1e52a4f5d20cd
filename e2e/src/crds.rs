//! The CRDs that test clusters get: ours, weaker ones made from ours, and stand-ins for other projects'.

use std::path::Path;

use serde_json::{Value, json};

use crate::kind::{
    CRD, GATEWAY, HTTP_ROUTE, Kind, LOCAL_QUEUE, PLUGINS_GROUP, POD_METRICS, RAY_JOB, RAY_SERVICE, VOLCANO_GROUP,
    WORKLOAD,
};
use crate::{checkout, manifest};

/// Fields of `spec` that take any value under [`lax`]. Each kind has one of them.
const UNTYPED: [&str; 2] = ["minReadySeconds", "enableInTreeAutoscaling"];

/// The CRDs in `deploy/crds`.
pub fn ours() -> Vec<Value> {
    read(&checkout::path("deploy/crds"))
}

/// The CRDs of the two optional controllers.
pub fn optional() -> Vec<Value> {
    ["deploy/crds/rayjob", "deploy/crds/rayservice"].map(|folder| read(&checkout::path(folder))).concat()
}

/// Gateway API's CRDs from `RAYFLEET_GATEWAY`. Without it, stand-ins.
pub fn gateway_api() -> Vec<Value> {
    match checkout::variable("RAYFLEET_GATEWAY") {
        Some(folder) => read(&folder.join("crds")),
        None => [GATEWAY, HTTP_ROUTE].map(stand_in).into(),
    }
}

/// KubeRay's CRDs of jobs and services from `RAYFLEET_UPSTREAM`. Without it, those of ours less their rules.
pub fn foreign_optional() -> Vec<Value> {
    if let Some(upstream) = checkout::variable("RAYFLEET_UPSTREAM") {
        return read(&upstream.join("crds-jobs-and-services"));
    }
    let mut crds = optional();
    crds.iter_mut().for_each(strip_rules);
    crds
}

/// The CRDs in a folder, one to a file.
pub fn read(folder: &Path) -> Vec<Value> {
    checkout::read_folder(folder).into_iter().map(|(_, crd)| crd).collect()
}

/// CRDs that take any object, for the kinds that the controllers and their peers meet.
pub fn stand_ins() -> Vec<Value> {
    [RAY_JOB, RAY_SERVICE, VOLCANO_GROUP, PLUGINS_GROUP, POD_METRICS, WORKLOAD, LOCAL_QUEUE].map(stand_in).into()
}

/// A CRD that takes any object of a kind.
pub fn stand_in(kind: Kind) -> Value {
    let (group, version) = kind.api_version.split_once('/').unwrap();
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version =
        json!({"name": version, "served": true, "storage": true, "schema": schema, "subresources": {"status": {}}});
    let names = json!({"kind": kind.name, "plural": kind.plural});
    let spec = json!({"group": group, "scope": "Namespaced", "names": names, "versions": [version]});
    // A group under k8s.io needs this.
    let annotations = json!({"api-approved.kubernetes.io": "unapproved, for tests"});
    manifest::object(CRD, &kind.crd(), json!({"metadata": {"annotations": annotations}, "spec": spec}))
}

/// KubeRay's and AIBrix's CRDs from `RAYFLEET_UPSTREAM`. Without it, ours less their rules, `repair` and
/// `terminatingReplicas`.
pub fn foreign() -> Vec<Value> {
    if let Some(upstream) = checkout::variable("RAYFLEET_UPSTREAM") {
        return read(&upstream.join("crds"));
    }
    let mut crds = ours();
    for crd in &mut crds {
        strip_rules(crd);
        for (part, field) in
            [("spec", "repair"), ("status", "repair"), ("status", "terminatingReplicas"), ("status", "selector")]
        {
            let at = format!("/spec/versions/0/schema/openAPIV3Schema/properties/{part}/properties");
            crd.pointer_mut(&at).and_then(Value::as_object_mut).unwrap().remove(field);
        }
    }
    crds
}

/// Our CRDs without their CEL rules, and with the fields in [`UNTYPED`] unchecked.
pub(crate) fn lax() -> Vec<Value> {
    let mut crds = ours();
    for crd in &mut crds {
        strip_rules(crd);
        for field in UNTYPED {
            let at = format!("/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/{field}");
            if let Some(schema) = crd.pointer_mut(&at) {
                *schema = json!({"x-kubernetes-preserve-unknown-fields": true});
            }
        }
    }
    crds
}

fn strip_rules(schema: &mut Value) {
    match schema {
        Value::Object(fields) => {
            fields.remove("x-kubernetes-validations");
            fields.values_mut().for_each(strip_rules);
        }
        Value::Array(items) => items.iter_mut().for_each(strip_rules),
        _ => {}
    }
}
