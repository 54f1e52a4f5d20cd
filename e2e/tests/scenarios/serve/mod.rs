//! The example's RayService on real Ray Serve, under a steady load that must lose no request.

use std::fs;
use std::time::Duration;

use e2e::kind::{HTTP_ROUTE, RAY_SERVICE};
use e2e::prelude::*;
use e2e::{Peer, Traefik, chart, checkout, eventually_within};

use crate::node::{outcomes, stop_client};
use crate::services::{lock, selected};

const NAME: &str = "greeter";
const SERVE_SERVICE: &str = "greeter-serve-svc";
const CONFIG: &str = "/spec/rayClusterConfig";
const UPGRADING: &str = "UpgradeInProgress";

/// Applies the example's ConfigMap, and gives its RayService.
pub fn example(api: &e2e::Api) -> Value {
    let text = fs::read_to_string(checkout::path("deploy/examples/cpu-service.yaml")).unwrap();
    let [application, service] = chart::objects(&text).try_into().unwrap();
    api.apply(&application);
    service.with("/spec/rayClusterDeletionDelaySeconds", 3)
}

/// A copy whose head runs the replicas, which two cores start sooner.
fn on_head_alone(service: &Value) -> Value {
    service
        .with(&format!("{CONFIG}/headGroupSpec/rayStartParams/num-cpus"), "1")
        .with(&format!("{CONFIG}/workerGroupSpecs/0/replicas"), 0)
        .with(&format!("{CONFIG}/workerGroupSpecs/0/minReplicas"), 0)
}

fn with_release(service: &Value, release: &str) -> Value {
    let value = "template/spec/containers/0/env/0/value";
    service
        .with(&format!("{CONFIG}/headGroupSpec/{value}"), release)
        .with(&format!("{CONFIG}/workerGroupSpecs/0/{value}"), release)
}

fn with_serve_config(service: &Value, from: &str, to: &str) -> Value {
    service.with("/spec/serveConfigV2", service.text("/spec/serveConfigV2").replace(from, to))
}

/// Starts the load once a first request has been answered, as kube-proxy takes a moment to learn of a new Service.
fn start_load(s: &Scenario, address: &str) {
    let url = format!("http://{address}/");
    let script = "until curl -sf -m 5 -o /dev/null $1; do sleep 1; done; exec python -c \"$0\" $1";
    let command = ["bash", "-c", script, include_str!("load.py"), &url];
    let container = json!({"name": "client", "image": "rayproject/ray:2.58.2", "command": command});
    s.apply(&manifest::object(POD, "client", json!({"spec": {"restartPolicy": "Never", "containers": [container]}})));
    s.until(POD, "client", "run", |pod| pod.is("Ready"));
}

/// Waits for eight answers in a row, to requests that end after this call.
#[track_caller]
fn until_answers(s: &Scenario, expected: &str) {
    let earlier = outcomes(s).len();
    eventually_within(Duration::from_secs(300), expected, || {
        let latest: Vec<_> = outcomes(s).into_iter().skip(earlier).rev().take(8).collect();
        ensure!(latest == vec![format!("ok {expected}"); 8], "{latest:?}");
        Ok(())
    });
}

/// Also frees the node for the next scenario.
#[track_caller]
fn assert_none_lost(s: &Scenario) {
    let (answered, lost): (Vec<_>, Vec<_>) = stop_client(s).into_iter().partition(|line| line.starts_with("ok "));
    eprintln!("{} requests answered, and {} lost", answered.len(), lost.len());
    s.delete(RAY_SERVICE, NAME, Cascade::Background);
    s.until_count(POD, 0);
    assert_eq!(lost, [""; 0]);
}

#[test]
fn a_serve_config_change_bad_configs_a_reverted_upgrade_and_a_new_cluster_with_a_crash_in_mid_switch() {
    let mut s = Scenario::on(ControlPlane::with_node());
    s.run_for_services(|launch| launch);
    let mut service = example(&s);
    s.apply(&service);
    let first = s.until_settled(NAME);
    start_load(&s, "greeter-serve-svc:8000");
    until_answers(&s, "Hello from v1");

    for (from, to, complaint) in [
        ("num_replicas: 2", "num_replicas: -1", "num_replicas"),
        ("greeter:app", "missing:app", "No module named 'missing'"),
    ] {
        s.apply(&with_serve_config(&service, from, to));
        s.until_service_says(NAME, "Ready", complaint);
        until_answers(&s, "Hello from v1");
    }
    service = with_serve_config(&service, "Hello", "Welcome");
    s.apply(&service);
    until_answers(&s, "Welcome from v1");

    let history = s.record(&[CLUSTER]);
    s.apply(&with_release(&service, "v2"));
    let abandoned = s.until_pending(NAME);
    s.until(CLUSTER, &abandoned, "have a head", |cluster| !cluster.text("/status/head/podIP").is_empty());
    s.apply(&service);
    assert_eq!(s.until_settled(NAME), first);
    s.until_count(POD, 3);

    lock(&s, SERVE_SERVICE, true);
    s.apply(&with_release(&service, "v3"));
    let new = s.until_pending(NAME);
    s.until_service_says(NAME, UPGRADING, "it is locked");
    assert_eq!(selected(&s, "greeter-head-svc"), new);
    s.controller(Daemon::RayService).kill();
    lock(&s, SERVE_SERVICE, false);
    s.controller(Daemon::RayService).start();
    assert_eq!(s.until_settled(NAME), new);
    s.until_count(POD, 3);
    until_answers(&s, "Welcome from v3");
    assert_eq!(history.ever(CLUSTER), 3);
    assert_none_lost(&s);
}

