use ray_api::{crd, identity};
use serde_json::{Value, json};

use crate::{cluster_spec, schema_of, set, walk};

const POD: &str = "spec/headGroupSpec/template/spec";
const RAY: &str = "spec/headGroupSpec/template/spec/containers/0";

/// The identity of the sample template with the given edits.
fn with(edits: &[(String, Value)]) -> Value {
    let mut template = json!({"metadata": {"labels": {"app": "llm"}}, "spec": cluster_spec()});
    for (path, value) in edits {
        set(&mut template, path, value.clone());
    }
    identity::of_template(&serde_json::from_value(template).unwrap()).unwrap()
}

/// Each is a path, what a user wrote there, and what it may have become in storage. Null is absence.
fn respellings() -> Vec<(String, Value, Value)> {
    let absent = Value::Null;
    let label = |key: &str| format!("metadata/labels/{}", key.replace('/', "~"));
    vec![
        ("metadata/labels".into(), json!({"app": "llm"}), json!({"app": "llm", "pod-template-hash": "5f7d9c"})),
        (
            format!("spec/workerGroupSpecs/0/template/{}", label(ray_api::keys::FLEET_NAME)),
            absent.clone(),
            json!("llm"),
        ),
        ("spec/headGroupSpec/template/metadata".into(), absent.clone(), json!({"creationTimestamp": null})),
        ("spec/workerGroupSpecs/0/scaleStrategy".into(), absent.clone(), json!({})),
        ("spec/workerGroupSpecs/0/numOfHosts".into(), json!(0), json!(1)),
        ("spec/workerGroupSpecs/0/priority".into(), absent.clone(), json!(0)),
        ("spec/workerGroupSpecs/0/template/spec/containers/0/resources".into(), absent.clone(), json!({})),
        (
            "spec/headGroupSpec/headService".into(),
            json!({}),
            json!({"metadata": {}, "spec": {}, "status": {"loadBalancer": {}}}),
        ),
        (format!("{RAY}/resources/limits/cpu"), json!(1), json!("1000m")),
        (format!("{RAY}/resources/limits/memory"), json!("1024Mi"), json!("1073741824")),
        (format!("{RAY}/resources/requests/cpu"), json!("0.5"), json!("500m")),
        (format!("{RAY}/args"), json!([]), absent.clone()),
        (format!("{RAY}/ports"), json!([{"containerPort": 1}]), json!([{"containerPort": 1, "protocol": "TCP"}])),
        (format!("{RAY}/env"), json!([{"name": "A", "value": ""}]), json!([{"name": "A"}])),
        (format!("{RAY}/volumeMounts"), json!([{"name": "v", "readOnly": false}]), json!([{"name": "v"}])),
        (format!("{RAY}/readinessProbe"), json!({"initialDelaySeconds": 0}), json!({})),
        (format!("{POD}/hostNetwork"), json!(false), absent.clone()),
        (format!("{POD}/nodeSelector"), json!({}), absent.clone()),
        (format!("{POD}/initContainers/0/env/0/valueFrom/resourceFieldRef/divisor"), absent, json!("0")),
    ]
}

fn real_changes() -> Vec<(String, Value)> {
    vec![
        ("metadata/annotations/note".into(), json!("")),
        ("spec/suspend".into(), json!(false)),
        ("spec/workerGroupSpecs/0/replicas".into(), json!(2)),
        ("spec/headGroupSpec/rayStartParams".into(), json!({})),
        ("spec/workerGroupSpecs/0/rayStartParams/readOnly".into(), json!("")),
        (format!("{RAY}/image"), json!("ray:2")),
        (format!("{RAY}/command"), json!([""])),
        (format!("{RAY}/securityContext/privileged"), json!(false)),
        (format!("{RAY}/resources/limits/nvidia.com~gpu"), json!(0)),
        (format!("{RAY}/fieldOfALaterKubernetes"), json!(false)),
        (format!("{POD}/securityContext"), json!({})),
        (format!("{POD}/automountServiceAccountToken"), json!(false)),
        (format!("{POD}/terminationGracePeriodSeconds"), json!(0)),
        (format!("{POD}/volumes/0/emptyDir"), json!({})),
        (format!("{POD}/volumes/0/ephemeral/volumeClaimTemplate/spec/storageClassName"), json!("")),
    ]
}

#[test]
fn no_mix_of_respellings_changes_a_template_and_every_real_change_does() {
    let mut rng = fastrand::Rng::with_seed(7);
    let spell = |rng: &mut fastrand::Rng| -> Vec<_> {
        respellings()
            .into_iter()
            .map(|(path, written, stored)| (path, if rng.bool() { written } else { stored }))
            .collect()
    };
    let original = with(&spell(&mut rng));
    for _ in 0..100 {
        let edits = spell(&mut rng);
        assert_eq!(with(&edits), original);
        for change in real_changes() {
            assert_ne!(with(&[edits.clone(), vec![change.clone()]].concat()), original, "{change:?}");
        }
    }
}

#[test]
fn the_order_of_a_list_counts() {
    let args = |args| with(&[(format!("{RAY}/args"), args)]);
    assert_ne!(args(json!(["a", "b"])), args(json!(["b", "a"])));
}

/// A new Kubernetes may bring new maps, quantities and defaults. This fails until the tables know them.
#[test]
fn every_default_map_and_quantity_in_the_crd_is_understood() {
    let crd = crd::cluster();
    let mut checked = 0;
    walk(&schema_of(&crd)["properties"]["spec"], &mut vec!["spec".into()], &mut |path, schema| {
        let at = |value: Value| with(&[(path.join("/"), value)]);
        let is_quantity = |schema: &Value| schema.get("pattern").is_some();
        if let Some(default) = schema.get("default") {
            assert_eq!(at(default.clone()), at(Value::Null), "{path:?}");
        } else if is_quantity(schema) {
            assert_eq!(at(json!("1Ki")), at(json!(1024)), "{path:?}");
        } else if is_quantity(&schema["additionalProperties"]) {
            assert_eq!(at(json!({"a": "1Ki"})), at(json!({"a": 1024})), "{path:?}");
        } else if schema.get("additionalProperties").is_some() {
            assert_ne!(at(json!({"a": "", "b": "x"})), at(json!({"b": "x"})), "{path:?}");
            assert_ne!(at(json!({"size": "1Ki"})), at(json!({"size": "1024"})), "{path:?}");
        } else {
            return;
        }
        checked += 1;
    });
    assert!(checked > 150, "{checked}");
}
