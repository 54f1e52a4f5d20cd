//! Table tests of the plans.

mod edits;
mod incremental;
mod switch;

use std::cell::RefCell;

use ray_api::service::{FINALIZER, NEVER_SERVED, RECORDED_CLUSTER_CONFIG, RayServiceStatus};
use ray_kit::cluster::ClusterService;
use reconcile_kit::testing::{Bench, merged, owned_by};
use reconcile_kit::{Call, Plan, Response};
use serde_json::{Value, json};

use crate::ServiceController;
use crate::model::{Cluster, Pod, RayService, Service};

const OLD: &str = "s-old";
const NEW: &str = "s-new";

/// The RayService `s`, whose active cluster is [`OLD`], at 1000 s.
struct World {
    bench: Bench<ServiceController>,
    service: Value,
    /// What each cluster's Ray lists. It runs the spec's config, unless a test says otherwise.
    old_listing: Value,
    new_listing: Value,
    /// The pod and the body of each PUT of the last plan.
    puts: RefCell<Vec<(String, Value)>>,
}

fn config(image: &str) -> Value {
    let template =
        json!({"spec": {"containers": [{"name": "ray", "image": image, "resources": {"limits": {"cpu": "0.5"}}}]}});
    let workers = json!({"groupName": "w", "replicas": 1, "minReplicas": 0, "maxReplicas": 4, "template": template});
    json!({"headGroupSpec": {"template": template}, "workerGroupSpecs": [workers]})
}

fn listing(import_path: &str, status: &str) -> Value {
    json!({"applications": {"default": {"status": status, "deployed_app_config": {"import_path": import_path}}}})
}

impl World {
    fn new() -> Self {
        let spec = json!({"rayClusterConfig": config("v1"), "serveConfigV2": "applications: [{import_path: a}]"});
        let status = json!({"observedGeneration": 1, "activeServiceStatus": {"rayClusterName": OLD}});
        let metadata = json!({"name": "s", "generation": 1, "finalizers": [FINALIZER]});
        let mut world = Self {
            bench: Bench::new(ServiceController::default()),
            service: json!({"metadata": metadata, "spec": spec, "status": status}),
            old_listing: listing("a", "RUNNING"),
            new_listing: listing("a", "RUNNING"),
            puts: RefCell::default(),
        };
        world.set(json!({}));
        world.add_cluster(OLD, &config("v1"), json!({}));
        world.select(OLD);
        world
    }

    /// With the pending cluster [`NEW`], for the image v2.
    fn upgrading() -> Self {
        let mut world = Self::new();
        world.set(json!({"spec": {"rayClusterConfig": config("v2")}, "status": {"pendingServiceStatus": {"rayClusterName": NEW}}}));
        world.add_cluster(NEW, &config("v2"), json!({}));
        world
    }

    /// One that stands for `config`, and whose head is ready and labelled. `patch` is applied to it.
    fn add_cluster(&mut self, name: &str, config: &Value, patch: Value) {
        let annotations = json!({RECORDED_CLUSTER_CONFIG: config.to_string()});
        let metadata = json!({"name": name, "annotations": annotations, "ownerReferences": owned_by("s")});
        let ready = json!({"type": "HeadPodReady", "status": "True", "reason": "A", "message": "", "lastTransitionTime": "2020-01-01T00:00:00Z"});
        let cluster = json!({"metadata": metadata, "spec": config, "status": {"conditions": [ready]}});
        self.bench.put::<Cluster>(merged(cluster, patch)).unwrap();

        let labels = json!({"ray.io/cluster": name, "ray.io/node-type": "head", "ray.io/serve": "true"});
        let own =
            |suffix| json!({"name": format!("{name}{suffix}"), "labels": labels, "ownerReferences": owned_by(name)});
        let status =
            json!({"phase": "Running", "podIP": "127.0.0.1", "conditions": [{"type": "Ready", "status": "True"}]});
        self.bench.put::<Pod>(json!({"metadata": own("-head"), "spec": {}, "status": status})).unwrap();
        let spec = json!({"ports": [{"name": "dashboard", "port": 8265}, {"name": "serve", "port": 8000}]});
        self.bench.put::<ClusterService>(json!({"metadata": own("-head-svc"), "spec": spec})).unwrap();
    }

    fn mark_never_served(&mut self) {
        self.add_cluster(NEW, &config("v2"), json!({"metadata": {"annotations": {NEVER_SERVED: "true"}}}));
    }

    /// Points the serve Service at a cluster.
    fn select(&mut self, cluster: &str) {
        let metadata =
            json!({"name": "s-serve-svc", "labels": {"ray.io/serve": "s-serve"}, "ownerReferences": owned_by("s")});
        self.bench
            .put::<Service>(json!({"metadata": metadata, "spec": {"selector": {"ray.io/cluster": cluster}}}))
            .unwrap();
    }

    /// Changes the RayService, and leaves its generation as observed.
    fn set(&mut self, patch: Value) {
        self.service = merged(self.service.take(), patch);
        self.bench.put::<RayService>(self.service.clone()).unwrap();
    }

    fn edit(&mut self, spec: Value) {
        self.set(json!({"metadata": {"generation": 2}, "spec": spec}));
    }

    fn plan(&self) -> Plan<RayServiceStatus> {
        self.puts.take();
        self.bench.plan_with_calls("s", |call| self.answer(call)).unwrap()
    }

    fn answer(&self, call: &Call) -> Option<Result<Response, String>> {
        if !call.body.is_empty() {
            self.puts.borrow_mut().push((call.pod.to_string(), serde_json::from_str(&call.body).unwrap()));
        }
        let listing = if call.pod.starts_with(OLD) { &self.old_listing } else { &self.new_listing };
        Some(Ok(Response { status: 200, body: listing.to_string().into() }))
    }

    /// The status after the next plan.
    fn status(&self) -> Value {
        self.plan().status.map_or_else(|| self.service["status"].clone(), |status| json!(status))
    }

    /// The names of the active and the pending cluster then. One that has just been chosen is `*`.
    fn roles(&self) -> [String; 2] {
        let status = self.status();
        ["activeServiceStatus", "pendingServiceStatus"].map(|role| match status[role]["rayClusterName"].as_str() {
            Some(name @ (OLD | NEW)) => name.into(),
            Some(_) => "*".into(),
            None => String::new(),
        })
    }
}
