use reconcile_kit::hash::Fingerprint;

use super::*;

/// ReplicaSets carry both. Another value rolls nothing, but would give one template two names.
#[test]
fn the_hash_of_a_template_is_pinned() {
    let metadata = &World::new(json!({})).sets[0]["metadata"];
    assert_eq!(
        (&metadata["name"], &metadata["annotations"]["rayfleet.dev/template-digest"]),
        (&json!("f-87cd57"), &json!("e4ce4dc4cd5e9e5e95e3afa685cd6f32"))
    );
}

#[test]
fn an_old_template_reuses_its_replica_set_under_a_new_revision() {
    let mut world = World::new(json!({}));
    ["v2", "v1", "v2"].into_iter().for_each(|image| world.roll_to(image, true));
    assert_eq!((world.sizes(), world.annotations("revision")), (vec![0, 1], vec!["3", "4"]));
    assert_eq!(world.annotations("revision-history"), ["1", "2"]);
    assert_eq!(world.fleet["metadata"]["annotations"]["deployment.kubernetes.io/revision"], "4");
}

#[test]
fn neither_another_hash_function_nor_a_webhook_nor_both_make_another_replica_set() {
    for (rehash, mutate) in [(true, false), (false, true), (true, true)] {
        let mut world = World::new(json!({}));
        if mutate {
            world.sets[0]["spec"]["template"]["spec"]["rayVersion"] = "added".into();
        }
        if rehash {
            world.bench.controller.digest = |value| Fingerprint::of(json!([value]));
        }
        world.settle(true);
        world.edit(json!({"replicas": 2, "minReadySeconds": 5, "repair": {"policy": "None"}}));
        world.settle(true);
        assert_eq!(world.sizes(), [2], "{rehash} {mutate}");
        assert_eq!(
            (&world.sets[0]["spec"]["minReadySeconds"], &world.sets[0]["spec"]["repair"]["policy"]),
            (&json!(5), &json!("None"))
        );
    }
}

#[test]
fn a_name_that_is_taken_raises_the_collision_count() {
    let mut world = World::new(json!({}));
    world.sets[0]["metadata"]["ownerReferences"] = owned_by("other");
    world.settle(true);
    assert_eq!((world.sets.len(), &world.fleet["status"]["collisionCount"]), (2, &json!(1)));
}

#[test]
fn history_is_pruned_from_the_lowest_revision_once_the_rollout_is_complete() {
    let mut world = World::new(json!({"revisionHistoryLimit": 1}));
    world.roll_to("v2", true);
    world.roll_to("v3", false);
    assert_eq!(world.annotations("revision"), ["1", "2", "3"]);
    world.roll_to("v3", true);
    assert_eq!(world.annotations("revision"), ["2", "3"]);
}

#[test]
fn a_rollback_restores_the_template_without_the_injected_labels() {
    let mut world = World::new(json!({}));
    world.roll_to("v2", true);
    for (asked, reason) in [
        ("0", "DeploymentRollback"),
        ("1", "DeploymentRollback"),
        ("2", "DeploymentRollbackTemplateUnchanged"),
        ("two", "DeploymentRollbackRevisionNotFound"),
        ("7", "DeploymentRollbackRevisionNotFound"),
    ] {
        world.fleet["metadata"]["annotations"]["deprecated.deployment.rollback.to"] = asked.into();
        let plan = world.reconcile();
        let patch = patch_of(&plan, "f");
        assert_eq!((plan.steps[0].event.as_ref().unwrap().reason, &patch[0]["op"]), (reason, &json!("remove")));
        let restored = patch[1]["value"].to_string();
        assert_eq!(restored.contains("v1"), reason == "DeploymentRollback");
        assert!(!restored.contains("pod-template-hash") && !restored.contains("fleet-name"), "{restored}");
    }
    world.edit(json!({"replicas": 3}));
    assert_eq!(names(&world.reconcile(), "update", KIND).len(), 1, "a request that is refused would stop all scaling");
}

#[test]
fn a_paused_fleet_scales_and_does_not_roll() {
    let mut world = World::new(json!({}));
    world.edit(json!({"paused": true, "replicas": 3}));
    world.roll_to("v2", true);
    assert_eq!((world.sizes(), world.condition("Progressing")), (vec![3], "Unknown DeploymentPaused".into()));
    assert!(World::new(json!({"paused": true})).sets.is_empty());
}

