use super::room::{rollout, template};
use super::*;
use crate::model::{LocalQueue, Workload};

const QUEUE: &str = "kueue.x-k8s.io/queue-name";
const NO_QUOTA: &str =
    "couldn't assign flavors to pod set head: insufficient unused quota for gpu in flavor a, 8 more needed";

fn in_queue(suspend: bool) -> Value {
    json!({"metadata": {"labels": {QUEUE: "q"}}, "spec": {"suspend": suspend}})
}

fn reporting(conditions: &[(&str, &str, &str, &str)]) -> Value {
    let condition = |&(kind, status, reason, message): &(&str, &str, &str, &str)| json!({"type": kind, "status": status, "reason": reason, "message": message, "lastTransitionTime": at(900)});
    json!({"status": {"conditions": conditions.iter().map(condition).collect::<Vec<_>>()}})
}

fn pending(message: &str) -> Value {
    reporting(&[("QuotaReserved", "False", "Pending", message)])
}

fn admitted(cluster_queue: &str) -> Value {
    let admission = json!({"status": {"admission": {"clusterQueue": cluster_queue}}});
    merged(reporting(&[("Admitted", "True", "Admitted", "")]), admission)
}

impl World {
    fn workload(&mut self, owner: &str, patch: Value) {
        let metadata =
            json!({"name": format!("of-{owner}"), "ownerReferences": owned_by(owner), "creationTimestamp": at(500)});
        self.bench.put::<Workload>(merged(json!({"metadata": metadata, "spec": {"queueName": "q"}}), patch)).unwrap();
    }

    /// Reconciles at that second until the status rests. Gives the pods that the last one deletes.
    fn pods_deleted_at(&mut self, second: i64) -> Vec<String> {
        assert_eq!(self.deleted_at(second), NONE);
        let mut deleted = names(&self.reconcile(), "delete", "Pod");
        deleted.sort();
        deleted
    }
}

#[test]
fn a_suspended_cluster_in_a_queue_waits_for_capacity_and_gives_kueues_reason() {
    let evicted =
        |reason| reporting(&[("Evicted", "True", reason, "why"), ("QuotaReserved", "False", "Pending", NO_QUOTA)]);
    let checks = json!({"status": {"admissionChecks": [{"name": "nodes", "state": "Pending", "message": "soon"}]}});
    for (workload, reason, text) in [
        (None, "Queued", "queue \"q\", and no Workload"),
        (Some(json!({})), "Queued", "queue \"q\""),
        (Some(pending(NO_QUOTA)), "Queued", "8 more needed"),
        (Some(merged(reporting(&[("QuotaReserved", "True", "", "")]), checks)), "Queued", "nodes is Pending soon"),
        (Some(evicted("Preempted")), "Preempted", "8 more needed; why"),
        (Some(evicted("PodsReadyTimeout")), "EvictedByKueue", "raise Kueue's waitForPodsReady.timeout"),
        (Some(merged(evicted("Deactivated"), json!({"spec": {"active": false}}))), "EvictedByKueue", "set spec.active"),
        (Some(json!({"spec": 7, "status": "unreadable"})), "Queued", "it waits in Kueue's queue"),
    ] {
        let mut world = World::new(json!({}));
        world.cluster("s-a", in_queue(true));
        workload.into_iter().for_each(|patch| world.workload("s-a", patch));
        world.reconcile();
        let found = ["ClustersReady", "ClustersUnplaced", "DeadlinePaused"].map(|kind| world.condition(kind));
        assert_eq!(found, [format!("False {reason}"), format!("True {reason}"), "True WaitingForCapacity".into()]);
        assert!(world.message("ClustersUnplaced").contains(text), "{}", world.message("ClustersUnplaced"));
    }
}

#[test]
fn a_workload_alone_takes_no_cluster_out_of_service() {
    let mut world = World::new(json!({}));
    world.add("s-a", in_queue(false));
    world.workload("s-a", reporting(&[("Evicted", "True", "Preempted", "")]));
    assert_eq!(world.ready(), 1);
}

