//! Rollouts with no spare GPU, under the real scheduler.

use e2e::prelude::*;

use crate::deadline::outlast_the_deadline;

pub const GPU: &str = "nvidia.com/gpu";
const POD_SPECS: [&str; 2] =
    ["/spec/template/spec/headGroupSpec/template/spec", "/spec/template/spec/workerGroupSpecs/0/template/spec"];

fn in_both(fleet: &Value, field: &str, value: Value) -> Value {
    POD_SPECS.iter().fold(fleet.clone(), |fleet, spec| fleet.with(&format!("{spec}/{field}"), value.clone()))
}

fn with_gpus(fleet: &Value, each: u32) -> Value {
    in_both(fleet, "containers/0/resources/limits", json!({GPU: each}))
}

/// A node with these GPUs, and a fleet for it whose clusters each need two.
pub fn start(gpus: u32, replicas: i64) -> (Scenario, Value) {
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
    assert_waits(&s, "QuotaExceeded", "the new pods differ in their schedulingGates", &old);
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
    let (history, slow) = (s.record(&[CLUSTER]), s.kubelet().rule(Pods::all(), Behaviour::HoldTermination));
    s.apply(&next);
    // The node loses a GPU while the old cluster stops, and gets it back once the revision has failed.
    s.until_condition(FLEET, "llm", "WaitingForCapacity", "True MakingRoom");
    s.kubelet().advertise(GPU, 1);
    s.kubelet().lift(slow);
    let message = s.until_condition(FLEET, "llm", "RolloutFailed", "True NoCapacity");
    assert!(message.contains("revision 2 has failed") && message.contains("Insufficient nvidia.com/gpu"), "{message}");
    s.until_all(POD, "be of the old image", |pods| pods.iter().all(|pod| pod.text("/spec/containers/0/image") != V2));
    s.kubelet().advertise(GPU, 2);
    s.until(FLEET, "llm", "serve again", |fleet| fleet.count("availableReplicas") == 1 && fleet.count("replicas") == 1);
    s.settle();
    assert_eq!((s.pods("head")[0].text("/spec/containers/0/image"), history.ever(CLUSTER)), (manifest::IMAGE, 3));
}

#[test]
fn nothing_is_given_up_for_a_cluster_that_is_known_not_to_fit() {
    let (s, next) = running(1, in_place());
    let old = s.list(POD);
    let never = json!({"value": 1, "preemptionPolicy": "Never"});
    s.apply(&manifest::object(kind::PRIORITY_CLASS, "never-preempts", never));
    let too_large = in_both(&with_gpus(&next, 16), "priorityClassName", "never-preempts".into());
    s.apply(&too_large);
    assert_waits(&s, "InsufficientResources", "a new pod needs 16 of nvidia.com/gpu, and 2 would be left", &old);
    s.apply(&with_gpus(&next, 2));
    assert_waits(&s, "InsufficientResources", "a new pod needs 2 of nvidia.com/gpu, and 0 would be left", &old);
}

#[test]
fn nothing_is_given_up_under_a_quota_that_would_refuse_the_new_cluster_anyway() {
    for (resource, limit, gpus, advice) in [
        ("pods", 1, 1, "would still bring pods to 2, and the quota is 1"),
        ("requests.nvidia.com/gpu", 2, 16, "would still bring requests.nvidia.com/gpu to 32, and the quota is 2"),
    ] {
        let (s, next) = running(1, in_place());
        let old = s.list(POD);
        s.apply(&manifest::quota(resource, limit));
        s.until(kind::QUOTA, "quota", "be counted", |quota| quota["status"]["used"][resource] == "2");
        s.apply(&with_gpus(&next, gpus));
        // The quota would refuse the pods with which `settle` probes. This advice comes only with a decision to wait.
        s.until(FLEET, "llm", advice, |fleet| fleet.condition("WaitingForCapacity").text("/message").contains(advice));
        assert_eq!(uids(&s.list(POD)), uids(&old));
        assert!(!s.list(POD).iter().any(Object::is_terminating));
    }
}

#[test]
fn a_host_port_that_is_taken_is_a_shortage_like_any_other() {
    let (s, fleet) = start(8, 1);
    let port = json!([{"name": "serve", "containerPort": 8000, "hostPort": 8000}]);
    let fleet = fleet.with(&format!("{}/containers/0/ports", POD_SPECS[0]), port);
    s.apply(&fleet);
    s.until_ready(FLEET, "llm", 1);
    s.apply(&manifest::with_image(&fleet, V2).with("/spec/rollout", in_place().with("/capacityWaitSeconds", 1)));
    s.until_ready(FLEET, "llm", 1);
    assert_eq!(s.pods("head")[0].text("/spec/containers/0/image"), V2);
}

#[test]
fn nothing_is_given_up_while_a_node_autoscaler_is_at_work() {
    let (s, next) = running(1, json!({}));
    let old = s.list(POD);
    s.apply(&next);
    let pods = s.until_count(POD, 4);
    let waiting = pods.iter().find(|pod| pod.text("/spec/containers/0/image") == V2).unwrap();
    let about = json!({"kind": "Pod", "namespace": s.namespace(), "name": waiting.name()});
    let event = json!({"involvedObject": about, "reason": "TriggeredScaleUp", "message": "one more GPU node"});
    s.apply(&manifest::object(kind::EVENT, "scale-up", event));
    s.until_condition(FLEET, "llm", "WaitingForCapacity", "True AwaitingNode");
    s.set(FLEET, "llm", "/spec/rollout/whenNoCapacity", "ReplaceInPlace");
    assert_waits(&s, "AwaitingNode", "one more GPU node", &old);
}

#[test]
fn a_scale_up_beyond_the_room_that_there_is_fails_no_revision() {
    let (s, fleet) = start(8, 3);
    let fleet = manifest::with_bounds(&fleet, 1, 0).with("/spec/rollout/onFailure", "Rollback");
    s.apply(&fleet);
    s.until_ready(FLEET, "llm", 3);
    let starting = s.kubelet().rule(Pods::all().image(V2), Behaviour::HoldStart);
    s.apply(&manifest::with_image(&fleet, V2));
    s.until_all(POD, "have nodes", |pods| pods.iter().filter(|pod| pod.is("PodScheduled")).count() == 8);
    s.scale(FLEET, "llm", 5);
    s.until_count(CLUSTER, 6);
    s.kubelet().lift(starting);
    s.until(FLEET, "llm", "fill the node", |fleet| fleet.count("availableReplicas") == 4);
    outlast_the_deadline(&s, "WaitingForCapacity");
    s.kubelet().advertise(GPU, 12);
    s.until_ready(FLEET, "llm", 5);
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
