//! An object as paths and values, less what the API server or chance chose.

use std::collections::BTreeMap;

use e2e::kind::{CLUSTER, Kind, POD, RAY_JOB, RAY_SERVICE, SECRET};
use e2e::prelude::*;

pub type Fields = BTreeMap<String, String>;

const BY_CHANCE: [&str; 16] = [
    "uid",
    "podIP",
    "nodeName",
    "startTime",
    "resourceVersion",
    "creationTimestamp",
    "managedFields",
    "clusterIPs",
    "nodePort",
    "podName",
    "serviceIP",
    "lastUpdateTime",
    "lastTrafficMigratedTime",
    "lastTransitionTime",
    "stateTransitionTimes",
    "ray.io/worker-group-replica-name",
];

/// `placeholders` pairs each text that differs from run to run with what stands for it.
pub fn fields(kind: Kind, object: Value, placeholders: &[(String, &str)]) -> Fields {
    // The harness has made these, for our controllers' accounts.
    if object.label("app.kubernetes.io/part-of") == Some("rayfleet") {
        return Fields::new();
    }
    let text = placeholders.iter().fold(object.to_string(), |text, (from, to)| text.replace(from, to));
    let mut object: Value = serde_json::from_str(&text).unwrap();
    let mut name = object.name().to_owned();
    if kind == POD {
        let place = ["ray.io/group", "ray.io/worker-group-replica-index", "ray.io/replica-host-index"];
        // What is left of the name is the prefix, which is compared.
        object["metadata"]["name"] = name.rsplit_once('-').unwrap().0.into();
        name = place.iter().filter_map(|key| object.label(key)).collect::<Vec<_>>().join(".");
    } else if kind == SECRET {
        object["data"] = object["data"]
            .as_object()
            .unwrap()
            .iter()
            .map(|(key, value)| (key, value.as_str().unwrap().len()))
            .collect();
    } else if object["spec"]["clusterIP"].as_str().is_some_and(|address| address != "None") {
        object["spec"]["clusterIP"] = "allocated".into();
    }
    if [CLUSTER, RAY_JOB, RAY_SERVICE].contains(&kind) {
        // The spec is the input, which KubeRay respells as it adds a finalizer. An owner's copy of its cluster's
        // status can be of any moment, and the original is compared.
        let copies = ["/status", "/status/activeServiceStatus", "/status/pendingServiceStatus"];
        for holder in copies {
            object.pointer_mut(holder).and_then(Value::as_object_mut).map(|it| it.remove("rayClusterStatus"));
        }
        for input in ["/spec", "/metadata/generation", "/status/observedGeneration"] {
            object.pointer_mut(input).map(Value::take);
        }
    } else {
        object["status"].take();
    }
    let mut fields = Fields::new();
    walk(format!("{}[{name}]", kind.name), &object, &mut fields);
    fields
}

pub fn walk(path: String, value: &Value, fields: &mut Fields) {
    match value {
        Value::Null => {}
        Value::Object(object) if !object.is_empty() => {
            for (field, value) in object {
                let is_random = BY_CHANCE.contains(&field.as_str()) && !value.text("").ends_with("-UID");
                walk(format!("{path}.{field}"), &if is_random { json!("present") } else { value.clone() }, fields);
            }
        }
        Value::Array(items) => {
            // The order of containers and arguments has a meaning. Of two variables with one name, the last counts.
            let key = ["env", "volumes", "volumeMounts", "ports", "conditions"].iter().any(|list| path.ends_with(list));
            for (index, item) in items.iter().enumerate() {
                let name = item["name"].as_str().or(item["type"].as_str()).filter(|_| key);
                if !name.is_some_and(|name| name.starts_with("kube-api-access-")) {
                    walk(format!("{path}[{}]", name.map_or(index.to_string(), Into::into)), item, fields);
                }
            }
        }
        Value::String(port) if path.contains(".endpoints.") && port.parse().is_ok_and(|port: u16| port >= 30000) => {
            fields.insert(path, "a node port".into());
        }
        Value::String(json) if path.ends_with("/task-groups") => {
            walk(path, &serde_json::from_str(json).unwrap(), fields)
        }
        Value::String(text) => _ = fields.insert(path, text.clone()),
        other => _ = fields.insert(path, other.to_string()),
    }
}
