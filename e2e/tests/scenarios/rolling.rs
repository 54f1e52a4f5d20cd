//! Rolling updates, watched from outside.

use std::time::Duration;

use e2e::Extremes;
use e2e::prelude::*;

/// Rolls three clusters whose pods are slow to start and to go.
fn roll(max_surge: i64, max_unavailable: i64) -> Extremes {
    let s = Scenario::start();
    let fleet = manifest::with_bounds(&manifest::fleet("llm", 3), max_surge, max_unavailable);
    s.apply(&fleet);
    s.until_ready(FLEET, "llm", 3);
    s.kubelet().rule(Pods::workers(), Behaviour::StartAfter(Duration::from_millis(300)));
    s.kubelet().rule(Pods::workers(), Behaviour::TerminateAfter(Duration::from_millis(800)));
    let history = s.record(&[CLUSTER, POD]);

    s.apply(&manifest::with_image(&fleet, V2));
    s.until_ready(FLEET, "llm", 3);
    s.settle();

    for pod in s.until_count(POD, 6) {
        assert_eq!(pod.text("/spec/containers/0/image"), V2);
    }
    assert_eq!((history.ever(CLUSTER), history.ever(POD)), (6, 12));
    history.extremes()
}

#[test]
fn a_surging_rollout_adds_one_cluster_at_a_time_and_never_loses_capacity() {
    assert_eq!(roll(1, 0), Extremes { most_occupying: 4, fewest_serving: 3 });
}

#[test]
fn a_rollout_without_surge_waits_for_each_old_cluster_to_free_its_nodes() {
    assert_eq!(roll(0, 1), Extremes { most_occupying: 3, fewest_serving: 2 });
}

#[test]
fn a_rollout_with_both_allowances_exceeds_neither() {
    let worst = roll(1, 1);
    assert!(worst.most_occupying <= 4 && worst.fewest_serving >= 2, "{worst:?}");
}

#[test]
fn a_cluster_counts_against_the_surge_until_its_pods_are_gone() {
    let mut s = Scenario::start();
    let fleet = manifest::with_bounds(&manifest::fleet("llm", 2), 1, 0);
    s.apply(&fleet);
    s.until_ready(FLEET, "llm", 2);
    let held = s.kubelet().rule(Pods::workers(), Behaviour::HoldTermination);
    let history = s.record(&[CLUSTER, POD]);

    s.apply(&manifest::with_image(&fleet, V2));
    s.until(FLEET, "llm", "report a terminating cluster", |fleet| fleet.count("terminatingReplicas") == 1);
    s.settle();
    assert_eq!((history.ever(CLUSTER), s.list(CLUSTER).len()), (3, 2), "only its pods are left to count");

    s.controller(Daemon::ReplicaSet).crash_and_restart();
    s.controller(Daemon::Fleet).crash_and_restart();
    s.settle();
    assert_eq!((history.ever(CLUSTER), s.only(FLEET).count("terminatingReplicas")), (3, 1));

    s.kubelet().lift(held);
    s.until_ready(FLEET, "llm", 2);
    assert_eq!(history.extremes(), Extremes { most_occupying: 3, fewest_serving: 2 });
}

#[test]
fn a_template_that_never_starts_takes_no_old_cluster_and_going_back_reuses_the_replica_set() {
    let s = Scenario::start();
    let fleet = manifest::with_bounds(&manifest::fleet("llm", 2), 1, 0);
    s.apply(&fleet);
    s.until_ready(FLEET, "llm", 2);
    let old = uids(&s.list(POD));
    s.kubelet().rule(Pods::all().image(V2), Behaviour::ImagePullBackOff);

    s.apply(&manifest::with_image(&fleet, V2));
    s.until_count(POD, 6);
    s.settle();
    let stalled = s.only(FLEET);
    assert_eq!(["replicas", "updatedReplicas", "availableReplicas"].map(|field| stalled.count(field)), [3, 1, 2]);

    s.apply(&fleet);
    s.until_ready(FLEET, "llm", 2);
    assert_eq!(uids(&s.until_count(POD, 4)), old);
    assert_eq!(s.list(REPLICA_SET).len(), 2);
}

#[test]
fn a_rollout_keeps_the_old_replica_set_empty_and_numbers_the_revisions() {
    let s = Scenario::start();
    let fleet = manifest::fleet("llm", 1);
    s.apply(&fleet);
    s.until_ready(FLEET, "llm", 1);
    s.apply(&manifest::with_image(&fleet, V2));
    s.until_ready(FLEET, "llm", 1);
    s.settle();

    let revision = |object: &Value| object.text("/metadata/annotations/deployment.kubernetes.io~1revision").to_owned();
    let sets = s.list(REPLICA_SET);
    let mut sizes: Vec<_> = sets.iter().map(|set| (revision(set), set["spec"]["replicas"].as_i64())).collect();
    sizes.sort();
    assert_eq!(sizes, [("1".into(), Some(0)), ("2".into(), Some(1))]);
    assert_eq!(revision(&s.only(FLEET)), "2");
}
