//! Table tests of the plans.

mod children;
mod cleanup;
mod running;
mod script;
mod starting;

use std::cell::RefCell;

use ray_api::job::JobStatus;
use reconcile_kit::testing::{Bench, at, merged, owned_by};
use reconcile_kit::{Call, Plan, Response};
use serde_json::{Value, json};

use crate::JobController;
use crate::model::{Cluster, ClusterPod, ClusterService, RayJob, Submitter};
use crate::settings::Settings;

const CLUSTER: &str = "j-abcde";

/// The RayJob `j`, at 1000 s.
struct World {
    bench: Bench<JobController>,
    job: Value,
    ray: Ray,
    /// The calls of the last plan.
    calls: RefCell<Vec<String>>,
}

/// What Ray says of the job.
#[derive(Clone, Copy, Debug)]
enum Ray {
    Has(&'static str),
    Lacks,
    /// It lacks it, and gives a submission this status.
    Refuses(u16),
    Down,
    /// The call is still in flight.
    Asked,
}

fn cluster_spec() -> Value {
    let template = json!({"spec": {"containers": [{"name": "ray", "image": "ray:1"}]}});
    let workers = json!({"groupName": "w", "replicas": 0, "minReplicas": 0, "maxReplicas": 1, "template": template});
    json!({"headGroupSpec": {"template": template}, "workerGroupSpecs": [workers]})
}

impl World {
    fn new(spec: Value) -> Self {
        Self::with_settings(Settings::default(), spec)
    }

    fn with_settings(settings: Settings, spec: Value) -> Self {
        let spec = merged(json!({"entrypoint": "train", "rayClusterSpec": cluster_spec()}), spec);
        let job = json!({"metadata": {"name": "j", "finalizers": [ray_api::job::FINALIZER]}, "spec": spec});
        let mut world =
            Self { bench: Bench::new(JobController { settings }), job, ray: Ray::Lacks, calls: RefCell::default() };
        world.edit(json!({}));
        world
    }

    /// In an attempt that began at 900 s.
    fn in_state(mut self, state: &str) -> Self {
        let status = json!({
            "jobDeploymentStatus": state, "observedGeneration": 1, "jobId": "id", "rayClusterName": CLUSTER,
            "startTime": at(900),
        });
        self.edit(json!({"status": status}));
        self
    }

    /// Running in this mode, on a ready cluster.
    fn running(mode: &str, spec: Value) -> Self {
        let mut world = Self::new(merged(json!({"submissionMode": mode}), spec)).in_state("Running").with_cluster();
        world.edit(json!({"status": {"dashboardURL": "head:8265"}}));
        world
    }

    fn with_cluster(mut self) -> Self {
        let own = |name: &str, owner| {
            let labels = json!({"ray.io/cluster": CLUSTER, "ray.io/node-type": "head"});
            json!({"name": name, "labels": labels, "ownerReferences": owned_by(owner)})
        };
        let cluster = json!({"metadata": own(CLUSTER, "j"), "spec": cluster_spec(), "status": {"state": "ready"}});
        self.bench.put::<Cluster>(cluster).unwrap();
        let status =
            json!({"phase": "Running", "podIP": "127.0.0.1", "conditions": [{"type": "Ready", "status": "True"}]});
        self.bench.put::<ClusterPod>(json!({"metadata": own("head", CLUSTER), "spec": {}, "status": status})).unwrap();
        let spec = json!({"ports": [{"name": "dashboard", "port": 8265}]});
        self.bench.put::<ClusterService>(json!({"metadata": own("head-svc", CLUSTER), "spec": spec})).unwrap();
        self
    }

    /// Ready to make its submitter.
    fn with_pinned_session(mut self) -> Self {
        self.edit(json!({"metadata": {"annotations": {ray_api::job::PINNED_SESSION: format!("j/{CLUSTER}/s1")}}}));
        self
    }

    fn with_cluster_disowned(mut self) -> Self {
        let cluster = json!({"metadata": {"name": CLUSTER}, "spec": cluster_spec(), "status": {"state": "ready"}});
        self.bench.put::<Cluster>(cluster).unwrap();
        self
    }

    /// Gives it a submitter that is active, or has had this condition since 990 s.
    fn submitter(&mut self, condition: Option<&str>) {
        let conditions =
            Vec::from_iter(condition.map(|it| json!({"type": it, "status": "True", "lastTransitionTime": at(990)})));
        let labels = json!({"ray.io/originated-from-cr-name": "j"});
        let metadata = json!({"name": "j", "uid": "submitter", "labels": labels, "ownerReferences": owned_by("j")});
        self.bench
            .put::<Submitter>(json!({"metadata": metadata, "spec": {}, "status": {"conditions": conditions}}))
            .unwrap();
    }

    fn edit(&mut self, patch: Value) {
        self.job = merged(self.job.take(), patch);
        self.bench.put::<RayJob>(self.job.clone()).unwrap();
    }

    fn plan(&self) -> Plan<JobStatus> {
        self.calls.take();
        self.bench.plan_with_calls("j", |call| self.answer(call)).unwrap()
    }

    fn answer(&self, call: &Call) -> Option<Result<Response, String>> {
        self.calls.borrow_mut().push(format!("{} {}", call.method, call.path));
        let (status, body) = match (self.ray, call.path.as_str()) {
            (Ray::Asked, _) => return None,
            (Ray::Down, _) => return Some(Err("connection refused".into())),
            (_, "/api/version") => (200, json!({"ray_version": "2", "session_name": "s1"}).to_string()),
            (Ray::Refuses(status), "/api/jobs/") => (status, "no".into()),
            (_, "/api/jobs/") => (200, "{}".into()),
            (Ray::Has(status), _) => (200, json!({"status": status, "start_time": 950_000}).to_string()),
            _ => (404, "Job id does not exist".into()),
        };
        Some(Ok(Response { status, body: body.into() }))
    }

    fn has_called(&self, call: &str) -> bool {
        self.calls.borrow().iter().any(|made| made == call)
    }

    /// The status after the next plan.
    fn status(&self) -> Value {
        self.plan().status.map_or_else(|| self.job["status"].clone(), |status| json!(status))
    }

    /// Its state, Ray's status and the reason, as far as they are set.
    fn outcome(&self) -> String {
        let status = self.status();
        let words = ["jobDeploymentStatus", "jobStatus", "reason"].map(|field| status[field].as_str());
        words.into_iter().flatten().collect::<Vec<_>>().join(" ")
    }
}
