use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;

use super::*;
use crate::observed::VolcanoGroup;
use crate::settings::Scheduler;

fn pods(mut world: World) -> Vec<Value> {
    let plan = world.reconcile();
    let pod = |new: &reconcile_kit::NewObject| {
        merged(json!({"labels": new.labels, "annotations": new.annotations}), new.fields["spec"].clone())
    };
    created(&plan, "Pod").into_iter().map(pod).collect()
}

/// Runs the worker's probe against a server that gives `body`, with no program on the path but bash.
fn probe_passes(body: Option<&'static str>) -> bool {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let params = json!({"dashboard-agent-listen-port": server.local_addr().unwrap().port().to_string()});
    let worker = pods(World::of_group(json!({"replicas": 1, "rayStartParams": params}))).remove(0);
    match body {
        None => drop(server),
        Some(body) => drop(std::thread::spawn(move || {
            let (mut client, _) = server.accept().unwrap();
            let request: Vec<_> =
                BufReader::new(&client).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let body = if request[0] == "GET /api/local_raylet_healthz HTTP/1.0" { body } else { "wrong path" };
            write!(client, "HTTP/1.0 200 OK\r\n\r\n{body}").unwrap();
        })),
    }
    let script = worker["containers"][0]["readinessProbe"]["exec"]["command"][2].as_str().unwrap().to_owned();
    Command::new("/bin/bash").args(["-c", &script]).env("PATH", "/nowhere").output().unwrap().status.success()
}

#[test]
fn the_probes_for_older_ray_ask_the_dashboard_only_if_there_is_one() {
    for (params, asks) in [
        (json!({}), true),
        (json!({"include-dashboard": "true"}), true),
        (json!({"include-dashboard": "false"}), false),
        (json!({"include-dashboard": "False"}), false),
    ] {
        let head = World::new(json!({"headGroupSpec": {"rayStartParams": params}}));
        let ray = pods(head).remove(0)["containers"][0].take();
        for probe in ["readinessProbe", "livenessProbe"] {
            let script = ray[probe]["exec"]["command"][2].as_str().unwrap();
            assert!(script.contains("api/local_raylet_healthz"), "{script}");
            assert_eq!(script.contains("api/gcs_healthz"), asks, "{params} {probe}");
        }
    }
}

#[test]
fn the_probe_for_older_ray_needs_no_wget() {
    assert_eq!([Some("success"), Some("raylet is down"), None].map(probe_passes), [true, false, false]);
}

#[test]
fn the_configuration_files_additions_yield_to_the_template() {
    let mut settings = Settings::default();
    settings.additions.head_sidecars = serde_json::from_value(json!([{"name": "log"}])).unwrap();
    settings.additions.labels = serde_json::from_value(json!({"team": "default", "site": "default"})).unwrap();
    let spec = json!({"enableInTreeAutoscaling": true, "headGroupSpec": {"template": {"metadata": {"labels": {"team": "own"}}}}});
    let head = pods(World::with(settings, spec)).remove(0);
    assert_eq!((&head["labels"]["team"], &head["labels"]["site"]), (&json!("own"), &json!("default")));
    let containers = head["containers"].as_array().unwrap().iter().map(|container| &container["name"]);
    assert_eq!(containers.collect::<Vec<_>>(), ["ray", "autoscaler", "log"]);
}

fn gang(scheduler: Scheduler) -> World {
    let template = json!({"spec": {"containers": [{"name": "ray", "resources": {"limits": {"cpu": "500m"}}}]}});
    let workers = group(json!({"replicas": 2, "minReplicas": 1, "template": template}));
    let mut world = World::with(
        Settings { scheduler: Some(scheduler), ..Settings::default() },
        json!({"workerGroupSpecs": [workers]}),
    );
    let queues =
        ["volcano.sh/queue-name", "yunikorn.apache.org/queue", "kai.scheduler/queue", "ray.io/gang-scheduling-enabled"];
    world.cluster["metadata"]["labels"] = queues.into_iter().map(|key| (key, "q")).collect();
    world
}

#[test]
fn each_scheduler_finds_its_marks_on_the_pods() {
    for (scheduler, name, place, key, value) in [
        (Scheduler::Volcano, "volcano", "annotations", "scheduling.k8s.io/group-name", "ray-c-pg"),
        (Scheduler::YuniKorn, "yunikorn", "labels", "queue", "q"),
        (Scheduler::Kai, "kai-scheduler", "labels", "kai.scheduler/queue", "q"),
        (Scheduler::Plugins, "scheduler-plugins-scheduler", "labels", "scheduling.x-k8s.io/pod-group", "c"),
    ] {
        let pods = pods(gang(scheduler));
        assert_eq!(pods.len(), 3);
        assert!(pods.iter().all(|pod| pod["schedulerName"] == name && pod[place][key] == value), "{scheduler:?}");
    }
}

#[test]
fn a_pod_group_follows_the_clusters_size() {
    let mut world = gang(Scheduler::Volcano);
    let plan = world.reconcile();
    let spec = created(&plan, "PodGroup")[0].fields["spec"].clone();
    assert_eq!(spec, json!({"queue": "q", "minMember": 3, "minResources": {"cpu": "1"}}));
    world
        .bench
        .put::<VolcanoGroup>(json!({"metadata": {"name": "ray-c-pg", "ownerReferences": owned_by("c")}, "spec": spec}))
        .unwrap();
    assert_eq!(patch_of(&world.reconcile(), "ray-c-pg"), Value::Null);
    world.edit(json!({"spec": {"enableInTreeAutoscaling": true}}));
    assert_eq!(
        patch_of(&world.reconcile(), "ray-c-pg")["spec"],
        json!({"minMember": 2, "minResources": {"cpu": "500m"}})
    );
}

