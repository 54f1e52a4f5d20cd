//! A cluster's optional features, as far as they can be shown without Ray.

use std::fs;

use e2e::checkout;
use e2e::kind::{INGRESS, JOB, PLUGINS_GROUP, ROLE, SECRET, SERVICE_ACCOUNT, VOLCANO_GROUP};
use e2e::prelude::*;

const GROUP: &str = "/spec/workerGroupSpecs/0";

#[test]
fn the_autoscalers_account_can_scale_and_name_its_victims_and_nothing_else_goes() {
    let s = Scenario::start();
    s.apply(&manifest::cluster("ray", 3).with("/spec/enableInTreeAutoscaling", true));
    s.until_ready(CLUSTER, "ray", 3);
    let bystander = s.apply(&manifest::pod("bystander"));
    let workers = s.pods("worker");
    let patch = json!([
        {"op": "replace", "path": format!("{GROUP}/replicas"), "value": 1},
        {"op": "replace", "path": format!("{GROUP}/scaleStrategy"), "value": {"workersToDelete": [workers[1].name(), "bystander"]}},
    ]);
    let account =
        format!("--as=system:serviceaccount:{}:{}", s.namespace(), s.pods("head")[0].text("/spec/serviceAccountName"));
    s.kubectl().run(&[&account, "patch", "raycluster", "ray", "--type=json", "--patch", &patch.to_string()]);
    s.until_count(POD, 4);
    s.settle();
    assert_eq!(uids(&s.pods("worker")), uids(&[workers[0].clone(), workers[2].clone()]));
    assert!(!s.get(POD, bystander.name()).is_terminating());
    assert_eq!(s.only(CLUSTER).items(&format!("{GROUP}/scaleStrategy/workersToDelete")).len(), 2);
}

#[test]
fn an_account_that_the_template_names_is_waited_for_and_never_made() {
    let s = Scenario::start();
    let account = "an-account-with-a-name-that-is-longer-than-fifty-characters";
    let cluster = manifest::cluster("ray", 1).with("/spec/enableInTreeAutoscaling", true);
    s.apply(&cluster.with("/spec/headGroupSpec/template/spec/serviceAccountName", account));
    assert!(s.until_condition(CLUSTER, "ray", "Ready", "False AutoscalerServiceAccountNotFound").contains(account));
    let owned = [POD, SERVICE_ACCOUNT, ROLE].map(|kind| s.children(kind, &s.only(CLUSTER)).len());
    assert_eq!(owned, [0, 0, 1]);
    s.apply(&manifest::object(SERVICE_ACCOUNT, account, json!({})));
    s.until_ready(CLUSTER, "ray", 1);
    assert_eq!(s.get(kind::ROLE_BINDING, "ray")["subjects"][0]["name"], account);
}

#[test]
fn a_multi_host_replica_is_completed_under_a_quota_and_replaced_whole_when_a_host_fails() {
    let s = Scenario::start();
    s.apply(&manifest::quota("pods", 3));
    s.until(kind::QUOTA, "quota", "be in force", |quota| quota["status"]["used"].is_object());
    let history = s.record(&[POD]);
    s.apply(&manifest::cluster("ray", 2).with(&format!("{GROUP}/numOfHosts"), 3));
    s.until(CLUSTER, "ray", "meet the quota", |cluster| cluster.is("ReplicaFailure"));
    s.apply(&manifest::quota("pods", 20));
    s.until_ready(CLUSTER, "ray", 6);
    s.settle();
    assert_eq!(history.ever(POD), 7);
    assert_eq!(s.get(SERVICE, "ray-headless")["spec"]["clusterIP"], "None");

    let replica = |pod: &Value| pod.label("ray.io/worker-group-replica-name").unwrap().to_owned();
    let before = s.pods("worker");
    let (lost, kept): (Vec<_>, Vec<_>) = before.iter().cloned().partition(|pod| replica(pod) == replica(&before[0]));
    s.kubelet().rule(Pods::all().name(lost[0].name()), Behaviour::Failed);
    let after = s.until_all(POD, "lose a replica", |pods| pods.len() == 7 && uids(pods).is_disjoint(&uids(&lost)));
    assert!(lost.len() == 3 && uids(&after).is_superset(&uids(&kept)));
}

#[test]
fn the_pods_of_a_removed_group_go() {
    let s = Scenario::start();
    s.apply(&manifest::cluster("ray", 2));
    s.until_ready(CLUSTER, "ray", 2);
    s.apply(&manifest::without_workers(&manifest::cluster("ray", 2)));
    assert_eq!(s.until_count(POD, 1)[0].label("ray.io/node-type"), Some("head"));
}

