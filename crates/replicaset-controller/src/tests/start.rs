use reconcile_kit::testing::patch_of;

use super::*;

pub(super) const FULL: &str = "0/3 nodes are available: 1 Insufficient nvidia.com/gpu, 2 node(s) had untolerated taint {a: b}. \
                    preemption: 0/3 nodes are available: 1 No preemption victims found for incoming pod, \
                    2 Preemption is not helpful for scheduling.";

pub(super) fn unschedulable(message: &str) -> Value {
    let refusal = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message});
    json!({"spec": {"nodeName": null}, "status": {"phase": "Pending", "conditions": [refusal]}})
}

fn untried(reason: &str) -> Value {
    let conditions = json!([{"type": "PodScheduled", "status": "False", "reason": reason}]);
    json!({"spec": {"nodeName": null}, "status": {"phase": "Pending", "conditions": conditions}})
}

fn waiting(reason: &str, restarts: i32) -> Value {
    container(json!({"state": {"waiting": {"reason": reason}}, "restartCount": restarts}))
}

#[test]
fn a_shortage_is_told_from_what_more_room_would_not_mend() {
    let too_large =
        "0/1 nodes are available: 1 Insufficient cpu. preemption: 1 Preemption is not helpful for scheduling.";
    let selector = unschedulable("0/1 nodes are available: 1 node(s) didn't match Pod's node affinity/selector.");
    for (head, worker, unplaced, failing) in [
        (json!({}), unschedulable(FULL), "True InsufficientResources", ""),
        (json!({}), unschedulable("0/1 nodes are available: 1 Too many pods."), "True InsufficientResources", ""),
        (json!({}), unschedulable(too_large), "True Unschedulable", ""),
        (unschedulable(FULL), selector.clone(), "True Unschedulable", ""),
        (untried(""), selector, "True Unschedulable", ""),
        (unschedulable(FULL), untried(""), "True AwaitingScheduler", ""),
        (untried("SchedulingGated"), unschedulable(FULL), "True AwaitingScheduler", ""),
        (untried("SchedulerError"), unschedulable(FULL), "True AwaitingScheduler", ""),
        (waiting("ContainerCreating", 0), unschedulable(FULL), "True InsufficientResources", ""),
        (untried(""), untried(""), "", ""),
        (waiting("ErrImagePull", 0), unschedulable(FULL), "True Unschedulable", "True ImagePullBackOff"),
        (waiting("CreateContainerConfigError", 0), unschedulable(FULL), "True Unschedulable", ""),
        (waiting("CreateContainerError", 0), unschedulable(FULL), "True Unschedulable", ""),
        (waiting("CrashLoopBackOff", 9), unschedulable(FULL), "True InsufficientResources", ""),
        (waiting("CrashLoopBackOff", 2), json!({}), "", ""),
        (waiting("CrashLoopBackOff", 3), json!({}), "", "True CrashLoopBackOff"),
        (loading(0), json!({}), "", ""),
    ] {
        let mut world = World::new(json!({}));
        world.cluster("c", json!({}));
        world.pod("c", "head", head.clone());
        world.pod("c", "worker", worker.clone());
        world.reconcile();
        assert_eq!(
            ["ClustersUnplaced", "ClustersFailing"].map(|kind| world.condition(kind)),
            [unplaced, failing],
            "{head} {worker}"
        );
    }
}

#[test]
fn one_pods_shortage_does_not_speak_for_a_pod_that_does_not_exist() {
    let refused = |message: &str| json!({"status": {"reason": message}});
    for (cluster, present, expected, said) in [
        (json!({}), "head", "True AwaitingScheduler", "not all its pods exist"),
        (json!({}), "worker", "True AwaitingScheduler", "not all its pods exist"),
        (refused("denied by a policy"), "head", "True AwaitingScheduler", "denied by a policy"),
        (refused("exceeded quota: gpus"), "head", "True QuotaExceeded", "exceeded quota: gpus"),
    ] {
        let mut world = World::new(json!({}));
        world.cluster("c", cluster.clone());
        world.pod("c", present, unschedulable(FULL));
        world.reconcile();
        assert_eq!(world.condition("ClustersUnplaced"), expected, "{cluster} {present}");
        let conditions = world.set["status"]["conditions"].as_array().unwrap();
        let message = conditions.iter().find(|it| it["type"] == "ClustersUnplaced").unwrap()["message"].to_string();
        assert!(message.contains(said) && message.contains("Insufficient"), "{message}");
    }
}

