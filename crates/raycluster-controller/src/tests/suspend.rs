use reconcile_kit::Action;
use reconcile_kit::testing::at;

use super::*;

fn running() -> World {
    let mut world = World::of_group(json!({"replicas": 1}));
    world.worker("w", json!({}));
    world.reconcile();
    assert_eq!(world.cluster["status"]["state"], "ready");
    world.edit(json!({"spec": {"suspend": true}}));
    world
}

#[test]
fn suspension_is_stored_before_any_pod_goes_and_then_runs_to_its_end() {
    let mut world = running();
    assert_eq!(world.pod_changes(), changes(0, &[]));
    assert_eq!(world.condition("RayClusterSuspending"), "True RayClusterSuspending");

    world.edit(json!({"spec": {"suspend": null}}));
    assert!(world.reconcile().actions().any(|action| matches!(action, Action::DeleteAll(pods) if pods.len() == 2)));
    world.bench.remove::<Pod>("head");
    assert_eq!(world.pod_changes(), changes(0, &["w"]));

    world.bench.remove::<Pod>("w");
    assert_eq!(world.pod_changes(), changes(0, &[]));
    assert_eq!(world.condition("RayClusterProvisioned"), "False RayClusterPodsProvisioning");
    assert_eq!(world.cluster["status"]["state"], "suspended");
    assert_eq!(world.pod_changes(), changes(2, &[]));
    assert_eq!(world.condition("RayClusterSuspended"), "False RayClusterSuspended");
}

#[test]
fn a_stranger_with_the_label_rules_out_the_collection_delete() {
    let mut world = running();
    world.worker("stranger", json!({"metadata": {"ownerReferences": owned_by("other")}}));
    world.reconcile();
    let plan = world.reconcile();
    assert!(!plan.actions().any(|action| matches!(action, Action::DeleteAll(_))));
    assert_eq!(names(&plan, "delete", "Pod"), ["w", "head"]);
}

#[test]
fn without_conditions_suspension_is_immediate() {
    let mut world = running();
    world.bench.controller.settings.gates.conditions = false;
    assert_eq!(world.pod_changes(), changes(0, &["head", "w"]));
    assert!(world.cluster["status"]["conditions"].is_null());
}

#[test]
fn the_pods_stay_until_the_head_has_left_traffic_and_for_ten_seconds_at_most() {
    for leaves in [true, false] {
        let mut world = running();
        world.head("head", json!({"metadata": {"annotations": {"rayfleet.dev/in-traffic": "true"}}}));
        world.reconcile();
        assert_eq!((world.pod_changes(), world.reconcile().wake), (changes(0, &[]), Some(at(1010))));
        if leaves {
            world.head("head", json!({}));
        } else {
            world.bench.now = at(1010);
        }
        assert_eq!(world.pod_changes(), changes(0, &["head", "w"]));
    }
}

#[test]
fn a_spec_that_is_invalid_or_unreadable_is_suspended_all_the_same() {
    for mistake in [json!({"tlsOptions": {"enabled": true}}), json!({"enableInTreeAutoscaling": "perhaps"})] {
        let mut world = running();
        world.edit(json!({"spec": mistake}));
        world.reconcile();
        assert_eq!(world.pod_changes(), changes(0, &["head", "w"]));
        ["head", "w"].into_iter().for_each(|pod| world.bench.remove::<Pod>(pod));
        world.reconcile();
        assert_eq!(world.cluster["status"]["state"], "suspended");

        world.edit(json!({"spec": {"suspend": false}}));
        assert_eq!([world.pod_changes(), world.pod_changes()], [changes(0, &[]), changes(0, &[])]);
        assert!(world.condition("InvalidSpec").starts_with("True"));
    }
}
