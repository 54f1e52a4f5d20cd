//! Rollouts with no spare GPU, under the real scheduler.

use e2e::prelude::*;

const GPU: &str = "nvidia.com/gpu";
const POD_SPECS: [&str; 2] =
    ["/spec/template/spec/headGroupSpec/template/spec", "/spec/template/spec/workerGroupSpecs/0/template/spec"];

fn in_both(fleet: &Value, field: &str, value: Value) -> Value {
    POD_SPECS.iter().fold(fleet.clone(), |fleet, spec| fleet.with(&format!("{spec}/{field}"), value.clone()))
}

fn with_gpus(fleet: &Value, each: u32) -> Value {
    in_both(fleet, "containers/0/resources/limits", json!({GPU: each}))
}

/// A node with these GPUs, and a fleet for it whose clusters each need two.
fn start(gpus: u32, replicas: i64) -> (Scenario, Value) {
    let mut s = Scenario::on(ControlPlane::with_scheduler());
    s.run_all(|launch| launch);
    s.kubelet().advertise(GPU, gpus);
    let fleet = in_both(&with_gpus(&manifest::fleet("llm", replicas), 1), "tolerations", s.kubelet().tolerations());
    (s, fleet)
}

fn running(replicas: i64, rollout: Value) -> (Scenario, Value) {
    let (s, fleet) = start(2 * replicas as u32, replicas);
    s.apply(&fleet);
    s.until_ready(FLEET, "llm", replicas);
    let next = manifest::with_image(&fleet, V2).with("/spec/rollout", rollout.with("/capacityWaitSeconds", 1));
    (s, next)
}

fn in_place() -> Value {
    json!({"whenNoCapacity": "ReplaceInPlace"})
}

fn assert_waits(s: &Scenario, reason: &str, advice: &str, old: &[Value]) {
    let message = s.until_condition(FLEET, "llm", "WaitingForCapacity", &format!("True {reason}"));
    s.until(FLEET, "llm", advice, |fleet| fleet.condition("WaitingForCapacity").text("/message").contains(advice));
    s.settle();
    assert!(old.iter().all(|pod| !s.get(POD, pod.name()).is_terminating()), "{message}");
}

#[test]
fn wait_explains_itself_and_replace_in_place_then_completes_one_cluster_at_a_time() {
    let (mut s, next) = running(3, json!({}));
    let (old, history) = (s.list(POD), s.record(&[CLUSTER, POD]));
    let next = manifest::with_bounds(&next, 2, 0).with("/spec/serving/drainSeconds", 1);
    s.apply(&next);
    assert_waits(&s, "InsufficientResources", "set spec.rollout.whenNoCapacity to ReplaceInPlace", &old);
    assert!(s.until_event(&s.only(FLEET), "WaitingForCapacity").contains("Insufficient nvidia.com/gpu"));

    let loading = s.kubelet().rule(Pods::heads().image(V2), Behaviour::Unready);
    s.apply(&next.with("/spec/rollout/whenNoCapacity", "ReplaceInPlace"));
    s.until_all(POD, "have a new one running", |pods| {
        pods.iter().any(|pod| pod.text("/spec/containers/0/image") == V2 && pod.is("Ready"))
    });
    s.controller(Daemon::Fleet).crash_and_restart();
    s.settle();
    assert_eq!(s.only(FLEET).count("availableReplicas"), 2);
    s.kubelet().lift(loading);
    s.until_ready(FLEET, "llm", 3);
    assert_eq!(history.extremes().fewest_serving, 2);
    assert!(!s.only(FLEET).is("WaitingForCapacity"));
}

#[test]
fn the_only_replica_is_replaced_in_place_for_a_quota_too() {
    let (s, fleet) = start(8, 1);
    s.apply(&manifest::quota("requests.nvidia.com/gpu", 2));
    s.apply(&fleet);
    s.until_ready(FLEET, "llm", 1);
    let next = manifest::with_image(&fleet, V2).with("/spec/rollout/capacityWaitSeconds", 1);
    s.apply(&next);
    assert!(s.until_condition(FLEET, "llm", "WaitingForCapacity", "True QuotaExceeded").contains("exceeded quota"));
    let in_place = next.with("/spec/rollout/whenNoCapacity", "ReplaceInPlace");
    let old = s.list(POD);
    s.apply(&in_place.with(&format!("{}/schedulingGates", POD_SPECS[1]), json!([{"name": "example.com/later"}])));
    assert_waits(&s, "QuotaExceeded", "it hides whether any node suits", &old);
    s.apply(&in_place);
    s.until_ready(FLEET, "llm", 1);
}

