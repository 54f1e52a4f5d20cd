use super::*;

fn cost(cost: &str) -> Value {
    json!({"metadata": {"annotations": {"controller.kubernetes.io/pod-deletion-cost": cost}}})
}

#[test]
fn scale_down_takes_the_unready_then_the_unavailable_then_the_cheap_then_the_new() {
    let mut world = World::new(json!({"replicas": 0, "minReadySeconds": 5}));
    for (name, patch) in [
        ("s-old", created_at(1)),
        ("s-new", merged(created_at(2), cost("nonsense"))),
        ("s-cheap", cost("-1")),
        ("s-dear", merged(created_at(3), cost("1"))),
        ("s-fresh", cost("9")),
        ("s-starting", created_at(9)),
        ("s-fallen", provisioned()),
        ("s-held", json!({"metadata": {"annotations": {"rayfleet.dev/hold": ""}}})),
    ] {
        world.add(name, patch);
    }
    world.pod(
        "s-fresh",
        "head",
        json!({"status": {"conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": at(999)}]}}),
    );
    world.pod("s-starting", "worker", unready());
    world.pod("s-fallen", "worker", unready());
    world.pod("s-held", "worker", unready());
    assert_eq!(
        world.deleted_at(1000),
        ["s-fallen", "s-starting", "s-held", "s-fresh", "s-cheap", "s-new", "s-old", "s-dear"]
    );
}

#[test]
fn availability_runs_from_the_last_pod_to_turn_ready_and_has_a_timer() {
    let mut world = World::new(json!({"minReadySeconds": 30}));
    world.add("s-a", json!({}));
    let plan = world.reconcile();
    assert_eq!((plan.status.map(|status| status.available_replicas), plan.wake), (Some(0), Some(at(1020))));
    world.deleted_at(1020);
    assert_eq!(world.set["status"]["availableReplicas"], 1);
}

#[test]
fn a_deleted_cluster_counts_until_its_pods_are_gone_or_a_minute_past_their_deadline() {
    for object_remains in [true, false] {
        let mut world = World::new(json!({}));
        if object_remains {
            world.cluster("s-a", deleted_at(970));
        }
        world.pod("s-a", "worker", deleted_at(1000));
        let plan = world.reconcile();
        assert_eq!((created(&plan, "RayCluster").len(), plan.wake), (0, Some(at(1060))));
        assert_eq!(world.set["status"]["terminatingReplicas"], 1);

        world.bench.now = at(1060);
        assert_eq!(created(&world.reconcile(), "RayCluster").len(), 1);
        assert_eq!(world.condition("TerminationStuck"), "True PodsPastDeadline");
    }
}

#[test]
fn a_lost_cluster_is_not_replaced_while_its_siblings_terminating_clusters_fill_the_surge() {
    let mut world = World::new(json!({}));
    let marks =
        json!({"ownerReferences": owned_by("fleet"), "annotations": {"deployment.kubernetes.io/max-replicas": "2"}});
    world.set["metadata"] = merged(world.set["metadata"].take(), marks.clone());
    world
        .bench
        .put::<ReplicaSet>(json!({"metadata": merged(marks, json!({"name": "t"})), "spec": {"replicas": 1}}))
        .unwrap();
    let theirs = json!({"metadata": {"ownerReferences": owned_by("t")}});
    world.add("t-a", theirs.clone());
    world.add("t-b", merged(theirs, deleted_at(999)));
    assert_eq!(created(&world.reconcile(), "RayCluster").len(), 0);
    ["t-b-head", "t-b-worker"].into_iter().for_each(|pod| world.bench.remove::<Pod>(pod));
    assert_eq!(created(&world.reconcile(), "RayCluster").len(), 1);
}

#[test]
fn only_matching_orphans_are_adopted_and_strangers_are_ignored() {
    let mut world = World::new(json!({}));
    world.cluster("theirs", json!({"metadata": {"ownerReferences": owned_by("other")}}));
    world.cluster("unrelated", json!({"metadata": {"ownerReferences": [], "labels": {"app": "other"}}}));
    assert_eq!(created(&world.reconcile(), "RayCluster").len(), 1);
    world.cluster("orphan", json!({"metadata": {"ownerReferences": []}}));
    let plan = world.reconcile();
    assert_eq!(
        (names(&plan, "adopt", "RayCluster"), created(&plan, "RayCluster").len()),
        (vec!["orphan".to_owned()], 0)
    );
}

#[test]
fn a_relabelled_cluster_is_released_but_a_changed_selector_is_refused() {
    let mut world = World::new(json!({}));
    world.add("s-a", json!({}));
    world.reconcile();
    world.cluster("s-a", json!({"metadata": {"labels": {"app": "debug"}}}));
    assert_eq!(names(&world.reconcile(), "update", "RayCluster"), ["s-a"]);

    world.set["metadata"]["generation"] = 2.into();
    assert_eq!(names(&world.reconcile(), "update", "RayCluster"), ["s-a"], "our CRD rules out a changed selector");

    world.set["spec"]["repair"].take();
    world.cluster("s-a", json!({}));
    let labels = json!({"app": "new"});
    let edit = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}});
    world.set = merged(world.set.take(), json!({"metadata": {"generation": 3}, "spec": edit}));
    for _ in 0..2 {
        assert_eq!((world.reconcile().steps.len(), world.condition("InvalidSpec")), (0, "True SelectorChanged".into()));
    }
}

