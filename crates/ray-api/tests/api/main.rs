//! Tests of the crate's public behaviour, in one binary to keep the build short.
#![allow(clippy::unwrap_used, clippy::panic)]

mod crds;
mod identity;
mod validation;
mod warnings;

use serde_json::{Value, json};

/// A small valid cluster spec.
fn cluster_spec() -> Value {
    let template = json!({"spec": {"containers": [{"name": "ray", "image": "ray"}]}});
    json!({
        "headGroupSpec": {"template": template},
        "workerGroupSpecs": [{"groupName": "gpu", "replicas": 1, "template": template}],
    })
}

/// Sets the value at a `/`-separated path, making the objects and appending the list items on the way.
fn set(root: &mut Value, path: &str, value: Value) {
    let place = path.split('/').fold(root, |node, step| match step.parse::<usize>() {
        Ok(index) => {
            if node.is_null() {
                *node = json!([]);
            }
            let items = node.as_array_mut().unwrap();
            items.resize(items.len().max(index + 1), Value::Null);
            &mut items[index]
        }
        Err(_) => &mut node[step.replace('~', "/")],
    });
    *place = value;
}

/// Calls `visit` with the path and schema of every field. A list item is at index 0.
fn walk(schema: &Value, path: &mut Vec<String>, visit: &mut impl FnMut(&[String], &Value)) {
    visit(path, schema);
    if let Some(items) = schema.get("items") {
        path.push("0".into());
        walk(items, path, visit);
        path.pop();
    }
    for (field, property) in schema["properties"].as_object().into_iter().flatten() {
        path.push(field.clone());
        walk(property, path, visit);
        path.pop();
    }
}

fn schema_of(crd: &Value) -> &Value {
    &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
}
