//! Changing the number of replicas.

use e2e::prelude::*;

fn follows_every_change(kind: Kind, child: Kind, fixed_children: usize) {
    let s = Scenario::start();
    s.apply(&manifest::replicated(kind, "llm", 1));
    s.until_ready(kind, "llm", 1);

    for replicas in [3, 1, 4, 0, 2, 1] {
        let before = uids(&s.list(child));
        let after = promptly(&format!("scaling to {replicas}"), || {
            s.scale(kind, "llm", replicas);
            s.until_ready(kind, "llm", replicas);
            uids(&s.until_count(child, replicas as usize + fixed_children))
        });
        assert!(before.is_subset(&after) || after.is_subset(&before), "scaling to {replicas} replaced a {child}");
    }
}

#[test]
fn a_fleet_follows_every_change_of_replicas_at_once() {
    follows_every_change(FLEET, CLUSTER, 0);
}

#[test]
fn a_replica_set_follows_every_change_of_replicas_at_once() {
    follows_every_change(REPLICA_SET, CLUSTER, 0);
}

#[test]
fn a_worker_group_follows_every_change_of_replicas_at_once() {
    follows_every_change(CLUSTER, POD, 1);
}

#[test]
fn a_burst_of_changes_ends_at_the_last_one() {
    let s = Scenario::start();
    s.apply(&manifest::fleet("llm", 1));
    for replicas in [4, 0, 5, 1, 3, 0, 2] {
        s.scale(FLEET, "llm", replicas);
    }
    s.until_ready(FLEET, "llm", 2);
    s.until_count(CLUSTER, 2);
    s.settle();
    assert_eq!([REPLICA_SET, CLUSTER, POD, SERVICE].map(|kind| s.list(kind).len()), [1, 2, 4, 2]);
}

#[test]
fn a_worker_group_stays_within_its_minimum_and_maximum() {
    let s = Scenario::start();
    let group = "/spec/workerGroupSpecs/0";
    s.apply(
        &manifest::cluster("ray", 9).with(&format!("{group}/minReplicas"), 1).with(&format!("{group}/maxReplicas"), 3),
    );
    s.until_ready(CLUSTER, "ray", 3);
    assert_eq!(s.pods("worker").len(), 3);

    s.scale(CLUSTER, "ray", 0);
    s.until_ready(CLUSTER, "ray", 1);
    s.until_count(POD, 2);
}

#[test]
fn a_refused_create_shows_on_the_fleet_and_clears_once_the_quota_allows_it() {
    let s = Scenario::start();
    let quota = |limit| manifest::quota("count/rayclusters.ray.io", limit);
    s.apply(&quota(1));
    s.until(kind::QUOTA, "quota", "be in force", |quota| quota["status"]["used"].is_object());

    s.apply(&manifest::fleet("llm", 2));
    s.until(FLEET, "llm", "report the refusal", |fleet| {
        fleet.is("ReplicaFailure") && fleet.condition("ReplicaFailure").text("/message").contains("exceeded quota")
    });
    assert_eq!(s.only(REPLICA_SET).condition("ReplicaFailure")["reason"], "FailedCreate");

    s.apply(&quota(2));
    s.until_ready(FLEET, "llm", 2);
    s.until(FLEET, "llm", "drop the condition", |fleet| fleet.condition("ReplicaFailure").is_null());
}