#[test]
fn room_in_a_queue_is_shown_only_if_no_other_workload_would_get_it() {
    let job = |patch| Some(merged(pending(NO_QUOTA), patch));
    let priority = |priority: i32| json!({"spec": {"priority": priority}});
    for (gpus, new, old, other, expected) in [
        (8, pending(NO_QUOTA), admitted("cq"), None, "yes"),
        (8, pending(""), admitted("cq"), None, "yes"),
        (8, pending("Bypassed scheduling evaluation because of another"), admitted("cq"), None, "yes"),
        (8, pending(""), admitted("cq"), job(created_at(400)), "(of-job) is ahead"),
        (16, pending(NO_QUOTA), admitted("cq"), None, "nvidia.com/gpu"),
        (8, pending("ClusterQueue cq is inactive"), admitted("cq"), None, "Kueue does not say"),
        (8, pending(&format!("{NO_QUOTA}. Pending the preemption of 1")), admitted("cq"), None, "Kueue does not say"),
        (8, pending(NO_QUOTA), admitted("another"), None, "holds no quota"),
        (8, pending(NO_QUOTA), admitted("cq"), job(created_at(400)), "(of-job) is ahead"),
        (8, pending(NO_QUOTA), admitted("cq"), job(created_at(600)), "yes"),
        (8, pending(NO_QUOTA), admitted("cq"), job(merged(created_at(600), priority(1))), "is ahead"),
        (8, pending(NO_QUOTA), admitted("cq"), job(merged(created_at(400), priority(-1))), "yes"),
        (8, pending(NO_QUOTA), admitted("cq"), job(json!({"spec": {"queueName": "sibling"}})), "is ahead"),
        (8, pending(NO_QUOTA), admitted("cq"), job(json!({"spec": {"queueName": "apart"}})), "yes"),
        (8, pending(NO_QUOTA), admitted("cq"), job(json!({"spec": {"active": false}})), "yes"),
    ] {
        let mut world = rollout(template(gpus, json!({})));
        for (name, cluster_queue) in [("q", "cq"), ("sibling", "cq"), ("apart", "another")] {
            let queue = json!({"metadata": {"name": name}, "spec": {"clusterQueue": cluster_queue}});
            world.bench.put::<LocalQueue>(queue).unwrap();
        }
        world.cluster("new", in_queue(true));
        world.workload("new", new);
        world.workload("old", old);
        other.into_iter().for_each(|patch| world.workload("job", patch));
        let found = world.makes_room();
        assert!(found.contains(expected), "{found}, and not {expected}");
    }
}

#[test]
fn only_a_queued_cluster_is_replaced_for_another_label_and_a_webhooks_default_is_no_cause() {
    let given = |queue: &str| json!({"metadata": {"annotations": {"rayfleet.dev/kueue-labels": json!({QUEUE: queue}).to_string()}}});
    for (own_label, cluster, deleted, outside) in [
        (Some("q"), merged(in_queue(true), given("q")), 0, ""),
        (Some("other"), merged(in_queue(true), given("q")), 1, ""),
        (None, merged(in_queue(true), given("q")), 1, ""),
        (Some("other"), merged(in_queue(false), given("q")), 0, "True StartedBeforeLabel"),
        (Some("q"), json!({}), 0, "True StartedBeforeLabel"),
        (None, in_queue(true), 0, ""),
        (Some("rewritten"), merged(in_queue(true), given("rewritten")), 0, ""),
    ] {
        let mut world = World::new(json!({}));
        world.set = merged(world.set.take(), json!({"metadata": {"labels": {QUEUE: own_label}}}));
        world.cluster("s-a", cluster.clone());
        let found = (world.deleted_at(1000).len(), world.condition("ClustersOutsideQueue"));
        assert_eq!(found, (deleted, outside.into()), "{own_label:?} {cluster}");
    }
}

#[test]
fn a_new_cluster_gets_kueues_labels_unless_its_template_has_them() {
    let own =
        json!({QUEUE: "own", "kueue.x-k8s.io/priority-class": "high", "kueue.x-k8s.io/prebuilt-workload-name": "w"});
    let mut world = World::new(json!({"template": {"metadata": {"labels": {QUEUE: "of-template"}}}}));
    world.set["metadata"]["labels"] = own;
    let plan = world.reconcile();
    let expected = json!({"app": "llm", QUEUE: "of-template", "kueue.x-k8s.io/priority-class": "high"});
    assert_eq!(json!(created(&plan, "RayCluster")[0].labels), expected);
}

