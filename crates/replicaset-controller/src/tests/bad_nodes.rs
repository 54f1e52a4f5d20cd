use super::*;

const PREFERENCES: &str = "/template/spec/affinity/nodeAffinity/preferredDuringSchedulingIgnoredDuringExecution";

fn on(node: &str) -> Value {
    json!({"spec": {"nodeName": node}})
}

fn crashed(restarts: i32, message: &str) -> Value {
    let ended = json!({"terminated": {"exitCode": 1, "reason": "Error", "message": message, "finishedAt": at(999)}});
    merged(
        loading(restarts),
        container(json!({"restartCount": restarts, "state": {"running": {}}, "lastState": ended})),
    )
}

/// A revision that has served, and has no cluster now.
fn has_served(spec: Value) -> World {
    let mut world = World::new(spec);
    world.add("s-first", json!({}));
    world.deleted_at(1000);
    world.remove("s-first");
    world
}

impl World {
    fn remove(&mut self, cluster: &str) {
        self.bench.remove::<Cluster>(cluster);
        ["head", "worker"].into_iter().for_each(|role| self.bench.remove::<Pod>(&format!("{cluster}-{role}")));
    }

    /// A new cluster on these nodes, whose head crashes until it is deleted.
    fn fails_on(&mut self, name: &str, second: i64, [head, worker]: [&str; 2]) {
        self.cluster(name, created_at(second));
        self.pod(name, "head", merged(crashed(3, "CUDA error"), on(head)));
        self.pod(name, "worker", on(worker));
        assert_eq!(self.deleted_at(second), NONE);
        assert_eq!(self.deleted_at(second + 999), [name]);
        self.remove(name);
    }

    /// For each preference of the next cluster's worker, the nodes that it avoids.
    fn avoided(&mut self) -> Vec<String> {
        let plan = self.reconcile();
        let spec = &created(&plan, "RayCluster")[0].fields["spec"];
        let terms = spec["workerGroupSpecs"][0].pointer(PREFERENCES);
        assert_eq!(terms, spec["headGroupSpec"].pointer(PREFERENCES));
        let nodes = |term: &Value| {
            let fields = term["preference"]["matchFields"].as_array().unwrap();
            fields.iter().map(|field| field["values"][0].as_str().unwrap()).collect::<Vec<_>>().join(" ")
        };
        terms.and_then(Value::as_array).into_iter().flatten().map(nodes).collect()
    }
}

#[test]
fn a_crash_loop_in_a_start_is_repaired_only_once_the_revision_has_served() {
    for (mut world, restarts, expected) in
        [(has_served(json!({})), 3, 1), (has_served(json!({})), 2, 0), (World::new(json!({})), 9, 0)]
    {
        world.add("s-a", json!({}));
        world.pod("s-a", "head", crashed(restarts, ""));
        assert_eq!([2000, 2059, 2060].map(|second| world.deleted_at(second).len()), [0, 0, expected]);
    }
}

#[test]
fn a_workers_old_restarts_do_not_hide_a_head_that_keeps_crashing() {
    let mut world = World::new(json!({}));
    world.add("s-a", json!({}));
    world.pod("s-a", "worker", json!({"status": {"containerStatuses": [{"name": "ray", "restartCount": 20}]}}));
    world.deleted_at(1000);
    for restarts in [1, 4] {
        world.pod("s-a", "head", loading(restarts));
        world.deleted_at(1001);
    }
    assert_eq!(world.deleted_at(1061), ["s-a"]);
}

#[test]
fn replacements_avoid_the_suspects_for_six_hours_and_the_one_that_recurs_is_named() {
    let mut world = has_served(json!({}));
    assert_eq!(world.avoided(), NONE);
    world.fails_on("s-a", 2000, ["good", "bad"]);
    assert_eq!((world.avoided(), world.condition("NodeSuspected")), (vec!["bad good".into()], String::new()));
    assert!(world.message("ClustersBroken").contains("any of the nodes bad, good"));

    world.fails_on("s-b", 4000, ["spare", "bad"]);
    assert_eq!(world.avoided(), ["bad spare good", "bad"]);
    assert!(world.message("NodeSuspected").starts_with("2 times, a cluster has broken with a pod on node bad;"));

    world.bench.now = at(4999 + 6 * 3600);
    assert_eq!((world.avoided(), world.condition("NodeSuspected")), (vec![], String::new()));
}

#[test]
fn a_worker_that_fails_alone_has_only_its_own_node_suspected_and_an_eviction_none() {
    for (worker, expected) in [(unready(), vec!["other"]), (deleted_at(1030), vec![])] {
        let mut world = World::new(json!({}));
        world.add("s-a", json!({}));
        world.deleted_at(1000);
        world.pod("s-a", "worker", merged(worker, on("other")));
        assert_eq!([1000, 1060].map(|second| world.deleted_at(second).len()), [0, 1]);
        world.remove("s-a");
        assert_eq!(world.avoided(), expected);
    }
}

#[test]
fn a_repair_starts_its_replacement_beside_the_old_pods_only_within_the_surge() {
    for (case, max_total, is_repair, expected) in
        [("with surge", "2", true, 1), ("with none", "1", true, 0), ("deleted by hand", "2", false, 0)]
    {
        let mut world = World::new(json!({}));
        world.set["metadata"]["ownerReferences"] = owned_by("fleet");
        world.set["metadata"]["annotations"] = json!({"deployment.kubernetes.io/max-replicas": max_total});
        world.add("s-a", json!({}));
        world.deleted_at(1000);
        if is_repair {
            world.pod("s-a", "worker", unready());
            assert_eq!([1000, 1060].map(|second| world.deleted_at(second).len()), [0, 1]);
        }
        world.cluster("s-a", deleted_at(1060));
        world.pod("s-a", "worker", deleted_at(1090));
        for _ in 0..2 {
            assert_eq!(created(&world.reconcile(), "RayCluster").len(), expected, "{case}");
        }
    }
}

#[test]
fn the_termination_message_outlives_its_cluster_and_an_empty_one_names_the_policy() {
    let mut world = World::new(json!({}));
    world.add("s-a", json!({}));
    world.pod("s-a", "head", crashed(3, ""));
    world.reconcile();
    assert!(world.message("ClustersFailing").contains("terminationMessagePolicy to FallbackToLogsOnError"));

    let message = format!("{}torch.OutOfMemoryError", "a line of the trace\n".repeat(50));
    for head in [crashed(4, &message), crashed(5, "")] {
        world.pod("s-a", "head", head);
        world.reconcile();
    }
    world.remove("s-a");
    world.add("s-b", json!({}));
    world.pod("s-b", "head", crashed(1, ""));
    world.reconcile();
    let kept = &world.set["status"]["lastFailure"];
    assert_eq!([&kept["pod"], &kept["message"], &kept["exitCode"]], [&json!("s-a-head"), &json!(message), &json!(1)]);
}
