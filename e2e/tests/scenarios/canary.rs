//! Canaries, and revisions that are rolled back unaided.

use e2e::prelude::*;

use crate::serving;

const REVISION: &str = "rayfleet.dev/revision";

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

fn revisions_in_traffic(s: &Scenario) -> Vec<String> {
    let heads = s.pods("head").into_iter().filter(|head| head.label(serving::LABEL).is_some());
    heads.map(|head| head.label(REVISION).unwrap().to_owned()).collect()
}

#[test]
fn pods_have_their_revision_from_the_start_and_older_ones_get_it_with_no_restart() {
    let s = Scenario::start();
    let history = s.record(&[POD]);
    s.apply(&manifest::fleet("llm", 1));
    s.until_ready(FLEET, "llm", 1);
    let (set, pods) = (s.only(REPLICA_SET), s.list(POD));
    let hash = set.label("pod-template-hash");
    assert!(set.name().ends_with(hash.unwrap()));
    history.replay(|now| assert!(now.all(POD).all(|pod| pod.label(REVISION) == hash)));

    for pod in &pods {
        s.patch(POD, pod.name(), &json!({"metadata": {"labels": {REVISION: null}}}));
    }
    let labelled = s.until_all(POD, "have the label again", |pods| pods.iter().all(|pod| pod.label(REVISION) == hash));
    assert_eq!(uids(&labelled), uids(&pods));
}

#[test]
fn a_canary_that_is_undone_or_fails_leaves_traffic_before_its_replacement_has_loaded() {
    for fails in [false, true] {
        let s = Scenario::start();
        let fleet = manifest::with_bounds(&serving::fleet(4, json!({})), 1, 2)
            .with("/spec/rollout", json!({"canaryReplicas": 2, "onFailure": "Rollback"}))
            .with("/spec/serving/drainSeconds", 1);
        s.apply(&fleet);
        s.until_ready(FLEET, "llm", 4);
        let old = revisions_in_traffic(&s).remove(0);
        s.apply(&manifest::with_image(&fleet, V2));
        s.until_condition(FLEET, "llm", "AwaitingPromotion", "True CanaryAvailable");
        until_heads(&s, &[manifest::IMAGE, manifest::IMAGE, V2, V2]);

        s.kubelet().rule(Pods::all().image(manifest::IMAGE), Behaviour::HoldStart);
        if fails {
            // One canary is replaced by a cluster that crashes, while the other goes on answering.
            let canary = s.pods("head").into_iter().find(|head| head.label(REVISION) != Some(&old)).unwrap();
            s.set(FLEET, "llm", "/spec/progressDeadlineSeconds", 1);
            s.kubelet().rule(Pods::all().image(V2), Behaviour::ImagePullBackOff);
            s.delete(CLUSTER, canary.label("ray.io/cluster").unwrap(), Cascade::Foreground);
            s.until(FLEET, "llm", "fail", |fleet| fleet.is("RolloutFailed"));
        } else {
            assert!(s.kubectl().plugin(&["undo", "llm"], "").succeeded);
        }
        eventually("only the old revision to have traffic", || {
            let revisions = revisions_in_traffic(&s);
            ensure!(revisions == [old.clone(), old.clone()], "{revisions:?}");
            Ok(())
        });
    }
}
