//! Suspending and resuming a cluster.

use e2e::prelude::*;

fn running(workers: i64) -> Scenario {
    let s = Scenario::start();
    s.apply(&manifest::cluster("ray", workers).with("/spec/headGroupSpec/serviceType", "NodePort"));
    s.until_ready(CLUSTER, "ray", workers);
    s
}

fn suspend(s: &Scenario, value: impl Into<Value>) {
    s.patch(CLUSTER, "ray", &json!({"spec": {"suspend": value.into()}}));
}

fn until_suspended(s: &Scenario) -> Value {
    s.until(CLUSTER, "ray", "be suspended", |cluster| {
        cluster.is("RayClusterSuspended") && cluster["status"]["state"] == "suspended" && cluster.is_observed()
    })
}

fn pod_deletes(s: &Scenario) -> Vec<String> {
    let audit = s.audit();
    let requests = audit.requests(Daemon::RayCluster).filter(|entry| entry["objectRef"]["resource"] == "pods");
    requests.map(|entry| entry.text("/verb").to_owned()).filter(|verb| verb.starts_with("delete")).collect()
}

#[test]
fn one_request_removes_the_pods_and_the_service_stays_and_nothing_more_is_asked() {
    let mut s = running(3);
    let service = s.only(SERVICE);
    let held = s.kubelet().rule(Pods::all(), Behaviour::HoldTermination);
    suspend(&s, true);
    s.until_all(POD, "be terminating", |pods| pods.iter().all(Object::is_terminating));
    let cluster = s.only(CLUSTER);
    assert!(cluster.is("RayClusterSuspending") && !cluster.is("RayClusterSuspended"), "{}", cluster.summary());

    s.kubelet().lift(held);
    let cluster = until_suspended(&s);
    assert!(!cluster.is("RayClusterSuspending") && !cluster.is("RayClusterProvisioned"), "{}", cluster.summary());
    assert!(s.until_event(&cluster, "DeletedPod").contains("suspended"));
    s.until_event(&cluster, "Suspended");
    assert_eq!((s.list(POD).len(), s.only(SERVICE)), (0, service));
    assert_eq!(pod_deletes(&s), ["deletecollection"]);

    let about_it = |s: &Scenario| {
        let audit = s.audit();
        audit.requests(Daemon::RayCluster).filter(|entry| entry.text("/objectRef/name").starts_with("ray")).count()
    };
    let before = about_it(&s);
    s.controller(Daemon::RayCluster).crash_and_restart();
    s.settle();
    assert_eq!(about_it(&s), before);

    s.delete(CLUSTER, "ray", Cascade::Foreground);
    s.until_count(CLUSTER, 0);
}

#[test]
fn a_strangers_pod_with_the_clusters_label_survives() {
    let s = running(2);
    let stranger = s.apply(&manifest::pod("client").with("/metadata/labels/ray.io~1cluster", "ray"));
    suspend(&s, true);
    until_suspended(&s);
    assert_eq!(s.only(POD).uid(), stranger.uid());
    assert_eq!(pod_deletes(&s), ["delete"; 3]);
}

#[test]
fn a_cluster_created_suspended_makes_no_pod_and_resumes_on_false_or_on_no_value() {
    let s = Scenario::start();
    let history = s.record(&[POD]);
    s.apply(&manifest::cluster("ray", 1).with("/spec/suspend", true));
    until_suspended(&s);
    s.settle();
    assert_eq!((history.ever(POD), s.list(SERVICE).len()), (0, 1));

    for value in [json!(false), Value::Null] {
        suspend(&s, value);
        assert!(!s.until_ready(CLUSTER, "ray", 1).is("RayClusterSuspended"));
        suspend(&s, true);
        until_suspended(&s);
    }
}

#[test]
fn neither_a_change_of_mind_nor_a_crash_midway_mixes_old_and_new_pods() {
    let mut s = running(3);
    // With it, pods are deleted one by one.
    s.apply(&manifest::pod("client").with("/metadata/labels/ray.io~1cluster", "ray"));
    for crash in [false, true] {
        let old = uids(&[s.pods("head"), s.pods("worker")].concat());
        let held = s.kubelet().rule(Pods::all().name(s.pods("worker")[0].name()), Behaviour::HoldTermination);
        let history = s.record(&[POD]);
        suspend(&s, true);
        history.until("a pod to be deleted", |now| now.live(POD) < 5);
        if crash {
            s.controller(Daemon::RayCluster).kill();
        }
        suspend(&s, false);
        if crash {
            s.controller(Daemon::RayCluster).start();
        }
        s.until_count(POD, 2);
        s.settle();
        s.kubelet().lift(held);
        s.until(CLUSTER, "ray", "run again", |cluster| {
            cluster.is("Ready") && cluster.count("readyWorkerReplicas") == 3
        });
        history.replay(|now| {
            let ages = now.all(POD).filter(|pod| pod.name() != "client").map(|pod| old.contains(pod.uid()));
            assert!(ages.collect::<std::collections::BTreeSet<_>>().len() <= 1, "old and new pods are mixed");
        });
        assert_eq!(history.ever(POD), 9);
    }
}
