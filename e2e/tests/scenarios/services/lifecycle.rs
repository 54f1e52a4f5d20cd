//! One cluster: its start, its Serve config, its Services, suspension and deletion.

use e2e::kind::{RAY_SERVICE, SECRET};
use e2e::prelude::*;

use super::*;

#[test]
fn a_service_gets_its_config_before_its_workers_are_ready_and_its_services_once_that_runs() {
    let (mut s, ray) = start();
    let unready = s.kubelet().rule(Pods::workers(), Behaviour::Unready);
    ray.set_loading(true);
    s.apply(&service(&ray).with("/metadata/labels/team", "a"));
    let waiting = s.until_service_says(NAME, "Ready", "application llm is DEPLOYING");
    assert!(waiting.condition("Ready")["reason"] == "Initializing" && s.find(SERVICE, SERVE_SERVICE).is_none());

    ray.set_loading(false);
    s.kubelet().lift(unready);
    let cluster = s.until_settled(NAME);
    let ready = s.until(RAY_SERVICE, NAME, "count both pods", |service| service.count("numServeEndpoints") == 2);
    let application = &ready["status"]["activeServiceStatus"]["applicationStatuses"]["llm"];
    assert_eq!(*application, json!({"status": "RUNNING", "serveDeploymentStatuses": {"Model": {"status": "HEALTHY"}}}));
    assert_eq!([selected(&s, SERVE_SERVICE), selected(&s, HEAD_SERVICE)], [&*cluster; 2]);
    assert_eq!((sent(&ray, &cluster), s.only(CLUSTER).label("team")), (vec!["app:v1".to_owned()], Some("a")));
    s.controller(Daemon::RayService).until_exported(
        "kuberay_service_condition_ready",
        &[("condition", "true")],
        Some(1.0),
    );

    s.delete(RAY_SERVICE, NAME, Cascade::Background);
    [RAY_SERVICE, CLUSTER, SERVICE].into_iter().for_each(|kind| drop(s.until_count(kind, 0)));
}

#[test]
fn a_serve_config_is_sent_once_for_each_edit_and_again_to_a_new_head() {
    let (mut s, ray) = start();
    s.apply(&service(&ray));
    let cluster = s.until_settled(NAME);
    edit(&s, "/spec/serveConfigV2", format!("# respelt\n{}", manifest::serve_config("'app:v1'")));
    s.until_settled(NAME);
    s.controller(Daemon::RayService).crash_and_restart();
    edit_serve_config(&s, "app:v2");
    until_sent(&ray, &cluster, &["app:v1", "app:v2"]);

    s.delete(POD, s.pods("head")[0].name(), Cascade::Background);
    until_sent(&ray, &cluster, &["app:v2"]);
    s.until(RAY_SERVICE, NAME, "count the new head", |service| service.count("numServeEndpoints") == 2);
    assert_eq!(s.only(CLUSTER).name(), cluster);
}

#[test]
fn the_head_is_in_the_service_while_its_proxy_answers_and_it_is_not_excluded() {
    let (s, ray) = start();
    s.apply(&service(&ray));
    let (cluster, head) = (s.until_settled(NAME), s.pods("head").remove(0));
    let until_label = |value| s.until(POD, head.name(), "be relabelled", |it| it.label("ray.io/serve") == Some(value));
    until_label("true");
    ray.set_proxy_down(&cluster, true);
    until_label("false");
    s.until(RAY_SERVICE, NAME, "count the worker alone", |service| service.count("numServeEndpoints") == 1);
    ray.set_proxy_down(&cluster, false);
    until_label("true");
    edit(&s, "/spec/excludeHeadPodFromServeSvc", true);
    until_label("false");
}

#[test]
fn the_services_follow_the_spec_and_keep_their_addresses_and_node_ports_through_a_switch() {
    let (s, ray) = start();
    let given = json!({"metadata": {"name": "front", "annotations": {"a": "1"}}, "spec": {"type": "NodePort"}});
    s.apply(
        &service(&ray).with("/spec/serveService", given).with("/spec/rayClusterConfig/headServiceAnnotations/h", "1"),
    );
    s.until_settled(NAME);
    let before = s.get(SERVICE, "front");
    assert_eq!(s.get(SERVICE, HEAD_SERVICE).text("/metadata/annotations/h"), "1");

    let port = json!({"name": "serve", "port": 80, "targetPort": ray.serve_port()});
    let spec = json!({"type": "NodePort", "sessionAffinity": "ClientIP", "ports": [port]});
    edit(&s, "/spec/serveService", json!({"metadata": {"name": "front", "annotations": {"b": "2"}}, "spec": spec}));
    edit(&s, HEAD_IMAGE, V2);
    let cluster = s.until_settled(NAME);
    let after = s.get(SERVICE, "front");
    for kept in ["/spec/clusterIP", "/spec/ports/0/nodePort"] {
        assert!(before.pointer(kept).is_some() && after.pointer(kept) == before.pointer(kept), "{kept}");
    }
    let annotations = ["a", "b"].map(|key| after["metadata"]["annotations"][key].as_str());
    assert_eq!((annotations, after.text("/spec/sessionAffinity")), ([None, Some("2")], "ClientIP"));
    assert_eq!((after["spec"]["ports"][0]["port"].as_i64(), selected(&s, "front")), (Some(80), cluster));

    // The former name may still have clients.
    edit(&s, "/spec/serveService", json!({}));
    edit(&s, HEAD_IMAGE, V3);
    let cluster = s.until_settled(NAME);
    assert_eq!([selected(&s, "front"), selected(&s, SERVE_SERVICE)], [&*cluster; 2]);
}

#[test]
fn a_suspension_goes_to_its_end_even_if_it_is_taken_back_and_a_resumption_starts_anew() {
    let (s, ray) = start();
    s.apply(&service(&ray));
    let first = s.until_settled(NAME);
    s.set(CLUSTER, &first, "/metadata/finalizers", json!(["example.com/hold"]));
    edit(&s, "/spec/suspend", true);
    assert!(s.until_condition(RAY_SERVICE, NAME, "Suspending", "True SuspendInProgress").contains(&first));
    edit(&s, "/spec/suspend", false);
    assert!(s.until(RAY_SERVICE, NAME, "see that", Value::is_observed).is("Suspending"));
    s.set(CLUSTER, &first, "/metadata/finalizers", json!([]));
    s.until_condition(RAY_SERVICE, NAME, "Suspended", "False RayServiceResumed");
    assert_ne!(s.until_settled(NAME), first);

    edit(&s, "/spec/suspend", true);
    s.until_condition(RAY_SERVICE, NAME, "Ready", "False SuspendComplete");
    assert!(s.list(CLUSTER).is_empty() && s.find(SERVICE, SERVE_SERVICE).is_none());
}

#[test]
fn the_dashboard_gets_the_clusters_token() {
    let (s, ray) = start();
    s.apply(&manifest::object(SECRET, "token", json!({"stringData": {"auth_token": manifest::SECRET}})));
    ray.require_token(manifest::SECRET);
    s.apply(&service(&ray).with("/spec/rayClusterConfig/authOptions", json!({"mode": "token", "secretName": "token"})));
    assert_eq!(sent(&ray, &s.until_settled(NAME)), ["app:v1"]);
}
