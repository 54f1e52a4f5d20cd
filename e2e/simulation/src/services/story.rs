//! One seed: a RayService is created, edited and disturbed, left in peace, judged, and given to another operator.

use std::rc::Rc;

use fastrand::Rng;
use reconcile_kit::RawMeta;
use reconcile_kit::conditions::after;
use serde_json::{Value, json};

use super::NAME;
use super::judge::{check_at_rest, named};
use super::serve::{BROKEN, REJECTED};
use crate::object::{Document, Kind, Object};
use crate::world::{MAX_STEPS, World};
use crate::{images, mischief};

const INCREMENTAL: &str = "NewClusterWithIncrementalUpgrade";
/// Longer than any watch lags, than a rollback and an upgrade take together, and than any pod takes to go.
const SETTLING_SECONDS: i64 = 600;
const POLL_SECONDS: i64 = 2;

pub fn tell(world: &mut World) -> Result<(), String> {
    world.calls.fault_odds = world.rng.choice([None, None, Some(6), Some(20)]).flatten();
    world.services.judge.has_lossy_network = world.calls.fault_odds.is_some();
    let strategy = strategy(world.rng.choice(["NewCluster", INCREMENTAL]).unwrap(), &mut world.rng);
    let spec = json!({
        "rayClusterConfig": cluster_config("ray:0", 1), "serveConfigV2": serve_config("v0"), "upgradeStrategy": strategy,
        "rayClusterDeletionDelaySeconds": world.rng.choice([0, 5]),
    });
    let meta = RawMeta { name: NAME.into(), ..RawMeta::default() };
    world.api.create(Kind::RayService, meta, Document::new(spec)).unwrap();
    world.publish("user", Some("create"))?;
    if world.rng.u8(..5) > 0 {
        advance_until(world, |world| service(world).is_some_and(|service| service.holds("Ready")))?;
    }
    for round in 1..=world.rng.usize(1..=6) {
        let what = if round == 1 || world.rng.u8(..5) < 3 { edit(world, round) } else { disturb(world) };
        world.publish("user", what)?;
        let seconds = world.rng.choice([1, 3, 6, 12, 25]);
        let steps = if world.rng.u8(..3) > 0 { MAX_STEPS } else { world.rng.u64(..150) };
        world.advance(seconds, steps)?;
    }

    (world.fault_odds, world.calls.fault_odds) = (None, None);
    world.say("the faults stop", "");
    relent(world);
    world.publish("user", None)?;
    advance_until(world, |world| {
        let is_quiet = world.is_caught_up() && !world.calls.has_write_in_flight();
        is_quiet && check_at_rest(&world.api, &world.services.serve).is_ok()
    })?;
    check_at_rest(&world.api, &world.services.serve)?;
    let judge = &world.services.judge;
    let counts =
        [("switch", judge.switches), ("step", judge.steps), ("rollback", judge.rollbacks), ("lie", world.calls.lies)];
    world.tally.extend(counts);
    change_operator(world)
}

/// A service never comes to rest, as it is polled. So this gives up after [`SETTLING_SECONDS`].
fn advance_until(world: &mut World, is_done: impl Fn(&World) -> bool) -> Result<(), String> {
    let end = after(world.api.now, SETTLING_SECONDS);
    while !is_done(world) && world.api.now < end {
        world.advance(Some(POLL_SECONDS), MAX_STEPS)?;
    }
    Ok(())
}

fn service(world: &World) -> Option<Rc<Object>> {
    world.api.named(Kind::RayService, NAME).cloned()
}

fn cluster_config(image: &str, most: usize) -> Value {
    let template = json!({"spec": {"containers": [{"name": "ray", "image": image}]}});
    let workers = json!({"groupName": "w", "replicas": 1, "minReplicas": 1, "maxReplicas": most, "template": template});
    json!({"enableInTreeAutoscaling": true, "headGroupSpec": {"template": template}, "workerGroupSpecs": [workers]})
}

