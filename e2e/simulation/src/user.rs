//! What the fleet's user does.

use std::rc::Rc;

use fastrand::Rng;
use reconcile_kit::RawMeta;
use serde_json::{Value, json};

use crate::api::Api;
use crate::mischief::{STRANGER, pick};
use crate::nodes::BAD_IMAGE;
use crate::object::{Document, Kind, Object};

pub const NAME: &str = "llm";
pub const SERVING_LABEL: &str = "model";

fn template(image: &str, workers: usize) -> Value {
    let pod = json!({"spec": {"nodeName": "n", "containers": [{"name": "ray", "image": image}]}});
    let groups = vec![json!({"groupName": "g", "replicas": 1, "template": pod}); workers];
    json!({"metadata": {"labels": {"app": NAME}}, "spec": {"headGroupSpec": {"template": pod}, "workerGroupSpecs": groups}})
}

/// The workers of each cluster of this fleet.
pub fn workers(fleet: &Object) -> usize {
    fleet.spec.value()["template"]["spec"]["workerGroupSpecs"].as_array().map_or(0, Vec::len)
}

pub fn fleet(api: &Api) -> Rc<Object> {
    api.named(Kind::Fleet, NAME).unwrap().clone()
}

pub fn any_spec(rng: &mut Rng) -> Rc<Document> {
    let (replicas, workers) = (rng.choice([1, 1, 2, 2, 3]), rng.usize(..2));
    let mut spec = json!({
        "replicas": replicas, "selector": {"matchLabels": {"app": NAME}}, "template": template("v1", workers),
        "revisionHistoryLimit": rng.choice([0, 10]), "minReadySeconds": rng.choice([0, 0, 0, 5]),
        "repair": {"graceSeconds": rng.choice([20, 60])},
    });
    let (surge, unavailable) = rng.choice([(1, 0), (1, 0), (0, 1), (1, 1), (2, 0), (0, 0)]).unwrap();
    if surge + unavailable == 0 {
        spec["strategy"] = json!({"type": "Recreate"});
    } else {
        spec["strategy"] = json!({"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}});
        if rng.u8(..4) == 0 {
            spec["rollout"]["canaryReplicas"] = 1.into();
        }
    }
    if rng.u8(..3) == 0 {
        spec["rollout"]["onFailure"] = "Rollback".into();
    }
    if rng.u8(..3) == 0 {
        spec["serving"] = json!({"labels": {SERVING_LABEL: "m"}, "drainSeconds": 10});
    }
    Document::new(spec)
}

pub fn apply(api: &mut Api, spec: Rc<Document>) {
    api.create(Kind::Fleet, RawMeta { name: NAME.into(), ..RawMeta::default() }, spec).unwrap();
}

/// Gives the name of what was done.
pub fn act(api: &mut Api, rng: &mut Rng) -> Option<&'static str> {
    let fleet = fleet(api);
    let (what, patch) = match rng.u8(..14) {
        0..4 => ("scale", json!({"spec": {"replicas": rng.usize(..4)}})),
        4..9 => ("edit", edit(&fleet, rng.choice(["v1", "v2", "v2", "v3", BAD_IMAGE])?)),
        9 => ("pause", json!({"spec": {"paused": fleet.spec.value()["paused"] != true}})),
        10 => ("undo", annotate("deprecated.deployment.rollback.to", "0")),
        11 => ("promote", promotion(&fleet)?),
        12 => {
            let cluster = pick(api, Kind::Cluster, rng)?;
            api.merge(&cluster, json!({"spec": {"suspend": cluster.spec.value()["suspend"] != true}}));
            return Some("suspend");
        }
        _ => {
            // As with --cascade=orphan.
            if rng.bool() {
                for set in api.children(Kind::Set, &fleet).cloned().collect::<Vec<_>>() {
                    api.update(&set, |set| set.meta.owner_references.clear());
                }
            }
            api.remove(&fleet);
            apply(api, fleet.spec.clone());
            return Some("recreate");
        }
    };
    api.merge(&fleet, patch);
    Some(what)
}

/// Takes away one thing that keeps the fleet from its spec by the user's own wish, if any is left.
pub fn relent(api: &mut Api) -> Option<&'static str> {
    let fleet = fleet(api);
    let is_suspended =
        |cluster: &&Rc<Object>| cluster.owner() != Some(STRANGER) && cluster.spec.value()["suspend"] == true;
    let (what, object, patch) = match api.all(Kind::Cluster).find(is_suspended).cloned() {
        Some(cluster) => ("resume", cluster, json!({"spec": {"suspend": false}})),
        None if fleet.spec.value()["paused"] == true => ("resume", fleet, json!({"spec": {"paused": false}})),
        None if fleet.holds("AwaitingPromotion") => ("promote", fleet.clone(), promotion(&fleet)?),
        None if fleet.image() == BAD_IMAGE && !fleet.holds("RolloutFailed") => {
            ("edit", fleet.clone(), edit(&fleet, "v2"))
        }
        None => return None,
    };
    // The same promotion again would hide that the first had no effect.
    (!Rc::ptr_eq(&api.merge(&object, patch), &object)).then_some(what)
}

fn edit(fleet: &Object, image: &str) -> Value {
    json!({"spec": {"template": template(image, workers(fleet))}})
}

fn promotion(fleet: &Object) -> Option<Value> {
    Some(annotate("rayfleet.dev/promote", fleet.meta.annotations.get("deployment.kubernetes.io/revision")?))
}

fn annotate(key: &str, value: &str) -> Value {
    json!({"metadata": {"annotations": {key: value}}})
}
