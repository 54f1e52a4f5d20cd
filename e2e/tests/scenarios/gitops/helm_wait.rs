//! `helm --wait`, which judges an object by kstatus, as Flux does.

use std::thread;

use e2e::chart::{self, Scratch};
use e2e::prelude::*;

use super::{NO_ROOM, run_with_limit, too_large};

const NO_STATUS: &str = "latest observed generation is 0";

/// Installs or upgrades a release of this one object, and waits for so many seconds.
fn helm(s: &Scenario, object: &Value, seconds: u32) -> Result<String, String> {
    let (chart, timeout) = (Scratch::of(object), format!("--timeout={seconds}s"));
    let args = ["upgrade", "--install", object.name(), chart.path(), "--namespace", s.namespace(), "--wait", &timeout];
    chart::helm(&s.plane().kubeconfig(), &args, None)
}

/// No attempt may succeed. It is repeated only because a busy machine can run out of time before Helm sees the cause.
#[track_caller]
fn assert_times_out(s: &Scenario, object: &Value, cause: &str) {
    eventually(&format!("Helm to say {cause:?}"), || {
        let error = helm(s, object, 2).expect_err("Helm reports it as deployed");
        ensure!(error.contains("status: InProgress") && error.contains(cause), error);
        Ok(())
    });
}

#[track_caller]
fn assert_deploys(s: &Scenario, object: &Value) {
    let printed = helm(s, object, 90).unwrap();
    assert!(printed.contains("STATUS: deployed"), "{printed}");
}

fn helm_waits_for(kind: Kind) {
    let mut s = Scenario::without_controllers();
    let sized = |replicas| manifest::replicated(kind, "llm", replicas);
    let ready = |s: &Scenario| {
        s.get(kind, "llm").count(if kind == CLUSTER { "readyWorkerReplicas" } else { "availableReplicas" })
    };
    // The same as while a first status is deferred.
    assert_times_out(&s, &sized(1), NO_STATUS);

    let full = s.kubelet().rule(Pods::workers(), Behaviour::Unschedulable(NO_ROOM.into()));
    run_with_limit(&mut s);
    assert_times_out(&s, &sized(1), "Insufficient nvidia.com/gpu");
    s.kubelet().lift(full);
    assert_deploys(&s, &sized(1));
    assert_eq!(ready(&s), 1);

    // An edit, with a start in which nothing is wrong.
    let held = s.kubelet().rule(Pods::workers(), Behaviour::HoldStart);
    assert_times_out(&s, &sized(2), "");
    thread::scope(|scope| {
        let waiting = scope.spawn(|| assert_deploys(&s, &sized(3)));
        s.until_all(POD, "have the third worker", |_| s.pods("worker").len() == 3);
        assert!(!waiting.is_finished());
        s.kubelet().lift(held);
    });
    assert_eq!(ready(&s), 3);

    let error = helm(&s, &too_large(&sized(3)), 90).unwrap_err();
    assert!(error.contains("status: Failed") && error.contains("--max-pods-per-cluster"), "{error}");
    assert!(!error.contains("deadline exceeded"), "{error}");
    assert_deploys(&s, &sized(0));
}

#[test]
fn helm_waits_for_a_fleet() {
    helm_waits_for(FLEET);
}

#[test]
fn helm_waits_for_a_replica_set() {
    helm_waits_for(REPLICA_SET);
}

#[test]
fn helm_waits_for_a_cluster() {
    helm_waits_for(CLUSTER);
}

#[test]
fn helm_waits_through_a_rollout_and_its_canary_and_fails_with_a_rollback() {
    let s = Scenario::start();
    let fleet = manifest::with_bounds(&manifest::fleet("llm", 2), 1, 0)
        .with("/spec/rollout", json!({"canaryReplicas": 1, "onFailure": "Rollback"}));
    assert_deploys(&s, &fleet);

    let next = manifest::with_image(&fleet, V2);
    assert_times_out(&s, &next, "kubectl rayfleet promote llm");
    assert!(s.kubectl().plugin(&["promote", "llm"], "").succeeded);
    assert_deploys(&s, &next);
    assert_eq!(s.only(FLEET).count("updatedReplicas"), 2);

    s.kubelet().rule(Pods::heads().image(V3), Behaviour::KeepsCrashing);
    let error = helm(&s, &manifest::with_image(&fleet, V3), 90).unwrap_err();
    assert!(error.contains("status: Failed") && error.contains("revision 3 has failed"), "{error}");
}

#[test]
fn a_suspended_cluster_is_not_deployed_until_it_has_resumed() {
    let s = Scenario::start();
    let cluster = manifest::cluster("ray", 1);
    assert_times_out(&s, &cluster.with("/spec/suspend", true), "set spec.suspend to false");
    assert_deploys(&s, &cluster.with("/spec/suspend", false));
    assert!(s.only(CLUSTER).is("Ready"));
}

#[test]
fn a_cluster_that_multikueue_manages_is_not_deployed_without_a_status_from_it() {
    let s = Scenario::start();
    let cluster = manifest::cluster("ray", 1).with("/spec/managedBy", "kueue.x-k8s.io/multikueue");
    assert_times_out(&s, &cluster, NO_STATUS);
    // A client written in Go leaves a generation of 0 out.
    s.patch_status(CLUSTER, "ray", &json!({"observedGeneration": null, "desiredWorkerReplicas": 1}));
    assert_times_out(&s, &cluster, NO_STATUS);
    s.patch_status(CLUSTER, "ray", &json!({"observedGeneration": 1, "state": "ready"}));
    assert_deploys(&s, &cluster);
}

#[test]
#[cfg_attr(not(has_upstream), ignore = "needs RAYFLEET_UPSTREAM")]
fn under_upstreams_crds_helm_waits_only_once_there_is_a_status() {
    let mut s = Scenario::on(ControlPlane::foreign());
    let objects = [(FLEET, "fleet"), (REPLICA_SET, "set"), (CLUSTER, "ray")]
        .map(|(kind, name)| manifest::replicated(kind, name, 1));
    objects.iter().for_each(|object| assert_deploys(&s, object));

    let full = s.kubelet().rule(Pods::workers(), Behaviour::Unschedulable(NO_ROOM.into()));
    s.run_all(|launch| launch);
    for object in &objects {
        s.until(Kind::of(object), object.name(), "have a status", Object::is_observed);
        assert_times_out(&s, object, "Insufficient nvidia.com/gpu");
    }
    s.kubelet().lift(full);
    objects.iter().for_each(|object| assert_deploys(&s, object));
}
