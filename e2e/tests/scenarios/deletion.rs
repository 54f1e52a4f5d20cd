//! Deleting owners and children, and reusing names.

use e2e::prelude::*;

fn takes_everything_under_it(kind: Kind) {
    let s = Scenario::start();
    for cascade in [Cascade::Background, Cascade::Foreground] {
        s.apply(&manifest::replicated(kind, "llm", 2));
        s.until_ready(kind, "llm", 2);
        s.delete(kind, "llm", cascade);
        for kind in kind::CHAIN {
            s.until_count(kind, 0);
        }
        s.settle();
        assert!(s.all_uids().is_empty(), "something came back after a {cascade:?} deletion");
    }
}

#[test]
fn deleting_a_fleet_removes_everything_under_it() {
    takes_everything_under_it(FLEET);
}

#[test]
fn deleting_a_replica_set_removes_everything_under_it() {
    takes_everything_under_it(REPLICA_SET);
}

#[test]
fn deleting_a_cluster_removes_its_pods_and_service() {
    takes_everything_under_it(CLUSTER);
}

fn leaves_everything_under_it(kind: Kind, child: Kind) {
    let s = Scenario::start();
    let owner = s.apply(&manifest::replicated(kind, "llm", 2));
    s.until_ready(kind, "llm", 2);
    let mut rest = s.all_uids();
    rest.remove(owner.uid());

    s.kubectl().run(&["delete", kind.plural, "llm", "--cascade=orphan"]);
    s.settle();
    assert_eq!(s.all_uids(), rest);
    for orphan in s.list(child) {
        assert!(orphan.owner().is_none() && !orphan.is_terminating(), "{}", orphan["metadata"]);
    }
}

#[test]
fn deleting_a_fleet_with_cascade_orphan_leaves_everything_under_it() {
    leaves_everything_under_it(FLEET, REPLICA_SET);
}

#[test]
fn deleting_a_replica_set_with_cascade_orphan_leaves_everything_under_it() {
    leaves_everything_under_it(REPLICA_SET, CLUSTER);
}

#[test]
fn an_object_recreated_under_the_same_name_works_at_once() {
    let s = Scenario::start();
    for (kind, name) in [(FLEET, "fleet"), (REPLICA_SET, "set"), (CLUSTER, "cluster")] {
        let others = s.all_uids();
        let manifest = manifest::replicated(kind, name, 2);
        s.apply(&manifest);
        s.until_ready(kind, name, 2);
        let first: Vec<_> = s.all_uids().difference(&others).cloned().collect();

        // The later rounds strike while the controllers are still creating children.
        promptly(&format!("recreating a {kind}"), || {
            for _ in 0..3 {
                s.delete(kind, name, Cascade::Background);
                s.apply(&manifest);
            }
            s.until_ready(kind, name, 2);
        });
        eventually("only the last one's children to remain", || {
            let now = s.all_uids();
            ensure!(first.iter().all(|uid| !now.contains(uid)), "some of the first remain");
            ensure!(now.len() == others.len() + first.len(), "{} objects", now.len());
            Ok(())
        });
    }
}

#[test]
fn a_deleted_child_is_replaced_at_once() {
    let s = Scenario::start();
    s.apply(&manifest::fleet("llm", 1));
    s.until_ready(FLEET, "llm", 1);

    for kind in [SERVICE, POD, CLUSTER, REPLICA_SET] {
        let victims = s.list(kind);
        promptly(&format!("replacing a {kind}"), || {
            victims.iter().for_each(|victim| s.delete(kind, victim.name(), Cascade::Background));
            s.until_all(kind, "be replaced", |now| {
                now.len() == victims.len() && uids(now).is_disjoint(&uids(&victims))
            });
        });
        s.until_ready(FLEET, "llm", 1);
    }
}