#[test]
fn so_does_one_with_a_mistake_in_its_template() {
    let mut world = World::new(json!({}));
    for replicas in [3, 0, 1] {
        world.edit(
            json!({"replicas": replicas, "template": {"spec": {"headGroupSpec": {"rayStartParams": {"labels": "a"}}}}}),
        );
        world.settle(true);
        assert_eq!((world.sizes(), world.condition("Stalled")), (vec![replicas], "True InvalidSpec".into()));
    }
}

#[test]
fn a_stale_record_of_replicas_does_not_freeze_a_rollout() {
    let mut world = World::new(json!({}));
    world.sets[0]["metadata"]["annotations"]["deployment.kubernetes.io/desired-replicas"] = "5".into();
    world.roll_to("v2", true);
    assert_eq!(world.sizes(), [0, 1]);
}

#[test]
fn a_changed_selector_is_refused_and_a_relabelled_replica_set_released() {
    let mut world = World::new(json!({}));
    let name = world.sets[0]["metadata"]["name"].as_str().unwrap().to_owned();
    world.sets[0]["metadata"]["labels"]["app"] = "debug".into();
    assert_eq!(patch_of(&world.reconcile(), &name)[0]["op"], "remove");

    let labels = json!({"app": "new"});
    world.edit(json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}}));
    assert_eq!((world.reconcile().steps.len(), world.condition("Stalled")), (0, "True SelectorChanged".into()));
}

#[test]
fn a_fleet_whose_crd_drops_repair_switches_it_off_below() {
    let mut world = World::new(json!({}));
    world.edit(json!({"repair": null}));
    world.settle(true);
    assert_eq!(
        (&world.sets[0]["spec"]["repair"]["policy"], world.condition("RepairDisabled")),
        (&json!("None"), "True ForeignCRD".into())
    );
}

#[test]
fn an_engine_without_a_probe_draws_a_warning() {
    for (container, warned) in [
        (json!({"image": "vllm/vllm-openai"}), true),
        (json!({"image": "vllm/vllm-openai", "startupProbe": {}}), false),
        (json!({"image": "rayproject/ray"}), false),
    ] {
        let mut world = World::new(json!({}));
        world.edit(
            json!({"template": {"spec": {"headGroupSpec": {"template": {"spec": {"containers": [container]}}}}}}),
        );
        assert_eq!(world.reconcile().events.iter().any(|event| event.reason == "NoServingProbe"), warned);
    }
}

#[test]
fn a_recreated_fleet_makes_nothing_while_the_cache_shows_its_predecessors_replica_set() {
    let mut world = World::new(json!({}));
    world.fleet = json!({"metadata": {"name": "f", "uid": "second"}, "spec": world.fleet["spec"]});
    world.fleet["spec"]["template"] = template("v2");
    assert!(world.reconcile().steps.is_empty());
    world.sets[0]["metadata"]["ownerReferences"] = json!([]);
    assert_eq!(names(&world.reconcile(), "adopt", KIND).len(), 1);
}

#[test]
fn a_template_beyond_the_limits_costs_no_cluster_even_under_recreate() {
    let mut world = World::new(json!({"strategy": {"type": "Recreate"}}));
    let pod = template("v1")["spec"]["headGroupSpec"]["template"].take();
    let group = json!({"groupName": "g", "replicas": i32::MAX, "template": pod});
    world.edit(json!({"template": {"spec": {"workerGroupSpecs": [group]}}}));
    world.settle(true);
    assert_eq!((world.sizes(), world.condition("Stalled")), (vec![1], "True InvalidSpec".into()));
}

#[test]
fn a_replica_set_whose_share_has_no_room_yet_is_told_that_the_ceiling_has_fallen() {
    let strategy = json!({"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 1}});
    let mut world = World::new(json!({"replicas": 3, "strategy": strategy}));
    world.roll_to("v2", false);
    for (set, terminating) in world.sets.iter_mut().zip([2, 0]) {
        let status =
            json!({"replicas": 1, "readyReplicas": 1, "availableReplicas": 1, "terminatingReplicas": terminating});
        *set = merged(set.take(), json!({"spec": {"replicas": 1}, "status": status}));
    }
    world.edit(json!({"replicas": 2}));
    let patch = patch_of(&world.reconcile(), world.sets[1]["metadata"]["name"].as_str().unwrap());
    let annotations = json!({ray_api::keys::MAX_REPLICAS: "3", ray_api::keys::CURRENT_FOR: "f/3"});
    assert_eq!(patch, json!({"metadata": {"annotations": annotations}, "spec": {}}));
}
