use super::*;

#[test]
fn a_group_is_brought_to_its_size() {
    let victim = |name: &str| json!({"replicas": 2, "scaleStrategy": {"workersToDelete": [name, "absent"]}});
    for (case, group, pods, expected) in [
        ("short", json!({"replicas": 3}), vec![json!({})], changes(2, &[])),
        ("clamped", json!({"replicas": 9, "maxReplicas": 2}), vec![], changes(2, &[])),
        ("the unready go first", json!({"replicas": 1}), vec![unready(), json!({})], changes(0, &["w0"])),
        ("a terminating pod holds its place", json!({"replicas": 1}), vec![terminating()], changes(0, &[])),
        ("and is not surplus", json!({"replicas": 1}), vec![json!({}), terminating()], changes(0, &[])),
        ("nor stops scaling", json!({"replicas": 2}), vec![terminating()], changes(1, &[])),
        ("a failed pod is replaced later", json!({"replicas": 1}), vec![failed()], changes(0, &["w0"])),
        ("a victim goes whatever replicas says", victim("w1"), vec![json!({}), json!({})], changes(0, &["w1"])),
        ("the head cannot be a victim", victim("head"), vec![json!({}), json!({})], changes(0, &[])),
        ("suspended", json!({"replicas": 1, "suspend": true}), vec![json!({})], changes(0, &["w0"])),
        ("at the limit", json!({"replicas": 9999}), vec![], changes(reconcile_kit::MAX_CREATES, &[])),
        ("beyond it", json!({"replicas": 10_000}), vec![json!({})], changes(0, &[])),
    ] {
        let mut world = World::of_group(group);
        pods.into_iter().enumerate().for_each(|(number, pod)| world.worker(&format!("w{number}"), pod));
        assert_eq!(world.pod_changes(), expected, "{case}");
    }
}

#[test]
fn a_pod_that_fails_at_once_stays_twice_as_long_each_time_up_to_a_minute() {
    let mut world = World::of_group(json!({"replicas": 1}));
    let mut stays = Vec::new();
    for _ in 0..8 {
        let created = world.bench.now;
        world.worker("w", merged(failed(), json!({"metadata": {"creationTimestamp": created}})));
        let plan = world.reconcile();
        assert_eq!(names(&plan, "delete", "Pod"), NONE);
        world.bench.now = plan.wake.unwrap();
        assert_eq!(world.pod_changes(), changes(0, &["w"]));
        stays.push(world.bench.now.duration_since(created).as_secs());
    }
    assert_eq!(stays, [2, 2, 4, 8, 16, 32, 60, 60]);
}

#[test]
fn under_the_autoscaler_only_named_workers_go() {
    let mut world = World::of_group(json!({"replicas": 0, "scaleStrategy": {"workersToDelete": ["b"]}}));
    world.edit(json!({"spec": {"enableInTreeAutoscaling": true}}));
    ["a", "b"].into_iter().for_each(|name| world.worker(name, json!({})));
    assert_eq!(world.pod_changes(), changes(0, &["b"]));
    world.bench.controller.settings.delete_despite_autoscaler = true;
    assert_eq!(world.pod_changes(), changes(0, &["a", "b"]));
}

#[test]
fn a_group_called_headgroup_does_not_capture_the_head() {
    let mut world = World::of_group(json!({"groupName": "headgroup", "replicas": 0}));
    world.head("head", json!({"metadata": {"labels": {"ray.io/group": "headgroup"}}}));
    assert_eq!(world.pod_changes(), changes(0, &[]));
}

#[test]
fn a_second_head_goes_and_the_elder_stays() {
    let mut world = World::of_group(json!({}));
    world.head("a-younger", json!({"metadata": {"creationTimestamp": "1970-01-01T00:01:00Z"}}));
    assert_eq!(world.pod_changes(), changes(0, &["a-younger"]));
}

#[test]
fn a_provisioned_cluster_can_ask_for_its_lost_head_to_stay_lost() {
    let mut world = World::of_group(json!({"replicas": 0}));
    world.edit(json!({"metadata": {"annotations": {"ray.io/disable-provisioned-head-restart": "true"}}}));
    world.reconcile();
    world.bench.remove::<Pod>("head");
    world.worker("surplus", json!({}));
    assert_eq!(world.pod_changes(), changes(0, &[]));
    assert_eq!(world.condition("Ready"), "False HeadRestartDisabled");
}

