//! Canaries, and revisions that are rolled back unaided.

use e2e::prelude::*;

pub fn running(replicas: i64, rollout: Value) -> (Scenario, Value) {
    let s = Scenario::start();
    let fleet = manifest::with_bounds(&manifest::fleet("llm", replicas), 2, 0).with("/spec/rollout", rollout);
    s.apply(&fleet);
    s.until_ready(FLEET, "llm", replicas);
    (s, manifest::with_image(&fleet, V2))
}

pub fn until_heads(s: &Scenario, images: &[&str]) {
    s.until_all(POD, &format!("have ready heads of {images:?}"), |pods| {
        let heads = pods.iter().filter(|pod| pod.label("ray.io/node-type") == Some("head") && pod.is("Ready"));
        let mut found: Vec<_> = heads.map(|head| head.text("/spec/containers/0/image")).collect();
        found.sort_unstable();
        found == images && pods.len() == 2 * images.len()
    });
    s.settle();
}

#[test]
fn a_rollout_stops_at_its_canary_through_scaling_and_another_edit_until_it_is_promoted() {
    let (s, next) = running(3, json!({"canaryReplicas": 1, "onFailure": "Rollback"}));
    let (v1, history) = (manifest::IMAGE, s.record(&[FLEET, CLUSTER, POD]));
    s.apply(&next);
    s.until_condition(FLEET, "llm", "Progressing", "Unknown AwaitingPromotion");
    until_heads(&s, &[v1, v1, V2]);
    s.scale(FLEET, "llm", 5);
    until_heads(&s, &[v1, v1, v1, v1, V2]);
    s.apply(&manifest::with_image(&next, V3));
    until_heads(&s, &[v1, v1, V3]);

    s.patch(FLEET, "llm", &json!({"metadata": {"annotations": {"rayfleet.dev/promote": "2"}}}));
    s.settle();
    assert!(s.only(FLEET).is("AwaitingPromotion"));
    assert!(s.kubectl().plugin(&["promote", "llm"], "").stdout.contains("promoted revision 3"));
    s.until_ready(FLEET, "llm", 3);
    history.assert_bounds_held();

    // The promotion was of that revision alone.
    s.apply(&next);
    until_heads(&s, &[V2, V3, V3]);
}

#[test]
fn a_bad_image_is_rolled_back_with_every_old_cluster_kept_and_is_not_tried_again_unasked() {
    let (mut s, next) = running(2, json!({"onFailure": "Rollback"}));
    let (old, history) = (uids(&s.list(POD)), s.record(&[FLEET, CLUSTER, POD]));
    let unpullable = s.kubelet().rule(Pods::all().image(V2), Behaviour::ImagePullBackOff);
    let applied = s.apply(&next.with("/spec/repair/graceSeconds", 1));
    let message = s.until_condition(FLEET, "llm", "RolloutFailed", "True ImagePullBackOff");
    assert!(
        message.contains("revision 2 has failed, and revision 1 takes its place") && message.contains(V2),
        "{message}"
    );
    until_heads(&s, &[manifest::IMAGE; 2]);
    let fleet = s.only(FLEET);
    assert!(fleet["spec"] == applied["spec"] && fleet.is("Stalled") && fleet.is("Available"));

    s.kubelet().lift(unpullable);
    s.controller(Daemon::Fleet).crash_and_restart();
    s.scale(FLEET, "llm", 3);
    until_heads(&s, &[manifest::IMAGE; 3]);
    assert!(uids(&s.list(POD)).is_superset(&old));
    assert_eq!((history.ever(CLUSTER), history.extremes().fewest_serving), (5, 2));

    assert!(s.kubectl().plugin(&["retry", "llm"], "").succeeded);
    assert!(s.kubectl().plugin(&["status", "llm", "--watch", "--timeout=80s"], "").succeeded);
    until_heads(&s, &[V2; 3]);
    history.assert_bounds_held();
}

#[test]
fn a_revision_whose_pods_keep_ending_is_rolled_back_also_under_recreate() {
    let (s, next) = running(1, json!({"onFailure": "Rollback"}));
    s.kubelet().rule(Pods::heads().image(V2), Behaviour::Failed);
    s.apply(&next.with("/spec/strategy", json!({"type": "Recreate"})));
    assert!(s.until_condition(FLEET, "llm", "RolloutFailed", "True CrashLoopBackOff").contains("exited with code 1"));
    until_heads(&s, &[manifest::IMAGE]);
}

#[test]
fn a_slow_load_is_no_failure_and_a_missed_deadline_takes_back_even_the_clusters_that_came_up() {
    let (s, next) = running(3, json!({"onFailure": "Rollback", "canaryReplicas": 1}));
    let history = s.record(&[FLEET, CLUSTER, POD]);
    let probe = "/spec/template/spec/headGroupSpec/template/spec/containers/0/startupProbe";
    s.apply(&next.with(probe, json!({"tcpSocket": {"port": 8000}})));
    until_heads(&s, &[manifest::IMAGE, manifest::IMAGE, V2]);
    let canary = s.pods("head").into_iter().find(|head| head.text("/spec/containers/0/image") == V2).unwrap();
    s.kubelet().rule(Pods::heads().image(V2), Behaviour::Unready);
    let loading = s.kubelet().rule(Pods::heads().image(V2), Behaviour::Loading);
    s.kubelet().rule(Pods::all().name(canary.name()), Behaviour::HoldStart);
    s.kubectl().plugin(&["promote", "llm"], "");
    s.until_condition(FLEET, "llm", "ClustersLoading", "True WithinStartupProbe");
    s.set(FLEET, "llm", "/spec/progressDeadlineSeconds", 1);
    let waited = s.kubectl().plugin(&["status", "llm", "--watch", "--timeout=4s"], "");
    assert!(waited.stderr.contains("has not ended within 4 s"), "{waited:?}");

    s.kubelet().lift(loading);
    s.until_condition(FLEET, "llm", "RolloutFailed", "True ProgressDeadlineExceeded");
    until_heads(&s, &[manifest::IMAGE; 3]);
    history.assert_bounds_held();
}