#[test]
fn recreate_follows_the_spec_and_not_a_build_with_another_hash_function() {
    let mut s = Scenario::start();
    let cluster = manifest::cluster("ray", 2).with("/spec/upgradeStrategy/type", "Recreate");
    s.apply(&cluster);
    s.until_ready(CLUSTER, "ray", 2);
    let digest =
        |s: &Scenario| s.pods("head")[0]["metadata"]["annotations"]["ray.io/upgrade-strategy-recreate-hash"].clone();
    let (before, first_digest) = (uids(&s.list(POD)), digest(&s));

    s.swap(Daemon::RayCluster, s.launch(Daemon::RayCluster).with_other_hash());
    s.settle();
    assert_ne!(digest(&s), first_digest);
    assert_eq!(uids(&s.list(POD)), before);

    s.apply(&manifest::with_image(&cluster, V2));
    let pods = s.until_all(POD, "be replaced", |pods| pods.len() == 3 && uids(pods).is_disjoint(&before));
    assert!(pods.iter().all(|pod| pod.text("/spec/containers/0/image") == V2));
}

#[test]
fn services_and_the_ingress_follow_the_spec_and_keep_their_addresses() {
    let s = Scenario::start();
    let cluster = manifest::cluster("ray", 0)
        .with(
            "/metadata/annotations",
            json!({"ray.io/enable-serve-service": "true", "kubernetes.io/ingress.class": "nginx"}),
        )
        .with("/spec/headGroupSpec/serviceType", "NodePort")
        .with("/spec/headGroupSpec/enableIngress", true);
    s.apply(&cluster.with("/spec/headServiceAnnotations/old", "1"));
    s.until_ready(CLUSTER, "ray", 0);
    let before = s.get(SERVICE, "ray-head-svc");
    assert_eq!(s.get(SERVICE, "ray-serve-svc")["spec"]["ports"][0]["port"], 8000);
    assert_eq!(s.only(INGRESS)["spec"]["ingressClassName"], "nginx");

    let ports = json!([{"name": "dashboard", "containerPort": 9000}, {"name": "serve", "containerPort": 9001}]);
    s.apply(
        &cluster
            .with("/spec/headGroupSpec/template/spec/containers/0/ports", ports)
            .with("/spec/headGroupSpec/ingressOptions/host", "ray.example.com"),
    );
    let status =
        s.until(CLUSTER, "ray", "drop stale endpoints", |cluster| cluster["status"]["endpoints"]["client"].is_null());
    s.settle();
    let after = s.get(SERVICE, "ray-head-svc");
    assert_eq!(
        (&after["spec"]["clusterIP"], &after["metadata"]["annotations"]),
        (&before["spec"]["clusterIP"], &Value::Null)
    );
    assert_eq!(status.text("/status/endpoints/dashboard"), before["spec"]["ports"][1]["nodePort"].to_string());
    assert_eq!(s.get(SERVICE, "ray-serve-svc")["spec"]["ports"][0]["port"], 9001);
    let rule = s.only(INGRESS)["spec"]["rules"][0].take();
    assert_eq!(
        (rule.text("/host"), &rule["http"]["paths"][0]["backend"]["service"]["port"]["number"]),
        ("ray.example.com", &json!(9000))
    );
    assert!(!s.only(CLUSTER).is("ReplicaFailure"));
}

#[test]
fn the_empty_values_that_a_helm_template_leaves_change_nothing() {
    let s = Scenario::start();
    let port = json!({"name": "api", "port": 80, "protocol": "", "targetPort": "", "nodePort": 0});
    let head = "/spec/headGroupSpec";
    s.apply(
        &manifest::cluster("ray", 0)
            .with("/metadata/annotations/kubernetes.io~1ingress.class", "")
            .with(&format!("{head}/headService/spec"), json!({"type": "", "ports": [port]}))
            .with(&format!("{head}/enableIngress"), true)
            .with(&format!("{head}/ingressOptions"), json!({"host": "", "tls": [{"hosts": [], "secretName": ""}]})),
    );
    s.until_ready(CLUSTER, "ray", 0);
    s.settle();
    assert!(!s.audit().writes(Daemon::RayCluster).iter().any(|write| write.starts_with("patch services")));
    assert!(s.only(CLUSTER).is("Ready"));
}

#[test]
fn the_token_is_made_once() {
    let s = Scenario::start();
    s.apply(&manifest::cluster("ray", 1).with("/spec/authOptions/mode", "token"));
    s.until_ready(CLUSTER, "ray", 1);
    let secret = s.only(SECRET);
    s.scale(CLUSTER, "ray", 2);
    s.until_ready(CLUSTER, "ray", 2);
    assert_eq!(s.only(SECRET), secret);
}

fn fault_tolerant() -> (Scenario, Value) {
    let s = Scenario::start();
    let cluster = manifest::cluster("ray", 1)
        .with("/spec/gcsFaultToleranceOptions/redisAddress", "redis:6379")
        .with("/spec/enableInTreeAutoscaling", true);
    s.apply(&cluster);
    let cluster = s.until_ready(CLUSTER, "ray", 1);
    (s, cluster)
}

