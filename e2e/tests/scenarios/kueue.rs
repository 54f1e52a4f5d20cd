//! Fleets whose clusters wait in a queue of Kueue. Each scenario runs against a stand-in, and against the real Kueue.

use e2e::kind::{CLUSTER_QUEUE, FLAVOR, NODE, TOPOLOGY, WORKLOAD};
use e2e::kueue::{Kueue, PRIORITY_LABEL, QUEUE, QUEUE_LABEL, Queue, URGENT, queued};
use e2e::prelude::*;

use crate::canary::until_heads;
use crate::deadline::outlast_the_deadline;
use crate::serving::{LABEL, until_selected};

macro_rules! with_both {
    ($($scenario:ident,)*) => {
        mod stand_in {
            $(#[test]
            fn $scenario() {
                super::$scenario(super::Kueue::StandIn);
            })*
        }
        mod real {
            $(#[test]
            #[cfg_attr(not(has_kueue), ignore = "needs RAYFLEET_KUEUE")]
            fn $scenario() {
                super::$scenario(super::Kueue::Real);
            })*
        }
    };
}

with_both! {
    a_rollout_waits_in_the_queue_without_failing_and_replace_in_place_ends_the_wait,
    replace_in_place_gives_no_quota_to_a_job_that_is_ahead,
    the_label_on_a_fleet_reaches_new_clusters_with_no_rollout,
    a_repair_keeps_its_quota_from_a_job_that_waits,
    a_preempted_cluster_leaves_traffic_before_its_pods_go_and_comes_back,
    a_cluster_with_an_invalid_spec_is_preempted_all_the_same,
}

/// A fleet that serves, and has all of its queue's quota.
fn at_full_quota(kueue: Kueue, replicas: i64) -> (Scenario, Queue, Value) {
    let (s, queue) = kueue.start(replicas as usize);
    let fleet = queued(&manifest::with_bounds(&crate::serving::fleet(replicas, json!({"drainSeconds": 0})), 1, 0))
        .with("/spec/rollout", json!({"capacityWaitSeconds": 1, "onFailure": "Rollback"}));
    s.apply(&fleet);
    s.until_ready(FLEET, "llm", replicas);
    (s, queue, fleet)
}

/// Another tenant's work, which needs as much quota as one of the fleet's clusters.
fn job(name: &str) -> Value {
    queued(&manifest::cluster(name, 1))
}

fn urgent_job() -> Value {
    job("urgent").with("/metadata/labels", json!({QUEUE_LABEL: QUEUE, PRIORITY_LABEL: URGENT}))
}

fn submit_a_job_that_waits(s: &Scenario) {
    let job = s.apply(&job("job"));
    s.until_all(WORKLOAD, "have the job waiting", |workloads| {
        workloads.iter().any(|it| it.owner() == Some(job.uid()) && it.condition("QuotaReserved")["status"] == "False")
    });
}

fn until_message(s: &Scenario, condition: &str, reason: &str, texts: &[&str]) {
    s.until(FLEET, "llm", &format!("have {condition} {reason} with {texts:?}"), |fleet| {
        let condition = fleet.condition(condition);
        condition["reason"] == reason && texts.iter().all(|text| condition.text("/message").contains(text))
    });
}

fn a_rollout_waits_in_the_queue_without_failing_and_replace_in_place_ends_the_wait(kueue: Kueue) {
    let (s, _queue, fleet) = at_full_quota(kueue, 3);
    let (old, history) = (uids(&s.list(POD)), s.record(&[CLUSTER, POD]));
    let next = manifest::with_image(&fleet, V2);
    s.apply(&next);
    until_message(
        &s,
        "WaitingForCapacity",
        "Queued",
        &["ReplaceInPlace", "queue \"gpus\"", "insufficient unused quota"],
    );
    outlast_the_deadline(&s, "WaitingForCapacity");
    assert_eq!(uids(&s.list(POD)), old);

    s.apply(&next.with("/spec/rollout/whenNoCapacity", "ReplaceInPlace"));
    s.until_ready(FLEET, "llm", 3);
    until_heads(&s, &[V2; 3]);
    assert_eq!((history.extremes().fewest_serving, history.ever(CLUSTER)), (2, 6));
}

