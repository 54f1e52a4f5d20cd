use ray_api::warnings::{self, Warning};
use serde_json::{Value, json};

use crate::{cluster_spec, set};

const HEAD: &str = "headGroupSpec/template/spec/containers/0";

fn warnings_of(edits: &[(&str, Value)]) -> Vec<Warning> {
    let mut spec = cluster_spec();
    for (path, value) in edits {
        set(&mut spec, &path.replace("HEAD", HEAD), value.clone());
    }
    let (spec, none) = (serde_json::from_value(spec).unwrap(), Default::default());
    warnings::cluster(&ray_api::validate::cluster(&spec, &none, &none).unwrap())
}

fn reasons(edits: &[(&str, Value)]) -> String {
    warnings_of(edits).iter().map(|warning| warning.reason).collect::<Vec<_>>().join(" ")
}

/// A bash script on a head that has the annotation which keeps it as written.
fn own_script(script: &str) -> Vec<(&'static str, Value)> {
    vec![
        ("headGroupSpec/template/metadata/annotations/ray.io~overwrite-container-cmd", json!("true")),
        ("HEAD/command", json!(["/bin/bash", "-lc", "--"])),
        ("HEAD/args", json!([script])),
    ]
}

#[test]
fn a_server_that_ray_start_would_be_appended_to_is_named_with_its_field() {
    for (command, args, field) in [
        (json!(["vllm", "serve", "qwen"]), json!([]), Some("command")),
        (json!(["vllm"]), json!(["serve", "qwen"]), Some("command")),
        (json!(["python3", "-m", "vllm.entrypoints.openai.api_server"]), json!([]), Some("command")),
        (json!(["sh", "-c"]), json!(["pip install x && python -m sglang.launch_server 2>&1"]), Some("args")),
        (json!(["bash", "-c"]), json!(["$KUBERAY_GEN_RAY_START_CMD & vllm serve qwen"]), Some("args")),
        (json!(["bash", "-c", "vllm serve qwen &\nwait"]), json!([]), Some("command")),
        (json!([]), json!(["Qwen/Qwen3", "--port", "8000"]), Some("args")),
        (json!(["python", "-c"]), json!(["import vllm.entrypoints.openai"]), None),
        (json!([]), json!(["vllm serve qwen"]), Some("args")),
        (json!([]), json!(["--model", "qwen"]), Some("args")),
        (json!([]), json!([]), None),
        (json!(["pip", "install", "vllm"]), json!([]), None),
        (json!([]), json!(["(vllm serve qwen &)"]), None),
        (json!(["bash", "-c"]), json!(["ray start --head && vllm serve qwen"]), None),
    ] {
        let found = warnings_of(&[
            ("HEAD/image", json!("vllm/vllm-openai")),
            ("HEAD/command", command.clone()),
            ("HEAD/args", args.clone()),
        ]);
        let found: Vec<_> = found.into_iter().map(|warning| (warning.reason, warning.field)).collect();
        let expected =
            field.map(|field| ("ServerBeforeRay", format!("spec.headGroupSpec.template.spec.containers[0].{field}")));
        assert_eq!(found, Vec::from_iter(expected), "{command} {args}");
    }
}

#[test]
fn a_script_that_is_kept_must_start_ray_and_then_reach_the_server() {
    for (script, expected) in [
        ("exec vllm serve qwen", "ServerBeforeRay"),
        ("set -e\nulimit -n 65536; exec vllm serve qwen", "ServerBeforeRay"),
        ("vllm serve qwen && ray start --head", "ServerBeforeRay"),
        ("\"$KUBERAY_GEN_RAY_START_CMD\"", "StartCommandNeedsEval"),
        ("if [ -n \"$W\" ]; then ray start --block; else ray start --head; vllm serve qwen; fi", ""),
        ("(ray start --head --block; echo died) &\nvllm serve qwen", ""),
        ("ray start --head --block || exit 1 &\nvllm serve qwen", ""),
        ("./start-cluster.sh && vllm serve qwen", ""),
        ("$KUBERAY_GEN_RAY_START_CMD; vllm serve qwen", "RayBlocksServer"),
        ("eval \"$KUBERAY_GEN_RAY_START_CMD\" && vllm serve qwen", "RayBlocksServer"),
        ("ray start --head \\\n  --block\nvllm \\\n  serve qwen", "RayBlocksServer"),
        ("$KUBERAY_GEN_RAY_START_CMD &\nvllm serve qwen", ""),
        ("vllm serve qwen & $KUBERAY_GEN_RAY_START_CMD", ""),
        ("eval \"${KUBERAY_GEN_RAY_START_CMD/ --block/}\"\nexec vllm serve qwen", ""),
        ("# ray start --block\necho $KUBERAY_GEN_RAY_START_CMD\nray start --head\nvllm serve qwen", ""),
    ] {
        assert_eq!(reasons(&own_script(script)), expected, "{script}");
    }
}

