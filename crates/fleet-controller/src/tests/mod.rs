//! Table and property tests of the planner.

mod deferred_status;
mod held_back;
mod progress;
mod replacement;
mod revisions;
mod rollout;
mod sizing;

use ray_api::fleet::FleetStatus;
use reconcile_kit::Plan;
use reconcile_kit::testing::{Bench, at, condition, created, merged, names, owned_by, patch_of};
use serde_json::{Value, json};

use crate::FleetController;
use crate::model::{Fleet, ReplicaSet};

const KIND: &str = "RayClusterReplicaSet";

/// The fleet `f` and its ReplicaSets, oldest first.
struct World {
    bench: Bench<FleetController>,
    fleet: Value,
    sets: Vec<Value>,
}

fn template(image: &str) -> Value {
    let pod = json!({"spec": {"containers": [{"name": "ray", "image": image}]}});
    json!({"metadata": {"labels": {"app": "llm"}}, "spec": {"headGroupSpec": {"template": pod}}})
}

impl World {
    /// Rolled out, with the image `v1`.
    fn new(spec: Value) -> Self {
        let base = json!({"selector": {"matchLabels": {"app": "llm"}}, "template": template("v1"), "repair": {}});
        let fleet = json!({"metadata": {"name": "f", "generation": 1}, "spec": merged(base, spec)});
        let mut world = Self { bench: Bench::new(FleetController::default()), fleet, sets: Vec::new() };
        world.settle(true);
        world
    }

    fn edit(&mut self, spec: Value) {
        let generation = self.fleet["metadata"]["generation"].as_i64().unwrap() + 1;
        self.fleet = merged(self.fleet.take(), json!({"metadata": {"generation": generation}, "spec": spec}));
    }

    fn roll_to(&mut self, image: &str, comes_up: bool) {
        self.edit(json!({"template": template(image)}));
        self.settle(comes_up);
    }

    /// Stores the status, and leaves the actions undone.
    fn reconcile(&mut self) -> Plan<FleetStatus> {
        self.bench.put::<Fleet>(self.fleet.clone()).unwrap();
        self.sets.iter().for_each(|set| self.bench.put::<ReplicaSet>(set.clone()).unwrap());
        let plan = self.bench.plan("f").unwrap();
        if let Some(status) = &plan.status {
            self.fleet["status"] = json!(status);
        }
        plan
    }

    /// Carries out plans until one is empty. ReplicaSets follow at once, and their new clusters come up or do not.
    fn settle(&mut self, comes_up: bool) {
        for _ in 0..100 {
            let plan = self.reconcile();
            if plan.steps.is_empty() && plan.status.is_none() {
                return;
            }
            for new in created(&plan, KIND) {
                let metadata = json!({
                    "name": new.name, "labels": new.labels, "annotations": new.annotations,
                    "ownerReferences": owned_by("f"), "creationTimestamp": at(self.sets.len() as i64),
                });
                self.sets.push(merged(json!({"metadata": metadata}), (*new.fields).clone()));
            }
            for name in names(&plan, "delete", KIND) {
                self.sets.retain(|set| set["metadata"]["name"] != name);
                self.bench.remove::<ReplicaSet>(&name);
            }
            for object in self.sets.iter_mut().chain([&mut self.fleet]) {
                let patch = patch_of(&plan, object["metadata"]["name"].as_str().unwrap());
                *object = merged(object.take(), if patch.is_object() { patch } else { json!({}) });
            }
            for set in &mut self.sets {
                let size = set["spec"]["replicas"].as_i64().unwrap();
                let up =
                    if comes_up { size } else { set["status"]["availableReplicas"].as_i64().unwrap_or(0).min(size) };
                let status =
                    json!({"observedGeneration": 1, "replicas": size, "readyReplicas": up, "availableReplicas": up});
                set["status"] = merged(set["status"].take(), status);
            }
        }
        panic!("the fleet does not come to rest");
    }

    fn sizes(&self) -> Vec<i64> {
        self.sets.iter().map(|set| set["spec"]["replicas"].as_i64().unwrap()).collect()
    }

    fn annotations(&self, key: &str) -> Vec<&str> {
        let key = format!("deployment.kubernetes.io/{key}");
        self.sets.iter().map(|set| set["metadata"]["annotations"][&key].as_str().unwrap_or_default()).collect()
    }

    fn condition(&self, kind: &str) -> String {
        condition(&self.fleet["status"], kind)
    }
}
