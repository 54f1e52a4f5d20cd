use super::*;

fn bounds(surge: i32, unavailable: i32) -> Value {
    json!({"replicas": 3, "strategy": {"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}})
}

fn holding(kind: &str, reason: &str, second: i64) -> Value {
    json!({"type": kind, "status": "True", "reason": reason, "message": "m", "lastTransitionTime": at(second)})
}

/// Has a ReplicaSet report so many clusters that have waited since the second 900, and these further conditions.
fn report(world: &mut World, set: usize, waiting: usize, conditions: &[Value]) {
    let outgoing = json!({"cluster": "c", "reason": "NodeCordoned", "node": "n", "stage": "Waiting", "since": at(900)});
    let conditions = [conditions, &[holding("ClustersOutgoing", "Replacing", 900)]].concat();
    let status =
        json!({"disruption": {"outgoing": vec![outgoing; waiting]}, "conditions": conditions, "unplacedReplicas": 1});
    world.sets[set] = merged(world.sets[set].take(), json!({"status": status}));
}

fn limits(world: &World) -> Vec<[i64; 2]> {
    let of = |set: &Value| {
        ["maxSurge", "maxUnavailable"].map(|it| set["spec"]["replacementLimits"][it].as_i64().unwrap_or(0))
    };
    world.sets.iter().map(of).collect()
}

#[test]
fn the_surge_is_used_first_and_availability_only_when_no_replacement_can_start() {
    let in_place = || merged(bounds(1, 0), json!({"rollout": {"whenNoCapacity": "ReplaceInPlace"}}));
    let unplaced = |reason, second| vec![holding("ClustersUnplaced", reason, second)];
    let full = || unplaced("InsufficientResources", 900);
    let failing = [full(), vec![holding("ClustersFailing", "ImagePullBackOff", 900)]].concat();
    for (spec, waiting, conditions, expected, reason) in [
        (bounds(1, 0), 2, vec![], [1, 0], "ReplacementStarting"),
        (bounds(3, 1), 2, vec![], [2, 0], "ReplacementStarting"),
        (bounds(1, 0), 1, full(), [1, 0], "NoCapacity"),
        (bounds(1, 2), 2, full(), [1, 1], "Leaving"),
        (bounds(0, 1), 1, vec![], [0, 1], "Leaving"),
        (json!({"replicas": 3, "strategy": {"type": "Recreate"}}), 3, vec![], [0, 1], "Leaving"),
        (in_place(), 1, full(), [1, 1], "Leaving"),
        (in_place(), 1, unplaced("InsufficientResources", 990), [1, 0], "ReplacementStarting"),
        (in_place(), 1, unplaced("AwaitingNode", 900), [1, 0], "ReplacementStarting"),
        (in_place(), 1, failing, [1, 0], "ReplacementFailing"),
    ] {
        let mut world = World::new(spec.clone());
        report(&mut world, 0, waiting, &conditions);
        world.settle(true);
        assert_eq!((limits(&world), world.sizes()), (vec![expected], vec![3]), "{spec} {conditions:?}");
        assert_eq!(world.condition("ClustersOutgoing"), format!("True {reason}"), "{spec} {conditions:?}");

        world.sets[0] = merged(world.sets[0].take(), json!({"status": {"disruption": null, "conditions": null}}));
        world.settle(true);
        assert!(world.sets[0]["spec"]["replacementLimits"].is_null() && world.condition("ClustersOutgoing").is_empty());
    }
}

#[test]
fn none_goes_early_while_another_is_down_or_most_nodes_are_cordoned() {
    for (status, reason) in [
        (json!({"availableReplicas": 2}), "True BelowReplicas"),
        (json!({"disruption": {"mostNodesAreCordoned": true}}), "True MostNodesCordoned"),
    ] {
        let mut world = World::new(bounds(0, 2));
        report(&mut world, 0, 1, &[]);
        world.sets[0] = merged(world.sets[0].take(), json!({"status": status}));
        world.settle(false);
        assert_eq!((limits(&world), world.condition("ClustersOutgoing")), (vec![[0, 0]], reason.into()));
    }
}

#[test]
fn a_revision_that_the_rollout_shrinks_gets_no_surge_and_gives_back_what_it_had() {
    let mut world = World::new(bounds(1, 0));
    report(&mut world, 0, 1, &[]);
    world.settle(true);
    world.roll_to("v2", false);
    assert_eq!((limits(&world), world.sizes()), (vec![[0, 0], [0, 0]], vec![3, 1]));
    assert_eq!(world.condition("ClustersOutgoing"), "True AwaitingRollout");
    world.bench.now = at(2000);
    world.settle(false);
    assert_eq!(world.condition("ClustersOutgoing"), "True ReplacementFailing");
}

#[test]
fn a_waiting_node_gets_the_surge_before_the_rollout_does_and_a_canary_keeps_its_size() {
    let mut world = World::new(merged(bounds(1, 0), json!({"rollout": {"canaryReplicas": 1}})));
    world.roll_to("v2", true);
    report(&mut world, 1, 1, &[]);
    world.settle(true);
    assert_eq!((limits(&world), world.sizes()), (vec![[0, 0], [1, 0]], vec![2, 1]));

    world.edit(json!({"rollout": {"canaryReplicas": null}}));
    world.settle(true);
    assert_eq!((limits(&world), world.sizes()), (vec![[0, 0], [1, 0]], vec![2, 1]));
}

#[test]
fn a_paused_or_invalid_fleet_still_lets_its_nodes_be_drained() {
    for spec in [json!({"paused": true}), json!({"template": {"metadata": {"labels": {"tier": "not valid!"}}}})] {
        let mut world = World::new(bounds(1, 0));
        world.edit(spec);
        report(&mut world, 0, 1, &[]);
        world.settle(true);
        assert_eq!((limits(&world), world.sizes()), (vec![[1, 0]], vec![3]));
        world.edit(json!({"disruption": {"timeoutSeconds": 9}}));
        world.settle(true);
        assert_eq!(world.sets[0]["spec"]["disruption"]["timeoutSeconds"], 9);
    }
}

#[test]
fn none_goes_early_while_a_replacement_is_loading() {
    let mut world = World::new(bounds(2, 1));
    report(&mut world, 0, 2, &[holding("ClustersUnplaced", "InsufficientResources", 900)]);
    world.sets[0]["status"]["replicas"] = 5.into();
    let patch = patch_of(&world.reconcile(), world.sets[0]["metadata"]["name"].as_str().unwrap());
    assert_eq!(patch["spec"]["replacementLimits"], json!({"maxSurge": 2}));
}

#[test]
fn beside_a_cluster_that_stays_down_only_max_unavailable_lets_the_replaced_one_go() {
    for (unavailable, reason) in [(0, "True BelowReplicas"), (1, "True Leaving")] {
        let mut world = World::new(bounds(1, unavailable));
        report(&mut world, 0, 1, &[]);
        world.sets[0]["status"]["disruption"]["anotherIsDown"] = true.into();
        world.settle(true);
        assert_eq!(
            (limits(&world), world.condition("ClustersOutgoing")),
            (vec![[1, unavailable.into()]], reason.into())
        );
    }
}

#[test]
fn a_rollout_that_takes_the_place_of_a_draining_cluster_takes_back_its_allowance() {
    let mut world = World::new(bounds(0, 1));
    report(&mut world, 0, 2, &[]);
    world.settle(true);
    assert_eq!(limits(&world), [[0, 1]]);
    world.sets[0]["status"]["availableReplicas"] = 2.into();
    world.sets[0]["status"]["disruption"]["outgoing"][0]["stage"] = "Draining".into();
    world.roll_to("v2", false);
    assert_eq!((limits(&world), world.sizes()), (vec![[0, 0], [0, 0]], vec![2, 1]));
}

#[test]
fn a_cluster_that_has_left_an_old_revision_is_given_up_only_once_the_new_one_has_served() {
    for (new_has_served, expected) in [(false, 3), (true, 2)] {
        let mut world = World::new(merged(bounds(1, 0), json!({"rollout": {"canaryReplicas": 1}})));
        world.roll_to("v2", false);
        report(&mut world, 0, 1, &[]);
        world.sets[0]["status"]["disruption"]["outgoing"][0]["stage"] = "Leaving".into();
        world.sets[0] = merged(world.sets[0].take(), json!({"status": {"replicas": 2, "availableReplicas": 2}}));
        world.sets[1]["status"]["availableReplicas"] = i32::from(new_has_served).into();
        let patch = patch_of(&world.reconcile(), world.sets[0]["metadata"]["name"].as_str().unwrap());
        assert_eq!(patch["spec"]["replicas"].as_i64().unwrap_or(3), expected);
    }
}
