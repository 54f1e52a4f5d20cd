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
