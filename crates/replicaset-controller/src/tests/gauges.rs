use reconcile_kit::{Controller, Gauge};

use super::model_server::{load, starting, timed_out, up};
use super::*;
use crate::scrape::{Load, Reading, Usage};

fn busy(running: i64, waiting: i64, kv_cache: Reading) -> Load {
    let usage = Usage { running: Reading::Value(running), waiting: Reading::Value(waiting), kv_cache };
    Load { usage, ..load((running + waiting, 7)) }
}

const HALF_FULL: Reading = Reading::Value(500_000);

impl World {
    fn gauges_at(&mut self, second: i64) -> Vec<Gauge> {
        self.bench.put::<ReplicaSet>(self.set.clone()).unwrap();
        let Bench { controller, cache, .. } = &self.bench;
        cache.all::<ReplicaSet>().flat_map(|set| controller.gauges(set, cache, at(second))).collect()
    }

    /// Each series by its state, or as `kv`.
    fn exported_at(&mut self, second: i64) -> String {
        let describe = |gauge: Gauge| {
            let state = gauge.labels.iter().find(|(key, _)| *key == "state").map_or("kv", |(_, state)| state);
            format!("{state}={}", gauge.value)
        };
        self.gauges_at(second).into_iter().map(describe).collect::<Vec<_>>().join(" ")
    }
}

#[test]
fn only_the_known_load_of_clusters_in_service_is_exported() {
    const ONLY_C: &str = "counted=1 unknown=0 running=4 waiting=2 kv=0.5";
    const D_IS_UNKNOWN: &str = "counted=1 unknown=1 running=4 waiting=2 kv=0.5";
    type Change = fn(&mut World);
    let cases: [(&str, Change, &str); 11] = [
        ("both serve", |_| (), "counted=2 unknown=0 running=14 waiting=3 kv=1"),
        ("a worker is not ready", |world| world.pod("d", "worker", unready()), ONLY_C),
        ("its head is loading again", |world| world.pod("d", "head", loading(1)), ONLY_C),
        (
            "draining",
            |world| world.cluster("d", json!({"metadata": {"annotations": {"rayfleet.dev/draining-since": at(1000)}}})),
            ONLY_C,
        ),
        ("deleted", |world| world.cluster("d", deleted_at(1000)), ONLY_C),
        ("a scrape timed out", |world| world.answer("d", 1001, Err(timed_out())), D_IS_UNKNOWN),
        ("no known series", |world| world.answer("d", 1001, Ok(Load::default())), D_IS_UNKNOWN),
        ("an old scrape", |world| world.answer("d", 980, Ok(busy(10, 1, HALF_FULL))), D_IS_UNKNOWN),
        (
            "no KV cache",
            |world| world.answer("d", 1001, Ok(busy(10, 1, Reading::Absent))),
            "counted=2 unknown=0 running=14 waiting=3",
        ),
        ("a new leader", World::restart_controller, "counted=0 unknown=2"),
        ("no metricsPort", |world| world.set["spec"]["serving"] = json!({}), ""),
    ];
    for (case, change, expected) in cases {
        let mut world = starting(json!({}));
        world.set["spec"]["replicas"] = 2.into();
        world.add("d", json!({}));
        assert_eq!(world.exported_at(1000), "counted=0 unknown=0");
        world.answer("c", 1000, Ok(busy(4, 2, HALF_FULL)));
        world.answer("d", 1000, Ok(busy(10, 1, HALF_FULL)));
        assert_eq!(world.ready(), 2);
        change(&mut world);
        assert_eq!(world.exported_at(1002), expected, "{case}");
    }
}

#[test]
fn a_reading_lasts_fifteen_seconds_and_a_stalled_server_has_none() {
    let labels = json!({"serves": "yes"});
    let mut world = up(json!({"stallSeconds": 30}));
    world.set["spec"]["serving"]["labels"] = labels.clone();
    world.pod("c", "head", json!({"metadata": {"labels": labels}}));
    world.answer("c", 1001, Ok(busy(4, 2, HALF_FULL)));
    assert_eq!(world.exported_at(1015), "counted=1 unknown=0 running=4 waiting=2 kv=0.5");
    assert_eq!(world.exported_at(1016), "counted=0 unknown=1");
    world.answer("c", 1031, Ok(busy(4, 2, HALF_FULL)));
    assert_eq!(world.exported_at(1031), "counted=0 unknown=1");
}

#[test]
fn the_series_name_the_fleet_and_the_revision_and_an_empty_replica_set_has_none() {
    assert_eq!(World::new(json!({"serving": {"metricsPort": 80}})).exported_at(1000), "");
    let mut world = up(json!({}));
    let names = |world: &mut World| world.gauges_at(1000)[0].labels[..3].to_vec();
    assert_eq!(names(&mut world), [("name", "".into()), ("replicaset", "s".into()), ("revision", "".into())]);
    let template = &mut world.set["spec"]["template"];
    template["metadata"]["labels"]["pod-template-hash"] = "abc".into();
    template["spec"]["headGroupSpec"]["template"]["metadata"]["labels"][ray_api::keys::FLEET_NAME] = "llm".into();
    assert_eq!(names(&mut world), [("name", "llm".into()), ("replicaset", "s".into()), ("revision", "abc".into())]);
}