#[test]
fn a_cluster_that_has_been_judged_whole_speaks_for_one_that_has_not() {
    for (whole, partial) in [("a", "b"), ("b", "a")] {
        let mut world = World::new(json!({"replicas": 2}));
        for (name, worker) in [(whole, unschedulable(FULL)), (partial, untried(""))] {
            world.cluster(name, json!({}));
            world.pod(name, "head", unschedulable(FULL));
            world.pod(name, "worker", worker);
        }
        world.reconcile();
        assert_eq!(world.condition("ClustersUnplaced"), "True InsufficientResources");
        assert_eq!(world.set["status"]["unplacedReplicas"], 2);
    }
}

#[test]
fn restarts_from_while_it_lacked_room_do_not_count_against_a_cluster() {
    let mut world = World::new(json!({}));
    world.cluster("c", json!({}));
    let states = [(5, unschedulable(FULL)), (7, json!({})), (8, json!({}))].map(|(restarts, worker)| {
        world.pod("c", "head", loading(restarts));
        world.pod("c", "worker", worker);
        world.deleted_at(1000);
        ["ClustersLoading", "ClustersFailing"].map(|kind| !world.condition(kind).is_empty())
    });
    assert_eq!(states, [[true, false], [true, false], [false, true]]);
}

#[test]
fn with_a_metrics_port_a_head_that_is_merely_unready_is_loading_for_an_hour_from_its_scheduling() {
    for (serving, second, expected) in
        [(json!({"metricsPort": 80}), 4499, true), (json!({"metricsPort": 80}), 4500, false), (json!({}), 1000, false)]
    {
        let mut world = World::new(json!({"serving": serving}));
        world.add("c", json!({}));
        let scheduled = json!({"type": "PodScheduled", "status": "True", "lastTransitionTime": at(900)});
        world.pod("c", "head", json!({"status": {"conditions": [scheduled]}}));
        world.deleted_at(second);
        assert_eq!(world.condition("ClustersLoading") == "True AwaitingEngine", expected);
    }
}

#[test]
fn a_newer_revision_does_not_give_way_to_an_older() {
    for (revision, gives_way) in [("1", true), ("3", false)] {
        let of_fleet = |name, revision| {
            let annotations = json!({"deployment.kubernetes.io/revision": revision});
            json!({"metadata": {"name": name, "ownerReferences": owned_by("f"), "annotations": annotations}})
        };
        let mut world = World::new(json!({"giveWaySeconds": 0}));
        world.set = merged(world.set.take(), of_fleet("s", revision));
        world.bench.put::<ReplicaSet>(merged(world.set.clone(), of_fleet("other", "2"))).unwrap();
        world.cluster("older", json!({"metadata": {"ownerReferences": owned_by("other")}}));
        world.cluster("younger", created_at(500));
        for name in ["older", "younger"] {
            world.pod(name, "head", json!({}));
            world.pod(name, "worker", unschedulable(FULL));
        }
        assert_eq!(patch_of(&world.reconcile(), "younger")["spec"]["suspend"] == true, gives_way);
    }
}

