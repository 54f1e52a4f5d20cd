use super::*;

/// One cluster that has been seen ready.
fn serving(repair: Value) -> World {
    let mut world = World::new(json!({"repair": repair}));
    world.add("s-a", json!({}));
    assert_eq!(world.deleted_at(1000), NONE);
    world
}

fn crash_looping() -> Value {
    let last = json!({"terminated": {"exitCode": 137, "reason": "Error", "message": "NCCL timeout"}});
    container(json!({"state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": last}))
}

fn pending(created: i64) -> Value {
    merged(merged(unready(), created_at(created)), json!({"status": {"phase": "Pending"}}))
}

#[test]
fn each_fault_breaks_a_cluster_when_the_grace_ends_and_not_before() {
    let unschedulable = json!({"status": {"phase": "Pending", "conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}});
    for (worker, reason) in [
        (None, "WorkerPodsMissing"),
        (Some(unschedulable), "Unschedulable"),
        (Some(crash_looping()), "CrashLoopBackOff"),
        (Some(unready()), "PodNotReady"),
        (Some(deleted_at(1030)), "Terminating"),
    ] {
        let mut world = serving(json!({}));
        match worker {
            Some(patch) => world.pod("s-a", "worker", patch),
            None => world.bench.remove::<Pod>("s-a-worker"),
        }
        // The pod's own timestamps are old, and only our first sight of it counts.
        assert_eq!((world.deleted_at(5000).len(), world.reconcile().wake), (0, Some(at(5060))), "{reason}");
        assert_eq!(world.deleted_at(5059), NONE);
        assert_eq!(world.deleted_at(5060), ["s-a"]);
        assert_eq!(world.condition("ClustersBroken"), format!("True {reason}"));
        assert_eq!(world.set["status"]["repair"]["counts"], json!({reason: 1}));
    }
}

#[test]
fn these_are_not_broken() {
    type Change = fn(&mut World);
    let cases: [(&str, Change); 8] = [
        ("within its startup probe", |world| world.pod("s-a", "head", loading(1))),
        ("waiting for a head that loads", |world| {
            world.pod("s-a", "head", loading(1));
            world.pod("s-a", "worker", unready());
        }),
        ("pulling its image", |world| world.pod("s-a", "worker", pending(1000))),
        ("on hold", |world| {
            world.cluster("s-a", json!({"metadata": {"annotations": {"rayfleet.dev/hold": ""}}}));
            world.pod("s-a", "worker", crash_looping());
        }),
        ("suspended", |world| {
            world.cluster("s-a", json!({"spec": {"suspend": true}}));
            world.bench.remove::<Pod>("s-a-worker");
        }),
        ("resumed", |world| {
            let conditions = json!([{"type": "RayClusterProvisioned", "status": "False", "reason": "", "message": "", "lastTransitionTime": at(1)}]);
            world.cluster("s-a", json!({"metadata": {"generation": 3}, "status": {"conditions": conditions}}));
            world.bench.remove::<Pod>("s-a-worker");
        }),
        ("grown by hand", |world| {
            let mut spec = cluster_spec();
            spec["workerGroupSpecs"][0]["replicas"] = 2.into();
            world.cluster("s-a", json!({"metadata": {"generation": 2}, "spec": spec}));
            world.bench.remove::<Pod>("s-a-worker");
        }),
        ("grown by the autoscaler", |world| {
            world.cluster("s-a", json!({"spec": {"enableInTreeAutoscaling": true}}));
            world.bench.remove::<Pod>("s-a-worker");
        }),
    ];
    for (case, change) in cases {
        let mut world = serving(json!({}));
        change(&mut world);
        assert_eq!([1001, 2700].map(|second| world.deleted_at(second).len()), [0, 0], "{case}");
        assert_eq!(world.condition("ClustersBroken"), "", "{case}");
    }
}

#[test]
fn loading_excuses_neither_a_lost_worker_nor_a_loop_and_pending_ends() {
    let mut lost = serving(json!({}));
    lost.pod("s-a", "head", loading(0));
    lost.bench.remove::<Pod>("s-a-worker");

    let mut looping = serving(json!({}));
    looping.pod("s-a", "head", loading(1));
    looping.deleted_at(1001);
    looping.pod("s-a", "head", loading(4));

    let mut stuck = serving(json!({}));
    stuck.pod("s-a", "worker", pending(1000));
    assert_eq!((stuck.deleted_at(1001).len(), stuck.reconcile().wake), (0, Some(at(2800))));

    for mut world in [lost, looping, stuck] {
        assert_eq!([2800, 2860].map(|second| world.deleted_at(second).len()), [0, 1]);
    }
}

#[test]
fn a_worker_that_keeps_ending_and_being_replaced_is_a_loop() {
    for reason in ["OutOfcpu", "Evicted"] {
        let mut world = serving(json!({}));
        for second in [1010, 1020, 1030] {
            for state in [json!({}), json!({"status": {"phase": "Failed", "reason": reason}})] {
                world.pod("s-a", "worker", merged(pending(second), state));
                assert_eq!(world.deleted_at(second), NONE);
            }
        }
        world.pod("s-a", "worker", pending(1040));
        assert_eq!([1089, 1090].map(|second| world.deleted_at(second).len()), [0, 1]);
    }
}

#[test]
fn such_a_loop_in_a_first_start_is_not_loading_and_keeps_its_cause_in_view() {
    let mut world = World::new(json!({}));
    world.add("s-a", json!({}));
    let ended = container(json!({"state": {"terminated": {"exitCode": 1, "reason": "Error", "message": "CUDA OOM"}}}));
    let loading_then = [1010, 1020, 1030].map(|second| {
        world.pod(
            "s-a",
            "head",
            merged(merged(ended.clone(), created_at(second)), json!({"status": {"phase": "Failed"}})),
        );
        world.deleted_at(second);
        world.pod("s-a", "head", merged(loading(0), created_at(second + 1)));
        world.deleted_at(second + 1);
        !world.condition("ClustersLoading").is_empty()
    });
    assert_eq!(
        (loading_then, world.condition("ClustersReady")),
        ([true, true, false], "False CrashLoopBackOff".into())
    );
    assert!(world.set["status"]["conditions"].to_string().contains("CUDA OOM"));
}

#[test]
fn an_edit_that_adds_no_pod_does_not_save_a_cluster_that_is_down() {
    let mut world = serving(json!({}));
    world.pod("s-a", "worker", unready());
    world.deleted_at(1000);
    world.cluster("s-a", json!({"metadata": {"generation": 2}}));
    assert_eq!(world.deleted_at(1060), ["s-a"]);
}

#[test]
fn a_blip_starts_the_grace_afresh() {
    let mut world = serving(json!({}));
    for (second, worker) in [(1001, unready()), (1050, json!({})), (1051, unready()), (1110, unready())] {
        world.pod("s-a", "worker", worker);
        assert_eq!(world.deleted_at(second), NONE);
    }
    assert_eq!(world.deleted_at(1111), ["s-a"]);
}

#[test]
fn a_cluster_never_seen_ready_is_broken_only_by_startup_seconds_once_it_is_scheduled() {
    for (repair, expected) in [(json!({}), 0), (json!({"startupSeconds": 100}), 1)] {
        let mut world = World::new(json!({"repair": repair}));
        world.add("s-a", json!({}));
        world.pod("s-a", "worker", merged(pending(0), json!({"spec": {"nodeName": ""}})));
        assert_eq!([1000, 9000].map(|second| world.deleted_at(second).len()), [0, 0]);
        world.pod("s-a", "worker", crash_looping());
        assert_eq!([9000, 9099, 9100].map(|second| world.deleted_at(second).len()), [0, 0, expected]);
    }
}

#[test]
fn a_restart_or_a_new_pod_breaks_a_cluster_at_once_only_if_asked() {
    let restarted = json!({"status": {"containerStatuses": [{"name": "ray", "restartCount": 1}]}});
    for change in [restarted, json!({"metadata": {"uid": "another"}})] {
        for (policy, expected) in [("Ignore", 0), ("Replace", 1)] {
            let mut world = serving(json!({"onPodRestart": policy}));
            world.pod("s-a", "worker", change.clone());
            assert_eq!(world.deleted_at(1000).len(), expected, "{policy} {change}");
        }
    }
}

/// Statuses hold this digest, so another would break every such cluster at an upgrade.
#[test]
fn the_digest_of_a_clusters_pods_is_pinned() {
    assert_eq!(
        serving(json!({"onPodRestart": "Replace"})).set["status"]["repair"]["clusters"]["s-a"]["pods"],
        "a343ef24352639ea84f46b82b656862b"
    );
}

#[test]
fn the_event_keeps_the_evidence_of_a_pod_that_has_since_gone() {
    let mut world = serving(json!({"policy": "None"}));
    world.pod("s-a", "worker", crash_looping());
    world.deleted_at(1000);
    world.bench.remove::<Pod>("s-a-worker");
    world.bench.now = at(1060);
    let note = world.reconcile().events.remove(0).note;
    assert!(["s-a-worker", "node-1", "code 137", "NCCL timeout"].iter().all(|part| note.contains(part)), "{note}");
    assert_eq!(
        (world.deleted_at(9000).len(), world.reconcile().events.len()),
        (0, 0),
        "None reports once, and keeps it"
    );
}

#[test]
fn under_a_crd_without_our_fields_nothing_is_repaired_or_written_to_them() {
    let mut world = World::new(json!({"repair": null}));
    world.add("s-a", json!({}));
    world.add("s-going", deleted_at(999));
    world.deleted_at(1000);
    world.pod("s-a", "worker", crash_looping());
    assert_eq!([1001, 9000].map(|second| world.deleted_at(second).len()), [0, 0]);
    assert_eq!(world.condition("RepairDisabled"), "True ForeignCRD");
    assert!(world.set["status"]["repair"].is_null() && world.set["status"]["terminatingReplicas"].is_null());
}
