//! The Service in front of a cluster's head.

use e2e::prelude::*;

fn service_and_head(cluster: &Value) -> (Value, Value) {
    let mut s = Scenario::without_controllers();
    s.run(s.launch(Daemon::RayCluster));
    s.apply(cluster);
    s.until_ready(CLUSTER, cluster.name(), 0);
    (s.only(SERVICE), s.only(POD))
}

fn ports(service: &Value) -> Vec<(&str, i64)> {
    service.items("/spec/ports").iter().map(|port| (port.text("/name"), port["port"].as_i64().unwrap())).collect()
}

#[test]
fn by_default_it_is_headless_and_publishes_rays_ports_before_the_head_is_ready() {
    let (service, _) = service_and_head(&manifest::cluster("ray", 0));
    assert_eq!((service.name(), service.text("/spec/clusterIP")), ("ray-head-svc", "None"));
    assert_eq!(service["spec"]["publishNotReadyAddresses"], true);
    assert_eq!(
        ports(&service),
        [("client", 10001), ("dashboard", 8265), ("gcs-server", 6379), ("metrics", 8080), ("serve", 8000)]
    );
}

#[test]
fn it_selects_the_head_even_when_the_template_overrides_a_label() {
    let labels = json!({"app.kubernetes.io/name": "mine", "app.kubernetes.io/created-by": "me"});
    let (service, head) =
        service_and_head(&manifest::cluster("ray", 0).with("/spec/headGroupSpec/template/metadata/labels", labels));
    let selector = &service["spec"]["selector"];
    assert_eq!((selector.text("/ray.io~1cluster"), selector.text("/ray.io~1node-type")), ("ray", "head"));
    for (key, value) in selector.as_object().unwrap() {
        assert_eq!(head.label(key), value.as_str(), "{key}");
    }
}

#[test]
fn the_heads_own_ports_the_service_type_and_the_annotations_are_used() {
    let declared = json!([{"name": "gcs", "containerPort": 6379}, {"containerPort": 9000}]);
    let (service, _) = service_and_head(
        &manifest::cluster("ray", 0)
            .with("/spec/headGroupSpec/template/spec/containers/0/ports", declared)
            .with("/spec/headGroupSpec/serviceType", "NodePort")
            .with("/spec/headServiceAnnotations/note", "kept"),
    );
    assert_eq!(ports(&service), [("9000-port", 9000), ("gcs", 6379), ("metrics", 8080)]);
    assert_eq!((service.text("/spec/type"), service.text("/metadata/annotations/note")), ("NodePort", "kept"));
}

#[test]
fn a_service_that_the_user_describes_keeps_its_name_and_gets_an_address() {
    let own = json!({"metadata": {"name": "front", "labels": {"team": "search"}}});
    let (service, _) = service_and_head(&manifest::cluster("ray", 0).with("/spec/headGroupSpec/headService", own));
    assert_eq!((service.name(), service.label("team")), ("front", Some("search")));
    assert_ne!(service.text("/spec/clusterIP"), "None");
}