fn replace_in_place_gives_no_quota_to_a_job_that_is_ahead(kueue: Kueue) {
    let (s, _queue, fleet) = at_full_quota(kueue, 1);
    let old = uids(&s.list(POD));
    submit_a_job_that_waits(&s);
    s.apply(&manifest::with_image(&fleet, V2).with("/spec/rollout/whenNoCapacity", "ReplaceInPlace"));
    until_message(&s, "WaitingForCapacity", "Queued", &["is ahead in the ClusterQueue"]);
    s.settle();
    assert_eq!(uids(&s.list(POD)), old);

    s.delete(CLUSTER, "job", Cascade::Background);
    until_heads(&s, &[V2]);
}

fn the_label_on_a_fleet_reaches_new_clusters_with_no_rollout(kueue: Kueue) {
    let (s, queue) = kueue.start(1);
    let fleet = manifest::fleet("llm", 1);
    s.apply(&fleet);
    s.until_ready(FLEET, "llm", 1);
    let (first, pods) = (s.only(CLUSTER), uids(&s.list(POD)));

    let fleet = fleet.with("/spec/replicas", 3);
    s.apply(&fleet.with("/metadata/labels", json!({QUEUE_LABEL: "mistyped"})));
    until_message(&s, "ClustersReady", "Queued", &["LocalQueue mistyped doesn't exist"]);
    s.apply(&queued(&fleet));
    until_message(&s, "ClustersReady", "Queued", &["queue \"gpus\"", "insufficient unused quota"]);
    until_message(&s, "ClustersOutsideQueue", "StartedBeforeLabel", &[first.name()]);
    until_heads(&s, &[manifest::IMAGE; 2]);
    assert!(uids(&s.list(POD)).is_superset(&pods) && s.list(REPLICA_SET).len() == 1);

    queue.set_quota(&s, 3);
    s.until_ready(FLEET, "llm", 3);
    assert!(s.kubectl().plugin(&["replace", "llm", first.name()], "").succeeded);
    s.until_all(CLUSTER, "all be in the queue", |all| all.iter().all(|it| it.label(QUEUE_LABEL) == Some(QUEUE)));
    assert!(!s.until_ready(FLEET, "llm", 3).is("ClustersOutsideQueue"));
}

fn a_repair_keeps_its_quota_from_a_job_that_waits(kueue: Kueue) {
    let (mut s, _queue, fleet) = at_full_quota(kueue, 1);
    let (cluster, old) = (s.only(CLUSTER), uids(&s.list(POD)));
    submit_a_job_that_waits(&s);
    s.apply(&fleet.with("/spec/repair/graceSeconds", 1));
    let (history, slow) = (s.record(&[POD]), s.kubelet().rule(Pods::heads(), Behaviour::HoldTermination));
    s.kubelet().rule(Pods::all().name(s.pods("worker")[0].name()), Behaviour::CrashLoopBackOff);
    assert!(s.until_event(&s.only(REPLICA_SET), "RestartingCluster").contains("CrashLoopBackOff"));
    s.controller(Daemon::ReplicaSet).crash_and_restart();
    s.kubelet().lift(slow);

    s.until_all(POD, "all be new", |pods| uids(pods).is_disjoint(&old));
    s.until_ready(FLEET, "llm", 1);
    s.settle();
    assert_eq!(s.children(POD, &cluster).len(), 2);
    assert_eq!((history.ever(POD), &s.get(CLUSTER, "job")["spec"]["suspend"]), (4, &json!(true)));
    assert_eq!(s.only(REPLICA_SET)["status"]["repair"]["counts"], json!({"CrashLoopBackOff": 1}));
}

fn a_preempted_cluster_leaves_traffic_before_its_pods_go_and_comes_back(kueue: Kueue) {
    let (mut s, _queue, _) = at_full_quota(kueue, 1);
    let (cluster, history) = (s.only(CLUSTER), s.record(&[POD]));
    // However slow that controller is, within raycluster-controller's limit.
    s.controller(Daemon::ReplicaSet).freeze();
    s.apply(&urgent_job());
    s.until_condition(CLUSTER, cluster.name(), "RayClusterSuspending", "True RayClusterSuspending");
    s.controller(Daemon::ReplicaSet).thaw();
    until_message(&s, "WaitingForCapacity", "Preempted", &["queue \"gpus\"", "Preempted to accommodate"]);
    s.until_ready(CLUSTER, "urgent", 1);
    history.replay(|now| {
        let has_traffic = now.all(POD).any(|pod| pod.label(LABEL).is_some());
        let live = now.all(POD).filter(|pod| pod.owner() == Some(cluster.uid()) && !pod.is_terminating());
        assert!(!has_traffic || live.count() == 2, "a pod went while the head had traffic");
    });

    s.delete(CLUSTER, "urgent", Cascade::Background);
    until_selected(&s, 1);
    assert!(!s.until_ready(FLEET, "llm", 1).is("WaitingForCapacity"));
    assert_eq!(s.children(POD, &cluster).len(), 2);
}

