//! Weaker CRDs made from ours, such as another project might have installed.

use std::fs;

use serde_json::{Value, json};

use crate::checkout;

/// Fields of `spec` that take any value under [`lax`]. Each kind has one of them.
const UNTYPED: [&str; 2] = ["minReadySeconds", "enableInTreeAutoscaling"];

/// Our CRDs without their CEL rules, and with the fields in [`UNTYPED`] unchecked.
pub(crate) fn lax() -> Vec<Value> {
    let files = fs::read_dir(checkout::path("deploy/crds")).unwrap().map(|entry| entry.unwrap().path());
    let mut crds: Vec<_> = files.map(|file| checkout::read_yaml(&file)).collect();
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
