use reconcile_kit::testing::patch_of;

use super::model_server::{load, timed_out};
use super::*;

fn serving(replicas: i64, serving: Value) -> World {
    World::new(json!({"replicas": replicas, "serving": merged(json!({"metricsPort": 80}), serving)}))
}

fn draining_since(second: i64) -> Value {
    json!({"metadata": {"annotations": {"rayfleet.dev/draining-since": at(second)}}})
}

impl World {
    /// One scrape of a cluster's model server, which gives its requests and tokens or times out.
    fn scrape(&mut self, cluster: &str, second: i64, counts: Option<(i64, i64)>) {
        self.answer(cluster, second, counts.map(load).ok_or(timed_out()));
    }
}

#[test]
fn whatever_is_edited_in_between_removing_serving_restores_the_labels() {
    for seed in 0..300 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let some = |rng: &mut fastrand::Rng| -> Value {
            let drawn = ["a", "b", "c"].map(|key| (key, rng.u8(..4)));
            drawn.into_iter().filter(|(_, value)| *value < 2).map(|(key, value)| (key, value.to_string())).collect()
        };
        let mut world = World::new(json!({}));
        world.cluster("c", json!({}));
        let original = [some(&mut rng), some(&mut rng)];
        let mut pods = original.clone().map(|labels| json!({"metadata": {"labels": labels}}));
        for step in (0..8).rev() {
            let (labels, is_up) = (if step == 0 { json!({}) } else { some(&mut rng) }, rng.bool());
            world.set["spec"]["serving"] = if step == 0 { Value::Null } else { json!({"labels": labels}) };
            for round in 0..2 {
                world.pod("c", "head", pods[0].clone());
                world.pod("c", "worker", if is_up { pods[1].clone() } else { merged(pods[1].clone(), unready()) });
                let plan = world.reconcile();
                assert!(round == 0 || plan.steps.is_empty(), "seed {seed}");
                for (pod, patch) in pods.iter_mut().zip(["c-head", "c-worker"].map(|name| patch_of(&plan, name))) {
                    *pod = merged(pod.take(), if patch.is_null() { json!({}) } else { patch });
                }
            }
            for key in ["a", "b", "c"] {
                let (on, given) = (if is_up { &labels[key] } else { &Value::Null }, !labels[key].is_null());
                let worker = if given && !original[1][key].is_null() { on } else { &original[1][key] };
                let expected = [if given { on } else { &original[0][key] }, worker];
                assert_eq!([0, 1].map(|at| &pods[at]["metadata"]["labels"][key]), expected, "seed {seed}");
            }
        }
        assert!(pods.iter().all(|pod| pod["metadata"]["annotations"]["rayfleet.dev/original-labels"].is_null()));
    }
}

#[test]
fn a_cluster_that_lacks_its_labels_is_not_counted_as_ready() {
    let mut world = World::new(json!({"serving": {"labels": {"a": "1"}}}));
    world.add("c", json!({}));
    assert_eq!(world.ready(), 0);
    world.pod("c", "head", json!({"metadata": {"labels": {"a": "1"}}}));
    assert_eq!(world.ready(), 1);
}

#[test]
fn an_answer_counts_until_the_head_restarts_and_silence_is_loading_for_an_hour() {
    let mut world = serving(1, json!({}));
    world.add("c", json!({}));
    assert_eq!((world.ready(), world.condition("ClustersLoading")), (0, "True AwaitingEngine".into()));
    world.scrape("c", 1000, Some((0, 0)));
    world.scrape("c", 1001, None);
    assert_eq!(world.ready(), 1);
    world.restart_controller();
    assert_eq!(world.ready(), 1);

    world.pod("c", "head", json!({"status": {"containerStatuses": [{"name": "ray", "restartCount": 1}]}}));
    assert_eq!((world.deleted_at(4589), world.ready()), (vec![], 0));
    assert_eq!((world.deleted_at(4590), world.condition("ClustersLoading")), (vec![], String::new()));
    assert_eq!(world.deleted_at(4650), ["c"]);
}

#[test]
fn a_drain_ends_after_five_idle_seconds_or_at_its_limit() {
    let (idle, busy) = (Some((0, 0)), Some((1, 0)));
    for (case, scrapes, second, is_over) in [
        ("idle", vec![(1000, idle), (1005, idle)], 1005, true),
        ("idle too briefly", vec![(1000, idle), (1004, idle)], 1100, false),
        ("a late request", vec![(1000, idle), (1003, busy), (1005, idle)], 1005, false),
        ("a gap in the answers", vec![(1000, idle), (1003, None), (1005, idle)], 1005, false),
        ("no answer", vec![(1000, None)], 1299, false),
        ("the limit", vec![(1299, busy)], 1300, true),
    ] {
        let mut world = serving(0, json!({}));
        world.add("c", draining_since(1000));
        scrapes.into_iter().for_each(|(second, load)| world.scrape("c", second, load));
        assert_eq!(!world.deleted_at(second).is_empty(), is_over, "{case}");
        assert_eq!([&world.set["status"]["replicas"], &world.set["status"]["terminatingReplicas"]], [0, 1], "{case}");
    }
}

#[test]
fn only_a_cluster_that_has_served_is_drained_and_the_least_busy_goes_first() {
    let mut world = serving(4, json!({}));
    for (name, cost, load) in
        [("cheap", -1, Some((9, 0))), ("calm", 0, Some((1, 0))), ("busy", 0, Some((5, 0))), ("new", 0, None)]
    {
        world.add(
            name,
            json!({"metadata": {"annotations": {"controller.kubernetes.io/pod-deletion-cost": cost.to_string()}}}),
        );
        world.scrape(name, 1000, load);
    }
    world.reconcile();
    for (replicas, drained) in [(3, &[][..]), (2, &["cheap"]), (1, &["calm", "cheap"])] {
        world.set["spec"]["replicas"] = replicas.into();
        let plan = world.reconcile();
        let mut patched = names(&plan, "update", "RayCluster");
        patched.sort();
        assert_eq!(
            (names(&plan, "delete", "RayCluster"), patched),
            (vec!["new".into()], drained.iter().map(|it| it.to_string()).collect())
        );
    }
}

#[test]
fn a_stall_is_requests_with_no_token_in_every_scrape_and_only_a_token_ends_it() {
    let stuck = Some((2, 7));
    for (case, scrapes, is_broken) in [
        ("stalled", vec![stuck, stuck, stuck], true),
        ("not for long enough", vec![Some((2, 6)), stuck, stuck], false),
        ("idle", vec![Some((0, 7)); 3], false),
        ("idle in between", vec![stuck, Some((0, 7)), stuck], false),
        ("a failed scrape", vec![stuck, None, stuck], false),
        ("only failed scrapes", vec![stuck, None, None, None], false),
        ("its clients give up", vec![stuck, stuck, stuck, Some((0, 7)), None], true),
        ("it recovers", vec![stuck, stuck, stuck, Some((2, 8))], false),
    ] {
        let mut world = serving(1, json!({"stallSeconds": 120}));
        world.add("c", json!({}));
        for (second, load) in (1000..).step_by(60).zip(scrapes) {
            world.scrape("c", second, load);
            world.reconcile();
        }
        assert_eq!((!world.deleted_at(2000).is_empty(), world.ready()), (is_broken, (!is_broken).into()), "{case}");
    }
}
