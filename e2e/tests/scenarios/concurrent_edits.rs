//! Other writers racing the controllers.

use e2e::prelude::*;

const EDITS: i64 = 60;

fn annotate(s: &Scenario, kind: Kind, name: &str, key: &str) {
    s.patch(kind, name, &json!({"metadata": {"annotations": {key: "kept"}}}));
}

fn lost_edits(object: &Value) -> Vec<i64> {
    (1..=EDITS).filter(|edit| object["metadata"]["annotations"][format!("edit-{edit}")] != "kept").collect()
}

/// Each change of the spec calls for a status write, which the edits behind it then race.
fn loses_neither_write(daemon: Daemon) {
    let mut s = Scenario::start();
    let kind = daemon.kind();
    s.apply(&manifest::replicated(kind, "llm", 1));
    s.until_ready(kind, "llm", 1);

    for edit in 1..=EDITS {
        s.scale(kind, "llm", 2 - edit % 2);
        annotate(&s, kind, "llm", &format!("edit-{edit}"));
    }

    s.until_ready(kind, "llm", 2);
    s.settle();
    assert_eq!(lost_edits(&s.until_ready(kind, "llm", 2)), [0; 0]);
    assert_eq!(s.controller(daemon).log().complaints(), [""; 0]);
}

#[test]
fn editing_a_fleet_during_status_writes_loses_neither_write() {
    loses_neither_write(Daemon::Fleet);
}

#[test]
fn editing_a_replica_set_during_status_writes_loses_neither_write() {
    loses_neither_write(Daemon::ReplicaSet);
}

#[test]
fn editing_a_cluster_during_status_writes_loses_neither_write() {
    loses_neither_write(Daemon::RayCluster);
}

#[test]
fn editing_a_replica_set_while_its_fleet_resizes_it_loses_neither_write() {
    let s = Scenario::start();
    s.apply(&manifest::fleet("llm", 1));
    s.until_ready(FLEET, "llm", 1);
    let set = s.only(REPLICA_SET);

    for edit in 1..=EDITS {
        s.scale(FLEET, "llm", 2 - edit % 2);
        annotate(&s, REPLICA_SET, set.name(), &format!("edit-{edit}"));
    }

    s.until_ready(FLEET, "llm", 2);
    s.settle();
    assert_eq!(lost_edits(&s.until_ready(REPLICA_SET, set.name(), 2)), [0; 0]);
}

#[test]
fn a_status_that_someone_else_overwrote_is_put_right() {
    let s = Scenario::start();
    for (kind, name, field) in [
        (FLEET, "fleet", "readyReplicas"),
        (REPLICA_SET, "set", "readyReplicas"),
        (CLUSTER, "ray", "readyWorkerReplicas"),
    ] {
        s.apply(&manifest::replicated(kind, name, 1));
        s.until_ready(kind, name, 1);
        s.settle();
        assert_eq!(s.patch_status(kind, name, &json!({field: 7})).count(field), 7);
        promptly("correcting the status", || s.until_ready(kind, name, 1));
    }
}
