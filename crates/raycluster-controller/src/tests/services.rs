use super::*;

/// Stores the head Service that a reconcile creates, as the API server would and then with `patch`.
fn with_service(spec: Value, patch: Value) -> World {
    let mut world = World::new(spec);
    let plan = world.reconcile();
    let new = created(&plan, "Service")[0];
    let mut spec = merged(json!({"type": "ClusterIP"}), new.fields["spec"].clone());
    let exposed = spec["type"] != "ClusterIP";
    for (number, port) in spec["ports"].as_array_mut().unwrap().iter_mut().enumerate() {
        let stored =
            json!({"protocol": "TCP", "targetPort": port["port"], "nodePort": exposed.then_some(30000 + number)});
        *port = merged(stored, port.take());
    }
    let metadata = json!({"name": new.name, "labels": new.labels, "annotations": new.annotations, "ownerReferences": owned_by("c")});
    world.bench.put::<HeadService>(merged(json!({"metadata": metadata, "spec": spec}), patch)).unwrap();
    world
}

fn head_ports(ports: Value) -> Value {
    json!({"headGroupSpec": {"template": {"spec": {"containers": [{"name": "ray", "ports": ports}]}}}})
}

#[test]
fn a_service_that_is_as_asked_is_not_written_whatever_others_have_added() {
    let added = json!({"metadata": {"annotations": {"cloud/id": "1"}}, "spec": {"type": "LoadBalancer"}});
    assert_eq!(patch_of(&with_service(json!({}), added).reconcile(), "c-head-svc"), Value::Null);
}

#[test]
fn new_ports_arrive_and_the_others_keep_their_node_ports() {
    let mut world = with_service(json!({"headGroupSpec": {"serviceType": "NodePort"}}), json!({}));
    world.edit(json!({"spec": head_ports(json!([{"name": "api", "containerPort": 1}, {"name": "dashboard", "containerPort": 2}]))}));
    let patch = patch_of(&world.reconcile(), "c-head-svc");
    let ports: Vec<_> =
        patch["spec"]["ports"].as_array().unwrap().iter().map(|port| json!([port["port"], port["nodePort"]])).collect();
    assert_eq!(json!(ports), json!([[1, null], [2, 30001], [8080, 30003]]));
}

#[test]
fn an_annotation_goes_when_the_spec_drops_it() {
    let mut world = with_service(
        json!({"headServiceAnnotations": {"a": "1"}}),
        json!({"metadata": {"annotations": {"theirs": "1"}}}),
    );
    world.edit(json!({"spec": {"headServiceAnnotations": null}}));
    let patch = patch_of(&world.reconcile(), "c-head-svc");
    assert_eq!(patch["metadata"]["annotations"], json!({"a": null, "rayfleet.dev/copied-annotations": null}));
}

#[test]
fn the_users_ports_win_over_generated_ones_with_their_name_or_number() {
    let own = json!({"spec": {"ports": [{"name": "dashboard", "port": 80}, {"name": "prometheus", "port": 8080}]}});
    let plan = World::new(json!({"headGroupSpec": {"headService": own}})).reconcile();
    let ports =
        created(&plan, "Service")[0].fields["spec"]["ports"].as_array().unwrap().iter().map(|port| &port["name"]);
    assert_eq!(ports.collect::<Vec<_>>(), ["dashboard", "prometheus", "client", "gcs-server", "serve"]);
}

#[test]
fn what_cannot_be_done_is_said_and_blocks_no_pod() {
    let serve = json!({"metadata": {"annotations": {"ray.io/enable-serve-service": "true"}}});
    for (edit, reason) in [
        (merged(serve, json!({"spec": head_ports(json!([{"name": "gcs", "containerPort": 6379}]))})), "NoServePort"),
        (json!({"spec": {"headGroupSpec": {"serviceType": "LoadBalancer"}}}), "ServiceTypeImmutable"),
        (json!({"spec": {"authOptions": {}}}), "AuthModeNotSet"),
        (json!({"spec": {"headGroupSpec": {"headService": {"metadata": {"name": "new"}}}}}), "ServiceNameImmutable"),
        (json!({"spec": {"enableInTreeAutoscaling": true}}), "RoleNotOwned"),
    ] {
        let mut world = with_service(json!({}), json!({}));
        world.edit(edit);
        assert_eq!((world.pod_changes().0, world.condition("SettingIgnored")), (1, format!("True {reason}")));
    }
}

#[test]
fn no_pod_is_made_while_another_owners_service_has_the_name() {
    let mut world = with_service(json!({}), json!({"metadata": {"ownerReferences": owned_by("other")}}));
    assert_eq!((world.reconcile().steps.len(), world.condition("Ready")), (0, "False NameTaken".into()));
}

#[test]
fn what_is_still_exposed_after_an_edit_is_said() {
    let mut world = with_service(json!({}), json!({"spec": {"type": "LoadBalancer"}}));
    world.reconcile();
    assert_eq!(world.condition("SettingIgnored"), "True ServiceStillExposed");

    let mut world = World::of_group(json!({}));
    world.edit(json!({"spec": {"rayVersion": "2.58", "authOptions": {"mode": "token"}}}));
    world.reconcile();
    assert_eq!(world.condition("SettingIgnored"), "True AuthNotInEffect");
}

fn with_model_probe(head: Value) -> Value {
    let probed = json!({"spec": {"containers": [{"name": "ray", "readinessProbe": {"httpGet": {"port": 8000}}}]}});
    json!({"headGroupSpec": merged(json!({"template": probed}), head), "workerGroupSpecs": [group(json!({}))]})
}

#[test]
fn a_head_that_may_wait_for_its_workers_is_published_while_unready_unless_the_spec_forbids_it() {
    let forbidden = json!({"headService": {"spec": {"publishNotReadyAddresses": false}}});
    let rays_probes = json!({"serviceType": "NodePort", "template": template()});
    for (head, expected, warnings) in [
        (json!({"serviceType": "NodePort"}), json!(true), vec![]),
        (json!({"serviceType": "LoadBalancer"}), json!(true), vec![]),
        (json!({"headService": {"metadata": {"name": "front"}}}), json!(true), vec![]),
        (forbidden, json!(false), vec!["UnreadyHeadNotPublished"]),
        (rays_probes, Value::Null, vec![]),
    ] {
        let plan = World::new(with_model_probe(head.clone())).reconcile();
        assert_eq!(created(&plan, "Service")[0].fields["spec"]["publishNotReadyAddresses"], expected, "{head}");
        assert_eq!(plan.events.iter().map(|event| event.reason).collect::<Vec<_>>(), warnings, "{head}");
    }
}

#[test]
fn an_existing_service_that_keeps_the_workers_out_is_mended() {
    let spec = with_model_probe(json!({"serviceType": "NodePort"}));
    let mut world = with_service(spec, json!({"spec": {"publishNotReadyAddresses": null}}));
    assert_eq!(patch_of(&world.reconcile(), "c-head-svc")["spec"], json!({"publishNotReadyAddresses": true}));
}
