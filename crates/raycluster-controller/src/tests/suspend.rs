use reconcile_kit::Action;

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
