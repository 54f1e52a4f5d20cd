//! What an edit, or a change of operator, does to the clusters.

use ray_api::service::{KUBERAY_HASH_ANNOTATIONS, NEVER_SERVED, RECORDED_CLUSTER_CONFIG, RECORDED_SERVE_CONFIG};
use reconcile_kit::Response;
use reconcile_kit::testing::{condition, merged, patch_of};
use serde_json::{Value, json};

use super::{NEW, OLD, World, config};

fn with_group(edit: Value) -> Value {
    json!({"workerGroupSpecs": [merged(config("v1")["workerGroupSpecs"][0].clone(), edit)]})
}

#[test]
fn only_an_edit_that_a_cluster_cannot_take_brings_a_new_one() {
    let respelt = config("v1").to_string().replace("0.5", "500m").replace(r#""spec""#, r#""metadata":{},"spec""#);
    let group = |name| merged(config("v1")["workerGroupSpecs"][0].clone(), json!({"groupName": name}));
    for (edit, pending, changes_spec, drops_hash) in [
        (serde_json::from_str(&respelt).unwrap(), "", false, true),
        (with_group(json!({"template": {"spec": {"tolerations": [{"key": "a"}]}}})), "", false, false),
        (with_group(json!({"maxReplicas": 9})), "", true, false),
        (with_group(json!({"replicas": 3})), "", true, false),
        (json!({"suspend": true}), "", true, false),
        (json!({"workerGroupSpecs": [group("w"), group("x")]}), "", true, true),
        (json!({"workerGroupSpecs": [group("x"), group("w")]}), "*", false, false),
        (json!({"workerGroupSpecs": []}), "*", false, false),
        (config("v2"), "*", false, false),
    ] {
        let mut world = World::new();
        world.edit(json!({"rayClusterConfig": edit}));
        let patch = patch_of(&world.plan(), OLD);
        assert_eq!(world.roles(), [OLD, pending], "{edit}");
        assert_eq!(patch["spec"].as_object().is_some_and(|spec| !spec.is_empty()), changes_spec, "{edit}");
        assert_eq!(patch["metadata"]["annotations"].get(KUBERAY_HASH_ANNOTATIONS[0]).is_some(), drops_hash, "{edit}");
        let is_observed = world.status()["observedGeneration"] == 2;
        assert_eq!(is_observed, pending == "*", "an edit is observed with its new name, or after its patch: {edit}");
    }
}

#[test]
fn with_no_edit_a_cluster_is_only_recorded_whatever_it_looks_like() {
    for record in [Value::Null, config("v0").to_string().into()] {
        let mut world = World::new();
        world.add_cluster(
            OLD,
            &config("mutated"),
            json!({"metadata": {"annotations": {RECORDED_CLUSTER_CONFIG: record}}}),
        );
        let expected = json!({"metadata": {"annotations": {RECORDED_CLUSTER_CONFIG: config("v1").to_string()}}});
        assert_eq!((patch_of(&world.plan(), OLD), world.roles()), (expected, [OLD.into(), String::new()]));
    }
}

#[test]
fn an_edit_during_an_upgrade_keeps_drops_or_replaces_the_pending_cluster() {
    for (image, pending) in [("v2", NEW), ("v1", ""), ("v3", "*")] {
        let mut world = World::upgrading();
        world.edit(json!({"rayClusterConfig": config(image), "serveConfigV2": "applications: [{import_path: b}]"}));
        assert_eq!(world.roles(), [OLD, pending], "{image}");
        assert!(world.puts.take().iter().all(|(pod, _)| pod.starts_with(NEW) && image == "v2"), "{image}");
    }
}

#[test]
fn a_change_of_suspend_reaches_both_clusters_even_with_a_refused_spec_and_is_not_imposed_again() {
    let mut world = World::upgrading();
    world.edit(json!({"rayClusterConfig": {"suspend": true}, "serveConfigV2": ""}));
    let plan = world.plan();
    assert_eq!([OLD, NEW].map(|name| patch_of(&plan, name)["spec"].take()), [0; 2].map(|_| json!({"suspend": true})));
    assert_eq!(condition(&world.status(), "InvalidSpec"), "True ValidationFailed");

    // A queue has since released the active one.
    world.add_cluster(OLD, &merged(config("v1"), json!({"suspend": true})), json!({"spec": {"suspend": false}}));
    assert!(patch_of(&world.plan(), OLD).is_null());
}

#[test]
fn a_cluster_that_kueue_admits_gets_the_tolerations_of_its_flavor() {
    let mut world = World::new();
    world.add_cluster(OLD, &merged(config("v1"), json!({"suspend": true})), json!({}));
    world.edit(
        json!({"rayClusterConfig": with_group(json!({"template": {"spec": {"tolerations": [{"key": "gpu"}]}}}))}),
    );
    let spec = patch_of(&world.plan(), OLD)["spec"].take();
    assert_eq!(spec["suspend"], false);
    assert_eq!(spec["workerGroupSpecs"][0]["template"]["spec"]["tolerations"], json!([{"key": "gpu"}]));
}

#[test]
fn a_reverted_removal_of_a_group_drops_the_pending_cluster() {
    let mut world = World::upgrading();
    world.add_cluster(NEW, &merged(config("v1"), json!({"workerGroupSpecs": []})), json!({}));
    world.edit(json!({"rayClusterConfig": config("v1")}));
    assert_eq!(world.roles(), [OLD, ""]);
}

#[test]
fn under_none_only_a_cluster_that_has_never_left_its_queue_is_replaced() {
    for (suspend, pending) in [(true, "*"), (false, NEW)] {
        let mut world = World::upgrading();
        let mark = json!({"metadata": {"annotations": {NEVER_SERVED: "true"}}});
        world.add_cluster(NEW, &merged(config("v2"), json!({"suspend": suspend})), mark);
        world.edit(json!({"rayClusterConfig": config("admitted"), "upgradeStrategy": {"type": "None"}}));
        assert_eq!(world.roles(), [OLD, pending]);
    }
}

#[test]
fn a_rejection_is_remembered_while_the_last_good_config_is_on_its_way() {
    let mut world = World::new();
    let recorded = json!({RECORDED_SERVE_CONFIG: r#"{"applications":[{"import_path":"a"}]}"#});
    world.add_cluster(OLD, &config("v1"), json!({"metadata": {"annotations": recorded}}));
    world.old_listing = json!({"applications": {}});
    world.edit(json!({"serveConfigV2": "applications: [{import_path: bad}]"}));
    let mut sent = Vec::new();
    let plan = world.bench.plan_with_calls("s", |call| {
        if call.body.is_empty() {
            return world.answer(call);
        }
        let is_bad = call.body.contains("bad");
        sent.push(if is_bad { "bad" } else { "good" });
        is_bad.then(|| Ok(Response { status: 400, body: "no such module".into() }))
    });
    assert_eq!(sent, ["bad", "good"]);
    assert!(plan.unwrap().notices.iter().any(|notice| notice.reason == "FailedToUpdateServeApplications"));
}
