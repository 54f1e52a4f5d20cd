//! When the traffic moves, and when the old cluster goes.

use ray_api::service::{NEVER_SERVED, RECORDED_SERVE_CONFIG, RETIRED_AT};
use reconcile_kit::testing::{at, condition, names, owned_by, patch_of};
use serde_json::json;

use super::{NEW, OLD, World, config, listing};
use crate::model::{Pod, Service};

fn switches(world: &World) -> bool {
    patch_of(&world.plan(), "s-serve-svc")["spec"]["selector"]["ray.io/cluster"] == NEW
}

#[test]
fn the_traffic_moves_only_to_a_cluster_that_runs_the_present_config_and_has_an_endpoint() {
    assert!(switches(&World::upgrading()));
    let changes: [fn(&mut World); 7] = [
        |world| world.new_listing = listing("a", "DEPLOYING"),
        |world| world.new_listing = listing("former", "RUNNING"),
        |world| world.new_listing = json!({"applications": {}}),
        |world| world.edit(json!({"serveConfigV2": "applications: [{import_path: a}, {name: b, import_path: b}]"})),
        |world| world.edit(json!({"upgradeStrategy": {"type": "Unknown"}})),
        |world| world.add_cluster(NEW, &config("v2"), json!({"status": null})),
        |world| world.bench.remove::<Pod>("s-new-head"),
    ];
    for (number, change) in changes.into_iter().enumerate() {
        let mut world = World::upgrading();
        change(&mut world);
        assert!(!switches(&world), "change {number}");
        assert_eq!(condition(&world.status(), "Ready"), "True NonZeroServeEndpoints", "change {number}");
    }
}

#[test]
fn a_cluster_loses_its_mark_before_it_gets_traffic_and_is_promoted_after() {
    let mut world = World::upgrading();
    world.mark_never_served();
    assert!(!switches(&world) && patch_of(&world.plan(), NEW)["metadata"]["annotations"].get(NEVER_SERVED).is_some());
    assert_eq!(world.roles(), [OLD, NEW]);

    // Even if it has been reverted since, and Ray is not well.
    world.select(NEW);
    world.new_listing = json!({});
    world.edit(json!({"rayClusterConfig": config("v1")}));
    assert_eq!(world.roles(), [NEW, "*"]);
}

#[test]
fn the_old_cluster_keeps_its_own_config_and_gets_it_back_after_a_loss() {
    let mut world = World::upgrading();
    let recorded = json!({"applications": [{"import_path": "recorded"}]});
    world.add_cluster(
        OLD,
        &config("v1"),
        json!({"metadata": {"annotations": {RECORDED_SERVE_CONFIG: recorded.to_string()}}}),
    );
    for (shown, expected) in [(listing("other", "RUNNING"), vec![]), (json!({"applications": {}}), vec![recorded])] {
        world.old_listing = shown;
        world.plan();
        assert_eq!(Vec::from_iter(world.puts.take().into_iter().map(|(_, body)| body)), expected);
    }
}

#[test]
fn a_cluster_that_is_not_named_waits_its_delay_unless_it_never_served_and_stays_while_it_is_selected() {
    for (annotations, selected, is_deleted) in [
        (json!({}), OLD, false),
        (json!({RETIRED_AT: at(939)}), OLD, false),
        (json!({RETIRED_AT: at(938)}), OLD, true),
        (json!({RETIRED_AT: at(0)}), NEW, false),
        (json!({NEVER_SERVED: "true"}), OLD, true),
    ] {
        let mut world = World::new();
        world.add_cluster(NEW, &config("v2"), json!({"metadata": {"annotations": annotations}}));
        world.select(selected);
        assert_eq!(names(&world.plan(), "delete", "RayCluster") == [NEW], is_deleted, "{annotations}");
    }
}

#[test]
fn a_time_out_that_passed_while_the_controller_was_down_spares_a_cluster_that_serves() {
    for (status, is_name_taken, reason) in [
        ("RUNNING", false, "Initializing"),
        ("DEPLOYING", false, "InitializingTimeout"),
        ("RUNNING", true, "InitializingTimeout"),
    ] {
        let mut world = World::upgrading();
        let ready = json!({"type": "Ready", "status": "False", "reason": "Initializing", "message": "", "lastTransitionTime": at(0)});
        let metadata = json!({"annotations": {"ray.io/initializing-timeout": "10m"}});
        world.set(json!({"metadata": metadata, "status": {"activeServiceStatus": null, "conditions": [ready]}}));
        world.select("none");
        if is_name_taken {
            let recorded = json!({RECORDED_SERVE_CONFIG: r#"{"applications": [{"import_path": "a"}]}"#});
            world.add_cluster(NEW, &config("v2"), json!({"metadata": {"annotations": recorded}}));
            for name in ["s-serve-svc", "s-head-svc"] {
                world.bench.put::<Service>(json!({"metadata": {"name": name}})).unwrap();
            }
        }
        world.new_listing = listing("a", status);
        assert_eq!(condition(&world.status(), "Ready"), format!("False {reason}"));
    }
}

#[test]
fn an_application_that_fails_and_a_pod_in_trouble_get_a_warning() {
    for (status, expected) in [("DEPLOYING", 0), ("DEPLOY_FAILED", 1), ("UNHEALTHY", 1)] {
        let mut world = World::new();
        world.old_listing = listing("a", status);
        let warnings =
            |world: &World| world.plan().events.iter().filter(|it| it.reason == "ServeApplicationFailed").count();
        assert_eq!(warnings(&world), expected, "{status}");
        world.set(json!({"status": world.status()}));
        assert_eq!(warnings(&world), 0, "once is enough");
    }
    for (reason, expected) in [("ContainerCreating", false), ("ErrImagePull", true)] {
        let mut world = World::upgrading();
        let metadata = json!({"name": "s-new-head", "labels": {"ray.io/cluster": NEW, "ray.io/node-type": "head"}, "ownerReferences": owned_by(NEW)});
        let status = json!({"containerStatuses": [{"name": "ray", "state": {"waiting": {"reason": reason}}}]});
        world.bench.put::<Pod>(json!({"metadata": metadata, "spec": {}, "status": status})).unwrap();
        assert_eq!(world.plan().notices.iter().any(|it| it.reason == "RayClusterUnready"), expected, "{reason}");
    }
}
