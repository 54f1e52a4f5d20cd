//! Which statuses may wait, and which changes may not.

use reconcile_kit::Action;

use super::*;

/// A fleet with no status, and a ReplicaSet with this one.
fn new_fleet(status: Value) -> World {
    let mut world = World::new(json!({"replicas": 1}));
    world.fleet = merged(world.fleet.take(), json!({"status": null}));
    world.sets[0]["status"] = status;
    world
}

fn unready(reason: &str) -> Value {
    let condition = json!({"type": "ClustersReady", "status": "False", "reason": reason, "message": "", "lastTransitionTime": at(1)});
    json!({"observedGeneration": 1, "replicas": 1, "conditions": [condition]})
}

#[test]
fn a_first_status_may_wait_only_in_an_ordinary_start() {
    let ready = json!({"observedGeneration": 1, "replicas": 1, "readyReplicas": 1, "availableReplicas": 1});
    for (status, expected) in
        [(json!({}), true), (unready("Starting"), true), (unready("Unschedulable"), false), (ready, false)]
    {
        let mut world = new_fleet(status.clone());
        let plan = world.reconcile();
        assert_eq!(world.bench.status_can_be_deferred("f", &plan), Some(expected), "{status}");
        world.edit(json!({"progressDeadlineSeconds": 900}));
        let plan = world.reconcile();
        assert_eq!(world.bench.status_can_be_deferred("f", &plan), Some(false), "{status}");
    }
}

#[test]
fn the_owner_is_confirmed_before_a_lost_replica_set_is_replaced_although_the_status_waits() {
    for has_acted in [false, true] {
        let mut world = new_fleet(json!({}));
        let set = world.sets.remove(0);
        world.bench.remove::<ReplicaSet>(set["metadata"]["name"].as_str().unwrap());
        world.bench.has_acted = has_acted;
        assert_eq!(world.reconcile().actions().next() == Some(&Action::ConfirmOwner), has_acted);
    }
}

#[test]
fn the_next_step_of_a_slow_start_may_wait_too() {
    let mut world = new_fleet(json!({}));
    let mut step = |reason| {
        world.sets[0]["status"] = unready(reason);
        let plan = world.reconcile();
        world.bench.status_can_be_deferred("f", &plan).unwrap()
    };
    assert_eq!(["Pending", "ContainerCreating", "Unschedulable", "Pending"].map(&mut step), [true, true, false, false]);
}

#[test]
fn a_fleet_goes_first_if_its_replica_set_has_trouble_or_loses_a_cluster() {
    let ready = json!({"observedGeneration": 1, "replicas": 1, "readyReplicas": 1, "availableReplicas": 1});
    for (status, expected) in
        [(json!({}), false), (unready("Starting"), false), (unready("Unschedulable"), true), (ready, false)]
    {
        let mut world = new_fleet(status.clone());
        world.reconcile();
        world.reconcile();
        let set = world.sets[0]["metadata"]["name"].as_str().unwrap();
        assert_eq!(world.bench.is_urgent::<ReplicaSet>("f", set), Some(expected), "{status}");
    }
    // Of two clusters, one is lost, or else one is still starting.
    for (ready_before, expected) in [(2, true), (1, false)] {
        let mut world = World::new(json!({"replicas": 2}));
        world.sets[0]["status"]["readyReplicas"] = ready_before.into();
        world.reconcile();
        world.reconcile();
        world.sets[0]["status"]["readyReplicas"] = 1.into();
        world.bench.put::<ReplicaSet>(world.sets[0].clone()).unwrap();
        let set = world.sets[0]["metadata"]["name"].as_str().unwrap();
        assert_eq!(world.bench.is_urgent::<ReplicaSet>("f", set), Some(expected), "{ready_before}");
    }
}
