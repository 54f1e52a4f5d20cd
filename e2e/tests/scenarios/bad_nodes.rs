//! Nodes that crash their pods or die, under the real scheduler.

use std::time::Duration;

use e2e::eventually_within;
use e2e::prelude::*;

use crate::scarce_gpus::{GPU, start};

fn nodes_in_use(s: &Scenario) -> Vec<String> {
    s.list(POD).iter().map(|pod| pod.text("/spec/nodeName").to_owned()).collect()
}

#[test]
fn a_replica_moves_off_a_node_that_always_crashes_it_and_the_node_is_named_and_left_alone() {
    // Without the preference, the scheduler would choose the bad node every time: it is the emptier, and the template
    // prefers it.
    let (mut s, fleet) = start(8, 1);
    let bad = s.kubelet().node_name().to_owned();
    let field = json!({"key": "metadata.name", "operator": "In", "values": [bad]});
    let preferred = json!([{"weight": 20, "preference": {"matchFields": [field]}}]);
    let affinity = json!({"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}});
    let fleet = fleet.with("/spec/template/spec/workerGroupSpecs/0/template/spec/affinity", affinity);
    s.apply(&manifest::with_bounds(&fleet, 0, 1).with("/spec/repair/graceSeconds", 1));
    s.until_ready(FLEET, "llm", 1);

    // With no other node, the replacement crashes there in its start.
    let history = s.record(&[CLUSTER]);
    s.kubelet().rule(Pods::workers(), Behaviour::KeepsCrashing);
    s.until(FLEET, "llm", "find the replacement broken", |fleet| {
        fleet.condition("ClustersBroken").text("/message").contains("keeps crashing as it starts")
    });
    let spare = s.kubelet().add_node("spare");
    spare.advertise(GPU, 2);
    // A second repair waits two minutes for the first one's replacement.
    eventually_within(Duration::from_secs(210), "a second repair", || {
        ensure!(nodes_in_use(&s).iter().any(|node| node == spare.node_name()), "{:?}", nodes_in_use(&s));
        Ok(())
    });
    s.until_ready(FLEET, "llm", 1);
    assert_eq!(nodes_in_use(&s), [spare.node_name(); 2]);
    assert_eq!(history.ever(CLUSTER), 3);

    assert!(s.until_condition(FLEET, "llm", "NodeSuspected", "True RepeatedFailures").contains(&bad));
    assert!(s.until_event(&s.only(FLEET), "NodeSuspected").contains(&bad));
    s.controller(Daemon::Fleet).until_exported("rayfleet_fleet_node_failures", &[("suspect_node", &bad)], Some(2.0));
    let node = s.within("").get(kind::NODE, &bad);
    assert!(node["spec"]["unschedulable"].is_null() && node.items("/spec/taints").len() == 1, "{node}");
    assert_eq!(s.list(REPLICA_SET).len(), 1);
}

#[test]
fn after_a_node_dies_the_replacement_starts_beside_the_pods_that_will_not_go() {
    let (s, fleet) = start(2, 1);
    s.apply(&manifest::with_bounds(&fleet, 1, 0).with("/spec/repair/graceSeconds", 1));
    s.until_ready(FLEET, "llm", 1);
    let spare = s.kubelet().add_node("spare");
    spare.advertise(GPU, 2);
    let history = s.record(&[FLEET, CLUSTER, POD]);
    s.kubelet().rule(Pods::all(), Behaviour::HoldTermination);
    s.kubelet().rule(Pods::all(), Behaviour::Unready);
    s.until_all(CLUSTER, "have one deleted", |clusters| clusters.iter().any(Value::is_terminating));
    promptly("the replacement", || {
        s.until(FLEET, "llm", "serve again", |fleet| {
            fleet.count("availableReplicas") == 1 && fleet.count("terminatingReplicas") == 1
        })
    });
    history.assert_bounds_held();
}

#[test]
fn a_plain_cluster_replaces_a_stuck_worker_and_says_what_frees_a_stuck_head() {
    let s = Scenario::start();
    s.kubelet().rule(Pods::all(), Behaviour::HoldTermination);
    for (name, role) in [("a", "worker"), ("b", "head")] {
        s.apply(&manifest::cluster(name, 1));
        s.until_ready(CLUSTER, name, 1);
        let selector = format!("--selector=ray.io/cluster={name},ray.io/node-type={role}");
        s.kubectl().run(&["delete", "pods", &selector, "--grace-period=1", "--wait=false"]);
    }
    let message = s.until_condition(CLUSTER, "b", "Ready", "False TerminationStuck");
    assert!(message.contains(s.kubelet().node_name()) && message.contains("out-of-service"), "{message}");
    s.until_condition(CLUSTER, "a", "Ready", "True AllPodsReady");
    assert_eq!([s.pods("head").len(), s.pods("worker").len()], [2, 3]);
}
