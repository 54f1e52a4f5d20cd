use super::*;

fn progressing_at(world: &mut World, second: i64) -> String {
    world.bench.now = at(second);
    world.settle(false);
    world.condition("Progressing")
}

/// Begun at 1000 s, with a new cluster that does not come up.
fn rolling() -> World {
    let mut world = World::new(json!({}));
    assert_eq!(["Progressing", "Reconciling"].map(|kind| world.condition(kind)), ["True NewReplicaSetAvailable", ""]);
    world.roll_to("v2", false);
    assert_eq!(world.condition("Reconciling"), "True InProgress");
    world
}

#[test]
fn a_rollout_that_stands_still_is_stalled_at_its_deadline_until_it_moves() {
    let mut world = rolling();
    assert_eq!(world.reconcile().wake, Some(at(1601)));
    assert_eq!(progressing_at(&mut world, 1600), "True ReplicaSetUpdated");
    assert_eq!(progressing_at(&mut world, 1601), "False ProgressDeadlineExceeded");
    assert_eq!(["Stalled", "Reconciling"].map(|kind| world.condition(kind)), ["True ProgressDeadlineExceeded", ""]);
    world.roll_to("v3", false);
    assert_eq!(world.condition("Stalled"), "");
}

#[test]
fn the_deadline_stops_while_a_model_loads_and_while_the_fleet_is_paused() {
    let loading = json!([{"type": "ClustersLoading", "status": "True", "reason": "", "message": "", "lastTransitionTime": at(1)}]);
    let (mut loads, mut paused) = (rolling(), rolling());
    loads.sets[1]["status"]["conditions"] = loading;
    paused.edit(json!({"paused": true}));
    for world in [&mut loads, &mut paused] {
        assert!([1001, 5000].iter().all(|second| !progressing_at(world, *second).starts_with("False")));
    }
    loads.sets[1]["status"]["conditions"] = json!([]);
    paused.edit(json!({"paused": false}));
    for world in [&mut loads, &mut paused] {
        assert_eq!(
            [5000, 5600, 5601].map(|second| progressing_at(world, second).starts_with("False")),
            [false, false, true]
        );
    }
}

#[test]
fn scaling_after_a_rollout_has_no_deadline() {
    let mut world = World::new(json!({}));
    world.edit(json!({"replicas": 2}));
    assert_eq!([1000, 9000].map(|second| progressing_at(&mut world, second)), ["True NewReplicaSetAvailable"; 2]);
    assert_eq!(world.condition("Available"), "False MinimumReplicasUnavailable");
}

#[test]
fn the_deadline_can_be_switched_off() {
    let mut world = rolling();
    world.edit(json!({"progressDeadlineSeconds": i32::MAX}));
    assert_eq!(progressing_at(&mut world, 9000), "");
}