#[test]
fn an_invalid_or_unsupported_spec_is_reported_once_and_its_pods_are_left_alone() {
    for (spec, reason, field) in [
        (
            json!({"workerGroupSpecs": [group(json!({"minReplicas": 2, "maxReplicas": 1}))]}),
            "InvalidRayClusterSpec",
            "minReplicas",
        ),
        (json!({"suspend": "soon"}), "InvalidRayClusterSpec", "spec.suspend"),
        (json!({"tlsOptions": {"enabled": true}}), "UnsupportedFeature", "mTLS"),
        (json!({"networkPolicy": {}}), "UnsupportedFeature", "NetworkPolicy"),
        (json!({"historyServerOptions": {}}), "UnsupportedFeature", "history collector"),
        (json!({"gcsFaultToleranceOptions": {"backend": "rocksdb"}}), "UnsupportedFeature", "RocksDB"),
    ] {
        let mut world = World::new(spec);
        world.worker("failed", failed());
        let plan = world.reconcile();
        assert_eq!((plan.steps.len(), world.condition("InvalidSpec")), (0, format!("True {reason}")));
        assert!(
            matches!(&plan.events[..], [event] if event.warning && event.note.contains(field)),
            "{:?}",
            plan.events
        );
        assert!(world.reconcile().status.is_none());
    }
}

#[test]
fn a_cluster_that_kueue_manages_is_not_touched() {
    let plan = World::new(json!({"managedBy": "kueue.x-k8s.io/multikueue"})).reconcile();
    assert!(plan.steps.is_empty() && plan.status.is_none());
}

/// Carries out each plan, with pods that fail, vanish and linger at random for a while.
#[test]
fn from_any_state_a_group_reaches_its_size_with_distinct_places_and_then_rests() {
    for seed in 0..200 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (hosts, mut replicas) = (rng.usize(1..4), 0);
        let mut world = World::of_group(json!({}));
        let mut pods = std::collections::BTreeMap::<String, Value>::new();
        for step in 0..30 {
            let calm = step >= 20;
            if !calm && rng.u8(..4) == 0 {
                replicas = rng.usize(..4);
                world.edit(
                    json!({"spec": {"workerGroupSpecs": [group(json!({"replicas": replicas, "numOfHosts": hosts}))]}}),
                );
            }
            let plan = world.reconcile();
            let before = pods.len();
            // A crash can cut a plan short.
            for new in created(&plan, "Pod").into_iter().take(if calm { usize::MAX } else { rng.usize(..8) }) {
                pods.insert(
                    new.name.clone(),
                    json!({"metadata": {"labels": new.labels, "annotations": new.annotations}}),
                );
            }
            assert!(pods.len() <= before.max(3 * hosts), "seed {seed}");
            let deleted = names(&plan, "delete", "Pod");
            for (name, pod) in &mut pods {
                let fault = if !calm && rng.u8(..20) == 0 { failed() } else { json!({}) };
                let patch = Some(patch_of(&plan, name)).filter(Value::is_object).unwrap_or(fault);
                *pod = merged(pod.take(), if deleted.contains(name) { terminating() } else { patch });
                world.bench.remove::<Pod>(name);
            }
            pods.retain(|_, pod| {
                if pod["metadata"]["deletionTimestamp"].is_null() {
                    calm || rng.u8(..30) > 0
                } else {
                    !calm && rng.bool()
                }
            });
            pods.iter().for_each(|(name, pod)| world.worker(name, pod.clone()));
        }
        assert_eq!((pods.len(), world.pod_changes()), (replicas * hosts, changes(0, &[])), "seed {seed}");
        let place = |pod: &Value| {
            ["ray.io/worker-group-replica-index", "ray.io/replica-host-index"]
                .map(|key| pod["metadata"]["labels"][key].to_string())
        };
        assert_eq!(
            pods.values().map(place).collect::<std::collections::BTreeSet<_>>().len(),
            pods.len(),
            "seed {seed}"
        );
    }
}

#[test]
fn a_worker_is_replaced_a_minute_past_its_deletion_deadline_and_a_head_only_explained() {
    let on_a_dead_node = merged(terminating(), json!({"spec": {"nodeName": "dead"}}));
    let mut world = World::of_group(json!({"replicas": 1}));
    world.worker("w", on_a_dead_node.clone());
    let stuck_at = world.reconcile().wake.unwrap();
    assert_eq!((stuck_at.to_string(), world.pod_changes()), ("1970-01-01T00:17:00Z".into(), changes(0, &[])));
    world.bench.now = stuck_at;
    assert_eq!(world.pod_changes(), changes(1, &[]));
    world.worker("replacement", json!({}));
    assert_eq!((world.pod_changes(), world.condition("Ready")), (changes(0, &[]), "True AllPodsReady".into()));
    assert_eq!(world.cluster["status"]["readyWorkerReplicas"], 1);

    world.head("head", on_a_dead_node);
    assert_eq!((world.pod_changes(), world.condition("Ready")), (changes(0, &[]), "False TerminationStuck".into()));
    let status = world.cluster["status"].to_string();
    assert!(status.contains("on node dead") && status.contains("out-of-service"), "{status}");
}
