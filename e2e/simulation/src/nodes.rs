//! The kubelet and the garbage collector.

use std::collections::BTreeMap;
use std::rc::Rc;

use fastrand::Rng;
use jiff::Timestamp;
use reconcile_kit::Uid;
use reconcile_kit::conditions::after;

use crate::api::{Api, Change, FOREGROUND, GRACE_SECONDS};
use crate::images;
use crate::mischief::{STRANGER, pick};
use crate::object::{Document, Kind, Object};

#[derive(Default)]
pub struct Nodes {
    /// When each pod starts or, once it is deleted, ends.
    due: BTreeMap<Uid, Timestamp>,
    /// Whether the collector may find something to do.
    pub has_garbage: bool,
    pub slow_terminations: u64,
    /// How long a head stays within its startup probe.
    pub load_seconds: i64,
    /// The head of any cluster that has a pod on this node crashes in every load.
    pub bad_gpu: Option<String>,
    /// Its kubelet reports nothing, and ends no pod.
    dead: Option<String>,
}

impl Nodes {
    pub fn note(&mut self, change: &Change, now: Timestamp, rng: &mut Rng) {
        let object = &change.after;
        let is_newly_deleted = object.is_deleted() && change.before.as_ref().is_some_and(|before| !before.is_deleted());
        let has_new_finalizers = change.before.as_ref().is_none_or(|it| it.meta.finalizers != object.meta.finalizers);
        self.has_garbage |= change.is_removal || is_newly_deleted || has_new_finalizers;
        if object.kind != Kind::Pod || object.owner() == Some(STRANGER) {
            return;
        }
        let is_newly_bound = object.node().is_some() && change.before.as_ref().is_none_or(|it| it.node().is_none());
        let seconds = if change.is_removal {
            self.due.remove(&object.meta.uid);
            return;
        } else if is_newly_deleted && rng.u8(..5) == 0 {
            self.slow_terminations += 1;
            // Short of the minute after which a node counts as dead.
            rng.i64(10..GRACE_SECONDS + 55)
        } else if is_newly_deleted || is_newly_bound {
            rng.choice([0, 0, 2, 15]).unwrap()
        } else {
            return;
        };
        self.due.insert(object.meta.uid.clone(), after(now, seconds));
    }

    pub fn timer(&self) -> Option<Timestamp> {
        self.due.values().min().copied()
    }

    /// Starts or ends the pod that is due first.
    pub fn run_a_pod(&mut self, api: &mut Api) {
        let uid = self.due.iter().min_by_key(|(_, due)| **due).unwrap().0.clone();
        self.due.remove(&uid);
        let pod = api.all(Kind::Pod).find(|pod| pod.meta.uid == uid).unwrap().clone();
        let must_load = pod.is_head() && self.load_seconds > 0 && !pod.status.text.contains("Running");
        if pod.node() == self.dead.as_deref() {
            return;
        }
        if pod.is_deleted() {
            api.remove(&pod);
        } else if pod.image() == images::UNPULLABLE {
            report(api, &pod, &waiting("Pending", "ImagePullBackOff"), "");
        } else if pod.is_head() && self.uses_the_bad_gpu(api, &pod) {
            let crashing = waiting("Running", "CrashLoopBackOff").replace(r#""state""#, r#""restartCount":3,"state""#);
            report(api, &pod, &crashing, "");
        } else if must_load {
            report(api, &pod, &running(false), "");
            self.due.insert(uid, after(api.now, self.load_seconds));
        } else if pod.is_head() && pod.image() == images::HUNG {
            report(api, &pod, &running(true), r#"{"type":"Ready","status":"False","reason":"ContainersNotReady"}"#);
        } else {
            let ready = format!(r#"{{"type":"Ready","status":"True","lastTransitionTime":"{:.0}"}}"#, api.now);
            report(api, &pod, &running(true), &ready);
        }
    }

    fn uses_the_bad_gpu(&self, api: &Api, head: &Object) -> bool {
        let mut pods = api.all(Kind::Pod).filter(|pod| pod.owner() == head.owner());
        self.bad_gpu.is_some() && pods.any(|pod| pod.node() == self.bad_gpu.as_deref())
    }

    /// Kills the node of a ready pod, which the node controller then marks as unready. Gives that node.
    pub fn kill_one(&mut self, api: &mut Api, rng: &mut Rng) -> Option<String> {
        let pod = pick(api, Kind::Pod, rng).filter(|pod| pod.is_ready() && self.dead.is_none())?;
        self.dead = pod.node().map(String::from);
        report(api, &pod, &running(true), r#"{"type":"Ready","status":"False"}"#);
        self.dead.clone()
    }

    /// Brings the dead node back, and mends the GPU.
    pub fn mend(&mut self, api: &Api) {
        self.bad_gpu = None;
        let Some(dead) = self.dead.take() else { return };
        for pod in api.all(Kind::Pod).filter(|pod| pod.node() == Some(&dead) && pod.owner() != Some(STRANGER)) {
            self.due.insert(pod.meta.uid.clone(), api.now);
        }
    }

    /// Takes one step, as the real collector does: by owner's UID, and with no regard for the controllers.
    pub fn collect(&mut self, api: &mut Api) {
        let owners = || {
            [Kind::Fleet, Kind::Set, Kind::Cluster, Kind::RayJob, Kind::Job, Kind::RayService]
                .into_iter()
                .flat_map(|kind| api.all(kind))
        };
        let everything = || Kind::ALL.into_iter().flat_map(|kind| api.all(kind));
        let is_unwanted = |object: &&Rc<Object>| {
            let is_owned = object.owner().is_some_and(|owner| owner != STRANGER);
            let is_kept = || owners().any(|owner| object.is_owned_by(owner) && !owner.is_deleted_in_foreground());
            is_owned && !object.is_deleted() && !is_kept()
        };
        let is_cleared = |owner: &&Rc<Object>| {
            owner.is_deleted_in_foreground() && !everything().any(|child| child.is_owned_by(owner))
        };
        let found = (everything().find(is_unwanted).cloned(), owners().find(is_cleared).cloned());
        match found {
            (Some(garbage), _) => api.delete(&garbage, false),
            (None, Some(owner)) => _ = api.update(&owner, |owner| owner.meta.finalizers.retain(|it| it != FOREGROUND)),
            (None, None) => self.has_garbage = false,
        }
    }
}

pub fn waiting(phase: &str, reason: &str) -> String {
    format!(r#""phase":"{phase}","containerStatuses":[{{"name":"ray","state":{{"waiting":{{"reason":"{reason}"}}}}}}]"#)
}

fn running(has_started: bool) -> String {
    format!(
        r#""phase":"Running","containerStatuses":[{{"name":"ray","started":{has_started},"state":{{"running":{{}}}}}}]"#
    )
}

/// Stores a status of these fields, and of this condition beside the scheduler's. Both are JSON. The condition may be empty.
pub fn report(api: &mut Api, pod: &Rc<Object>, fields: &str, condition: &str) {
    let scheduled = pod.status.value()["conditions"].get(0).map_or("{}".into(), ToString::to_string);
    let comma = if condition.is_empty() { "" } else { "," };
    let status = format!(r#"{{{fields},"podIP":"127.0.0.1","conditions":[{scheduled}{comma}{condition}]}}"#);
    api.update(pod, |pod| pod.status = Document::new(status));
}
