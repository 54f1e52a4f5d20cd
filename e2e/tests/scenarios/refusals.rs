//! Pods that the API server will not admit.

use std::time::Duration;

use e2e::prelude::*;
use e2e::{Admission, eventually_within};

const WORKER: &str = "/spec/workerGroupSpecs/0/template/spec";

fn until_refused(s: &Scenario, sample: &Value) {
    eventually("the rule to be in force", || {
        let reply = s.dry_run(sample);
        ensure!(reply.code >= 400, "{reply:?}");
        Ok(())
    });
}

/// Applies a cluster whose head is admitted and whose worker is not, until `relent` is called.
fn reports_and_recovers(s: &Scenario, cluster: &Value, message: &str, relent: impl FnOnce()) {
    s.apply(cluster);
    let refused = s.until(CLUSTER, "ray", "report the refusal", |cluster| {
        cluster.is("ReplicaFailure") && cluster.is("HeadPodReady")
    });
    let failure = refused.condition("ReplicaFailure");
    assert!(failure["reason"] == "FailedCreateWorkerPod" && failure.text("/message").contains(message), "{failure}");
    assert_eq!(refused["status"]["reason"], failure["message"]);
    assert!(refused["status"]["state"] != "ready" && !refused.is("RayClusterProvisioned"), "{}", refused.summary());
    assert!(s.until_event(&refused, "FailedToCreateWorkerPod").contains(message));

    let refusals = || s.audit().creates(Daemon::RayCluster, POD).refused;
    let before = refusals();
    eventually("three more tries", || {
        ensure!(refusals() >= before + 3, "fewer");
        Ok(())
    });
    assert_eq!(s.only(CLUSTER).version(), refused.version(), "retries rewrote the status");
    assert!(refusals() < 12, "retries do not back off");

    relent();
    eventually_within(Duration::from_secs(30), "the cluster to recover", || {
        let cluster = s.only(CLUSTER);
        ensure!(cluster["status"]["state"] == "ready", cluster.summary());
        assert!(
            cluster.condition("ReplicaFailure").is_null() && cluster["status"]["reason"].is_null(),
            "{}",
            cluster.summary()
        );
        Ok(())
    });
}

#[test]
fn a_quota_refuses_a_worker() {
    let s = Scenario::start();
    s.apply(&manifest::quota("pods", 1));
    s.until(kind::QUOTA, "quota", "be in force", |quota| quota["status"]["used"].is_object());
    reports_and_recovers(&s, &manifest::cluster("ray", 5), "exceeded quota", || {
        drop(s.apply(&manifest::quota("pods", 6)))
    });
}

#[test]
fn a_limit_range_refuses_a_worker() {
    let s = Scenario::start();
    let limits = json!({"spec": {"limits": [{"type": "Container", "max": {"cpu": "2"}}]}});
    s.apply(&manifest::object(kind::LIMIT_RANGE, "limits", limits));
    let cpu = "containers/0/resources/limits/cpu";
    until_refused(&s, &manifest::pod("sample").with(&format!("/spec/{cpu}"), "4"));
    let cluster = manifest::cluster("ray", 1).with(&format!("{WORKER}/{cpu}"), "4");
    reports_and_recovers(&s, &cluster, "maximum cpu usage", || {
        s.delete(kind::LIMIT_RANGE, "limits", Cascade::Background)
    });
}

#[test]
fn pod_security_refuses_a_worker() {
    let s = Scenario::start();
    let enforce = |level| {
        s.patch(
            kind::NAMESPACE,
            s.namespace(),
            &json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": level}}}),
        );
    };
    enforce("baseline");
    until_refused(&s, &manifest::pod("sample").with("/spec/hostIPC", true));
    let cluster = manifest::cluster("ray", 1).with(&format!("{WORKER}/hostIPC"), true);
    reports_and_recovers(&s, &cluster, "violates PodSecurity", || enforce("privileged"));
}

#[test]
fn a_webhook_refuses_a_worker() {
    let s = Scenario::start();
    let webhook = s.webhook(&manifest::pod("sample"), |pod| match pod.label("ray.io/node-type") {
        Some("worker") => Admission::Deny("no workers today"),
        _ => Admission::Patch(json!([])),
    });
    reports_and_recovers(&s, &manifest::cluster("ray", 1), "no workers today", || drop(webhook));
}
