//! Which statuses may wait, and which changes may not.

use reconcile_kit::Action;

use super::*;

#[test]
fn a_first_status_may_wait_only_in_an_ordinary_start() {
    let unschedulable = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
    for (conditions, is_first, expected) in [
        (json!([]), true, true),
        (json!([]), false, false),
        (json!([unschedulable]), true, false),
        (json!([{"type": "Ready", "status": "True"}]), true, false),
    ] {
        let mut world = World::new(json!({"replicas": 1}));
        if !is_first {
            world.reconcile();
        }
        world.add("s-a", json!({"metadata": {"creationTimestamp": at(999)}}));
        world.pod("s-a", "worker", json!({"status": {"conditions": conditions}}));
        let plan = world.reconcile();
        assert_eq!(world.bench.status_can_be_deferred("s", &plan), Some(expected), "{conditions}");
    }
}

#[test]
fn the_owner_is_confirmed_before_a_lost_cluster_is_replaced_although_the_status_waits() {
    for has_acted in [false, true] {
        let mut world = World::new(json!({"replicas": 1}));
        world.bench.has_acted = has_acted;
        assert_eq!(world.reconcile().actions().next() == Some(&Action::ConfirmOwner), has_acted);
    }
}

#[test]
fn the_next_step_of_a_slow_start_may_wait_too() {
    let mut world = World::new(json!({"replicas": 1}));
    world.add("s-a", json!({}));
    let mut step = |reason| {
        let container = json!({"name": "ray", "state": {"waiting": {"reason": reason}}});
        let status = json!({"phase": "Pending", "conditions": [], "containerStatuses": [container]});
        world.pod("s-a", "worker", json!({"status": status}));
        let plan = world.reconcile();
        world.bench.status_can_be_deferred("s", &plan).unwrap()
    };
    let steps = ["ContainerCreating", "PodInitializing", "CreateContainerConfigError", "PodInitializing"];
    assert_eq!(steps.map(&mut step), [true, true, false, false]);
}

#[test]
fn what_a_rollout_or_its_deadline_waits_for_is_written_at_once() {
    let loading = json!({"conditions": [], "containerStatuses": [{"name": "ray", "state": {"running": {}}}]});
    for (metadata, status, expected) in [
        (json!({"annotations": {ray_api::keys::REVISION: "1"}}), json!({"conditions": []}), true),
        (json!({"annotations": {ray_api::keys::REVISION: "2"}}), json!({"conditions": []}), false),
        (json!({"generation": 2}), json!({"conditions": []}), false),
        (json!({}), loading, false),
    ] {
        let mut world = World::new(json!({"replicas": 1}));
        world.set = merged(world.set.take(), json!({"metadata": metadata}));
        world.add("s-a", json!({}));
        world.pod("s-a", "worker", json!({"status": status}));
        let plan = world.reconcile();
        assert_eq!(world.bench.status_can_be_deferred("s", &plan), Some(expected), "{metadata} {status}");
    }
}

#[test]
fn a_replica_set_goes_first_if_a_pod_has_trouble_or_a_ready_cluster_loses_one() {
    let waiting = |reason| container(json!({"state": {"waiting": {"reason": reason}}}));
    for (was_ready, worker, expected) in [
        (false, waiting("ContainerCreating"), false),
        (false, waiting("ErrImagePull"), true),
        (true, json!({}), false),
        (true, unready(), true),
        (true, deleted_at(1030), true),
    ] {
        let mut world = World::new(json!({"replicas": 1}));
        world.add("s-a", if was_ready { provisioned() } else { json!({}) });
        world.pod("s-a", "worker", if was_ready { json!({}) } else { unready() });
        world.reconcile();
        world.reconcile();
        world.pod("s-a", "worker", worker.clone());
        assert_eq!(world.bench.is_urgent::<Pod>("s", "s-a-worker"), Some(expected), "{was_ready} {worker}");
    }
}

#[test]
fn a_serving_replica_set_does_not_go_first_for_the_pods_of_a_new_or_a_deleted_cluster() {
    let mut world = World::new(json!({"replicas": 1}));
    world.add("s-a", provisioned());
    world.reconcile();
    world.reconcile();
    world.cluster("s-new", json!({}));
    world.pod("s-new", "worker", container(json!({"state": {"waiting": {"reason": "ContainerCreating"}}})));
    world.pod("s-gone", "worker", deleted_at(1030));
    for pod in ["s-new-worker", "s-gone-worker"] {
        assert_eq!(world.bench.is_urgent::<Pod>("s", pod), Some(false), "{pod}");
    }
}