#[test]
#[cfg_attr(not(has_kuberay), ignore = "needs RAYFLEET_KUBERAY")]
fn a_takeover_from_kuberay_a_new_cluster_and_the_way_back() {
    let [binary] = checkout::required(["RAYFLEET_KUBERAY"]);
    let mut s = Scenario::on(ControlPlane::with_node());
    let namespace = s.namespace().to_owned();
    let flags = [
        "--use-kubernetes-proxy".into(),
        "--enable-leader-election=true".into(),
        format!("--leader-election-namespace={namespace}"),
        format!("--watch-namespace={namespace}"),
    ];
    let peer = Peer::kuberay(&binary, s.plane(), &flags);
    s.run_for_services(|launch| {
        let launch = launch.flag("--enable-leader-election", "true").flag("--leader-election-namespace", &namespace);
        launch.flag("--use-kubernetes-proxy", "true")
    });
    let mut service = on_head_alone(&example(&s));
    s.apply(&service);
    s.until_settled(NAME);
    start_load(&s, "greeter-serve-svc:8000");
    until_answers(&s, "Hello from v1");
    assert_eq!(s.audit().writes(Daemon::RayService), [""; 0]);

    let (history, pods) = (s.record(&[CLUSTER]), uids(&s.list(POD)));
    drop(peer);
    let taken_over = s.until_service_says(NAME, "Ready", "serves its applications");
    until_answers(&s, "Hello from v1");
    let is_ours = |event: &&Value| {
        event["reportingComponent"] == "rayservice-controller" && event.text("/message").contains("has taken")
    };
    assert_eq!((uids(&s.list(POD)), s.events(&taken_over).iter().filter(is_ours).count()), (pods, 0));
    service = with_release(&service, "v2");
    s.apply(&service);
    s.until_settled(NAME);
    let pods = uids(&s.until_count(POD, 2));

    [Daemon::RayService, Daemon::RayCluster].into_iter().for_each(|daemon| _ = s.controller(daemon).terminate());
    let _peer = Peer::kuberay(&binary, s.plane(), &flags);
    s.apply(&with_serve_config(&service, "Hello", "Welcome"));
    until_answers(&s, "Welcome from v2");
    s.until_settled(NAME);
    assert_eq!((uids(&s.list(POD)), history.ever(CLUSTER)), (pods, 2));
    assert_none_lost(&s);
}

#[test]
#[cfg_attr(not(has_gateway), ignore = "needs RAYFLEET_GATEWAY")]
fn an_incremental_upgrade_that_is_rolled_back_and_one_that_ends_through_a_real_gateway() {
    let mut s = Scenario::on(ControlPlane::with_node());
    let _gateway = Traefik::start(&s);
    s.run_for_services(|launch| launch);
    let options =
        json!({"maxSurgePercent": 50, "stepSizePercent": 25, "intervalSeconds": 3, "gatewayClassName": Traefik::CLASS});
    let strategy = json!({"type": "NewClusterWithIncrementalUpgrade", "clusterUpgradeOptions": options});
    let autoscaler = json!({"resources": {"requests": {"cpu": "50m", "memory": "256Mi"}}});
    let service = on_head_alone(&example(&s))
        .with("/spec/upgradeStrategy", strategy)
        .with(&format!("{CONFIG}/enableInTreeAutoscaling"), true)
        .with(&format!("{CONFIG}/autoscalerOptions"), autoscaler);
    s.apply(&service);
    let old = s.until_settled(NAME);
    start_load(&s, Traefik::ADDRESS);
    until_answers(&s, "Hello from v1");

    let until_share = |percent: i64| {
        let share = "/status/pendingServiceStatus/trafficRoutedPercent";
        s.until(RAY_SERVICE, NAME, "move its traffic", |it| it.pointer(share).and_then(Value::as_i64) == Some(percent));
    };
    s.apply(&with_release(&service, "v2"));
    until_share(50);
    s.apply(&service);
    assert_eq!(s.until_settled(NAME), old);
    s.until_count(POD, 2);
    assert!(outcomes(&s).contains(&"ok Hello from v2".to_owned()));
    until_answers(&s, "Hello from v1");

    s.apply(&with_release(&service, "v3"));
    until_share(75);
    assert_ne!(s.until_settled(NAME), old);
    s.until_count(POD, 2);
    until_answers(&s, "Hello from v3");
    assert_eq!(s.only(HTTP_ROUTE).items("/spec/rules/0/backendRefs").len(), 1);
    assert_none_lost(&s);
}
