//! Manifests that are valid and would hang: `kubectl rayfleet check` and an event on the object give the same warning.

use e2e::prelude::*;

const HEAD: &str = "/spec/headGroupSpec";
const CONTAINERS: &str = "/spec/headGroupSpec/template/spec/containers";

/// Each mistake's reason and field, and a cluster that makes it.
fn mistakes() -> [(&'static str, String, Value); 6] {
    let cluster = || manifest::cluster("ray", 1);
    let ray = cluster().pointer(&format!("{CONTAINERS}/0")).unwrap().clone();
    let container = "headGroupSpec.template.spec.containers[0]";
    [
        (
            "ServerBeforeRay",
            format!("{container}.command"),
            cluster().with(&format!("{CONTAINERS}/0/command"), json!(["vllm", "serve", "qwen"])),
        ),
        (
            "SidecarListedFirst",
            container.into(),
            cluster().with(CONTAINERS, json!([{"name": "logs", "image": "example.invalid/logs"}, ray])),
        ),
        (
            "StartCommandNeedsEval",
            format!("{container}.command"),
            cluster()
                .with(
                    &format!("{HEAD}/template/metadata/annotations"),
                    json!({"ray.io/overwrite-container-cmd": "true"}),
                )
                .with(&format!("{HEAD}/rayStartParams"), json!({"resources": "'{\"a\": 1}'"}))
                .with(&format!("{CONTAINERS}/0/command"), json!(["bash", "-c", "$KUBERAY_GEN_RAY_START_CMD"])),
        ),
        (
            "AutoscalerCannotReadResources",
            "headGroupSpec.rayStartParams[resources]".into(),
            cluster()
                .with("/spec/enableInTreeAutoscaling", true)
                .with(&format!("{HEAD}/rayStartParams"), json!({"resources": r#"{"NPU": 1}"#})),
        ),
        (
            "VariableInPlainJson",
            "headGroupSpec.rayStartParams[resources]".into(),
            cluster().with(&format!("{HEAD}/rayStartParams"), json!({"resources": r#"{"$POOL": 1}"#})),
        ),
        (
            "UnreadyHeadNotPublished",
            "headGroupSpec.headService.spec.publishNotReadyAddresses".into(),
            cluster()
                .with(&format!("{HEAD}/headService"), json!({"spec": {"publishNotReadyAddresses": false}}))
                .with(&format!("{CONTAINERS}/0/startupProbe"), json!({"httpGet": {"port": 8000}})),
        ),
    ]
}

#[test]
fn a_likely_mistake_is_named_by_check_and_by_an_event_on_each_kind() {
    let s = Scenario::start();
    for (number, (reason, field, cluster)) in mistakes().into_iter().enumerate() {
        let embedding = |object: Value| object.with("/spec/template/spec", cluster["spec"].clone());
        for (object, prefix) in [
            (embedding(manifest::fleet(&format!("fleet-{number}"), 0)), "spec.template.spec"),
            (embedding(manifest::replicated(REPLICA_SET, &format!("set-{number}"), 0)), "spec.template.spec"),
            (cluster.clone().with("/metadata/name", format!("ray-{number}")), "spec"),
        ] {
            let note = s.until_event(&s.apply(&object), reason);
            assert!(note.starts_with(&format!("{prefix}.{field}: ")), "{note}");

            let check =
                |flags: &[&str]| s.kubectl().plugin(&[&["check", "-f", "-"], flags].concat(), &object.to_string());
            let (lenient, strict) = (check(&[]), check(&["--strict"]));
            assert!(lenient.succeeded && lenient.stdout.starts_with("warning: "), "{lenient:?}");
            assert!(lenient.stdout.contains(&note) && !strict.succeeded, "{lenient:?} {strict:?}");
        }
    }
}

#[test]
fn our_own_examples_draw_no_warning() {
    let s = Scenario::without_controllers();
    for folder in ["vllm/cpu", "vllm/gpu", "stand-in"] {
        let list = json!({"kind": "List", "items": crate::model_server::example(&s, folder)});
        let printed = s.kubectl().plugin(&["check", "--strict", "-f", "-"], &list.to_string());
        assert!(printed.succeeded && printed.stdout.contains("checked: 1"), "{folder}: {printed:?}");
    }
}
