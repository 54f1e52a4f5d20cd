//! The pods of a cluster, as KubeRay's users expect them.

use e2e::prelude::*;

const HEAD: &str = "/spec/headGroupSpec";
const WORKERS: &str = "/spec/workerGroupSpecs/0";
const RAY: &str = "template/spec/containers/0";

fn cluster() -> Value {
    manifest::cluster("ray", 1)
}

/// A cluster with `value` at the same place in both groups.
fn in_both_groups(cluster: &Value, pointer: &str, value: &Value) -> Value {
    cluster.with(&format!("{HEAD}/{pointer}"), value.clone()).with(&format!("{WORKERS}/{pointer}"), value.clone())
}

/// The head and the worker.
fn pods_in(s: &Scenario, cluster: &Value) -> [Value; 2] {
    s.apply(cluster);
    s.until_count(POD, 2);
    ["head", "worker"].map(|node_type| s.pods(node_type).remove(0))
}

fn scenario(env: &[(&str, &str)]) -> Scenario {
    let mut s = Scenario::without_controllers();
    s.run(env.iter().fold(s.launch(Daemon::RayCluster), |launch, (name, value)| launch.env(name, value)));
    s
}

fn pods_of(cluster: &Value) -> [Value; 2] {
    pods_in(&scenario(&[]), cluster)
}

fn ray(pod: &Value) -> &Value {
    &pod["spec"]["containers"][0]
}

fn words(pod: &Value) -> Vec<&str> {
    ray(pod).text("/args/0").split_whitespace().collect()
}

/// The entry that counts, which is the last of that name.
fn env<'a>(container: &'a Value, name: &str) -> &'a Value {
    container.items("/env").iter().rfind(|entry| entry["name"] == name).unwrap_or(&Value::Null)
}

#[test]
fn pods_have_kuberays_names_and_labels() {
    let [head, worker] = pods_of(&cluster());
    for (pod, prefix, node_type, group) in
        [(head, "ray-head-", "head", "headgroup"), (worker, "ray-small-worker-", "worker", "small")]
    {
        assert!(pod.name().starts_with(prefix), "{}", pod.name());
        for (key, value) in [
            ("ray.io/cluster", "ray"),
            ("ray.io/is-ray-node", "yes"),
            ("ray.io/group", group),
            ("ray.io/identifier", &format!("ray-{node_type}")),
            ("app.kubernetes.io/name", "kuberay"),
            ("app.kubernetes.io/created-by", "kuberay-operator"),
        ] {
            assert_eq!(pod.label(key), Some(value), "{key} of the {node_type}");
        }
    }
}

#[test]
fn the_head_starts_ray_and_workers_wait_for_it_and_join_through_the_service() {
    let s = scenario(&[]);
    let [head, worker] = pods_in(&s, &cluster());
    let address = format!("ray-head-svc.{}.svc.cluster.local:6379", s.namespace());

    let shared = "--memory=1073741824 --metrics-export-port=8080 --num-cpus=1";
    let head_start =
        format!("ray start --head --block --dashboard-agent-listen-port=52365 --dashboard-host=0.0.0.0 {shared}");
    let worker_start = format!("ray start --address={address} --block --dashboard-agent-listen-port=52365 {shared}");
    for (pod, start) in [(&head, head_start), (&worker, worker_start)] {
        assert_eq!(ray(pod)["command"], json!(["/bin/bash", "-c", "--"]));
        assert_eq!(words(pod).join(" "), format!("ulimit -n ${{RAY_START_ULIMIT_OPEN_FILES:-65536}}; {start}"));
        assert_eq!(env(ray(pod), "RAY_CLOUD_INSTANCE_ID").text("/valueFrom/fieldRef/fieldPath"), "metadata.name");
    }
    assert_eq!(env(ray(&head), "RAY_ADDRESS")["value"], "127.0.0.1:6379");
    assert_eq!(env(ray(&worker), "RAY_ADDRESS")["value"], address);

    assert!(head.items("/spec/initContainers").is_empty());
    let waiter = &worker["spec"]["initContainers"][0];
    assert_eq!((waiter.text("/name"), waiter.text("/image")), ("wait-gcs-ready", manifest::IMAGE));
    assert!(waiter.text("/args/0").contains(&format!("ray health-check --address {address}")), "{waiter}");
}