fn serve_config(version: &str) -> String {
    format!(r#"applications: [{{import_path: "{version}"}}]"#)
}

fn strategy(kind: &str, rng: &mut Rng) -> Value {
    let (surge, step) = rng.choice([(100, 100), (100, 50), (60, 30), (50, 50)]).unwrap();
    let options =
        json!({"maxSurgePercent": surge, "stepSizePercent": step, "intervalSeconds": 1, "gatewayClassName": "c"});
    json!({"type": kind, "clusterUpgradeOptions": options})
}

/// Gives the name of what was done.
fn edit(world: &mut World, round: usize) -> Option<&'static str> {
    let service = service(world)?;
    let (spec, version) = (service.spec.value(), serve_config(&format!("v{round}")));
    let most = spec["rayClusterConfig"]["workerGroupSpecs"][0]["maxReplicas"].as_u64()? as usize;
    let with_image = |image: &str| json!({"rayClusterConfig": cluster_config(image, most)});
    let (what, patch) = match world.rng.u8(if round == 1 { 0..8 } else { 0..24 }) {
        0..4 => ("new-image", with_image(&format!("ray:{round}"))),
        4..6 => (
            "new-image",
            json!({"rayClusterConfig": cluster_config(&format!("ray:{round}"), most), "serveConfigV2": version}),
        ),
        6 => ("new-image", with_image(images::UNPULLABLE)),
        7..9 => ("serve-config", json!({"serveConfigV2": version})),
        9..14 => {
            ("revert", with_image(world.api.named(Kind::Cluster, named(&service, "activeServiceStatus"))?.image()))
        }
        14..16 => ("bad-config", json!({"serveConfigV2": serve_config(world.rng.choice([BROKEN, REJECTED])?)})),
        16 => ("invalid-edit", json!({"serveConfigV2": "["})),
        17 => ("scale", json!({"rayClusterConfig": cluster_config(service.image(), most + 1)})),
        18..20 => {
            let kind = world.rng.choice(["NewCluster", INCREMENTAL, "None"])?;
            ("strategy", json!({"upgradeStrategy": strategy(kind, &mut world.rng)}))
        }
        20 | 21 => ("suspend", json!({"suspend": spec["suspend"] != true})),
        22 => ("queue", json!({"rayClusterConfig": {"suspend": spec["rayClusterConfig"]["suspend"] != true}})),
        _ => {
            world.api.delete(&service, false);
            return Some("delete");
        }
    };
    world.api.merge(&service, json!({"spec": patch}));
    Some(what)
}

fn disturb(world: &mut World) -> Option<&'static str> {
    let cluster = mischief::pick(&world.api, Kind::Cluster, &mut world.rng)?;
    let head = world.api.children(Kind::Pod, &cluster).find(|pod| pod.is_head() && pod.is_ready()).cloned();
    let choice = world.rng.u8(..10);
    if choice < 3 {
        world.services.judge.struck.insert(cluster.name().into());
    }
    match choice {
        0 => world.api.remove(&*head?),
        1 => world.services.serve.start(head?.name(), cluster.name(), world.api.now),
        2 => {
            world.api.delete(&cluster, false);
            return Some("cluster-loss");
        }
        3 | 4 => {
            world.calls.down_until = after(world.api.now, world.rng.choice([3, 8, 25]).unwrap());
            return Some("outage");
        }
        5 | 6 => {
            world.restart(0);
            return Some("crash");
        }
        _ => {
            world.disturb_a_watch();
            return None;
        }
    }
    Some("head-loss")
}

/// Takes away all that keeps the service from serving its spec.
fn relent(world: &mut World) {
    let Some(service) = service(world) else { return };
    let mut spec = service.spec.value().clone();
    let has_good_config = super::judge::version(&service).starts_with('v');
    if !has_good_config {
        spec["serveConfigV2"] = serve_config("v9").into();
    }
    if spec["upgradeStrategy"]["type"] == "None" {
        spec["upgradeStrategy"]["type"] = "NewCluster".into();
    }
    spec.as_object_mut().unwrap().remove("suspend");
    spec["rayClusterConfig"].as_object_mut().unwrap().remove("suspend");
    let text = spec.to_string().replace(&format!(r#""{}""#, images::UNPULLABLE), r#""ray:9""#);
    world.api.update(&service, |service| service.spec = Document::new(text));
}

/// The next operator finds no record, and a spec that an autoscaler and a webhook have changed. It must change nothing.
fn change_operator(world: &mut World) -> Result<(), String> {
    let Some(cluster) = world.api.all(Kind::Cluster).next().cloned() else { return Ok(()) };
    let left = world.api.update(&cluster, |cluster| {
        cluster.meta.annotations.clear();
        let mut spec = cluster.spec.value().clone();
        spec["workerGroupSpecs"][0]["replicas"] = 0.into();
        spec["rayVersion"] = "2.58.2".into();
        cluster.spec = Document::new(spec);
    });
    world.restart(0);
    world.publish("operator", Some("takeover"))?;
    world.advance(Some(2 * POLL_SECONDS), MAX_STEPS)?;
    let is_untouched = |cluster: &Rc<Object>| cluster.meta.uid == left.meta.uid && cluster.spec.text == left.spec.text;
    if !world.api.all(Kind::Cluster).all(is_untouched) {
        return Err("a change of operator has changed a cluster".into());
    }
    check_at_rest(&world.api, &world.services.serve)
}
