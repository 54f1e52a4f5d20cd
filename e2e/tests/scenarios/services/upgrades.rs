//! What each kind of edit does to the clusters.

use e2e::kind::RAY_SERVICE;
use e2e::prelude::*;

use super::*;

#[test]
fn a_new_cluster_gets_the_traffic_only_once_it_runs_the_present_config_and_the_old_one_waits_its_delay() {
    let (mut s, ray) = start();
    s.apply(&service(&ray).with("/spec/rayClusterDeletionDelaySeconds", 3600));
    let old = s.until_settled(NAME);
    s.apply(
        &s.get(RAY_SERVICE, NAME)
            .with("/metadata", json!({"name": NAME}))
            .with(HEAD_IMAGE, V2)
            .with("/spec/serveConfigV2", manifest::serve_config("broken:v2")),
    );
    let new = s.until_pending(NAME);
    let stalled = s.until_service_says(NAME, UPGRADING, "application llm is DEPLOY_FAILED: ModuleNotFoundError");
    assert!(stalled.is("Ready") && selected(&s, SERVE_SERVICE) == old);
    assert!(s.until_event(&stalled, "ServeApplicationFailed").contains("ModuleNotFoundError"));
    assert_eq!(stalled.text("/status/activeServiceStatus/applicationStatuses/llm/status"), "RUNNING");

    // The old cluster gets its own config back, and never the new one.
    let head = s.get(CLUSTER, &old)["status"]["head"]["podName"].take();
    s.delete(POD, head.as_str().unwrap(), Cascade::Background);
    s.until(CLUSTER, &old, "have a new head", |it| it.is("HeadPodReady") && it["status"]["head"]["podName"] != head);
    until_sent(&ray, &old, &["app:v1"]);

    edit_serve_config(&s, "app:v2");
    assert_eq!([s.until_settled(NAME), selected(&s, SERVE_SERVICE), selected(&s, HEAD_SERVICE)], [&*new; 3]);
    s.until(CLUSTER, &old, "be retired", |it| !it.text("/metadata/annotations/rayfleet.dev~1retired-at").is_empty());
    assert_eq!(sent(&ray, &old), ["app:v1"]);

    // The time that it has waited is kept on the cluster.
    s.controller(Daemon::RayService).kill();
    s.set(CLUSTER, &old, "/metadata/annotations/rayfleet.dev~1retired-at", "2020-01-01T00:00:00Z");
    s.controller(Daemon::RayService).start();
    s.until_count(CLUSTER, 1);
}

#[test]
fn a_pending_cluster_that_is_superseded_or_reverted_goes_at_once_and_no_third_is_built() {
    let (s, ray) = start();
    s.apply(&service(&ray).with("/spec/rayClusterDeletionDelaySeconds", 3600));
    let active = s.until_settled(NAME);
    let history = s.record(&[CLUSTER]);
    ray.set_loading(true);
    edit(&s, HEAD_IMAGE, V2);
    let first = s.until_pending(NAME);
    edit(&s, HEAD_IMAGE, V3);
    assert_ne!(s.until_pending(NAME), first);
    edit(&s, HEAD_IMAGE, manifest::IMAGE);
    assert_eq!(s.until_settled(NAME), active);
    s.until_count(CLUSTER, 1);
    assert_eq!(history.ever(CLUSTER), 3);
}

#[test]
fn sizes_and_appended_groups_are_patched_in_place_and_what_the_autoscaler_set_stays() {
    let (s, ray) = start();
    let given = s.apply(&service(&ray).with("/spec/rayClusterConfig/enableInTreeAutoscaling", true));
    let cluster = s.until_settled(NAME);
    s.scale(CLUSTER, &cluster, 3);
    edit(&s, &format!("{GROUP}/replicas"), 2);
    edit(&s, &format!("{GROUP}/maxReplicas"), 7);
    edit(
        &s,
        &format!("{GROUP}/template/spec/containers/0/resources/limits"),
        json!({"cpu": "1000m", "memory": "1024Mi"}),
    );
    edit(&s, "/spec/rayClusterConfig/workerGroupSpecs/-", given.pointer(GROUP).unwrap().with("/groupName", "more"));
    assert_eq!(s.until_settled(NAME), cluster);
    let sizes: Vec<_> = s
        .only(CLUSTER)
        .items("/spec/workerGroupSpecs")
        .iter()
        .map(|it| json!([it["replicas"], it["maxReplicas"]]))
        .collect();
    assert_eq!(sizes, [json!([3, 7]), json!([1, 100])]);
}

#[test]
fn under_none_an_edit_is_reported_and_the_cluster_is_not_written_to_until_the_strategy_allows_it() {
    let (s, ray) = start();
    s.apply(&service(&ray).with("/spec/upgradeStrategy/type", "None"));
    let name = s.until_settled(NAME);
    let before = s.until_ready(CLUSTER, &name, 1);
    edit(&s, HEAD_IMAGE, V2);
    edit_serve_config(&s, "app:v2");
    s.until_service_says(NAME, UPGRADING, "is not applied");
    until_sent(&ray, &name, &["app:v1", "app:v2"]);
    s.until_settled(NAME);
    assert_eq!(s.only(CLUSTER).version(), before.version());
    edit(&s, "/spec/upgradeStrategy/type", "NewCluster");
    assert_ne!(s.until_settled(NAME), name);
}

#[test]
fn a_switch_that_was_refused_half_way_says_so_and_is_finished_after_a_crash() {
    let (mut s, ray) = start();
    s.apply(&service(&ray));
    let old = s.until_settled(NAME);
    lock(&s, SERVE_SERVICE, true);
    edit(&s, HEAD_IMAGE, V2);
    let new = s.until_pending(NAME);
    s.until_service_says(NAME, UPGRADING, "it is locked");
    assert_eq!((selected(&s, HEAD_SERVICE), selected(&s, SERVE_SERVICE)), (new.clone(), old));
    s.controller(Daemon::RayService).kill();
    lock(&s, SERVE_SERVICE, false);
    s.controller(Daemon::RayService).start();
    assert_eq!(s.until_settled(NAME), new);
    assert_eq!(sent(&ray, s.until_count(CLUSTER, 1)[0].name()), ["app:v1"]);
}

#[test]
fn a_deleted_cluster_is_replaced_and_a_stranger_with_its_labels_is_left_alone() {
    let (s, ray) = start();
    s.apply(&service(&ray));
    let first = s.get(CLUSTER, &s.until_settled(NAME));
    s.apply(&manifest::cluster("stranger", 0).with("/metadata/labels", first["metadata"]["labels"].clone()));
    ray.set_loading(true);
    s.delete(CLUSTER, first.name(), Cascade::Background);
    s.until_condition(RAY_SERVICE, NAME, UPGRADING, "Unknown NoActiveCluster");
    s.until_condition(RAY_SERVICE, NAME, "Ready", "False ZeroServeEndpoints");
    ray.set_loading(false);
    assert_eq!(s.until_settled(NAME), selected(&s, SERVE_SERVICE));
    s.delete(RAY_SERVICE, NAME, Cascade::Background);
    s.until_count(RAY_SERVICE, 0);
    assert_eq!(s.only(CLUSTER).name(), "stranger");
}