#[test]
fn a_replica_set_with_an_invalid_template_can_shrink_and_not_grow() {
    let invalid = json!({"spec": {"headGroupSpec": {"rayStartParams": {"labels": "a"}}}});
    let mut world = World::new(json!({"replicas": 1, "template": invalid}));
    assert_eq!(world.reconcile().steps.len(), 0);
    ["s-a", "s-b"].into_iter().for_each(|name| world.add(name, json!({})));
    assert_eq!(world.deleted_at(1000).len(), 1);
}

#[test]
fn for_any_mix_of_clusters_it_neither_exceeds_replicas_nor_deletes_a_better_one_than_it_keeps() {
    for seed in 0..300 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (replicas, [ready, down, going]) = (rng.usize(..8), [(); 3].map(|()| rng.usize(..4)));
        let mut world = World::new(json!({"replicas": replicas}));
        for (sort, count) in [("ready", ready), ("down", down), ("going", going)] {
            for name in (0..count).map(|number| format!("s-{sort}{number}")) {
                let patch = merged(cost(&rng.i8(..).to_string()), created_at(rng.i64(0..900)));
                world.add(&name, if sort == "going" { merged(patch, deleted_at(999)) } else { patch });
                if sort == "down" {
                    world.pod(&name, "head", unready());
                }
            }
        }
        let plan = world.reconcile();
        let deleted = names(&plan, "delete", "RayCluster");
        assert_eq!(created(&plan, "RayCluster").len(), replicas.saturating_sub(ready + down + going), "seed {seed}");
        assert_eq!(deleted.len(), (ready + down).saturating_sub(replicas), "seed {seed}");
        assert_eq!(
            deleted.iter().filter(|name| name.contains("ready")).count(),
            ready.saturating_sub(replicas),
            "seed {seed}"
        );
        assert_eq!(plan.status.unwrap().available_replicas as usize, ready.min(replicas), "seed {seed}");
    }
}

#[test]
fn a_cluster_is_deleted_in_the_background_only_if_its_pods_will_count_without_it() {
    let finalizer = json!({"metadata": {"finalizers": ["example.com/keep"]}});
    for (name, cluster, worker, in_background) in [
        ("s-a", json!({}), json!({}), true),
        ("adopted", json!({}), json!({}), false),
        ("s-a", finalizer, json!({}), false),
        ("s-a", json!({}), unready(), false),
        ("s-a", json!({}), json!({"metadata": {"name": "named-by-hand"}}), false),
    ] {
        let mut world = World::new(json!({"replicas": 0}));
        world.cluster(name, cluster.clone());
        world.pod(name, "head", json!({}));
        world.pod(name, "worker", worker.clone());
        let plan = world.reconcile();
        assert_eq!(names(&plan, "delete", "RayCluster"), [name]);
        let found = plan.actions().any(|action| matches!(action, reconcile_kit::Action::Delete(_)));
        assert_eq!(found, in_background, "{name} {cluster} {worker}");
        if in_background {
            world.bench.remove::<Cluster>(name);
            world.reconcile();
            assert_eq!(world.set["status"]["terminatingReplicas"], 1);
        }
    }
}

#[test]
fn a_deleted_cluster_whose_pods_no_watch_has_shown_counts_for_as_long_as_a_watch_can_be_silent() {
    let mut world = World::new(json!({}));
    world.cluster("c", merged(deleted_at(1000), json!({"metadata": {"finalizers": ["foregroundDeletion"]}})));
    let creates = [1329, 1330].map(|second| {
        world.bench.now = at(second);
        created(&world.reconcile(), "RayCluster").len()
    });
    assert_eq!(creates, [0, 1]);
}

#[test]
fn pods_that_look_stuck_are_read_afresh_before_their_cluster_stops_counting() {
    let mut world = World::new(json!({}));
    world.cluster("c", deleted_at(900));
    world.pod("c", "head", deleted_at(930));
    let first = world.reconcile();
    assert!(first.steps[0].required && first.steps[0].actions[0].verbs().0 == "read");
    assert_eq!([names(&first, "read", "Pod").len(), names(&world.reconcile(), "read", "Pod").len()], [1, 0]);
}

#[test]
fn pods_from_before_a_suspension_do_not_make_a_resumed_cluster_ready() {
    for (generation, provisioned, ready) in
        [(3, "False", "False Starting"), (3, "True", "True AllClustersReady"), (1, "False", "True AllClustersReady")]
    {
        let mut world = World::new(json!({}));
        let condition = json!({"type": "RayClusterProvisioned", "status": provisioned, "reason": "R", "message": "", "lastTransitionTime": at(1)});
        world.add("c", json!({"metadata": {"generation": generation}, "status": {"conditions": [condition]}}));
        world.reconcile();
        assert_eq!(world.condition("ClustersReady"), ready);
    }
}
