//! Only the new revision's own lack of progress counts against the progress deadline.

use e2e::prelude::*;
use jiff::{SignedDuration, Timestamp};

use crate::canary::{running, until_heads};

const DEADLINE: &str = "/spec/progressDeadlineSeconds";

/// Shortens the deadline until the wait has outlasted it, and checks that the revision has not failed.
pub fn outlast_the_deadline(s: &Scenario, wait: &str) {
    s.until_condition(FLEET, "llm", "DeadlinePaused", &format!("True {wait}"));
    s.settle();
    s.set(FLEET, "llm", DEADLINE, 1);
    s.until(FLEET, "llm", "wait for longer than the deadline", |fleet| {
        let since: Timestamp = fleet.condition("Progressing").text("/lastUpdateTime").parse().unwrap();
        Timestamp::now().duration_since(since) > SignedDuration::from_secs(3)
    });
    s.settle();
    let fleet = s.only(FLEET);
    assert!(fleet.is("Progressing") && !fleet.is("RolloutFailed"), "{}", fleet.summary());
    s.set(FLEET, "llm", DEADLINE, 600);
}

#[test]
fn old_pods_that_take_their_time_fail_no_revision() {
    for strategy in [json!({"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}), json!({"type": "Recreate"})] {
        let (s, next) = running(1, json!({"onFailure": "Rollback"}));
        let slow = s.kubelet().rule(Pods::all(), Behaviour::HoldTermination);
        s.apply(&next.with("/spec/strategy", strategy));
        outlast_the_deadline(&s, "OldPodsTerminating");
        s.kubelet().lift(slow);
        until_heads(&s, &[V2]);
    }
}

#[test]
fn a_loading_cluster_that_is_evicted_again_and_again_has_not_crashed() {
    let (s, next) = running(1, json!({"onFailure": "Rollback"}));
    let loading = s.kubelet().rule(Pods::heads().image(V2), Behaviour::Loading);
    let probe = "/spec/template/spec/headGroupSpec/template/spec/containers/0/startupProbe";
    s.apply(&next.with(probe, json!({"tcpSocket": {"port": 8000}})));
    let is_new_worker = |pod: &Value| {
        pod.text("/spec/containers/0/image") == V2 && pod.label("ray.io/node-type") == Some("worker") && pod.is("Ready")
    };
    for _ in 0..4 {
        let pods = s.until_all(POD, "have a new worker", |pods| pods.iter().any(is_new_worker));
        let worker = pods.into_iter().find(is_new_worker).unwrap();
        // Failed pods are counted by their creation times, which are in whole seconds.
        eventually("a later second", || {
            ensure!(worker.text("/metadata/creationTimestamp") < format!("{:.0}", Timestamp::now()).as_str());
            Ok(())
        });
        let stopping = s.kubelet().rule(Pods::all().name(worker.name()), Behaviour::HoldTermination);
        s.delete(POD, worker.name(), Cascade::Background);
        let conditions = json!([{"type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI"}]);
        s.patch_status(POD, worker.name(), &json!({"phase": "Failed", "conditions": conditions}));
        s.until_condition(FLEET, "llm", "DeadlinePaused", "True PodEvicted");
        s.kubelet().lift(stopping);
    }
    outlast_the_deadline(&s, "Loading");
    s.kubelet().lift(loading);
    until_heads(&s, &[V2]);
}

#[test]
fn a_revision_that_never_gets_ready_fails_although_replicas_keeps_moving() {
    let (s, next) = running(2, json!({"onFailure": "Rollback"}));
    s.kubelet().rule(Pods::all().image(V2), Behaviour::Unready);
    s.apply(&next.with(DEADLINE, 8));
    let mut sizes = [3, 2].into_iter().cycle();
    eventually("the revision to fail", || {
        let replicas = sizes.next().unwrap();
        s.scale(FLEET, "llm", replicas);
        let fleet = s.until(FLEET, "llm", "follow", |fleet| fleet.is_observed());
        ensure!(fleet.condition("RolloutFailed")["reason"] == "ProgressDeadlineExceeded");
        Ok(())
    });
}