fn a_cluster_with_an_invalid_spec_is_preempted_all_the_same(kueue: Kueue) {
    let (s, _queue) = kueue.start(1);
    s.apply(&job("invalid"));
    s.until_ready(CLUSTER, "invalid", 1);
    s.set(CLUSTER, "invalid", "/spec/tlsOptions", json!({"enabled": true}));
    s.until_condition(CLUSTER, "invalid", "InvalidSpec", "True UnsupportedFeature");
    s.apply(&urgent_job());
    s.until_ready(CLUSTER, "urgent", 1);
    let invalid = s.get(CLUSTER, "invalid");
    assert!(invalid.is("RayClusterSuspended") && s.children(POD, &invalid).is_empty());
}

#[test]
fn a_fleet_under_multikueue_says_at_once_that_it_is_unsupported() {
    let s = Scenario::start();
    s.apply(&manifest::fleet("llm", 1).with("/spec/template/spec/managedBy", "kueue.x-k8s.io/multikueue"));
    let message = promptly("the stall", || s.until_condition(FLEET, "llm", "Stalled", "True MultiKueueUnsupported"));
    assert!(message.contains("use a queue without MultiKueue"), "{message}");
}

#[test]
#[cfg_attr(not(has_kueue), ignore = "needs RAYFLEET_KUEUE")]
fn the_topology_annotations_keep_each_replica_in_one_rack() {
    const RACK: &str = "example.com/rack";
    let (s, _queue) = Kueue::Real.start(3);
    let pool = s.node_pool(6);
    for (number, (node, kubelet)) in pool.names().into_iter().zip(pool.kubelets()).enumerate() {
        let labels =
            json!({"pool": s.namespace(), RACK: format!("rack-{}", number % 3), "kubernetes.io/hostname": node});
        s.patch(NODE, node, &json!({"metadata": {"labels": labels}}));
        // Room for one pod.
        kubelet.advertise("cpu", 1);
    }
    let levels = json!([{"nodeLabel": RACK}, {"nodeLabel": "kubernetes.io/hostname"}]);
    s.apply(&manifest::object(TOPOLOGY, "racks", json!({"spec": {"levels": levels}})));
    let tolerations = s.kubelet().tolerations();
    let flavor = json!({"nodeLabels": {"pool": s.namespace()}, "topologyName": "racks", "tolerations": tolerations});
    s.apply(&manifest::object(FLAVOR, "racks", json!({"spec": flavor})));
    s.set(CLUSTER_QUEUE, s.namespace(), "/spec/resourceGroups/0/flavors/0/name", "racks");
    s.until(CLUSTER_QUEUE, s.namespace(), "be active", |it| {
        it.condition("Active")["observedGeneration"] == it["metadata"]["generation"]
    });

    let annotations =
        json!({"kueue.x-k8s.io/podset-required-topology": RACK, "kueue.x-k8s.io/podset-group-name": "replica"});
    let fleet = queued(&manifest::fleet("llm", 3))
        .with("/spec/template/spec/headGroupSpec/template/metadata/annotations", annotations.clone())
        .with("/spec/template/spec/workerGroupSpecs/0/template/metadata/annotations", annotations);
    s.apply(&fleet);
    s.until_ready(FLEET, "llm", 3);
    for cluster in s.list(CLUSTER) {
        let rack_of = |pod: &Value| {
            s.get(NODE, pod.text("/spec/nodeSelector/kubernetes.io~1hostname")).label(RACK).unwrap().to_owned()
        };
        let racks: Vec<_> = s.children(POD, &cluster).iter().map(rack_of).collect();
        assert!(racks.len() == 2 && racks[0] == racks[1], "{racks:?}");
    }
}