/// Clusters named from `a`, oldest first. Gives what is done to each, as S for suspended and R for resumed.
fn gives_way(seconds: Option<i32>, second: i64, states: &[&str]) -> String {
    let mut world = World::new(json!({"replicas": states.len(), "giveWaySeconds": seconds}));
    let names: Vec<_> = ('a'..).take(states.len()).map(String::from).collect();
    for ((name, state), age) in names.iter().zip(states).zip(1..) {
        let marks = match *state {
            "yielded" => {
                json!({"spec": {"suspend": true}, "metadata": {"annotations": {"rayfleet.dev/gave-way-to": "a"}}})
            }
            "kueue" => json!({"metadata": {"labels": {"kueue.x-k8s.io/queue-name": "q"}}}),
            "suspended" => json!({"spec": {"suspend": true}}),
            _ => json!({}),
        };
        world.cluster(name, merged(created_at(age), marks));
        let pods = match *state {
            "half" | "kueue" => vec![json!({}), unschedulable(FULL)],
            "half, in other words" => vec![json!({}), unschedulable("the words of another scheduler")],
            "none" => vec![unschedulable(FULL); 2],
            "unjudged" => vec![unschedulable(FULL), untried("")],
            "loading" => vec![loading(0); 2],
            _ => Vec::new(),
        };
        ["head", "worker"].iter().zip(pods).for_each(|(role, pod)| world.pod(name, role, merged(pod, created_at(900))));
    }
    world.bench.now = at(second);
    let plan = world.reconcile();
    let deed = |patch: Value| match (patch.is_null(), &patch["spec"]["suspend"]) {
        (true, _) => '-',
        (false, Value::Null) => 'R',
        (false, _) => 'S',
    };
    names.iter().map(|name| deed(patch_of(&plan, name))).collect()
}

#[test]
fn the_younger_give_way_in_a_deadlock_alone_and_come_back_one_at_a_time() {
    for (seconds, second, states, expected) in [
        (Some(60), 960, &["half", "half"][..], "-S"),
        (Some(60), 960, &["half, in other words"; 2], "-S"),
        (Some(60), 959, &["half", "half"], "--"),
        (None, 9000, &["half", "half"], "--"),
        (Some(60), 9000, &["half", "none"], "--"),
        (Some(60), 9000, &["half", "loading"], "--"),
        (Some(60), 9000, &["half", "kueue"], "--"),
        (Some(60), 9000, &["none", "half", "half", "loading"], "S-S-"),
        (Some(60), 9000, &["half", "yielded", "none"], "--S"),
        (Some(60), 9000, &["loading", "yielded", "yielded", "suspended"], "-R--"),
        (Some(60), 9000, &["loading", "no pods yet", "yielded"], "---"),
        (Some(60), 9000, &["unjudged", "half", "half"], "--S"),
        (Some(60), 9000, &["half", "yielded", "unjudged"], "---"),
        (Some(60), 9000, &["unjudged", "yielded"], "--"),
        (None, 9000, &["half", "yielded", "yielded"], "-RR"),
    ] {
        assert_eq!(gives_way(seconds, second, states), expected, "{states:?}");
    }
}

#[test]
fn pods_that_are_evicted_have_not_crashed() {
    let evicted = json!({"conditions": [{"type": "DisruptionTarget", "status": "True"}]});
    for (status, failing) in [(evicted, ""), (json!({"conditions": []}), "True CrashLoopBackOff")] {
        let mut world = World::new(json!({}));
        world.cluster("c", json!({}));
        world.pod("c", "head", loading(0));
        for second in 1..=3 {
            let ended = json!({"status": merged(status.clone(), json!({"phase": "Failed"}))});
            world.pod("c", "worker", merged(ended, created_at(second)));
            world.deleted_at(1000);
        }
        assert_eq!(world.condition("ClustersFailing"), failing);
    }
}

#[test]
fn the_oldest_cluster_that_has_its_room_speaks_for_the_revision() {
    for (elder, younger, paused) in [
        (loading(0), unready(), "True Loading"),
        (unready(), loading(0), ""),
        (unready(), unschedulable(FULL), ""),
        (json!({}), unschedulable(FULL), "True WaitingForCapacity"),
        (unschedulable(FULL), unschedulable(FULL), ""),
    ] {
        let mut world = World::new(json!({"replicas": 2}));
        for (name, second, head) in [("elder", 100, &elder), ("younger", 200, &younger)] {
            world.add(name, created_at(second));
            world.pod(name, "head", head.clone());
        }
        world.deleted_at(1000);
        assert_eq!(world.condition("DeadlinePaused"), paused, "{elder} {younger}");
    }
}