#[test]
fn the_cleanup_job_survives_a_foreground_deletion() {
    let (s, _) = fault_tolerant();
    s.delete(CLUSTER, "ray", Cascade::Foreground);
    s.until(CLUSTER, "ray", "outlive all that it owns", |cluster| cluster.items("/metadata/finalizers").len() == 1);
    s.until_all(
        POD,
        "be the Job's",
        |pods| matches!(pods, [pod] if pod.label("ray.io/node-type") == Some("redis-cleanup") && pod.is("Ready")),
    );
    s.until_condition(CLUSTER, "ray", "Ready", "False CleaningRedis");

    s.kubelet().rule(Pods::all(), Behaviour::Succeeded);
    for kind in [CLUSTER, JOB, POD] {
        s.until_count(kind, 0);
    }
    assert_eq!(s.audit().creates(Daemon::RayCluster, JOB).succeeded, 1);
}

#[test]
fn a_head_that_never_goes_holds_the_deletion_only_until_the_time_out() {
    let (s, cluster) = fault_tolerant();
    s.kubelet().rule(Pods::heads(), Behaviour::HoldTermination);
    s.patch(CLUSTER, "ray", &json!({"metadata": {"annotations": {"ray.io/gcs-ft-deletion-timeout": "2"}}}));
    s.delete(CLUSTER, "ray", Cascade::Background);
    s.until_count(CLUSTER, 0);
    assert!(s.until_event(&cluster, "ForceDeletedStuckCluster").contains("ray-head-"));
}

#[test]
fn a_namespace_that_is_deleted_is_not_held_up_by_a_job_that_it_would_refuse() {
    let plane = ControlPlane::private(&e2e::crds::ours());
    let s = Scenario::on(plane.clone());
    let _controller = e2e::Launch::new(Daemon::RayCluster, &plane).start();
    s.apply(&manifest::cluster("ray", 0).with("/spec/gcsFaultToleranceOptions/redisAddress", "redis:6379"));
    s.until_ready(CLUSTER, "ray", 0);
    s.delete(kind::NAMESPACE, s.namespace(), Cascade::Background);
    s.until_count(CLUSTER, 0);
}

#[test]
fn a_cluster_deleted_with_cascade_orphan_keeps_its_pods_and_keys_for_a_namesake() {
    let (s, cluster) = fault_tolerant();
    let pods = uids(&s.list(POD));
    s.kubectl().run(&["delete", "raycluster", "ray", "--cascade=orphan"]);
    let namesake = s.apply(&manifest::cluster("ray", 1).with("/spec", cluster["spec"].clone()));
    s.until_ready(CLUSTER, "ray", 1);
    assert_eq!((uids(&s.children(POD, &namesake)), s.list(JOB).len()), (pods, 0));
    assert_eq!(s.only(SERVICE).owner(), Some(namesake.uid()));
}

#[test]
fn a_pod_group_precedes_the_pods_and_follows_their_number() {
    for (scheduler, group) in [("volcano", VOLCANO_GROUP), ("scheduler-plugins", PLUGINS_GROUP)] {
        let mut s = Scenario::without_controllers();
        s.run(s.launch(Daemon::RayCluster).flag("--batch-scheduler", scheduler));
        let history = s.record(&[POD, group]);
        s.apply(&manifest::cluster("ray", 1).with("/metadata/labels/ray.io~1gang-scheduling-enabled", "true"));
        for workers in [1, 3] {
            s.scale(CLUSTER, "ray", workers);
            s.until_ready(CLUSTER, "ray", workers);
            let spec = s.only(group)["spec"].take();
            assert_eq!(
                (&spec["minMember"], spec.text("/minResources/cpu")),
                (&json!(workers + 1), &*(workers + 1).to_string())
            );
        }
        history.replay(|now| assert!(now.live(POD) == 0 || now.live(group) == 1));
    }
}

#[test]
fn a_configuration_file_sets_the_namespace_the_metrics_and_the_sidecars() {
    let mut s = Scenario::without_controllers();
    let file = checkout::scratch_path();
    let configuration = json!({
        "apiVersion": "config.ray.io/v1alpha1", "kind": "Configuration",
        "metricsAddr": "127.0.0.1:0", "probeAddr": "127.0.0.1:0", "enableLeaderElection": false, "enableMetrics": true,
        "watchNamespace": s.namespace(), "workerSidecarContainers": [{"name": "log", "image": "log"}],
    });
    fs::write(&file, configuration.to_string()).unwrap();
    s.run(s.launch(Daemon::RayCluster).flag("--config", file.to_str().unwrap()));
    fs::remove_file(file).unwrap();
    s.apply(&manifest::cluster("ray", 1));
    s.until_ready(CLUSTER, "ray", 1);
    assert_eq!(s.pods("worker")[0].text("/spec/containers/1/name"), "log");
    s.controllers()[0].until_exported("kuberay_cluster_condition_provisioned", &[("condition", "true")], Some(1.0));
}