#[test]
fn the_only_replica_is_not_given_up_for_a_mistyped_selector_an_impossible_pod_or_a_canary() {
    let (s, next) = running(1, in_place());
    let old = s.list(POD);
    let mistyped = next.with(&format!("{}/nodeSelector", POD_SPECS[1]), json!({"gpu": "h1000"}));
    let never_judged = next.with(&format!("{}/schedulerName", POD_SPECS[1]), "nobody");
    for (fleet, reason, advice) in [
        (never_judged, "AwaitingScheduler", "the scheduler has not tried pod llm-"),
        (mistyped, "Unschedulable", "didn't match Pod's node affinity/selector"),
        (with_gpus(&next, 64), "Unschedulable", "Insufficient nvidia.com/gpu"),
        (
            next.with("/spec/rollout/canaryReplicas", 1),
            "InsufficientResources",
            "no old cluster is deleted for a canary",
        ),
    ] {
        s.apply(&fleet);
        assert_waits(&s, reason, advice, &old);
    }
}

#[test]
fn a_new_cluster_that_still_does_not_fit_gives_the_room_back() {
    let (s, next) = running(1, in_place());
    let history = s.record(&[CLUSTER]);
    s.apply(&with_gpus(&next, 2));
    let message = s.until_condition(FLEET, "llm", "RolloutFailed", "True NoCapacity");
    assert!(message.contains("revision 2 has failed") && message.contains("Insufficient nvidia.com/gpu"), "{message}");
    s.until(FLEET, "llm", "serve again", |fleet| fleet.count("availableReplicas") == 1 && fleet.count("replicas") == 1);
    s.settle();
    assert_eq!((s.pods("head")[0].text("/spec/containers/0/image"), history.ever(CLUSTER)), (manifest::IMAGE, 3));
}

#[test]
fn of_two_clusters_that_each_hold_half_the_younger_gives_way() {
    let (s, fleet) = start(2, 1);
    // Until the node has this label, only heads are scheduled.
    s.apply(&fleet.with(&format!("{}/nodeSelector", POD_SPECS[1]), json!({"workers": "yes"})));
    let elder = s.until_count(CLUSTER, 1).remove(0);
    s.until_condition(FLEET, "llm", "ClustersReady", "False Unschedulable");
    eventually("a later second", || {
        ensure!(elder.text("/metadata/creationTimestamp") < format!("{:.0}", jiff::Timestamp::now()).as_str());
        Ok(())
    });
    s.scale(FLEET, "llm", 2);
    let pods = s.until_all(POD, "have two heads ready", |pods| pods.iter().filter(|pod| pod.is("Ready")).count() == 2);
    let node = pods.iter().find_map(|pod| pod["spec"]["nodeName"].as_str()).unwrap();
    s.patch(kind::NODE, node, &json!({"metadata": {"labels": {"workers": "yes"}}}));
    s.until_condition(REPLICA_SET, s.only(REPLICA_SET).name(), "ClustersUnplaced", "True InsufficientResources");
    s.settle();
    assert_eq!(s.only(FLEET).count("readyReplicas"), 0);

    let elders_pods = uids(&s.children(POD, &elder));
    s.set(FLEET, "llm", "/spec/rollout", json!({"capacityWaitSeconds": 1}));
    s.until_ready(CLUSTER, elder.name(), 1);
    assert!(s.until_event(&s.only(REPLICA_SET), "GaveWay").contains(&format!("{} is scheduled first", elder.name())));
    s.kubelet().advertise(GPU, 4);
    s.until_ready(FLEET, "llm", 2);
    assert_eq!(uids(&s.children(POD, &elder)), elders_pods);
}
