//! What the fleet's user does.

use std::rc::Rc;

use fastrand::Rng;
use reconcile_kit::testing::merged;
use reconcile_kit::{RawMeta, StringMap};
use serde_json::{Value, json};

use crate::api::Api;
use crate::mischief::{STRANGER, pick};
use crate::object::{Document, Kind, Object};
use crate::{images, queue};

pub const NAME: &str = "llm";
pub const SERVING_LABEL: &str = "model";
pub const REVISION: &str = "deployment.kubernetes.io/revision";
pub const RETRY: &str = "rayfleet.dev/retry";
pub const PROMOTE: &str = "rayfleet.dev/promote";

fn template(image: &str, workers: usize) -> Value {
    let resources = json!({"limits": {"nvidia.com/gpu": if image == images::OVERSIZE { 16 } else { 8 }}});
    let container =
        json!({"name": "ray", "image": image, "resources": resources, "startupProbe": {"failureThreshold": 100}});
    let pod = json!({"spec": {"containers": [container]}});
    let groups = vec![json!({"groupName": "g", "replicas": 1, "template": pod}); workers];
    json!({"metadata": {"labels": {"app": NAME}}, "spec": {"headGroupSpec": {"template": pod}, "workerGroupSpecs": groups}})
}

/// The workers of each cluster of this fleet.
pub fn workers(fleet: &Object) -> usize {
    fleet.spec.value()["template"]["spec"]["workerGroupSpecs"].as_array().map_or(0, Vec::len)
}

pub fn has_model_server(fleet: &Object) -> bool {
    fleet.spec.value()["serving"]["metricsPort"].is_number()
}

pub fn replaces_in_place(fleet: &Object) -> bool {
    fleet.spec.value()["rollout"]["whenNoCapacity"] == "ReplaceInPlace"
}

pub fn deadline(fleet: &Object) -> i64 {
    fleet.spec.value()["progressDeadlineSeconds"].as_i64().unwrap()
}

pub fn fleet(api: &Api) -> Rc<Object> {
    api.named(Kind::Fleet, NAME).unwrap().clone()
}

pub fn any_spec(rng: &mut Rng) -> Rc<Document> {
    let (replicas, workers) = (rng.choice([1, 1, 2, 2, 3]), rng.usize(..2));
    let mut spec = json!({
        "replicas": replicas, "selector": {"matchLabels": {"app": NAME}}, "template": template("v1", workers),
        "revisionHistoryLimit": rng.choice([0, 10]), "minReadySeconds": rng.choice([0, 0, 0, 5]),
        "repair": {"graceSeconds": rng.choice([20, 60])}, "progressDeadlineSeconds": rng.choice([40, 40, 120]),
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
    if rng.bool() {
        spec["rollout"]["onFailure"] = "Rollback".into();
    }
    if rng.u8(..3) == 0 && surge > 0 {
        spec["rollout"]["whenNoCapacity"] = "ReplaceInPlace".into();
        spec["rollout"]["capacityWaitSeconds"] = 20.into();
    }
    if rng.u8(..3) == 0 {
        spec["serving"] = json!({"labels": {SERVING_LABEL: "m"}, "drainSeconds": 10});
        if rng.bool() {
            let checks = json!({"metricsPort": 8000, "stallSeconds": 20, "tokenCheck": {}});
            spec["serving"] = merged(spec["serving"].take(), checks);
        }
    }
    Document::new(spec)
}

pub fn apply(api: &mut Api, spec: Rc<Document>, labels: StringMap, annotations: StringMap) {
    api.create(Kind::Fleet, RawMeta { name: NAME.into(), labels, annotations, ..RawMeta::default() }, spec).unwrap();
}

/// Gives the name of what was done.
pub fn act(api: &mut Api, rng: &mut Rng) -> Option<&'static str> {
    let fleet = fleet(api);
    let (what, patch) = match rng.u8(..18) {
        0..4 => ("scale", json!({"spec": {"replicas": rng.usize(..4)}})),
        4..8 => ("edit", edit(&fleet, rng.choice(["v1", "v2", "v2", "v3"])?)),
        14..16 => ("bad-edit", edit(&fleet, rng.choice([images::UNPULLABLE, images::HUNG, images::OVERSIZE])?)),
        16 => ("invalid-edit", edit(&fleet, images::INVALID)),
        17 => ("pause-and-edit", merged(edit(&fleet, "v3"), json!({"spec": {"paused": true}}))),
        8 | 9 => ("pause", json!({"spec": {"paused": fleet.spec.value()["paused"] != true}})),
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
            // A restore from a backup keeps the annotations.
            let annotations = if rng.bool() { fleet.meta.annotations.clone() } else { StringMap::new() };
            apply(api, fleet.spec.clone(), fleet.meta.labels.clone(), annotations);
            return Some("recreate");
        }
    };
    api.merge(&fleet, patch);
    Some(what)
}

/// Resumes a cluster that the user has suspended, or else the fleet, if either is called for.
pub fn resume(api: &mut Api) -> Option<&'static str> {
    let is_suspended = |cluster: &&Rc<Object>| {
        let gave_way = cluster.meta.annotations.contains_key("rayfleet.dev/gave-way-to");
        let is_users_doing = cluster.owner() != Some(STRANGER) && !gave_way && !queue::manages(cluster);
        cluster.spec.value()["suspend"] == true && is_users_doing
    };
    let fleet = fleet(api);
    let suspended = api.all(Kind::Cluster).find(is_suspended).cloned();
    match suspended {
        Some(cluster) => api.merge(&cluster, json!({"spec": {"suspend": false}})),
        None if fleet.spec.value()["paused"] == true => api.merge(&fleet, json!({"spec": {"paused": false}})),
        None => return None,
    };
    Some("resume")
}

/// Takes away one thing that keeps the fleet from its spec by the user's own wish, if any is left.
pub fn relent(api: &mut Api) -> Option<&'static str> {
    if let Some(what) = resume(api) {
        return Some(what);
    }
    let fleet = fleet(api);
    let (what, patch) = if fleet.holds("AwaitingPromotion") {
        ("promote", promotion(&fleet)?)
    } else if fleet.status.text.contains("NoCapacity")
        && !images::is_bad(fleet.image())
        && fleet.image() != images::INVALID
    {
        ("retry", annotate(RETRY, &api.now.to_string()))
    } else if fleet.image() == images::INVALID || images::is_bad(fleet.image()) && !fleet.holds("RolloutFailed") {
        ("edit", edit(&fleet, "v2"))
    } else {
        return None;
    };
    // The same promotion again would hide that the first had no effect.
    (!Rc::ptr_eq(&api.merge(&fleet, patch), &fleet)).then_some(what)
}

fn edit(fleet: &Object, image: &str) -> Value {
    let mut template = template(image, workers(fleet));
    template["metadata"]["labels"]["tier"] = if image == images::INVALID { "not valid!".into() } else { Value::Null };
    json!({"spec": {"template": template}})
}

fn promotion(fleet: &Object) -> Option<Value> {
    Some(annotate(PROMOTE, fleet.meta.annotations.get(REVISION)?))
}

fn annotate(key: &str, value: &str) -> Value {
    json!({"metadata": {"annotations": {key: value}}})
}
