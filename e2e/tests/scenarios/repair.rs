//! Broken clusters are replaced whole.

use e2e::prelude::*;

fn serving(replicas: i64, repair: Value) -> Scenario {
    let s = Scenario::start();
    s.apply(&manifest::with_bounds(&manifest::fleet("llm", replicas), 0, 1).with("/spec/repair", repair));
    s.until_ready(FLEET, "llm", replicas);
    s
}

fn crash_a_worker(s: &Scenario) -> Value {
    let worker = s.pods("worker").remove(0);
    s.kubelet().rule(Pods::all().name(worker.name()), Behaviour::CrashLoopBackOff);
    worker
}

fn until_replaced(s: &Scenario, worker: &Value, replicas: i64) {
    s.until_all(CLUSTER, "lose the broken one", |clusters| !uids(clusters).contains(worker.owner().unwrap()));
    s.until_count(CLUSTER, replicas as usize);
    s.until_ready(FLEET, "llm", replicas);
}

#[test]
fn a_broken_cluster_is_replaced_once_its_pods_are_gone_and_the_event_keeps_the_evidence() {
    let s = serving(2, json!({"graceSeconds": 1}));
    let held = s.kubelet().rule(Pods::heads(), Behaviour::HoldTermination);
    let history = s.record(&[FLEET, CLUSTER, POD]);
    let worker = crash_a_worker(&s);
    for object in [s.only(REPLICA_SET), s.only(FLEET)] {
        let note = s.until_event(&object, "ClusterBroken");
        for part in [worker.name(), worker.text("/spec/nodeName"), "exited with code 1", "its last words"] {
            assert!(note.contains(part), "{note}");
        }
    }
    s.until(FLEET, "llm", "wait for the pods", |fleet| fleet.count("terminatingReplicas") == 1);
    s.kubelet().lift(held);
    until_replaced(&s, &worker, 2);
    assert!(!s.only(FLEET).is("ClustersBroken"));
    assert_eq!(history.ever(CLUSTER), 3);
    history.assert_bounds_held();
}

#[test]
fn editing_repair_reaches_every_replica_set_and_rolls_nothing() {
    let s = serving(1, json!({"startupSeconds": 900}));
    s.set(FLEET, "llm", "/spec/template/spec/rayVersion", "2.58.3");
    s.until_count(REPLICA_SET, 2);
    s.until_ready(FLEET, "llm", 1);
    s.settle();
    let before = s.all_uids();
    let repair = json!({"policy": "None", "graceSeconds": 0, "onPodRestart": "Ignore"});
    s.set(FLEET, "llm", "/spec/repair", repair.clone());
    s.until_all(REPLICA_SET, "follow", |sets| sets.iter().all(|set| set["spec"]["repair"] == repair));

    crash_a_worker(&s);
    assert!(s.until_condition(FLEET, "llm", "ClustersBroken", "True CrashLoopBackOff").contains("policy is None"));
    s.settle();
    assert_eq!(s.all_uids(), before);
}

#[test]
fn a_cluster_on_hold_or_suspended_or_never_ready_is_left_alone() {
    let s = serving(2, json!({"graceSeconds": 0}));
    let [held, suspended] = s.list(CLUSTER).try_into().unwrap();
    s.kubectl().run(&["annotate", "raycluster", held.name(), "rayfleet.dev/hold=debugging"]);
    s.set(CLUSTER, suspended.name(), "/spec/suspend", true);
    s.settle();
    s.kubelet().rule(Pods::workers(), Behaviour::CrashLoopBackOff);
    s.scale(FLEET, "llm", 3);
    let clusters = uids(&s.until_count(CLUSTER, 3));
    s.set(CLUSTER, suspended.name(), "/spec/suspend", false);
    s.until_count(POD, 6);
    s.settle();
    assert!(
        s.only(REPLICA_SET)["status"]["repair"]["clusters"]
            .as_object()
            .unwrap()
            .values()
            .all(|health| health["since"].is_null())
    );
    assert_eq!(uids(&s.list(CLUSTER)), clusters);

    s.kubectl().run(&["annotate", "raycluster", held.name(), "rayfleet.dev/hold-"]);
    s.until_all(CLUSTER, "lose the one that was held", |clusters| !uids(clusters).contains(held.uid()));
}

#[test]
fn a_replaced_pod_breaks_its_cluster_if_asked() {
    let s = serving(1, json!({"onPodRestart": "Replace"}));
    let worker = s.pods("worker").remove(0);
    s.delete(POD, worker.name(), Cascade::Background);
    promptly("the repair", || until_replaced(&s, &worker, 1));
}

#[test]
fn a_first_start_that_takes_too_long_is_replaced_if_asked() {
    let s = Scenario::start();
    s.kubelet().rule(Pods::workers(), Behaviour::HoldStart);
    let fleet = s.apply(&manifest::fleet("llm", 1).with("/spec/repair/startupSeconds", 1));
    let first = s.until_count(CLUSTER, 1);
    assert!(s.until_event(&fleet, "ClusterBroken").contains("1 s after its pods were scheduled"));
    s.until_all(CLUSTER, "be another", |now| now.len() == 1 && uids(now) != uids(&first));
}

#[test]
fn the_grace_and_the_backoff_survive_a_restart() {
    let mut s = serving(1, json!({"graceSeconds": 2}));
    let record = |s: &Scenario| s.only(REPLICA_SET)["status"]["repair"].take();
    let worker = crash_a_worker(&s);
    until_replaced(&s, &worker, 1);

    let worker = crash_a_worker(&s);
    s.until(FLEET, "llm", "back off", |fleet| {
        fleet.condition("ClustersBroken").text("/message").contains("not replaced before")
    });
    let before = record(&s);
    s.controller(Daemon::ReplicaSet).crash_and_restart();
    s.settle();
    assert_eq!(record(&s), before);
    until_replaced(&s, &worker, 1);
    let after = record(&s);
    assert!(after.text("/lastTime") >= before.text("/nextTime"), "{before} {after}");
    assert_eq!((&after["relapses"], &after["counts"]), (&json!(1), &json!({"CrashLoopBackOff": 2})));
}

#[test]
fn in_an_outage_few_clusters_of_one_fleet_go_and_few_of_many_fleets() {
    for (fleets, replicas, replaced) in [(1, 8, 1), (8, 1, 3)] {
        let s = Scenario::start();
        let names: Vec<_> = (0..fleets).map(|number| format!("llm-{number}")).collect();
        for name in &names {
            s.apply(&manifest::without_workers(&manifest::fleet(name, replicas)).with("/spec/repair/graceSeconds", 1));
        }
        names.iter().for_each(|name| drop(s.until_ready(FLEET, name, replicas)));
        let history = s.record(&[CLUSTER]);
        let outage = s.kubelet().rule(Pods::all(), Behaviour::Unready);
        s.until_all(FLEET, "be broken", |fleets| fleets.iter().all(|fleet| fleet.is("ClustersBroken")));
        s.settle();
        s.kubelet().lift(outage);
        names.iter().for_each(|name| drop(s.until_ready(FLEET, name, replicas)));
        assert_eq!(history.ever(CLUSTER), 8 + replaced, "{fleets} fleets");
    }
}
