//! Awkward rollouts, with the bounds checked at every event by a watcher that shares nothing with the controllers.

use std::time::Duration;

use e2e::History;
use e2e::prelude::*;

/// A fleet that is up, and whose workers are slow to start and to go.
fn start(fleet: &Value) -> (Scenario, History) {
    let s = Scenario::start();
    s.apply(fleet);
    s.until_ready(FLEET, "llm", fleet["spec"]["replicas"].as_i64().unwrap());
    s.kubelet().rule(Pods::workers(), Behaviour::StartAfter(Duration::from_millis(200)));
    s.kubelet().rule(Pods::workers(), Behaviour::TerminateAfter(Duration::from_millis(600)));
    let history = s.record(&[FLEET, CLUSTER, POD]);
    (s, history)
}

fn ends_at(s: &Scenario, history: &History, image: &str, replicas: i64) {
    s.until_ready(FLEET, "llm", replicas);
    let pods = s.until_count(POD, 2 * replicas as usize);
    assert!(pods.iter().all(|pod| pod.text("/spec/containers/0/image") == image));
    history.assert_bounds_held();
}

fn until_updated(s: &Scenario, count: i64) {
    s.until(FLEET, "llm", "be midway", |fleet| fleet.is_observed() && fleet.count("updatedReplicas") >= count);
}

#[test]
fn replicas_change_in_mid_rollout() {
    let fleet = manifest::with_bounds(&manifest::fleet("llm", 4), 1, 1);
    let (s, history) = start(&fleet);
    let held = s.kubelet().rule(Pods::heads().image(V2), Behaviour::HoldStart);
    s.apply(&manifest::with_image(&fleet, V2));
    until_updated(&s, 2);
    for replicas in [7, 3, 6] {
        s.scale(FLEET, "llm", replicas);
        s.until(FLEET, "llm", "fill its surge", |fleet| fleet.is_observed() && fleet.count("replicas") == replicas + 1);
    }
    s.kubelet().lift(held);
    ends_at(&s, &history, V2, 6);
}

#[test]
fn replicas_fall_while_the_new_revision_is_still_loading() {
    let fleet = manifest::fleet("llm", 4);
    let (s, history) = start(&fleet);
    let held = s.kubelet().rule(Pods::heads().image(V2), Behaviour::HoldStart);
    s.apply(&manifest::with_image(&fleet, V2));
    until_updated(&s, 2);
    s.scale(FLEET, "llm", 3);
    s.until_count(CLUSTER, 4);
    s.kubelet().lift(held);
    ends_at(&s, &history, V2, 3);
}

#[test]
fn a_rollout_begins_over_an_unfinished_one() {
    let fleet = manifest::fleet("llm", 5);
    let (s, history) = start(&fleet);
    s.apply(&manifest::with_image(&fleet, V2));
    until_updated(&s, 3);
    s.apply(&manifest::with_image(&fleet, V3));
    ends_at(&s, &history, V3, 5);
}

#[test]
fn a_bad_template_is_followed_by_a_fix() {
    let fleet = manifest::fleet("llm", 4);
    let (s, history) = start(&fleet);
    s.kubelet().rule(Pods::all().image(V2), Behaviour::ImagePullBackOff);
    s.apply(&manifest::with_image(&fleet, V2));
    until_updated(&s, 2);
    s.apply(&manifest::with_image(&fleet, V3));
    ends_at(&s, &history, V3, 4);
}

#[test]
fn a_rollout_is_rolled_back_by_annotation() {
    let fleet = manifest::fleet("llm", 4);
    let (s, history) = start(&fleet);
    let edited = s.apply(&manifest::with_image(&fleet, V2));
    until_updated(&s, 3);
    s.kubectl().run(&["annotate", "rayclusterfleet", "llm", "deprecated.deployment.rollback.to=0"]);
    assert!(s.until_event(&edited, "DeploymentRollback").contains("revision 1"));
    ends_at(&s, &history, manifest::IMAGE, 4);
    let fleet = s.only(FLEET);
    assert!(
        !fleet["spec"].to_string().contains("fleet-name")
            && !fleet["metadata"]["annotations"].to_string().contains("rollback")
    );
    assert_eq!(s.list(REPLICA_SET).len(), 2);
}

#[test]
fn under_recreate_old_and_new_pods_never_overlap() {
    let fleet = manifest::fleet("llm", 3).with("/spec/strategy/type", "Recreate");
    let (s, history) = start(&fleet);
    s.apply(&manifest::with_image(&fleet, V2));
    ends_at(&s, &history, V2, 3);
}

#[test]
fn a_dead_nodes_pods_hold_up_a_rolling_update_for_a_minute_and_a_recreate_for_good() {
    let grace = "/spec/template/spec/workerGroupSpecs/0/template/spec/terminationGracePeriodSeconds";
    let fleet = manifest::fleet("llm", 1).with(grace, 1);
    let fleets = [manifest::with_bounds(&fleet, 0, 1), fleet.with("/spec/strategy/type", "Recreate")];
    let [(rolling, history), (recreate, _)] = fleets.map(|fleet| {
        let (s, history) = start(&fleet);
        s.kubelet().rule(Pods::workers(), Behaviour::HoldTermination);
        s.apply(&manifest::with_image(&fleet, V2));
        (s, history)
    });
    for (s, new_clusters) in [(&rolling, 1), (&recreate, 0)] {
        let message = s.until_condition(FLEET, "llm", "TerminationStuck", "True PodsPastDeadline");
        s.settle();
        let stuck = s.list(POD).into_iter().find(Object::is_terminating).expect("a pod that was not force-deleted");
        assert!(
            message.contains(stuck.name()) && message.contains(stuck.label("ray.io/cluster").unwrap()),
            "{message}"
        );
        let clusters = s.list(CLUSTER);
        assert_eq!(clusters.iter().filter(|cluster| Some(cluster.uid()) != stuck.owner()).count(), new_clusters);
    }
    rolling.until_ready(FLEET, "llm", 1);
    history.assert_bounds_held();
}

#[test]
fn a_cluster_that_someone_deletes_counts_until_its_pods_are_gone() {
    let (s, history) = start(&manifest::with_bounds(&manifest::fleet("llm", 1), 0, 1));
    let held = s.kubelet().rule(Pods::workers(), Behaviour::HoldTermination);
    s.delete(CLUSTER, s.only(CLUSTER).name(), Cascade::Background);
    s.until(FLEET, "llm", "count it", |fleet| fleet.count("terminatingReplicas") == 1);
    s.kubelet().lift(held);
    ends_at(&s, &history, manifest::IMAGE, 1);
}
