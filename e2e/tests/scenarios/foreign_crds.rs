//! Our controllers under KubeRay's and AIBrix's CRDs, which lack our fields and our rules.

use e2e::prelude::*;

fn start() -> Scenario {
    let mut s = Scenario::on(ControlPlane::foreign());
    s.run_all(|launch| launch);
    s
}

#[test]
fn a_cluster_runs_says_why_it_is_down_and_suspends() {
    let s = start();
    let rule = s.kubelet().rule(Pods::workers(), Behaviour::ImagePullBackOff);
    s.apply(&manifest::cluster("ray", 2));
    s.until_condition(CLUSTER, "ray", "WorkersReady", "False ImagePullBackOff");
    s.kubelet().lift(rule);
    s.until_ready(CLUSTER, "ray", 2);
    s.set(CLUSTER, "ray", "/spec/suspend", true);
    s.until_condition(CLUSTER, "ray", "Ready", "False Suspended");
    s.settle();
}

#[test]
fn a_fleet_rolls_within_its_bounds_and_says_that_repair_is_off() {
    let s = start();
    let fleet = manifest::with_bounds(&manifest::fleet("llm", 4), 1, 2);
    s.apply(&fleet);
    s.until_ready(FLEET, "llm", 4);
    assert!(s.until_condition(FLEET, "llm", "RepairDisabled", "True ForeignCRD").contains("deploy/crds"));
    let held = s.kubelet().rule(Pods::workers(), Behaviour::HoldTermination);
    let history = s.record(&[FLEET, CLUSTER, POD]);

    s.apply(&manifest::with_image(&fleet, V2));
    s.until(FLEET, "llm", "wait for pods to go", |fleet| fleet.is("ClustersTerminating"));
    s.settle();
    assert_eq!(history.ever(CLUSTER), 5);
    s.kubelet().lift(held);
    s.until_ready(FLEET, "llm", 4);
    history.assert_bounds_held();
}

#[test]
fn what_our_crd_would_refuse_is_reported_and_the_clusters_stay() {
    let s = start();
    let fleet = manifest::fleet("llm", 1);
    s.apply(&fleet);
    s.until_ready(FLEET, "llm", 1);
    let before = s.all_uids();
    let (labels, group) = (json!({"app": "new"}), fleet["spec"]["template"]["spec"]["workerGroupSpecs"][0].clone());
    let rolling = "/spec/strategy/rollingUpdate";
    for (edited, field) in [
        (fleet.with(rolling, json!({"maxSurge": "many"})), "maxSurge"),
        (fleet.with(rolling, json!({"maxSurge": 0, "maxUnavailable": 0})), "maxUnavailable"),
        (fleet.with("/spec/template/spec/workerGroupSpecs", json!([group, group])), "groupName"),
        (
            fleet.with("/spec/selector/matchLabels", labels.clone()).with("/spec/template/metadata/labels", labels),
            "spec.selector",
        ),
    ] {
        s.apply(&edited);
        s.until(FLEET, "llm", &format!("name {field}"), |fleet| {
            fleet.condition("InvalidSpec").text("/message").contains(field) && fleet.is("Stalled")
        });
    }
    s.settle();
    assert_eq!(s.all_uids(), before);
}
