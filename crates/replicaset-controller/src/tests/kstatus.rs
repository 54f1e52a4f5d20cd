//! `Reconciling` and `Stalled`.

use super::*;

#[test]
fn a_replica_set_is_reconciling_until_it_has_exactly_its_available_clusters() {
    for (spec, clusters, expected) in [
        (json!({"replicas": 0}), 0, ""),
        (json!({"replicas": 2}), 2, ""),
        (json!({"replicas": 2}), 1, "1 of 2 clusters are ready"),
        (json!({"replicas": 1, "minReadySeconds": 60}), 1, "0 of 1 clusters are available"),
        (json!({"replicas": 1}), 2, "scaling down from 2 clusters to 1"),
    ] {
        let mut world = World::new(spec.clone());
        for name in &["s-a", "s-b"][..clusters] {
            world.add(name, json!({}));
        }
        world.reconcile();
        let state = if expected.is_empty() { "" } else { "True InProgress" };
        assert_eq!([world.condition("Reconciling"), world.message("Reconciling")], [state, expected], "{spec}");
        assert_eq!(world.condition("Stalled"), "", "{spec}");
    }
}

#[test]
fn an_invalid_replica_set_is_stalled_until_it_is_corrected() {
    let mut world = World::new(json!({"selector": {"matchLabels": {"app": "other"}}}));
    world.reconcile();
    assert_eq!(["Stalled", "Reconciling"].map(|kind| world.condition(kind)), ["True InvalidSpec", ""]);
    assert_eq!(world.message("Stalled"), world.message("InvalidSpec"));

    world.set["spec"]["selector"]["matchLabels"]["app"] = "llm".into();
    world.reconcile();
    assert_eq!(["Stalled", "Reconciling"].map(|kind| world.condition(kind)), ["", "True InProgress"]);
}