const BARE: &str = "ulimit -n 1024; $KUBERAY_GEN_RAY_START_CMD";
const EVAL: &str = "eval \"${KUBERAY_GEN_RAY_START_CMD/ --block/}\"";
/// Stands for a script that the manifest does not show.
const UNSEEN: &str = "run_from_image";

/// The head's Ray container. With no `script`, it gets the controller's command.
fn ray_with(resources: &str, script: Option<&str>) -> Value {
    let mut head = json!({"rayStartParams": {"resources": resources}});
    if let Some(script) = script {
        head["template"] = json!({
            "metadata": {"annotations": {"ray.io/overwrite-container-cmd": "true"}},
            "spec": {"containers": [{"name": "ray", "command": ["bash", "-c"], "args": [script]}]},
        });
    }
    pods(World::new(json!({"headGroupSpec": head}))).remove(0)["containers"][0].take()
}

fn start_command(ray: &Value) -> &str {
    let variable = ray["env"].as_array().unwrap().iter().find(|it| it["name"] == "KUBERAY_GEN_RAY_START_CMD");
    variable.unwrap()["value"].as_str().unwrap()
}

/// Runs the container's script in bash, and gives the JSON that `ray` gets for `--resources`.
fn resources_through_bash(ray: &Value) -> Value {
    let functions =
        r#"ray() { printf '%s\0' "$@"; }; ulimit() { :; }; run_from_image() { $KUBERAY_GEN_RAY_START_CMD; }"#;
    let output = Command::new("/bin/bash")
        .args(["-c", &format!("{functions}; {}", ray["args"][0].as_str().unwrap())])
        .env_clear()
        .envs([("POOL", "NPU"), ("QUOTED", "\"NPU\""), ("RESOURCES", r#"{"NPU":1}"#)])
        .env("KUBERAY_GEN_RAY_START_CMD", start_command(ray))
        .output()
        .unwrap();
    let words = String::from_utf8(output.stdout).unwrap();
    // It is the last flag, so a word that was split off would be part of this.
    let (_, resources) = words.split_once("--resources=").unwrap();
    serde_json::from_str(resources.trim_end_matches('\0')).unwrap_or_else(|error| panic!("{resources:?}: {error}"))
}

#[test]
fn plain_json_reaches_ray_whole() {
    for json in [
        r#"{"NPU": 1}"#,
        r#"{"NPU":1}"#,
        r#"{"NPU":1,"disk":0.5}"#,
        "{\n  \"NPU\": 1\n}\n",
        "{ }",
        r#"["a", "b"]"#,
        r#"{"it's  $POOL `true` $(true) * ; # \\ é": 1}"#,
        r#"{"object_spilling_config": "{\"type\": \"filesystem\"}"}"#,
    ] {
        for script in [None, Some(BARE), Some(EVAL), Some("/bin/bash -c \"$KUBERAY_GEN_RAY_START_CMD\"")] {
            // A second bash lacks the function `ray`, unless it is exported.
            let script = script.map(|script| format!("export -f ray; {script}"));
            let ray = ray_with(json, script.as_deref());
            assert_eq!(resources_through_bash(&ray), json.parse::<Value>().unwrap(), "{json} by {script:?}");
        }
    }
}

#[test]
fn a_spelling_that_works_with_no_help_is_left_as_it_is() {
    let npu = json!({"NPU": 1});
    for (spelling, script, meaning) in [
        (r#"'{"NPU": 1}'"#, None, &npu),
        (r#""{\"NPU\": 1}""#, None, &npu),
        (r#""{\"$POOL\": 1}""#, None, &npu),
        (r#"{\"NPU\":1}"#, None, &npu),
        (r#"{"\"NPU\"":1}"#, None, &npu),
        (r#"{'"NPU"':1}"#, None, &npu),
        (r#"{"$QUOTED":1}"#, None, &npu),
        ("$RESOURCES", None, &npu),
        (r#""${RESOURCES}""#, None, &npu),
        (r#""$(echo $RESOURCES)""#, None, &npu),
        ("{}", None, &json!({})),
        ("[1,2]", None, &json!([1, 2])),
        (r#"'{"NPU": 1}'"#, Some(EVAL), &npu),
        (r#"{"NPU":1}"#, Some(BARE), &npu),
        (r#"{"NPU":1}"#, Some("true && X=1 $KUBERAY_GEN_RAY_START_CMD"), &npu),
        (r#"{"NPU":1}"#, Some(UNSEEN), &npu),
    ] {
        let ray = ray_with(spelling, script);
        let expected = format!(
            "ray start --head --block --dashboard-agent-listen-port=52365 --dashboard-host=0.0.0.0 \
             --metrics-export-port=8080 --resources={spelling}"
        );
        assert_eq!(start_command(&ray), expected);
        assert!(script.is_some() || ray["args"][0].as_str().unwrap().ends_with(&expected), "{ray}");
        assert_eq!(resources_through_bash(&ray), *meaning, "{spelling} by {script:?}");
    }
}
