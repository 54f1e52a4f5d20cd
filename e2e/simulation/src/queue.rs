//! Kueue with one queue, in which every cluster and every other tenant's job takes one unit of quota.

use std::cmp::Reverse;
use std::rc::Rc;

use fastrand::Rng;
use reconcile_kit::{OwnerReference, RawMeta, StringMap};
use serde_json::{Value, json};

use crate::api::{Api, Change};
use crate::mischief::STRANGER;
use crate::object::{Document, Kind, Object};
use crate::platform::PLENTY;

pub const LABEL: &str = "kueue.x-k8s.io/queue-name";
const NAME: &str = "q";

pub struct Queue {
    pub quota: usize,
    /// Whether Kueue may find something to do.
    pub has_work: bool,
}

impl Default for Queue {
    fn default() -> Self {
        Self { quota: PLENTY, has_work: false }
    }
}

/// Creates the queue, and gives the labels that put a fleet in it.
pub fn install(api: &mut Api) -> StringMap {
    let meta = RawMeta { name: NAME.into(), ..RawMeta::default() };
    api.create(Kind::LocalQueue, meta, Document::new(json!({"clusterQueue": NAME}))).unwrap();
    StringMap::from([(LABEL.into(), NAME.into())])
}

pub fn manages(cluster: &Object) -> bool {
    cluster.meta.labels.contains_key(LABEL) && cluster.owner() != Some(STRANGER)
}

/// What Kueue's webhook makes of a request to create a cluster.
pub fn suspended(body: &[u8]) -> Vec<u8> {
    let mut cluster: Value = serde_json::from_slice(body).unwrap();
    if cluster["metadata"]["labels"][LABEL].is_string() {
        cluster["spec"]["suspend"] = true.into();
    }
    cluster.to_string().into()
}

impl Queue {
    pub fn note(&mut self, change: &Change) {
        self.has_work |=
            change.after.kind == Kind::Workload || change.after.kind == Kind::Cluster && manages(&change.after);
    }

    /// Makes one write, if any is due.
    pub fn step(&mut self, api: &mut Api) {
        self.has_work = follow_clusters(api) || self.admit(api);
    }

    fn admit(&self, api: &mut Api) -> bool {
        let mut workloads: Vec<_> = api.all(Kind::Workload).filter(|it| is_active(api, it)).cloned().collect();
        workloads.sort_by_key(|it| place(it));
        let Some(first) = workloads.iter().find(|it| !it.holds("Admitted")) else { return false };
        let admitted: Vec<_> = workloads.iter().filter(|it| it.holds("Admitted")).collect();
        if admitted.len() < self.quota {
            report(api, first, Quota::Held, false);
            return true;
        }
        let is_making_room = admitted.iter().any(|it| it.holds("Evicted"));
        match admitted.last() {
            Some(last) if priority(last) < priority(first) && !is_making_room => {
                report(api, last, Quota::Held, true);
                true
            }
            _ => false,
        }
    }

    /// Another tenant submits or ends a job, or the administrator raises the quota. Gives the name of what was done.
    pub fn disturb(&mut self, api: &mut Api, rng: &mut Rng) -> &'static str {
        self.has_work = true;
        let (what, priority) = match rng.u8(..6) {
            0..2 => ("submit-job", 0),
            2 | 3 => ("submit-urgent-job", 100),
            4 => {
                end_jobs(api);
                return "end-jobs";
            }
            _ => {
                self.quota += 1;
                return "raise-quota";
            }
        };
        create_workload(api, &format!("job-{}", api.log.len()), STRANGER, priority);
        what
    }
}

pub fn end_jobs(api: &mut Api) {
    for job in api.all(Kind::Workload).filter(|it| it.owner() == Some(STRANGER)).cloned().collect::<Vec<_>>() {
        api.remove(&job);
    }
}

/// A job that has waited since this time, and comes before every waiting cluster of the ReplicaSet.
pub fn job_ahead_of<'a>(api: &'a Api, set: &Object, since: jiff::Timestamp) -> Option<&'a Rc<Object>> {
    let waiting = || api.all(Kind::Workload).filter(|it| !it.holds("Admitted"));
    let is_of_set = |workload: &Object| api.owner(Kind::Cluster, workload).is_some_and(|it| it.is_owned_by(set));
    let own = waiting().filter(|it| is_of_set(it)).map(|it| place(it)).min()?;
    waiting().find(|it| it.owner() == Some(STRANGER) && place(it) < own && it.meta.creation_timestamp < Some(since))
}

/// Gives each cluster a Workload, keeps it suspended unless that is admitted, and takes back the quota of an evicted one.
fn follow_clusters(api: &mut Api) -> bool {
    for cluster in api.all(Kind::Cluster).filter(|it| manages(it) && !it.is_deleted()).cloned().collect::<Vec<_>>() {
        let Some(workload) = api.children(Kind::Workload, &cluster).next().cloned() else {
            create_workload(api, &format!("for-{}", cluster.meta.uid), &cluster.meta.uid, 0);
            return true;
        };
        let suspend = !workload.holds("Admitted") || workload.holds("Evicted");
        if cluster.spec.value()["suspend"] != suspend {
            api.merge(&cluster, json!({"spec": {"suspend": suspend}}));
            return true;
        }
        if workload.holds("Admitted") && workload.holds("Evicted") && cluster.status.value()["state"] != "ready" {
            report(api, &workload, Quota::Awaited, true);
            return true;
        }
    }
    let is_preempted_job = |it: &&Rc<Object>| it.owner() == Some(STRANGER) && it.holds("Evicted");
    let job = api.all(Kind::Workload).find(is_preempted_job).cloned();
    job.inspect(|job| api.remove(job)).is_some()
}

fn is_active(api: &Api, workload: &Object) -> bool {
    workload.owner() == Some(STRANGER) || api.owner(Kind::Cluster, workload).is_some_and(|it| !it.is_deleted())
}

fn priority(workload: &Object) -> i64 {
    workload.spec.value()["priority"].as_i64().unwrap()
}

/// The lowest is admitted first.
fn place(workload: &Object) -> (Reverse<i64>, Option<jiff::Timestamp>) {
    (Reverse(priority(workload)), workload.meta.creation_timestamp)
}

fn create_workload(api: &mut Api, name: &str, owner: &str, priority: i64) {
    let owner_references = vec![OwnerReference { uid: owner.into(), controller: true }];
    let meta = RawMeta { name: name.into(), owner_references, ..RawMeta::default() };
    let spec = Document::new(json!({"queueName": NAME, "priority": priority}));
    let workload = api.create(Kind::Workload, meta, spec).unwrap();
    report(api, &workload, Quota::Awaited, false);
}

#[derive(PartialEq)]
enum Quota {
    Awaited,
    Held,
}

fn report(api: &mut Api, workload: &Rc<Object>, quota: Quota, is_evicted: bool) {
    let now = format!("{:.0}", api.now);
    let condition = |kind: &str, holds: bool, reason: &str, message: &str| {
        let status = if holds { "True" } else { "False" };
        json!({"type": kind, "status": status, "reason": reason, "message": message, "lastTransitionTime": now})
    };
    let conditions = [
        condition("QuotaReserved", quota == Quota::Held, "Pending", "insufficient unused quota"),
        condition("Admitted", quota == Quota::Held, "Admitted", ""),
        condition("Evicted", is_evicted, "Preempted", "Preempted to accommodate a workload"),
    ];
    let status = Document::new(json!({"conditions": conditions, "admission": {"clusterQueue": NAME}}));
    api.update(workload, |workload| workload.status = status);
}