/// An admitted cluster whose pods have just been deleted, at 5060 s.
fn restarting() -> World {
    let mut world = World::new(json!({}));
    world.add("s-a", in_queue(false));
    assert_eq!(world.pods_deleted_at(1000), NONE);
    world.pod("s-a", "worker", unready());
    assert_eq!(world.pods_deleted_at(5000), NONE);
    assert_eq!(world.pods_deleted_at(5060), ["s-a-head", "s-a-worker"]);
    world
}

#[test]
fn a_repair_restarts_the_old_pods_of_an_admitted_cluster_and_never_the_new_ones() {
    let mut world = restarting();
    world.pod("s-a", "worker", merged(unready(), created_at(5061)));
    assert_eq!(world.pods_deleted_at(5062), ["s-a-head"]);
    world.pod("s-a", "head", deleted_at(5090));
    assert_eq!(world.pods_deleted_at(5063), NONE);
    world.pod("s-a", "head", merged(loading(0), created_at(5070)));
    assert_eq!(world.pods_deleted_at(7000), NONE);
    ["head", "worker"].into_iter().for_each(|role| world.pod("s-a", role, created_at(5070)));
    assert_eq!(world.ready(), 1);

    // It is its own replacement, so a second restart backs off.
    let on_another_node = merged(created_at(5070), json!({"spec": {"nodeName": "another"}}));
    world.pod("s-a", "worker", merged(unready(), on_another_node));
    assert_eq!([8000, 8060, 8070].map(|second| world.pods_deleted_at(second).len()), [0, 0, 2]);
}

#[test]
fn a_cluster_that_a_restart_does_not_bring_up_is_replaced() {
    let mut world = restarting();
    world.pod("s-a", "worker", created_at(5061));
    world.pod("s-a", "head", merged(loading(0), created_at(5061)));
    assert_eq!(world.pods_deleted_at(5062), NONE);
    world.pod("s-a", "head", merged(loading(3), created_at(5061)));
    assert_eq!([5100, 5170, 5180].map(|second| world.deleted_at(second).len()), [0, 0, 1]);

    let mut world = restarting();
    ["head", "worker"].into_iter().for_each(|role| world.pod("s-a", role, deleted_at(5090)));
    assert_eq!((world.pods_deleted_at(5061).len(), world.reconcile().wake), (0, Some(at(5150))));
    assert_eq!([5150, 5180].map(|second| world.deleted_at(second).len()), [0, 1]);
    assert_eq!(world.condition("ClustersBroken"), "True TerminationStuck");
}

#[test]
fn a_cluster_that_would_get_no_new_pods_is_replaced_and_not_restarted() {
    let mut world = World::new(json!({}));
    world.add("s-a", in_queue(false));
    assert_eq!(world.pods_deleted_at(1000), NONE);
    world
        .cluster("s-a", merged(in_queue(false), reporting(&[("InvalidSpec", "True", "InvalidRayClusterSpec", "bad")])));
    world.pod("s-a", "worker", unready());
    assert_eq!([5000, 5060].map(|second| world.deleted_at(second).len()), [0, 1]);
}

#[test]
fn a_cluster_that_breaks_twice_on_one_node_is_replaced_although_it_came_up_in_between() {
    let on = |node: &str, second| merged(json!({"spec": {"nodeName": node}}), created_at(second));
    for (second_node, expected) in [("bad", 1), ("other", 0)] {
        let mut world = World::new(json!({}));
        world.add("s-a", in_queue(false));
        assert_eq!(world.pods_deleted_at(1000), NONE);
        world.pod("s-a", "worker", merged(unready(), on("bad", 0)));
        assert_eq!([5000, 5060].map(|second| world.pods_deleted_at(second).len()), [0, 2]);
        ["head", "worker"].into_iter().for_each(|role| world.pod("s-a", role, on(second_node, 5070)));
        assert_eq!(world.pods_deleted_at(7000), NONE);
        world.pod("s-a", "worker", merged(unready(), on(second_node, 5070)));
        let deleted = [8000, 8060, 8070].map(|second| world.deleted_at(second).len());
        assert_eq!(deleted, [0, 0, expected], "{second_node}");
    }
}

#[test]
fn a_cluster_that_runs_with_a_queue_label_and_no_workload_is_reported() {
    let mut world = World::new(json!({}));
    world.add("s-a", in_queue(false));
    world.reconcile();
    assert_eq!(world.condition("ClustersOutsideQueue"), "True NoWorkload");
    world.workload("s-a", admitted("cq"));
    world.reconcile();
    assert_eq!(world.condition("ClustersOutsideQueue"), "");
}
