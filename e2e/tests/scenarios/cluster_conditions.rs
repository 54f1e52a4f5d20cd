//! A cluster says why it is not up.

use e2e::prelude::*;
use e2e::{Launch, crds};

fn faults() -> [(Behaviour, &'static str, &'static str); 4] {
    [
        (Behaviour::Unschedulable("0/3 nodes have a free GPU".into()), "Unschedulable", "free GPU"),
        (Behaviour::ImagePullBackOff, "ImagePullBackOff", manifest::IMAGE),
        (Behaviour::CrashLoopBackOff, "CrashLoopBackOff", "exited with code 1"),
        (Behaviour::OomKilled, "OOMKilled", "exited with code 137"),
    ]
}

#[test]
fn each_fault_of_a_head_or_a_worker_shows_with_its_message_and_in_kubectl_get() {
    let s = Scenario::start();
    for (node_type, condition) in [("head", "HeadPodReady"), ("worker", "WorkersReady")] {
        for (behaviour, reason, detail) in faults() {
            let name = format!("{node_type}-{}", reason.to_lowercase());
            let pods = Pods::all().label("ray.io/cluster", &name).label("ray.io/node-type", node_type);
            let rule = s.kubelet().rule(pods, behaviour);
            s.apply(&manifest::cluster(&name, 1));
            let message = s.until_condition(CLUSTER, &name, condition, &format!("False {reason}"));
            assert!(message.contains(detail) && message.contains(&format!("pod {name}-")), "{message}");
            assert_eq!(message.contains("group small"), node_type == "worker", "{message}");
            assert!(s.kubectl().run(&["get", "raycluster", &name]).trim_end().ends_with(reason));
            s.kubelet().lift(rule);
            assert!(s.until_ready(CLUSTER, &name, 1).is(condition));
        }
    }
}

#[test]
fn a_missing_head_and_one_with_no_conditions_have_reasons_too() {
    let s = Scenario::start();
    // The simulated kubelet leaves a pod that is bound elsewhere as it is.
    s.apply(&manifest::cluster("silent", 0).with("/spec/headGroupSpec/template/spec/nodeName", "elsewhere"));
    s.until_condition(CLUSTER, "silent", "HeadPodReady", "False Unknown");
    s.apply(&manifest::cluster("absent", 0).with("/spec/suspend", true));
    s.until_condition(CLUSTER, "absent", "HeadPodReady", "False HeadPodNotFound");
}

#[test]
fn an_invalid_or_unsupported_edit_is_refused_by_name_and_the_pods_stay() {
    let s = Scenario::start();
    let cluster = manifest::cluster("ray", 2);
    s.apply(&cluster);
    s.until_ready(CLUSTER, "ray", 2);
    let before = s.all_uids();
    let shrunk = cluster.with("/spec/workerGroupSpecs/0/replicas", 0);
    for (pointer, value, reason, named) in [
        (
            "/spec/workerGroupSpecs/0/minReplicas",
            json!(101),
            "InvalidRayClusterSpec",
            "spec.workerGroupSpecs[0].minReplicas",
        ),
        ("/spec/tlsOptions/enabled", json!(true), "UnsupportedFeature", "mTLS"),
    ] {
        let refused = s.apply(&shrunk.with(pointer, value));
        assert!(s.until_condition(CLUSTER, "ray", "InvalidSpec", &format!("True {reason}")).contains(named));
        assert!(s.until_event(&refused, reason).contains(named));
        s.settle();
        assert_eq!(s.all_uids(), before);
    }
    s.apply(&cluster);
    assert!(s.until_ready(CLUSTER, "ray", 2).condition("InvalidSpec").is_null());
}

#[test]
fn with_the_gate_off_there_are_no_conditions_and_suspension_still_works() {
    let mut s = Scenario::without_controllers();
    s.run(s.launch(Daemon::RayCluster).flag("--feature-gates", "RayClusterStatusConditions=false,RayCronJob=true"));
    s.apply(&manifest::cluster("ray", 1));
    for (suspend, state, pods) in [(false, "ready", 2), (true, "suspended", 0)] {
        s.set(CLUSTER, "ray", "/spec/suspend", suspend);
        let cluster = s.until(CLUSTER, "ray", state, |cluster| cluster["status"]["state"] == state);
        assert_eq!((cluster.items("/status/conditions").len(), s.list(POD).len()), (0, pods));
    }
}

#[test]
fn on_openshift_a_cluster_that_would_get_a_route_is_refused_unless_an_ingress_will_do() {
    let plane = ControlPlane::private(&[crds::ours(), vec![crds::stand_in(kind::ROUTE)]].concat());
    let mut s = Scenario::on(plane.clone());
    s.run(Launch::new(Daemon::RayCluster, &plane));
    s.apply(&manifest::cluster("ray", 0).with("/spec/headGroupSpec/enableIngress", true));
    assert!(s.until_condition(CLUSTER, "ray", "InvalidSpec", "True UnsupportedFeature").contains("OpenShift Routes"));
    s.swap(Daemon::RayCluster, Launch::new(Daemon::RayCluster, &plane).env("USE_INGRESS_ON_OPENSHIFT", "true"));
    s.until_count(kind::INGRESS, 1);
}
