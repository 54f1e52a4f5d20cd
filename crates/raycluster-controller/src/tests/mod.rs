//! Table and property tests of the planner.

mod cleanup;
mod deferred_status;
mod multi_host;
mod pods;
mod services;
mod suspend;
mod takeover;
mod workers;

use ray_api::cluster::ClusterStatus;
use reconcile_kit::Plan;
use reconcile_kit::testing::{Bench, condition, created, merged, names, owned_by, patch_of};
use serde_json::{Value, json};

use crate::ClusterController;
use crate::observed::{Cluster, HeadService, Pod};
use crate::settings::Settings;

const NONE: [&str; 0] = [];

/// The cluster `c` and its pods. Each reconcile stores the status, and leaves its actions undone.
struct World {
    bench: Bench<ClusterController>,
    cluster: Value,
}

fn template() -> Value {
    json!({"spec": {"containers": [{"name": "ray", "image": "ray"}]}})
}

fn group(fields: Value) -> Value {
    merged(json!({"groupName": "g", "template": template()}), fields)
}

impl World {
    fn new(spec: Value) -> Self {
        Self::with(Settings::default(), spec)
    }

    fn with(settings: Settings, spec: Value) -> Self {
        let spec = merged(json!({"headGroupSpec": {"template": template()}}), spec);
        let cluster = json!({"metadata": {"name": "c", "generation": 1}, "spec": spec});
        Self { bench: Bench::new(ClusterController::new(settings)), cluster }
    }

    /// With one group and a ready head.
    fn of_group(fields: Value) -> Self {
        let mut world = Self::new(json!({"workerGroupSpecs": [group(fields)]}));
        world.head("head", json!({}));
        world
    }

    fn edit(&mut self, patch: Value) {
        let generation =
            self.cluster["metadata"]["generation"].as_i64().unwrap() + i64::from(patch.get("spec").is_some());
        self.cluster = merged(self.cluster.take(), patch);
        self.cluster["metadata"]["generation"] = generation.into();
    }

    fn head(&mut self, name: &str, patch: Value) {
        self.worker(name, merged(json!({"metadata": {"labels": {"ray.io/node-type": "head"}}}), patch));
    }

    /// A ready worker of the group `g`.
    fn worker(&mut self, name: &str, patch: Value) {
        let labels = json!({"ray.io/cluster": "c", "ray.io/node-type": "worker", "ray.io/group": "g"});
        let pod = json!({
            "metadata": {"name": name, "labels": labels, "ownerReferences": owned_by("c")},
            "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
        });
        self.bench.put::<Pod>(merged(pod, patch)).unwrap();
    }

    fn reconcile(&mut self) -> Plan<ClusterStatus> {
        self.bench.put::<Cluster>(self.cluster.clone()).unwrap();
        let plan = self.bench.plan("c").unwrap();
        if let Some(status) = &plan.status {
            self.cluster["status"] = json!(status);
        }
        plan
    }

    /// How many pods a reconcile creates, and which it deletes.
    fn pod_changes(&mut self) -> (usize, Vec<String>) {
        let plan = self.reconcile();
        let mut deleted = names(&plan, "delete", "Pod");
        deleted.sort();
        (created(&plan, "Pod").len(), deleted)
    }

    fn condition(&self, kind: &str) -> String {
        condition(&self.cluster["status"], kind)
    }
}

fn changes(creates: usize, deletes: &[&str]) -> (usize, Vec<String>) {
    (creates, deletes.iter().map(|name| name.to_string()).collect())
}

fn terminating() -> Value {
    json!({"metadata": {"deletionTimestamp": "1970-01-01T00:16:00Z"}})
}

fn failed() -> Value {
    json!({"status": {"phase": "Failed"}})
}

fn unready() -> Value {
    json!({"status": {"conditions": []}})
}

fn from_kuberay() -> Value {
    json!({"metadata": {"generateName": "c-"}})
}
