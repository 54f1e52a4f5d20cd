//! The incremental upgrade. The test plays the gateway's controller.

use e2e::kind::{GATEWAY, HTTP_ROUTE, RAY_SERVICE};
use e2e::prelude::*;
use e2e::{Dashboards, History};

use super::*;

const ROUTE: &str = "llm-httproute";
const PENDING: &str = "/status/pendingServiceStatus";

fn incremental(ray: &Dashboards) -> Value {
    let options =
        json!({"maxSurgePercent": 50, "stepSizePercent": 25, "intervalSeconds": 1, "gatewayClassName": "any"});
    let strategy = json!({"type": "NewClusterWithIncrementalUpgrade", "clusterUpgradeOptions": options});
    service(ray).with("/spec/upgradeStrategy", strategy).with("/spec/rayClusterConfig/enableInTreeAutoscaling", true)
}

/// Reports that the Gateway and the route work, whatever their generation.
fn accept(s: &Scenario) {
    let holding = |types: [&str; 2]| {
        types.map(|it| json!({"type": it, "status": "True", "reason": it, "message": "", "lastTransitionTime": "2020-01-01T00:00:00Z"}))
    };
    s.patch_status(GATEWAY, "llm-gateway", &json!({"conditions": holding(["Accepted", "Programmed"])}));
    let conditions = holding(["Accepted", "ResolvedRefs"]);
    let parent =
        json!({"parentRef": {"name": "llm-gateway"}, "controllerName": "example.com/test", "conditions": conditions});
    s.patch_status(HTTP_ROUTE, ROUTE, &json!({"parents": [parent]}));
}

/// Each weight that the route has given a cluster.
fn weights(history: &History, cluster: &str) -> Vec<i64> {
    let mut weights = Vec::new();
    history.replay(|now| {
        let backends = now.all(HTTP_ROUTE).flat_map(|route| route.items("/spec/rules/0/backendRefs"));
        let own = backends.filter(|backend| backend.text("/name").starts_with(cluster));
        weights.extend(own.filter_map(|backend| backend["weight"].as_i64()));
    });
    weights.dedup();
    weights
}

fn capacities(ray: &Dashboards, cluster: &str) -> Vec<i64> {
    let mut sent: Vec<_> = ray.serve_configs(cluster).iter().filter_map(|it| it["target_capacity"].as_i64()).collect();
    sent.dedup();
    sent
}

#[test]
fn capacity_and_traffic_move_in_steps_once_the_gateway_works_and_a_restart_gives_the_old_cluster_no_new_config() {
    let (mut s, ray) = start();
    s.apply(&incremental(&ray).with("/spec/rayClusterDeletionDelaySeconds", 3600));
    let old = s.until_settled(NAME);
    assert!(s.find(SERVICE, SERVE_SERVICE).is_none());
    assert_eq!(s.get(SERVICE, &format!("{old}-serve-svc")).owner(), Some(s.get(CLUSTER, &old).uid()));
    let history = s.record(&[HTTP_ROUTE]);
    s.controller(Daemon::RayService).kill();
    edit(&s, HEAD_IMAGE, V2);
    edit_serve_config(&s, "app:v2");
    s.controller(Daemon::RayService).start();
    let new = s.until_pending(NAME);
    assert_eq!(s.get(CLUSTER, &new)["spec"]["workerGroupSpecs"][0]["replicas"], 0);
    s.until_service_says(NAME, UPGRADING, "serves its applications; Gateway llm-gateway");
    assert_eq!(capacities(&ray, &new), [0]);

    accept(&s);
    s.until(RAY_SERVICE, NAME, "be half way", |it| {
        it.pointer(&format!("{PENDING}/trafficRoutedPercent")) == Some(&json!(50))
    });
    s.controller(Daemon::RayService).crash_and_restart();
    assert_eq!(s.until_settled(NAME), new);
    assert_eq!((weights(&history, &new), capacities(&ray, &new)), (vec![0, 25, 50, 75, 100], vec![0, 50, 100]));
    assert!(capacities(&ray, &old).starts_with(&[100, 50]) && sent(&ray, &old).iter().all(|path| path == "app:v1"));
    assert_eq!((s.only(HTTP_ROUTE).items("/spec/rules/0/backendRefs").len(), selected(&s, HEAD_SERVICE)), (1, new));

    edit(&s, "/spec/suspend", true);
    s.until_condition(RAY_SERVICE, NAME, "Suspended", "True SuspendComplete");
    assert!(s.list(GATEWAY).is_empty() && s.list(HTTP_ROUTE).is_empty());
}

#[test]
fn no_traffic_moves_before_its_replicas_run_and_a_third_config_rolls_back_before_it_rolls_on() {
    let (s, ray) = start();
    s.apply(&incremental(&ray));
    let old = s.until_settled(NAME);
    accept(&s);
    let history = s.record(&[HTTP_ROUTE]);
    let pending = |field: &'static str, value: i64| {
        move |it: &Value| it.pointer(&format!("{PENDING}/{field}")) == Some(&json!(value))
    };
    edit(&s, HEAD_IMAGE, V2);
    let second = s.until_pending(NAME);
    s.until(RAY_SERVICE, NAME, "be half way", pending("trafficRoutedPercent", 50));
    ray.set_loading(true);
    s.until(RAY_SERVICE, NAME, "have its last capacity", pending("targetCapacity", 100));
    s.until_service_says(NAME, UPGRADING, "DEPLOYING");

    edit(&s, HEAD_IMAGE, V3);
    s.until_condition(RAY_SERVICE, NAME, "RollbackInProgress", "True DesiredClusterSpecChanged");
    let third = s.until_pending(NAME);
    assert!(third != second && s.get(RAY_SERVICE, NAME).condition("RollbackInProgress").is_null());
    assert_eq!((weights(&history, &second), capacities(&ray, &old)), (vec![0, 25, 50, 25, 0], vec![100, 50, 100]));

    edit(&s, HEAD_IMAGE, manifest::IMAGE);
    assert_eq!(s.until_settled(NAME), old);
    s.until_count(CLUSTER, 1);
}

#[test]
fn without_gateway_api_the_strategy_says_what_it_needs_and_another_one_works() {
    let (s, ray) = start_on(Scenario::on(ControlPlane::foreign()), |launch| launch);
    s.apply(&incremental(&ray));
    let waiting = s.until_service_says(NAME, "Ready", "needs Gateway API");
    edit(&s, "/spec/upgradeStrategy/type", "NewCluster");
    assert_eq!(s.until_settled(NAME), waiting.text(&format!("{PENDING}/rayClusterName")));
}