#[test]
fn a_fractional_cpu_limit_is_rounded_up_and_gpus_are_counted() {
    let limits = json!({"cpu": "400m", "nvidia.com/gpu": 2});
    for pod in pods_of(&in_both_groups(&cluster(), &format!("{RAY}/resources/limits"), &limits)) {
        assert!(words(&pod).contains(&"--num-cpus=1") && words(&pod).contains(&"--num-gpus=2"), "{:?}", words(&pod));
    }
}

#[test]
fn the_users_ray_start_params_win_over_defaults() {
    let params =
        json!({"num-cpus": "0", "memory": "1000", "metrics-export-port": "9001", "dashboard-host": "127.0.0.1"});
    for pod in pods_of(&in_both_groups(&cluster(), "rayStartParams", &params)) {
        for (key, value) in params.as_object().unwrap() {
            let prefix = format!("--{key}=");
            let given: Vec<_> = words(&pod).into_iter().filter_map(|word| word.strip_prefix(&prefix)).collect();
            assert_eq!(given, [value.as_str().unwrap()], "{key} of {}", pod.name());
        }
    }
}

#[test]
fn a_command_that_starts_ray_itself_is_left_as_written() {
    let command = json!(["sh", "-c", "ray start --block"]);
    for pod in pods_of(&in_both_groups(&cluster(), &format!("{RAY}/command"), &command)) {
        assert_eq!((&ray(&pod)["command"], &ray(&pod)["args"]), (&command, &Value::Null));
    }
}

#[test]
fn probes_are_injected_only_where_the_user_has_none() {
    let own = json!({"tcpSocket": {"port": 8000}});
    let [head, worker] = pods_of(&cluster().with(&format!("{HEAD}/{RAY}/readinessProbe"), own.clone()));
    assert_eq!(ray(&head)["readinessProbe"]["tcpSocket"], own["tcpSocket"]);
    for probe in [&ray(&head)["livenessProbe"], &ray(&worker)["livenessProbe"], &ray(&worker)["readinessProbe"]] {
        assert_eq!((probe.text("/httpGet/path"), probe["httpGet"]["port"].as_i64()), ("/api/healthz", Some(52365)));
    }
}

#[test]
fn probe_injection_can_be_switched_off() {
    for pod in pods_in(&scenario(&[("ENABLE_PROBES_INJECTION", "false")]), &cluster()) {
        assert_eq!((&ray(&pod)["livenessProbe"], &ray(&pod)["readinessProbe"]), (&Value::Null, &Value::Null));
    }
}

#[test]
fn ray_gets_shared_memory_up_to_its_limit_and_a_metrics_port() {
    for pod in pods_of(&cluster()) {
        let volume = pod.items("/spec/volumes").iter().find(|volume| volume["name"] == "shared-mem");
        assert_eq!(volume.expect("the volume")["emptyDir"], json!({"medium": "Memory", "sizeLimit": "1Gi"}));
        assert!(ray(&pod).items("/volumeMounts").contains(&json!({"name": "shared-mem", "mountPath": "/dev/shm"})));
        assert_eq!(ray(&pod)["ports"], json!([{"name": "metrics", "containerPort": 8080, "protocol": "TCP"}]));
    }
}

#[test]
fn pods_that_fail_at_once_are_replaced_ever_more_slowly_and_keep_their_cause_in_view() {
    let s = scenario(&[]);
    s.kubelet().rule(Pods::workers(), Behaviour::Failed);
    let history = s.record(&[POD]);
    s.apply(&cluster());
    let mut created = std::collections::BTreeSet::new();
    eventually("three workers in turn", || {
        created.extend(s.pods("worker").iter().map(|pod| pod.text("/metadata/creationTimestamp").to_owned()));
        ensure!(created.len() >= 3, "{created:?}");
        Ok(())
    });
    assert!(history.ever(POD) <= 5);
    assert!(s.until_condition(CLUSTER, "ray", "Ready", "False Error").contains("its last words"));
}

#[test]
fn a_failed_pod_is_replaced() {
    let s = scenario(&[]);
    let [head, worker] = pods_in(&s, &cluster());
    s.kubelet().rule(Pods::all().name(worker.name()), Behaviour::Failed);
    let pods = s.until_all(POD, "include a new worker", |pods| pods.len() == 2 && !uids(pods).contains(worker.uid()));
    assert!(uids(&pods).contains(head.uid()));
}
