//! What goes wrong in the cluster, and what other tenants do there.

use std::rc::Rc;

use fastrand::Rng;
use reconcile_kit::{OwnerReference, RawMeta};
use serde_json::json;

use crate::api::Api;
use crate::nodes::{report, waiting};
use crate::object::{Document, Kind, Object};

/// The UID of an owner that is none of ours.
pub const STRANGER: &str = "stranger";
/// The annotation on a head that a frozen former leader has slipped in.
pub const SLIPPED_IN: &str = "slipped-in";

/// Any object of ours that is not deleted.
pub fn pick(api: &Api, kind: Kind, rng: &mut Rng) -> Option<Rc<Object>> {
    let all: Vec<_> = api.all(kind).filter(|object| !object.is_deleted() && object.owner() != Some(STRANGER)).collect();
    rng.choice(all).cloned()
}

/// Gives the name of what was done.
pub fn strike(api: &mut Api, rng: &mut Rng) -> Option<&'static str> {
    let pod = pick(api, Kind::Pod, rng).filter(|pod| pod.is_ready())?;
    Some(match rng.u8(..8) {
        0 | 1 => {
            api.remove(&pod);
            "pod-loss"
        }
        2 => {
            report(api, &pod, r#""phase":"Failed","reason":"Evicted""#, "");
            "pod-loss"
        }
        3 => {
            report(api, &pod, &waiting("Running", "CrashLoopBackOff"), "");
            "crash-loop"
        }
        4 => {
            // Creation times are in whole seconds.
            let is_elder = pod.meta.creation_timestamp?.as_second() < api.now.as_second();
            let mut meta = Some(pod.meta.clone()).filter(|_| pod.is_head() && is_elder)?;
            meta.name = format!("{}-{}", ["a", "z"][rng.usize(..2)], pod.name()).into();
            meta.labels.remove(crate::user::SERVING_LABEL);
            meta.annotations = [(SLIPPED_IN.into(), String::new())].into();
            api.create(Kind::Pod, meta, pod.spec.clone()).ok()?;
            "second-head"
        }
        5 => {
            api.create(Kind::Pod, foreign(&pod, &format!("other-{}", pod.name())), pod.spec.clone()).ok()?;
            "lookalike"
        }
        _ => {
            let cluster = api.owner(Kind::Cluster, &pod)?.clone();
            let mut spec = cluster.spec.value().clone();
            spec["managedBy"] = "kueue.x-k8s.io/multikueue".into();
            api.remove(&cluster);
            api.create(Kind::Cluster, foreign(&cluster, cluster.name()), Document::new(spec)).ok()?;
            "namesake"
        }
    })
}

/// Evicts a pod, as a drain of its node does. It is likelier to be one that is not ready yet.
pub fn evict(api: &mut Api, rng: &mut Rng) -> Option<&'static str> {
    let starting = api.all(Kind::Pod).find(|pod| pod.holds("PodScheduled") && !pod.is_ready() && !pod.is_deleted());
    let pod = starting.cloned().or_else(|| pick(api, Kind::Pod, rng)).filter(|pod| pod.node().is_some())?;
    evict_pod(api, &pod);
    Some("eviction")
}

pub fn evict_pod(api: &mut Api, pod: &Rc<Object>) {
    api.delete(pod, false);
    let pod = api.named(Kind::Pod, pod.name()).unwrap().clone();
    let killed = r#""phase":"Failed","containerStatuses":[{"name":"ray","state":{"terminated":{"reason":"Error","exitCode":137}}}]"#;
    report(api, &pod, killed, r#"{"type":"DisruptionTarget","status":"True"}"#);
}

/// Deletes a pod that is still crashing. A cluster that has never been seen ready is not repaired.
pub fn clear_up(api: &mut Api) -> Option<&'static str> {
    let pod = api.all(Kind::Pod).find(|pod| pod.status.text.contains("CrashLoopBackOff"))?.clone();
    api.remove(&pod);
    Some("clear-up")
}

/// Edits an object just before a controller does.
pub fn get_in_first(api: &mut Api, object: &Rc<Object>) {
    api.merge(object, json!({"metadata": {"labels": {"touched": object.meta.resource_version}}}));
}

fn foreign(like: &Object, name: &str) -> RawMeta {
    let owner_references = vec![OwnerReference { uid: STRANGER.into(), controller: true }];
    RawMeta { name: name.into(), labels: like.meta.labels.clone(), owner_references, ..RawMeta::default() }
}
