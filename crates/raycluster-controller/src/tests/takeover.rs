use super::*;

/// As KubeRay leaves it.
fn taken_over(group: Value) -> World {
    let mut world = World::of_group(group);
    world.cluster["status"] =
        json!({"observedGeneration": 1, "lastUpdateTime": "1970-01-01T00:00:01Z", "state": "ready"});
    world
}

#[test]
fn a_removed_groups_pods_from_before_a_takeover_stay_until_the_spec_changes() {
    let mut world = taken_over(json!({"groupName": "other"}));
    world.worker("theirs", from_kuberay());
    world.worker("ours-from-before", json!({}));
    for _ in 0..2 {
        assert_eq!(world.pod_changes(), changes(0, &[]));
        assert_eq!(world.condition("TakenOver"), "True PodsSpared");
    }
    world.edit(json!({"spec": {"rayVersion": "2.58"}}));
    assert_eq!(world.pod_changes(), changes(0, &["ours-from-before", "theirs"]));
    assert_eq!(world.condition("TakenOver"), "");
}

#[test]
fn so_do_a_second_head_and_duplicates_in_a_multi_host_group() {
    let mut world = taken_over(json!({"replicas": 1, "numOfHosts": 2}));
    world.head("second", merged(from_kuberay(), json!({"metadata": {"creationTimestamp": "1970-01-01T00:01:00Z"}})));
    for name in ["a", "b"] {
        world.worker(name, from_kuberay());
        let named = json!({"metadata": {"labels": {"ray.io/worker-group-replica-name": "g-x"}}});
        world.worker(&format!("{name}-named"), merged(from_kuberay(), named));
    }
    assert_eq!(world.pod_changes(), changes(0, &[]));
    world.edit(json!({"spec": {"rayVersion": "2.58"}}));
    assert_eq!(world.pod_changes(), changes(0, &["a", "b", "second"]));
}

fn recreating() -> World {
    let mut world = World::of_group(json!({"replicas": 1}));
    world.edit(json!({"spec": {"upgradeStrategy": {"type": "Recreate"}}}));
    world.worker("w", json!({}));
    let theirs = json!({"ray.io/upgrade-strategy-recreate-hash": "ABC", "ray.io/kuberay-version": "v1.7.0"});
    world.head("head", json!({"metadata": {"annotations": theirs}}));
    let plan = world.reconcile();
    assert_eq!(names(&plan, "delete", "Pod"), NONE, "another hasher's digest is replaced, and not compared");
    world.head("head", patch_of(&plan, "head"));
    world
}

#[test]
fn recreate_ignores_scaling_and_admission_and_acts_on_anything_else() {
    let with_pod = |spec| json!({"replicas": 1, "template": merged(template(), json!({"spec": spec}))});
    for (fields, expected) in [
        (
            json!({"replicas": 2, "minReplicas": 1, "maxReplicas": 5, "scaleStrategy": {"workersToDelete": ["x"]}}),
            changes(1, &[]),
        ),
        (json!({"suspend": true}), changes(0, &["w"])),
        (
            with_pod(json!({"tolerations": [{}], "schedulingGates": [{"name": "kueue"}], "hostNetwork": false})),
            changes(0, &[]),
        ),
        (with_pod(json!({"hostNetwork": true})), changes(0, &["head", "w"])),
    ] {
        let mut world = recreating();
        world.edit(json!({"spec": {"workerGroupSpecs": [group(fields.clone())]}}));
        assert_eq!(world.pod_changes(), expected, "{fields}");
    }
}

/// Heads carry this digest. If it must change, so must the name that `hasher` gives.
#[test]
fn the_digest_of_a_spec_is_pinned() {
    let plan = World::new(json!({"workerGroupSpecs": [group(json!({}))]})).reconcile();
    assert_eq!(
        created(&plan, "Pod")[0].annotations["ray.io/upgrade-strategy-recreate-hash"],
        "1b95fba105f3f95e8d2a49f56f7c1b12"
    );
}

#[test]
fn orphans_are_adopted_before_anything_is_created() {
    let mut world = World::new(json!({}));
    world.head("head", json!({"metadata": {"ownerReferences": []}}));
    let plan = world.reconcile();
    assert_eq!((names(&plan, "adopt", "Pod"), created(&plan, "Pod").len()), (vec!["head".to_owned()], 0));
}
