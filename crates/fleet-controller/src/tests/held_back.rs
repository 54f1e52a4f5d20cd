use super::rollout::{flag, rolling};
use super::*;

/// Two replicas of `v1`, beside a `v2` that has been rejected in this way.
fn rejected(how: &str) -> World {
    let rollout = if how == "unpromoted" { json!({"canaryReplicas": 1}) } else { json!({"onFailure": "Rollback"}) };
    let mut world = rolling(2, (1, 0), rollout, how == "unpromoted");
    match how {
        "failed" => {
            world.sets[1]["status"]["conditions"] = flag("ClustersFailing", "CrashLoopBackOff", 1000);
            world.settle(false);
        }
        "undone" => world.roll_to("v1", true),
        _ => {}
    }
    world
}

#[test]
fn a_rejected_revision_never_grows_however_the_fleet_is_held_back() {
    let invalid = json!({"template": {"metadata": {"labels": {"tier": "not valid!"}}}});
    for how in ["failed", "undone", "unpromoted"] {
        for edit in [json!({"paused": true, "template": template("v3")}), invalid.clone()] {
            let mut world = rejected(how);
            world.edit(edit.clone());
            let kept = world.sizes()[1];
            for (replicas, sizes) in [(5, [5 - kept, kept]), (0, [0, 0]), (2, [2, 0])] {
                world.edit(json!({"replicas": replicas}));
                assert_eq!(world.sizes_at(1000, true), sizes, "{how} {edit}");
            }
            assert_eq!(world.condition("RolloutFailed").is_empty(), how != "failed");
        }
    }
}

#[test]
fn a_pause_while_recreate_waits_gives_the_clusters_to_the_last_good_revision() {
    let mut world = World::new(json!({"replicas": 2, "strategy": {"type": "Recreate"}}));
    world.roll_to("v2", false);
    world.sets[1]["status"]["terminatingReplicas"] = 2.into();
    world.roll_to("v3", false);
    assert_eq!(world.sizes(), [0, 0]);
    world.edit(json!({"paused": true}));
    world.sets[1]["status"]["terminatingReplicas"] = 0.into();
    assert_eq!(world.sizes_at(1000, true), [2, 0]);
}

#[test]
fn replicas_is_obeyed_by_a_paused_fleet_with_two_revisions_under_recreate() {
    let mut world = rolling(2, (1, 0), json!({}), false);
    world.edit(json!({"paused": true, "strategy": {"type": "Recreate", "rollingUpdate": null}}));
    for replicas in [4, 1, 0] {
        world.edit(json!({"replicas": replicas}));
        assert_eq!(world.sizes_at(1000, false).iter().sum::<i64>(), replicas);
    }
}

#[test]
fn revision_numbers_go_on_after_a_restore() {
    let mut world = rolling(2, (1, 0), json!({"canaryReplicas": 1}), true);
    world.annotate("promote", "2");
    world.settle(true);
    let (spec, annotations) = (world.fleet["spec"].take(), world.fleet["metadata"]["annotations"].take());
    let fleet = json!({"metadata": {"name": "f", "generation": 1, "annotations": annotations}, "spec": spec});
    let mut world = World { bench: Bench::new(FleetController::default()), fleet, sets: Vec::new() };
    world.settle(true);
    world.roll_to("v3", true);
    assert_eq!((world.sizes(), world.annotations("revision")), (vec![1, 1], vec!["3", "4"]));
}

#[test]
fn a_paused_fleet_does_not_grow_a_revision_that_has_missed_its_deadline() {
    for (second, sizes) in [(1600, [5, 2]), (1601, [6, 1])] {
        let mut world = rolling(2, (1, 0), json!({}), false);
        world.sizes_at(second, false);
        world.edit(json!({"paused": true, "replicas": 6}));
        assert_eq!(world.sizes_at(second, false), sizes);
    }
}

#[test]
fn a_paused_fleet_scales_down_although_its_new_clusters_never_come_up() {
    // Whether the overtaken revision's one cluster is available, and the sizes that the fleet must end with.
    for (available, expected) in [(0, [2, 0]), (1, [1, 1])] {
        let strategy = json!({"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}});
        let mut world = World::new(json!({"replicas": 2, "strategy": strategy}));
        world.roll_to("v2", false);
        world.edit(json!({"paused": true, "template": template("v3"), "replicas": 3}));
        world.settle(false);
        assert_eq!(world.sizes(), [2, 1]);
        for (set, up) in world.sets.iter_mut().zip([0, available]) {
            set["status"] = merged(set["status"].take(), json!({"readyReplicas": up, "availableReplicas": up}));
        }
        world.edit(json!({"replicas": 2}));
        world.settle(false);
        assert_eq!(world.sizes(), expected, "{available}");
    }
}