#[test]
fn the_start_command_needs_eval_only_when_a_flag_needs_a_shell() {
    let quoted = ("headGroupSpec/rayStartParams/resources", json!("'{\"a\": 1}'"));
    let bare = "ulimit -n 65536; $KUBERAY_GEN_RAY_START_CMD";
    for (script, edit, needs_eval) in [
        (bare, quoted.clone(), true),
        ("exec ${KUBERAY_GEN_RAY_START_CMD/ --block/}", quoted.clone(), true),
        (bare, ("headGroupSpec/rayStartParams/node-ip-address", json!("$POD_IP")), true),
        (bare, ("headGroupSpec/resources/pool", json!("1")), true),
        (bare, ("HEAD/resources/limits/google.com~tpu", json!(4)), true),
        (bare, ("headGroupSpec/rayStartParams/node-ip-address", json!("$(POD_IP)")), false),
        (bare, ("headGroupSpec/resources/GPU", json!("1")), false),
        (bare, ("headGroupSpec/rayStartParams/resources", json!(r#"{"a":1}"#)), false),
        (bare, ("headGroupSpec/rayStartParams/resources", json!(r#"{"a": 1}"#)), false),
        (bare, ("headGroupSpec/rayStartParams/resources", json!(r#"{"a-$POOL":1}"#)), true),
        ("eval $KUBERAY_GEN_RAY_START_CMD", quoted.clone(), false),
        ("$(KUBERAY_GEN_RAY_START_CMD)", quoted.clone(), false),
        ("echo $KUBERAY_GEN_RAY_START_CMD; bash -c \"$KUBERAY_GEN_RAY_START_CMD\"", quoted, false),
    ] {
        let expected = if needs_eval { "StartCommandNeedsEval" } else { "" };
        assert_eq!(reasons(&[own_script(script), vec![edit.clone()]].concat()), expected, "{script} {edit:?}");
    }
}

#[test]
fn resources_are_held_to_what_the_autoscaler_reads_only_if_it_runs() {
    for (resources, is_readable) in [
        (r#""{\"NPU\": 1}""#, true),
        (r#"'{"NPU": 1}'"#, true),
        (r#"{"NPU": 1}"#, false),
        (r#"'{"NPU": 0.5}'"#, false),
        ("$RESOURCES", false),
        ("", false),
    ] {
        let param = ("workerGroupSpecs/0/rayStartParams/resources", json!(resources));
        assert_eq!(reasons(std::slice::from_ref(&param)), "", "{resources}");
        let expected = if is_readable { "" } else { "AutoscalerCannotReadResources" };
        assert_eq!(reasons(&[param, ("enableInTreeAutoscaling", json!(true))]), expected, "{resources}");
    }
}

#[test]
fn a_start_param_that_ray_would_refuse_is_noticed() {
    for (name, value, expected) in [
        ("resources", "{'NPU': 1}", "MalformedStartParam"),
        ("resources", r#"{"NPU": 1,}"#, "MalformedStartParam"),
        ("--num-cpus", "1", "MalformedStartParam"),
        ("resources", r#"{"NPU": 1}"#, ""),
        ("resources", r#"{\"NPU\":\ 1}"#, ""),
    ] {
        assert_eq!(reasons(&[(&format!("headGroupSpec/rayStartParams/{name}"), json!(value))]), expected, "{value}");
    }
}

#[test]
fn a_variable_is_noticed_only_where_it_is_not_expanded() {
    for (value, expected) in [
        (r#"{"$POOL": 1}"#, "VariableInPlainJson"),
        (r#"{"a":"$(POOL)"}"#, "VariableInPlainJson"),
        (r#"{"costs $5": 1}"#, ""),
        (r#""{\"$POOL\": 1}""#, ""),
        ("$RESOURCES", ""),
    ] {
        assert_eq!(reasons(&[("headGroupSpec/rayStartParams/resources", json!(value))]), expected, "{value}");
    }
}

#[test]
fn a_sidecar_is_noticed_only_before_a_container_that_looks_more_like_ray() {
    let logs = json!({"name": "ray-logs", "image": "fluent/fluent-bit"});
    let named = json!({"name": "ray-worker", "image": "example.com/ml"});
    let by_image = json!({"name": "main", "image": "vllm/vllm-openai:v0.11.0"});
    let by_gpu = json!({"name": "main", "image": "example.com/ml", "resources": {"limits": {"nvidia.com/gpu": 8}}});
    for (containers, is_noticed) in [
        (json!([logs, named]), true),
        (json!([logs, by_image]), true),
        (json!([logs, by_gpu]), true),
        (json!([{"name": "logs", "image": "example.com/ray/fluent-bit"}, named]), true),
        (json!([{"name": "router", "image": "vllm/vllm-router"}, named]), true),
        (json!([{"name": "main"}, {"name": "server", "image": "vllm/vllm-openai", "command": ["vllm"]}]), false),
        (json!([named, logs]), false),
        (json!([named, by_image]), false),
        (json!([{"name": "main", "image": "example.com/ml"}, logs]), false),
        (json!([logs, {"name": "tracing", "image": "aws/xray-daemon"}]), false),
    ] {
        let found = warnings_of(&[("workerGroupSpecs/0/template/spec/containers", containers.clone())]);
        let fields: Vec<_> = found.iter().map(|warning| warning.field.as_str()).collect();
        let expected = is_noticed.then_some("spec.workerGroupSpecs[0].template.spec.containers[0]");
        assert_eq!(fields, Vec::from_iter(expected), "{containers}");
    }
}

#[test]
fn a_probe_that_may_wait_for_workers_needs_a_service_that_publishes_an_unready_head() {
    let model = ("HEAD/startupProbe", json!({"httpGet": {"path": "/health", "port": 8000}}));
    let ray = ("HEAD/readinessProbe", json!({"tcpSocket": {"port": 6379}}));
    let node_port = ("headGroupSpec/serviceType", json!("NodePort"));
    let script = |text| ("HEAD/readinessProbe", json!({"exec": {"command": ["bash", "-c", text]}}));
    let dashboard = ("HEAD/ports", json!([{"name": "ui", "containerPort": 8265}]));
    let sidecar = |image| {
        let container = json!({"name": "other", "image": image, "readinessProbe": {"tcpSocket": {"port": 2020}}});
        ("headGroupSpec/template/spec/containers/1", container)
    };
    let publishes = |value| ("headGroupSpec/headService/spec/publishNotReadyAddresses", json!(value));
    for (edits, expected) in [
        (vec![model.clone(), node_port.clone()], "UnreadyHeadNotPublishedByKubeRay"),
        (vec![model.clone(), ("headGroupSpec/headService", json!({}))], "UnreadyHeadNotPublishedByKubeRay"),
        (vec![model.clone(), publishes(false)], "UnreadyHeadNotPublished"),
        (vec![model.clone(), node_port.clone(), publishes(true)], ""),
        (vec![model.clone(), node_port.clone(), ("workerGroupSpecs", json!([]))], ""),
        (vec![model], ""),
        (vec![script("wget localhost:52365/api/local_raylet_healthz"), node_port.clone()], ""),
        (
            vec![
                script("wget localhost:52365/api/local_raylet_healthz && curl localhost:8000/health"),
                node_port.clone(),
            ],
            "UnreadyHeadNotPublishedByKubeRay",
        ),
        (vec![dashboard, ("HEAD/readinessProbe", json!({"tcpSocket": {"port": "ui"}})), node_port.clone()], ""),
        (vec![sidecar("fluent-bit"), node_port.clone()], ""),
        (vec![sidecar("vllm-openai"), node_port.clone()], "UnreadyHeadNotPublishedByKubeRay"),
        (vec![ray, node_port], ""),
    ] {
        assert_eq!(reasons(&edits), expected, "{edits:?}");
    }
}

#[test]
fn no_script_makes_it_panic() {
    let mut rng = fastrand::Rng::with_seed(1);
    let pieces = ["$", "{", "(", "&", ";", "\n", "\\", " ", "#", "é", "-", "vllm serve", "KUBERAY_GEN_RAY_START_CMD"];
    let mut warned = 0;
    for _ in 0..2000 {
        let script: String = (0..rng.usize(..8)).map(|_| rng.choice(pieces).unwrap()).collect();
        warned += warnings_of(&own_script(&script)).len();
    }
    assert!(warned > 0);
}

#[test]
fn a_disruption_setting_that_protects_less_than_it_seems_to_is_named() {
    for (disruption, serving, expected) in [
        (json!({"policy": "ReplaceFirst"}), json!({}), ""),
        (json!({"policy": "ReplaceFirst"}), Value::Null, "ReplaceFirstWithoutServing"),
        (json!({"timeoutSeconds": 9}), json!({}), "TimeoutWithoutPolicy"),
        (json!({}), Value::Null, ""),
    ] {
        let spec = json!({"selector": {}, "template": {}, "disruption": disruption, "serving": serving});
        let found = warnings::fleet(&serde_json::from_value(spec).unwrap(), &Default::default());
        assert_eq!(found.iter().map(|warning| warning.reason).collect::<String>(), expected);
    }
}

#[test]
fn a_queue_on_a_fleet_that_its_template_overrides_is_named() {
    let queue = |name: &str| json!({"kueue.x-k8s.io/queue-name": name});
    for (of_template, expected) in [(json!({}), ""), (queue("a"), ""), (queue("b"), "KueueLabelOverridden")] {
        let spec = json!({"selector": {}, "template": {"metadata": {"labels": of_template}}});
        let found =
            warnings::fleet(&serde_json::from_value(spec).unwrap(), &serde_json::from_value(queue("a")).unwrap());
        assert_eq!(found.iter().map(|warning| warning.reason).collect::<String>(), expected);
    }
}
