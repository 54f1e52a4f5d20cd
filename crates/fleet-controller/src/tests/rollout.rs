use super::*;

pub(super) fn flag(kind: &str, reason: &str, since: i64) -> Value {
    json!([{"type": kind, "status": "True", "reason": reason, "message": "why", "lastTransitionTime": at(since)}])
}

pub(super) fn rolling(replicas: i64, (surge, unavailable): (i64, i64), rollout: Value, comes_up: bool) -> World {
    let strategy = json!({"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}});
    let mut world = World::new(json!({"replicas": replicas, "strategy": strategy, "rollout": rollout}));
    world.roll_to("v2", comes_up);
    world
}

impl World {
    pub(super) fn sizes_at(&mut self, second: i64, comes_up: bool) -> Vec<i64> {
        self.bench.now = at(second);
        self.settle(comes_up);
        self.sizes()
    }

    pub(super) fn annotate(&mut self, key: &str, value: &str) {
        self.fleet["metadata"]["annotations"][format!("rayfleet.dev/{key}")] = value.into();
    }

    /// The new ReplicaSet has this many clusters without room, since 1000 s.
    fn lack(&mut self, reason: &str, unplaced: i64) {
        let conditions = if unplaced > 0 { flag("ClustersUnplaced", reason, 1000) } else { json!([]) };
        let status = json!({"unplacedReplicas": unplaced, "conditions": conditions});
        self.sets[1]["status"] = merged(self.sets[1]["status"].take(), status);
    }
}

#[test]
fn a_canary_waits_with_no_deadline_and_never_takes_the_last_old_cluster() {
    for (replicas, bounds, canaries, sizes, reason) in [
        (10, (3, 2), 2, [8, 2], "CanaryAvailable"),
        (4, (0, 1), 1, [3, 1], "CanaryAvailable"),
        (1, (1, 0), 1, [1, 1], "CanaryAvailable"),
        (2, (1, 0), 9, [1, 2], "CanaryAvailable"),
        (1, (0, 1), 1, [1, 0], "NoCanary"),
    ] {
        let mut world = rolling(replicas, bounds, json!({"canaryReplicas": canaries, "onFailure": "Rollback"}), true);
        assert_eq!(world.sizes_at(9000, true), sizes);
        assert_eq!(
            [world.condition("AwaitingPromotion"), world.condition("Stalled")],
            [format!("True {reason}"), "".into()]
        );
        world.edit(json!({"paused": true}));
        assert_eq!(world.sizes_at(9000, true), sizes);
        world.edit(json!({"paused": false}));
        world.annotate("promote", "2");
        assert_eq!(world.sizes_at(9000, true), [0, replicas]);
    }
}

#[test]
fn a_scale_to_zero_and_back_is_no_promotion() {
    let mut world = rolling(3, (1, 0), json!({"canaryReplicas": 1}), true);
    for (replicas, sizes) in [(0, [0, 0]), (3, [2, 1])] {
        world.edit(json!({"replicas": replicas}));
        assert_eq!(world.sizes_at(1000, true), sizes);
    }
}

#[test]
fn beside_an_earlier_replicaset_controller_nothing_is_deleted_for_pods_that_ask_more_of_a_node() {
    for placement in [
        json!({"nodeSelector": {"pool": "typo"}}),
        json!({"schedulerName": "nobody"}),
        json!({"schedulingGates": [{"name": "example.com/later"}]}),
        json!({"topologySpreadConstraints": [{"maxSkew": 1, "topologyKey": "typo"}]}),
    ] {
        let mut world = World::new(json!({"rollout": {"whenNoCapacity": "ReplaceInPlace"}}));
        world.edit(json!({"template": {"spec": {"headGroupSpec": {"template": {"spec": placement}}}}}));
        world.settle(false);
        for reason in ["QuotaExceeded", "InsufficientResources"] {
            world.lack(reason, 1);
            assert_eq!(world.sizes_at(1100, false), [1, 1], "{placement}");
        }
    }
}

#[test]
fn a_scale_down_during_a_canary_lowers_every_replica_sets_ceiling_at_once() {
    let mut world = rolling(3, (1, 0), json!({"canaryReplicas": 1}), false);
    world.edit(json!({"replicas": 2}));
    assert_eq!((world.sizes_at(1000, false), world.annotations("max-replicas")), (vec![2, 1], vec!["3", "3"]));
}

#[test]
fn going_back_to_the_last_good_revision_needs_no_promotion() {
    let mut world = rolling(4, (1, 0), json!({"canaryReplicas": 2}), true);
    world.roll_to("v1", true);
    assert_eq!(world.sizes(), [4, 0]);
}

#[test]
fn a_canary_keeps_the_clusters_of_an_unfinished_rollout() {
    let mut world = rolling(4, (1, 0), json!({"canaryReplicas": 2}), true);
    world.edit(json!({"rollout": {"canaryReplicas": 1}}));
    assert_eq!(world.sizes_at(1000, true), [2, 2]);
    world.roll_to("v3", true);
    assert_eq!(world.sizes(), [2, 1, 1]);
}

#[test]
fn a_failure_is_rolled_back_only_on_request_and_only_once_it_is_sure() {
    for (policy, failing, last_patient, reason) in [
        ("Rollback", None, 1600, "True ProgressDeadlineExceeded"),
        ("Rollback", Some("ImagePullBackOff"), 1069, "True ImagePullBackOff"),
        ("Rollback", Some("CrashLoopBackOff"), 1009, "True CrashLoopBackOff"),
        ("Halt", Some("CrashLoopBackOff"), 9000, ""),
    ] {
        let mut world = rolling(4, (1, 1), json!({"onFailure": policy}), false);
        world.sets[1]["status"]["conditions"] =
            failing.map_or(json!([]), |reason| flag("ClustersFailing", reason, 1010));
        assert_eq!(world.sizes_at(last_patient, false), [3, 2]);
        assert_eq!(world.sizes_at(last_patient + 1, false), if policy == "Halt" { [3, 2] } else { [4, 0] });
        assert_eq!(world.condition("RolloutFailed"), reason);
    }
}

#[test]
fn a_failure_is_stored_before_it_is_acted_on_and_stands_until_a_retry_or_an_edit() {
    let mut world = rolling(2, (1, 0), json!({"onFailure": "Rollback"}), false);
    world.sets[1]["status"]["conditions"] = flag("ClustersFailing", "CrashLoopBackOff", 1000);
    assert!(world.reconcile().steps.is_empty() && world.condition("Stalled") == "True RolloutFailed");
    world.sets[1]["status"]["conditions"] = json!([]);
    world.edit(json!({"replicas": 0, "revisionHistoryLimit": 0, "paused": true}));
    assert_eq!(world.sizes_at(2000, true), [0, 0]);
    world.edit(json!({"replicas": 3, "paused": false}));
    assert_eq!(world.sizes_at(3000, true), [3, 0]);

    world.annotate("retry", "1");
    assert_eq!(
        [world.sizes_at(4000, false), world.sizes_at(4600, false), world.sizes_at(4601, false)],
        [[3, 1], [3, 1], [3, 0]]
    );
    world.roll_to("v3", true);
    assert_eq!((world.sizes(), world.condition("RolloutFailed")), (vec![3], String::new()));
}

#[test]
fn a_first_revision_has_nothing_to_go_back_to() {
    let mut world = World::new(json!({"rollout": {"onFailure": "Rollback", "canaryReplicas": 1}, "replicas": 3}));
    world.sets[0]["status"] = json!({"conditions": flag("ClustersFailing", "CrashLoopBackOff", 1)});
    assert_eq!((world.sizes_at(9000, false), world.condition("RolloutFailed")), (vec![3], String::new()));
}

#[test]
fn an_old_cluster_is_retired_only_for_a_lasting_shortage_that_holds_up_every_new_one() {
    let in_place = json!({"whenNoCapacity": "ReplaceInPlace"});
    let canary = merged(in_place.clone(), json!({"canaryReplicas": 2}));
    for (case, rollout, reason, unplaced, available, second, sizes) in [
        ("full nodes", &in_place, "InsufficientResources", 2, 3, 1060, [2, 1]),
        ("a quota", &in_place, "QuotaExceeded", 2, 3, 1060, [2, 1]),
        ("too soon", &in_place, "InsufficientResources", 2, 3, 1059, [3, 2]),
        ("a selector", &in_place, "Unschedulable", 2, 3, 1500, [3, 2]),
        ("a pod not yet judged", &in_place, "AwaitingScheduler", 2, 3, 1500, [3, 2]),
        ("a later release's reason", &in_place, "Other", 2, 3, 1500, [3, 2]),
        ("one is loading", &in_place, "InsufficientResources", 1, 3, 1500, [3, 2]),
        ("an old one is down, and goes", &in_place, "InsufficientResources", 2, 2, 1500, [2, 1]),
        ("Wait", &json!({}), "InsufficientResources", 2, 3, 1500, [3, 2]),
        ("a canary", &canary, "InsufficientResources", 2, 3, 1500, [3, 2]),
    ] {
        let mut world = rolling(3, (2, 0), rollout.clone(), false);
        world.sets[0]["status"]["availableReplicas"] = available.into();
        world.lack(reason, unplaced);
        assert_eq!(world.sizes_at(second, false), sizes, "{case}");
        assert_eq!(world.condition("WaitingForCapacity").is_empty(), second < 1060, "{case}");
    }
}

#[test]
fn no_second_one_goes_before_the_new_one_is_available_and_it_comes_back_if_that_never_fits() {
    let mut world = rolling(3, (1, 0), json!({"whenNoCapacity": "ReplaceInPlace"}), false);
    world.lack("InsufficientResources", 1);
    assert_eq!(world.sizes_at(1060, false), [2, 1]);
    world.lack("", 0);
    assert_eq!(world.sizes_at(1500, false), [2, 1]);
    world.sets[1]["status"]["availableReplicas"] = 1.into();
    assert_eq!(world.sizes_at(1500, false), [2, 2]);

    world.lack("InsufficientResources", 1);
    assert_eq!(world.sizes_at(1500, false), [1, 2]);
    world.sets[0]["status"]["terminatingReplicas"] = 1.into();
    assert_eq!(
        (world.sizes_at(1800, false), world.condition("WaitingForCapacity")),
        (vec![1, 2], "True MakingRoom".into())
    );
    world.sets[0]["status"]["terminatingReplicas"] = 0.into();
    assert_eq!([1800, 1859, 1860].map(|second| world.sizes_at(second, false)), [[1, 2], [1, 2], [2, 1]]);
    assert_eq!(world.condition("RolloutFailed"), "True NoCapacity");
    assert!(world.sets.iter().all(|set| set["metadata"]["annotations"]["rayfleet.dev/made-room-for"].is_null()));
}

#[test]
fn an_old_cluster_is_deleted_only_on_a_current_report_that_it_makes_room() {
    for (case, reason, report, sizes) in [
        ("it does", "InsufficientResources", json!({}), [1, 1]),
        ("whatever the scheduler's wording", "Unknown", json!({}), [1, 1]),
        ("it does not", "InsufficientResources", json!({"isEnough": false}), [2, 1]),
        ("a node is coming", "AwaitingNode", json!({}), [2, 1]),
        ("of an earlier size", "InsufficientResources", json!({"state": "0/2/2/0/0"}), [2, 1]),
        ("from before a cluster came up", "InsufficientResources", json!({"state": "1/2/1/0/0"}), [2, 1]),
        ("from before a replacement", "InsufficientResources", json!({"state": "1/1/2/0/0"}), [2, 1]),
        ("about another", "InsufficientResources", json!({"replicaSet": "other"}), [2, 1]),
    ] {
        let mut world = rolling(2, (1, 0), json!({"whenNoCapacity": "ReplaceInPlace"}), false);
        let old = &world.sets[0]["metadata"]["name"];
        let room = merged(json!({"replicaSet": old, "state": "1/2/2/0/0", "isEnough": true}), report);
        world.sets[1]["status"]["rollout"] = json!({"lastProgressTime": at(1000), "room": [room]});
        world.lack(reason, 1);
        assert_eq!(world.sizes_at(1100, false), sizes, "{case}");
    }
}

#[test]
fn a_cluster_that_was_deleted_in_vain_comes_back_after_an_undo_too() {
    let mut world = rolling(3, (1, 0), json!({"canaryReplicas": 2, "whenNoCapacity": "ReplaceInPlace"}), true);
    world.roll_to("v1", false);
    assert_eq!(world.sizes(), [2, 2]);
    let unplaced =
        json!({"unplacedReplicas": 1, "conditions": flag("ClustersUnplaced", "InsufficientResources", 1000)});
    world.sets[0]["status"] = merged(world.sets[0]["status"].take(), unplaced);
    assert_eq!([1060, 1119, 1120].map(|second| world.sizes_at(second, false)), [[2, 1], [2, 1], [1, 2]]);
    assert_eq!(world.condition("RolloutFailed"), "True NoCapacity");
}

#[test]
fn it_comes_back_also_when_some_may_be_unavailable() {
    let mut world = rolling(4, (1, 1), json!({"canaryReplicas": 3, "whenNoCapacity": "ReplaceInPlace"}), true);
    world.roll_to("v1", false);
    assert_eq!(world.sizes(), [3, 2]);
    let unplaced =
        json!({"unplacedReplicas": 2, "conditions": flag("ClustersUnplaced", "InsufficientResources", 1000)});
    world.sets[0]["status"] = merged(world.sets[0]["status"].take(), unplaced);
    assert_eq!([1060, 1120].map(|second| world.sizes_at(second, false)[1]), [1, 2]);
}

#[test]
fn a_node_that_is_on_its_way_is_waited_for_after_room_was_made_too() {
    let mut world = rolling(1, (1, 0), json!({"whenNoCapacity": "ReplaceInPlace"}), false);
    world.lack("InsufficientResources", 1);
    assert_eq!(world.sizes_at(1060, false), [0, 1]);
    world.lack("AwaitingNode", 1);
    assert_eq!((world.sizes_at(1500, false), world.condition("RolloutFailed")), (vec![0, 1], String::new()));
}

#[test]
fn a_scale_up_that_takes_the_room_back_fails_no_revision() {
    let mut world = rolling(2, (1, 0), json!({"whenNoCapacity": "ReplaceInPlace"}), false);
    world.lack("InsufficientResources", 1);
    assert_eq!(world.sizes_at(1060, false), [1, 1]);
    world.edit(json!({"replicas": 4}));
    assert!(world.sizes_at(1061, false)[0] > 1);
    world.sets[0]["status"]["availableReplicas"] = world.sizes()[0].into();
    world.sizes_at(1200, false);
    assert_eq!(world.condition("RolloutFailed"), "");
}

#[test]
fn a_paused_fleet_is_scaled_up_in_the_midst_of_an_in_place_replacement() {
    let mut world = rolling(1, (1, 0), json!({"whenNoCapacity": "ReplaceInPlace"}), false);
    world.lack("InsufficientResources", 1);
    assert_eq!(world.sizes_at(1060, false), [0, 1]);
    world.edit(json!({"paused": true, "replicas": 3}));
    assert_eq!(world.sizes_at(1060, false), [0, 3]);
}

#[test]
fn a_drain_that_its_replica_set_is_about_to_end_is_not_called_off_again() {
    let mut world = rolling(3, (1, 0), json!({"canaryReplicas": 2}), true);
    assert_eq!(world.sizes(), [1, 2]);
    let ending =
        json!({"replicas": 0, "availableReplicas": 0, "terminatingReplicas": 1, "rollout": {"restorableReplicas": 1}});
    world.sets[0]["status"] = merged(world.sets[0]["status"].take(), ending);
    assert_eq!(names(&world.reconcile(), "patch", KIND), [""; 0]);
}

#[test]
fn a_drain_is_called_off_only_below_the_minimum() {
    for (new_available, old_size) in [(1, 1), (0, 2)] {
        let mut world = rolling(2, (1, 0), json!({"canaryReplicas": 1}), true);
        world.sets[0]["status"]["terminatingReplicas"] = 1.into();
        world.sets[0]["status"]["rollout"]["restorableReplicas"] = 1.into();
        world.sets[1]["status"]["availableReplicas"] = new_available.into();
        let plan = world.reconcile();
        let patch = patch_of(&plan, world.sets[0]["metadata"]["name"].as_str().unwrap());
        assert_eq!(patch["spec"]["replicas"].as_i64().unwrap_or(1), old_size);
    }
}

#[test]
fn serving_reaches_every_replica_set_whole_and_rolls_nothing() {
    let mut world = rolling(1, (1, 0), json!({}), true);
    for serving in [
        json!({"labels": {"a": "1"}, "drainSeconds": 5, "metricsPort": 80}),
        json!({"labels": {"b": "2"}, "drainSeconds": 5}),
        Value::Null,
    ] {
        world.edit(json!({"serving": null}));
        world.edit(json!({"serving": serving}));
        assert_eq!(world.sizes_at(1000, true), [0, 1]);
        assert!(world.sets.iter().all(|set| set["spec"]["serving"] == serving), "{serving}");
    }
}

#[test]
fn a_canary_that_is_undone_goes_at_once_as_far_as_the_old_revision_has_the_minimum() {
    for (replicas, bounds, canaries, sizes) in [
        (1, (1, 0), 1, [1, 0]),
        (4, (1, 1), 1, [4, 0]),
        (4, (0, 1), 1, [4, 0]),
        (4, (1, 1), 2, [4, 1]),
        (3, (1, 0), 1, [3, 1]),
    ] {
        let mut world = rolling(replicas, bounds, json!({"canaryReplicas": canaries}), true);
        world.roll_to("v1", false);
        assert_eq!(world.sizes(), sizes, "{replicas} {bounds:?} {canaries}");
    }
}

#[test]
fn a_wait_in_a_queue_never_fails_an_in_place_replacement() {
    let mut world = rolling(1, (1, 0), json!({"whenNoCapacity": "ReplaceInPlace"}), false);
    world.lack("InsufficientResources", 1);
    assert_eq!(world.sizes_at(1060, false), [0, 1]);
    world.lack("Queued", 1);
    assert_eq!([2000, 9000].map(|second| world.sizes_at(second, false)), [[0, 1], [0, 1]]);
    assert_eq!(["WaitingForCapacity", "RolloutFailed"].map(|kind| world.condition(kind)), ["True Queued", ""]);
}

#[test]
fn kueues_labels_reach_every_replica_set_and_roll_nothing() {
    let mut world = rolling(2, (1, 0), json!({}), false);
    for queue in [json!("a"), json!("b"), Value::Null] {
        let labels = json!({"kueue.x-k8s.io/queue-name": queue, "team": "x"});
        world.fleet = merged(world.fleet.take(), json!({"metadata": {"labels": labels}}));
        assert_eq!(world.sizes_at(1000, false), [2, 1]);
        for labels in world.sets.iter().map(|set| &set["metadata"]["labels"]) {
            assert!(labels["kueue.x-k8s.io/queue-name"] == queue && labels["team"].is_null(), "{labels}");
        }
    }
}