#[test]
fn nothing_is_concluded_about_stuck_pods_when_the_confirming_read_fails() {
    use reconcile_kit::{Controller, Failure};

    let mut world = World::new(json!({"replicas": 0}));
    world.cluster("c", deleted_at(100));
    world.pod("c", "head", deleted_at(100));
    world.bench.put::<ReplicaSet>(world.set.clone()).unwrap();
    let plan = world.bench.plan("s").unwrap();
    let (read, planned) = (&plan.steps[0], plan.status.clone().unwrap());
    assert_eq!(condition(&json!(planned), "TerminationStuck"), "True PodsPastDeadline");
    let failure = Failure { reasons: read.reasons, scope: read.scope.clone(), message: "timed out".into() };
    let set = world.bench.cache.named("ns", "s").unwrap();
    let stored = world.bench.controller.finalize_status(set, planned, &[failure], at(1000)).unwrap();
    assert!(stored.repair.stuck_clusters.is_empty() && condition(&json!(stored), "TerminationStuck").is_empty());
}

#[test]
fn a_pod_that_a_quota_keeps_from_being_replaced_is_a_wait_for_capacity() {
    let mut world = World::new(json!({}));
    world.add("c", json!({}));
    world.deleted_at(1000);
    world.bench.remove::<Pod>("c-worker");
    world.cluster("c", json!({"status": {"reason": "exceeded quota: gpus"}}));
    world.deleted_at(1001);
    assert_eq!(world.condition("DeadlinePaused"), "True WaitingForCapacity");
}

#[test]
fn a_create_that_fails_stops_the_deadline_unless_it_was_refused() {
    for (message, paused) in [
        ("Internal error occurred: failed calling webhook", "True ApiServerError"),
        ("etcdserver: request timed out", "True ApiServerError"),
        ("pods \"c-head\" is forbidden: violates PodSecurity", ""),
        ("admission webhook \"policy\" denied the request", ""),
        ("Pod \"c-head\" is invalid: spec.volumes[0].name", ""),
    ] {
        let mut world = World::new(json!({}));
        let failure =
            json!({"type": "ReplicaFailure", "status": "True", "reason": "FailedCreateHeadPod", "message": message});
        world
            .cluster("c", json!({"status": {"conditions": [merged(failure, json!({"lastTransitionTime": at(990)}))]}}));
        world.reconcile();
        assert_eq!(world.condition("DeadlinePaused"), paused, "{message}");
    }
}

#[test]
fn a_quotas_refusal_is_out_of_date_once_every_pod_has_a_node() {
    let mut world = World::new(json!({}));
    let refusal = json!({"type": "ReplicaFailure", "status": "True", "reason": "FailedCreateWorkerPod"});
    let refusal = merged(refusal, json!({"message": "exceeded quota: gpus", "lastTransitionTime": at(990)}));
    world.cluster("c", json!({"status": {"conditions": [refusal]}}));
    for (role, unplaced) in [("head", "True QuotaExceeded"), ("worker", "")] {
        world.pod("c", role, loading(0));
        world.reconcile();
        assert_eq!(world.condition("ClustersUnplaced"), unplaced);
    }
}

#[test]
fn a_young_cluster_that_has_been_ready_is_not_said_to_be_starting() {
    let mut world = World::new(json!({}));
    world.add("c", created_at(990));
    world.deleted_at(1000);
    let unready = json!([{"type": "Ready", "status": "False", "reason": "ContainersNotReady"}]);
    world.pod("c", "worker", json!({"status": {"conditions": unready}}));
    world.deleted_at(1001);
    assert_eq!(world.condition("ClustersReady"), "False ContainersNotReady");
}
