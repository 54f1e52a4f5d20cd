//! Table and property tests of the planner.

mod bad_nodes;
mod deferred_status;
mod disruption;
mod gauges;
mod health;
mod kstatus;
mod kueue;
mod model_server;
mod pacing;
mod room;
mod scaling;
mod serving;
mod start;

use ray_api::replica_set::FullStatus;
use reconcile_kit::Plan;
use reconcile_kit::testing::{Bench, at, condition, created, merged, names, owned_by};
use serde_json::{Value, json};

use crate::ReplicaSetController;
use crate::model::{Cluster, Pod, ReplicaSet};

const NONE: [&str; 0] = [];

/// The ReplicaSet `s` and its clusters, each a head and a worker. Each reconcile stores the status, and leaves its
/// actions undone.
struct World {
    bench: Bench<ReplicaSetController>,
    set: Value,
}

fn cluster_spec() -> Value {
    let template = json!({"spec": {"containers": [{"name": "ray"}]}});
    json!({"headGroupSpec": {"template": template}, "workerGroupSpecs": [{"groupName": "g", "replicas": 1, "template": template}]})
}

impl World {
    fn new(spec: Value) -> Self {
        let labels = json!({"app": "llm"});
        let template = json!({"metadata": {"labels": labels}, "spec": cluster_spec()});
        let spec = merged(json!({"selector": {"matchLabels": labels}, "template": template, "repair": {}}), spec);
        Self {
            bench: Bench::new(ReplicaSetController::default()),
            set: json!({"metadata": {"name": "s"}, "spec": spec}),
        }
    }

    /// A cluster with two ready pods, `<name>-head` and `<name>-worker`.
    fn add(&mut self, name: &str, patch: Value) {
        self.cluster(name, patch);
        ["head", "worker"].into_iter().for_each(|role| self.pod(name, role, json!({})));
    }

    fn cluster(&mut self, name: &str, patch: Value) {
        let metadata = json!({"name": name, "labels": {"app": "llm"}, "ownerReferences": owned_by("s")});
        self.bench.put::<Cluster>(merged(json!({"metadata": metadata, "spec": cluster_spec()}), patch)).unwrap();
    }

    fn pod(&mut self, cluster: &str, role: &str, patch: Value) {
        let labels = json!({"ray.io/cluster": cluster, "ray.io/node-type": role, "ray.io/group": "g"});
        let pod = json!({
            "metadata": {"name": format!("{cluster}-{role}"), "labels": labels, "ownerReferences": owned_by(cluster)},
            "spec": {"nodeName": "node-1", "containers": [{"name": "ray", "startupProbe": {}}]},
            "status": {"phase": "Running", "podIP": "127.0.0.1", "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": at(990)}]},
        });
        self.bench.put::<Pod>(merged(pod, patch)).unwrap();
    }

    fn reconcile(&mut self) -> Plan<FullStatus> {
        self.bench.put::<ReplicaSet>(self.set.clone()).unwrap();
        let plan = self.bench.plan("s").unwrap();
        if let Some(status) = &plan.status {
            self.set["status"] = json!(status);
        }
        plan
    }

    /// Reconciles at that second until the status rests. Gives the clusters that the last one deletes.
    fn deleted_at(&mut self, second: i64) -> Vec<String> {
        self.bench.now = at(second);
        let resting = (0..6).map(|_| self.reconcile()).find(|plan| plan.status.is_none());
        names(&resting.expect("a status that rests"), "delete", "RayCluster")
    }

    fn ready(&mut self) -> i64 {
        self.reconcile();
        self.set["status"]["readyReplicas"].as_i64().unwrap_or(0)
    }

    fn message(&self, kind: &str) -> String {
        let conditions = self.set["status"]["conditions"].as_array().unwrap();
        conditions.iter().find(|it| it["type"] == kind).map_or("", |it| it["message"].as_str().unwrap()).into()
    }

    fn condition(&self, kind: &str) -> String {
        condition(&self.set["status"], kind)
    }
}

fn provisioned() -> Value {
    let condition = json!({"type": "RayClusterProvisioned", "status": "True", "reason": "", "message": "", "lastTransitionTime": at(1)});
    json!({"status": {"conditions": [condition]}})
}

fn unready() -> Value {
    json!({"status": {"conditions": []}})
}

fn container(status: Value) -> Value {
    merged(unready(), json!({"status": {"containerStatuses": [merged(json!({"name": "ray"}), status)]}}))
}

fn loading(restarts: i32) -> Value {
    container(json!({"state": {"running": {}}, "started": false, "restartCount": restarts}))
}

fn created_at(second: i64) -> Value {
    json!({"metadata": {"creationTimestamp": at(second)}})
}

fn deleted_at(second: i64) -> Value {
    json!({"metadata": {"deletionTimestamp": at(second)}})
}
