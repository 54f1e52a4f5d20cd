//! A stand-in for Kueue in one namespace. Every cluster takes one unit of its quota.

use std::cmp::Reverse;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::Result;
use http::Method;
use serde_json::{Value, json};

use super::{PRIORITY_LABEL, QUEUE, QUEUE_LABEL, URGENT};
use crate::client::{JSON, MERGE_PATCH};
use crate::kind::{CLUSTER, Kind, WORKLOAD};
use crate::runtime::Task;
use crate::{Admission, Client, Object, Scenario, Webhook, manifest};

const PERIOD: Duration = Duration::from_millis(200);
const NO_QUOTA: &str =
    "couldn't assign flavors to pod set head: insufficient unused quota for cpu in flavor any, 1 more needed";

pub(super) struct StandIn {
    quota: Arc<AtomicUsize>,
    _task: Task,
    _webhook: Webhook,
}

impl StandIn {
    pub(super) fn start(s: &Scenario) -> Self {
        let webhook = s.webhook(&manifest::cluster("probe", 1), |cluster| {
            let is_new = cluster.version().is_empty() && cluster.label(QUEUE_LABEL).is_some();
            Admission::Patch(if is_new {
                json!([{"op": "add", "path": "/spec/suspend", "value": true}])
            } else {
                json!([])
            })
        });
        let quota = Arc::new(AtomicUsize::new(0));
        let mut queue = State { client: s.client.clone(), namespace: s.namespace().into(), entries: Vec::new() };
        let shared_quota = quota.clone();
        let task = Task::spawn(async move {
            loop {
                // A cluster may be deleted between the list and a write.
                let _ = queue.step(shared_quota.load(Ordering::Relaxed)).await;
                tokio::time::sleep(PERIOD).await;
            }
        });
        Self { quota, _task: task, _webhook: webhook }
    }

    pub(super) fn set_quota(&self, clusters: usize) {
        self.quota.store(clusters, Ordering::Relaxed);
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Pending,
    Admitted,
    /// It keeps its quota until its pods have gone.
    Evicting,
    Preempted,
}

struct Entry {
    cluster: Value,
    stage: Stage,
    /// The stage that its Workload shows.
    reported: Option<Stage>,
}

struct State {
    client: Client,
    namespace: String,
    /// In the order of the queue.
    entries: Vec<Entry>,
}

fn priority(cluster: &Value) -> i32 {
    if cluster.label(PRIORITY_LABEL) == Some(URGENT) { 100 } else { 0 }
}

fn is_in_the_queue(cluster: &Value) -> bool {
    cluster.label(QUEUE_LABEL) == Some(QUEUE)
}

impl State {
    async fn step(&mut self, quota: usize) -> Result<()> {
        let list = self.send(Method::GET, CLUSTER, "", None).await?;
        let clusters: Vec<_> =
            list.items("/items").iter().filter(|it| it.label(QUEUE_LABEL).is_some() && !it.is_terminating()).collect();
        self.entries.retain(|entry| clusters.iter().any(|cluster| cluster.uid() == entry.cluster.uid()));
        for cluster in clusters {
            match self.entries.iter_mut().find(|entry| entry.cluster.uid() == cluster.uid()) {
                Some(entry) => entry.cluster = cluster.clone(),
                None => {
                    self.send(Method::POST, WORKLOAD, "", Some((JSON, &workload(cluster)))).await?;
                    self.entries.push(Entry { cluster: cluster.clone(), stage: Stage::Pending, reported: None });
                }
            }
        }
        self.entries.sort_by_key(|entry| Reverse(priority(&entry.cluster)));
        self.schedule(quota);

        for index in 0..self.entries.len() {
            let Entry { cluster, stage, reported } = &self.entries[index];
            if *reported != Some(*stage) {
                let patch = json!({"status": status(cluster, *stage, &self.namespace)});
                let tail = format!("/{}/status", cluster.name());
                self.send(Method::PATCH, WORKLOAD, &tail, Some((MERGE_PATCH, &patch))).await?;
            }
            let suspend = *stage != Stage::Admitted;
            if cluster["spec"]["suspend"] != suspend {
                let patch = json!({"spec": {"suspend": suspend}});
                self.send(Method::PATCH, CLUSTER, &format!("/{}", cluster.name()), Some((MERGE_PATCH, &patch))).await?;
            }
            self.entries[index].reported = Some(self.entries[index].stage);
        }
        Ok(())
    }

    /// Admits or preempts one cluster at most.
    fn schedule(&mut self, quota: usize) {
        for entry in &mut self.entries {
            if entry.stage == Stage::Evicting && entry.cluster["status"]["state"] != "ready" {
                entry.stage = Stage::Preempted;
            }
        }
        let count = |stage| self.entries.iter().filter(|entry| entry.stage == stage).count();
        let (admitted, evicting) = (count(Stage::Admitted), count(Stage::Evicting));
        let waits = |it: &Entry| matches!(it.stage, Stage::Pending | Stage::Preempted) && is_in_the_queue(&it.cluster);
        let Some(first) = self.entries.iter().position(waits) else { return };
        let first_priority = priority(&self.entries[first].cluster);
        if admitted + evicting < quota {
            self.entries[first].stage = Stage::Admitted;
        } else if evicting == 0
            && let Some(last) = self.entries.iter_mut().rfind(|entry| entry.stage == Stage::Admitted)
            && priority(&last.cluster) < first_priority
        {
            last.stage = Stage::Evicting;
        }
    }

    async fn send(&self, method: Method, kind: Kind, tail: &str, body: Option<(&str, &Value)>) -> Result<Value> {
        self.client.send(method, &(kind.path(Some(&self.namespace)) + tail), body).await?.accepted()
    }
}

fn workload(cluster: &Value) -> Value {
    let owner = json!({
        "apiVersion": CLUSTER.api_version, "kind": CLUSTER.name, "name": cluster.name(), "uid": cluster.uid(),
        "controller": true, "blockOwnerDeletion": true,
    });
    let spec = json!({"queueName": cluster.label(QUEUE_LABEL), "priority": priority(cluster)});
    manifest::object(WORKLOAD, cluster.name(), json!({"metadata": {"ownerReferences": [owner]}, "spec": spec}))
}

fn status(cluster: &Value, stage: Stage, cluster_queue: &str) -> Value {
    let now = format!("{:.0}", jiff::Timestamp::now());
    let condition = |kind: &str, status: &str, reason: &str, message: &str| json!({"type": kind, "status": status, "reason": reason, "message": message, "lastTransitionTime": now});
    let mut conditions = Vec::new();
    if matches!(stage, Stage::Admitted | Stage::Evicting) {
        conditions.extend(["QuotaReserved", "Admitted"].map(|kind| condition(kind, "True", kind, "")));
    } else if is_in_the_queue(cluster) {
        conditions.push(condition("QuotaReserved", "False", "Pending", NO_QUOTA));
    } else {
        let message = format!("LocalQueue {} doesn't exist", cluster.label(QUEUE_LABEL).unwrap_or_default());
        conditions.push(condition("QuotaReserved", "False", "Inadmissible", &message));
    }
    if matches!(stage, Stage::Evicting | Stage::Preempted) {
        conditions.push(condition("Evicted", "True", "Preempted", "Preempted to accommodate a workload"));
    }
    json!({"conditions": conditions, "admission": {"clusterQueue": cluster_queue}})
}
