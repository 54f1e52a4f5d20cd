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
fn the_deadline_does_not_run_while_the_template_is_invalid() {
    let mut world = rolling();
    world.edit(json!({"template": {"metadata": {"labels": {"tier": "not valid!"}}}}));
    progressing_at(&mut world, 1001);
    assert_eq!(world.condition("InvalidSpec"), "True InvalidSpec");
    world.edit(json!({"template": {"metadata": {"labels": {"tier": null}}}}));
    let has_timed_out = [5000, 5600, 5601].map(|second| progressing_at(&mut world, second).starts_with("False"));
    assert_eq!(has_timed_out, [false, false, true]);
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

#[test]
fn a_change_of_replicas_is_no_progress_and_a_later_report_of_the_replica_set_is() {
    let mut world = rolling();
    world.sets[1]["status"]["rollout"]["lastProgressTime"] = json!(at(1000));
    for (second, replicas) in [(1200, 3), (1400, 1), (1600, 4)] {
        world.edit(json!({"replicas": replicas}));
        assert_eq!(progressing_at(&mut world, second), "True ReplicaSetUpdated");
    }
    assert_eq!(progressing_at(&mut world, 1601), "False ProgressDeadlineExceeded");
    world.sets[1]["status"]["rollout"]["lastProgressTime"] = json!(at(1700));
    assert_eq!(progressing_at(&mut world, 1700), "True ReplicaSetUpdated");
}

#[test]
fn a_wait_for_something_else_fails_no_revision_and_is_stalled_if_it_may_never_end() {
    for (wait, stalled) in
        [("Loading", ""), ("OldPodsTerminating", ""), ("WaitingForCapacity", "True WaitingForCapacity")]
    {
        let mut world = rolling();
        world.edit(json!({"rollout": {"onFailure": "Rollback"}}));
        world.sets[1]["status"]["conditions"] = super::rollout::flag("DeadlinePaused", wait, 1000);
        assert_eq!([1000, 5000].map(|second| progressing_at(&mut world, second)), ["True ReplicaSetUpdated"; 2]);
        assert_eq!(["Stalled", "RolloutFailed"].map(|kind| world.condition(kind)), [stalled, ""]);
    }
}

#[test]
fn a_revision_that_was_rolled_out_at_zero_replicas_has_a_deadline_once_it_has_clusters() {
    let mut world = World::new(json!({}));
    world.edit(json!({"replicas": 0}));
    world.roll_to("v2", false);
    assert_eq!(progressing_at(&mut world, 5000), "True NewReplicaSetAvailable");
    world.edit(json!({"replicas": 1}));
    let conditions = [5000, 5601].map(|second| progressing_at(&mut world, second));
    assert_eq!(conditions, ["True ReplicaSetUpdated", "False ProgressDeadlineExceeded"]);
}
