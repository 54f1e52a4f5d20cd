//! Metrics, as a real Prometheus sees them.

use e2e::prelude::*;
use e2e::{Prometheus, checkout};

/// Every expression of the dashboard, with its variables set to "all".
fn dashboard_queries() -> Vec<String> {
    let dashboard = checkout::read_yaml(&checkout::path("deploy/monitoring/dashboard.json"));
    let panels =
        dashboard.items("/panels").iter().flat_map(|panel| panel.items("/targets")).map(|target| target.text("/expr"));
    let variables = dashboard
        .items("/templating/list")
        .iter()
        .filter_map(|variable| Some(variable.text("/query").strip_prefix("label_values(")?.rsplit_once(',')?.0));
    let resolve =
        |query: &str| query.replace("$namespace", ".*").replace("$fleet", ".*").replace("$__rate_interval", "1m");
    panels.chain(variables).map(resolve).collect()
}

#[test]
fn every_query_of_the_dashboard_and_every_name_in_the_alerts_finds_series_which_go_with_their_fleet() {
    let mut s = Scenario::without_controllers();
    s.allow_nodes();
    for daemon in Daemon::ALL {
        let launch = s.launch(daemon);
        s.run(if daemon == Daemon::RayCluster { launch.flag("--enable-metrics", "true") } else { launch });
    }
    let jobs = s.controllers().iter().map(|controller| {
        json!({"job_name": controller.daemon().binary(), "static_configs": [{"targets": [controller.metrics_address()]}]})
    });
    let prometheus = Prometheus::start(s.plane(), jobs.collect());
    let engines = s.engines();
    let serving = json!({"metricsPort": engines.port(), "drainSeconds": 1});
    s.apply(&crate::serving::fleet(2, serving).with("/spec/repair/graceSeconds", 0));
    s.until_ready(FLEET, "llm", 2);
    s.kubelet().rule(Pods::all().name(s.pods("worker")[0].name()), Behaviour::OomKilled);

    let alerts = std::fs::read_to_string(checkout::path("deploy/monitoring/alerts.yaml")).unwrap();
    let names = alerts.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| word.starts_with("rayfleet_"));
    let values = [
        r#"rayfleet_fleet_repairs_total{name="llm",cause="OOMKilled"} == 1"#,
        r#"count(rayfleet_fleet_clusters{name="llm",state=~"desired|ready|available|updated"} == 2) == 4"#,
        r#"rayfleet_fleet_rollout{state="complete"} == 1"#,
        r#"count(kuberay_cluster_info{owner_kind="None"}) == 2"#,
        "kuberay_cluster_provisioned_duration_seconds >= 0",
    ];
    let queries = dashboard_queries();
    assert!(queries.len() > 10);
    let until_found = |query: &str| {
        eventually(query, || {
            ensure!(!prometheus.query(query)?.is_empty(), "no series");
            Ok(())
        });
    };
    values.into_iter().for_each(until_found);

    // An alert is about an object that nothing serves.
    s.apply(&manifest::service("serve"));
    // An alert and a panel are about a node that waits.
    s.kubelet().rule(Pods::all(), Behaviour::Unschedulable("no room".into()));
    s.patch(FLEET, "llm", &json!({"spec": {"disruption": {"policy": "ReplaceFirst"}}}));
    s.kubectl().run(&["cordon", s.kubelet().node_name()]);
    queries.iter().map(String::as_str).chain(names).for_each(until_found);

    s.delete(FLEET, "llm", Cascade::Background);
    eventually("the series to go", || {
        let left = prometheus.query(r#"{name=~"llm.*"}"#)?;
        ensure!(left.is_empty(), "{left:?}");
        Ok(())
    });
}
