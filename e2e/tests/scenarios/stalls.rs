//! Waits that must end, objects that must not pile up, and our own annotations in other hands.

use e2e::prelude::*;

use crate::canary::{running, until_heads};

const DRAINING: &str = "/metadata/annotations/rayfleet.dev~1draining-since";

fn draining(s: &Scenario) -> Vec<Value> {
    s.list(CLUSTER).into_iter().filter(|cluster| !cluster.text(DRAINING).is_empty()).collect()
}

#[test]
fn a_fleet_that_is_applied_again_starts_when_its_predecessors_replica_set_has_gone() {
    let s = Scenario::start();
    let fleet = manifest::fleet("llm", 1);
    s.apply(&fleet);
    s.until_ready(FLEET, "llm", 1);
    let slow = s.kubelet().rule(Pods::all(), Behaviour::HoldTermination);
    s.delete(FLEET, "llm", Cascade::Foreground);
    s.until_all(POD, "be terminating", |pods| pods.iter().all(Object::is_terminating));
    s.delete(FLEET, "llm", Cascade::Background);
    s.until_count(FLEET, 0);
    s.apply(&fleet);
    s.settle();
    s.kubelet().lift(slow);
    s.until_ready(FLEET, "llm", 1);
}

#[test]
fn a_drain_is_called_off_when_the_fleet_falls_below_its_minimum() {
    let s = Scenario::start();
    let fleet = manifest::with_bounds(&manifest::fleet("llm", 2), 1, 0).with("/spec/serving/drainSeconds", 600);
    s.apply(&fleet);
    s.until_ready(FLEET, "llm", 2);
    s.apply(&manifest::with_image(&fleet, V2));
    s.until_condition(FLEET, "llm", "ClustersDraining", "True FinishingRequests");
    let spared = draining(&s).remove(0);

    s.kubelet().rule(Pods::workers().image(V2), Behaviour::Unready);
    s.until(CLUSTER, spared.name(), "be back in service", |cluster| cluster.text(DRAINING).is_empty());
    s.until(FLEET, "llm", "have its minimum", |fleet| fleet.count("availableReplicas") == 2);
    s.settle();
    assert!(draining(&s).is_empty() && !s.get(CLUSTER, spared.name()).is_terminating());
}

#[test]
fn under_recreate_new_pods_wait_for_those_of_a_replica_set_that_was_deleted_by_hand() {
    let s = Scenario::start();
    let fleet = manifest::fleet("llm", 1).with("/spec/strategy", json!({"type": "Recreate"}));
    s.apply(&fleet);
    s.until_ready(FLEET, "llm", 1);
    let (old, slow) = (s.only(REPLICA_SET), s.kubelet().rule(Pods::all(), Behaviour::HoldTermination));
    s.apply(&manifest::with_image(&fleet, V2));
    s.until_all(POD, "be terminating", |pods| pods.iter().all(Object::is_terminating));
    s.delete(REPLICA_SET, old.name(), Cascade::Background);
    s.until(FLEET, "llm", "say what it waits for", |fleet| {
        fleet.condition("ClustersReady").text("/message").contains("whose ReplicaSet has been deleted")
    });
    s.settle();
    assert!(s.list(POD).iter().all(Object::is_terminating));
    s.kubelet().lift(slow);
    until_heads(&s, &[V2]);
}

#[test]
fn bad_edits_leave_no_more_replica_sets_than_the_history_limit() {
    let (s, next) = running(1, json!({}));
    let serving = uids(&s.list(POD));
    s.kubelet().rule(Pods::all(), Behaviour::HoldStart);
    for edit in 0..8 {
        let image = format!("example.invalid/bad:{edit}");
        s.apply(&manifest::with_image(&next, &image).with("/spec/revisionHistoryLimit", 2));
        s.until_all(POD, "have the edit", |pods| pods.iter().any(|pod| pod.text("/spec/containers/0/image") == image));
    }
    // Two in the history, beside those that have clusters.
    s.until_all(REPLICA_SET, "be pruned", |sets| sets.iter().filter(|set| set["spec"]["replicas"] == 0).count() == 2);
    assert!(uids(&s.list(POD)).is_superset(&serving));
}

#[test]
fn an_annotation_that_leaves_the_fleet_leaves_its_replica_set() {
    let (s, _) = running(1, json!({}));
    let name = s.only(REPLICA_SET).name().to_owned();
    s.set(REPLICA_SET, &name, "/metadata/annotations/someone-elses", "stays");
    for round in 0..4 {
        let (key, former) = (format!("note-{round}"), format!("note-{}", round - 1));
        s.patch(FLEET, "llm", &json!({"metadata": {"annotations": {&key: "x".repeat(100_000), &former: null}}}));
        let set = s.until(REPLICA_SET, &name, "follow", |set| set["metadata"]["annotations"][&key].is_string());
        let annotations = &set["metadata"]["annotations"];
        assert!(annotations[&former].is_null() && annotations["someone-elses"] == "stays");
    }
    s.scale(FLEET, "llm", 2);
    s.until_ready(FLEET, "llm", 2);
}

#[test]
fn our_own_annotations_are_not_trusted_blindly() {
    let s = Scenario::start();
    let history = s.record(&[CLUSTER]);
    let copied = format!("/spec/template{DRAINING}");
    let fleet = manifest::fleet("llm", 1).with("/spec/serving/drainSeconds", 1).with(&copied, "2020-01-01T00:00:00Z");
    s.apply(&fleet);
    s.until_ready(FLEET, "llm", 1);
    s.settle();
    assert_eq!(history.ever(CLUSTER), 1);

    s.patch(CLUSTER, s.only(CLUSTER).name(), &json!({}).with(DRAINING, "2999-01-01T00:00:00Z"));
    s.apply(&manifest::with_image(&fleet, V2));
    until_heads(&s, &[V2]);

    let canary = manifest::with_image(&fleet, V3).with("/spec/rollout/canaryReplicas", 1);
    s.apply(&canary);
    until_heads(&s, &[V2, V3]);
    for set in s.list(REPLICA_SET) {
        s.set(REPLICA_SET, set.name(), "/metadata/annotations/deployment.kubernetes.io~1max-replicas", "1");
    }
    let lost = s.list(CLUSTER).remove(0);
    s.delete(CLUSTER, lost.name(), Cascade::Foreground);
    s.until_all(CLUSTER, "be replaced", |clusters| clusters.len() == 2 && !uids(clusters).contains(lost.uid()));
}

#[test]
fn a_spec_that_would_leave_no_room_for_a_status_is_refused() {
    let s = Scenario::start();
    for (kind, limit) in [(FLEET, "1000000"), (REPLICA_SET, "1048576"), (CLUSTER, "1048576")] {
        let value = format!("{}/headGroupSpec/template/spec/containers/0/env/0/value", manifest::cluster_spec_of(kind));
        s.apply(&manifest::replicated(kind, "large", 1).with(&value, "x".repeat(1_100_000)));
        s.until(kind, "large", "name the limit", |object| {
            object["status"].to_string().contains(&format!("the limit is {limit}; move large values"))
        });
    }
    s.settle();
    assert!(s.list(POD).is_empty());
}
