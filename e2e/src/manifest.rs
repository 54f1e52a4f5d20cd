//! Small manifests to start from. Adjust them with [`Object::with`].

use serde_json::{Value, json};

use crate::Object;
use crate::kind::{CLUSTER, FLEET, Kind, POD, QUOTA, RAY_JOB, RAY_SERVICE, REPLICA_SET};

/// The image of every container here. Only a simulated kubelet can run it.
pub const IMAGE: &str = "example.invalid/ray:1";
/// An image to roll out.
pub const V2: &str = "example.invalid/ray:2";
/// Another.
pub const V3: &str = "example.invalid/ray:3";

/// A value in the environment of every container here. No log may show it.
pub const SECRET: &str = "a-secret-in-the-environment";

/// The name of the one worker group.
pub const GROUP: &str = "small";

/// An object with these top-level fields.
pub fn object(kind: Kind, name: &str, fields: Value) -> Value {
    fields.with("/apiVersion", kind.api_version).with("/kind", kind.name).with("/metadata/name", name)
}

/// A fleet of clusters that each have a head and a worker, and the label `app: <name>`.
pub fn fleet(name: &str, replicas: i64) -> Value {
    replicated(FLEET, name, replicas)
}

/// A RayCluster with a head and `workers` workers.
pub fn cluster(name: &str, workers: i64) -> Value {
    object(CLUSTER, name, json!({"spec": cluster_spec(workers)}))
}

/// A RayJob in this submission mode, on a cluster with a head and a worker.
pub fn job(name: &str, mode: &str, entrypoint: &str) -> Value {
    let spec = json!({"submissionMode": mode, "entrypoint": entrypoint, "rayClusterSpec": cluster_spec(1)});
    object(RAY_JOB, name, json!({"spec": spec}))
}

/// A RayService on a cluster with a head and a worker.
pub fn service(name: &str) -> Value {
    let spec = json!({"serveConfigV2": serve_config("app:v1"), "rayClusterConfig": cluster_spec(1)});
    object(RAY_SERVICE, name, json!({"spec": spec}))
}

/// A Serve config of one application, which has a value that no log may show.
pub fn serve_config(import_path: &str) -> String {
    format!("applications:\n  - name: llm\n    import_path: {import_path}\n    args: {{token: {SECRET}}}\n")
}

/// Any of the three kinds that have replicas. The replicas of a RayCluster are its workers.
pub fn replicated(kind: Kind, name: &str, replicas: i64) -> Value {
    if kind == CLUSTER {
        return cluster(name, replicas);
    }
    assert!(kind == FLEET || kind == REPLICA_SET, "{kind} is not one of ours");
    let spec = json!({
        "replicas": replicas,
        "selector": {"matchLabels": {"app": name}},
        "template": {"metadata": {"labels": {"app": name}}, "spec": cluster_spec(1)},
    });
    object(kind, name, json!({"spec": spec}))
}

/// The JSON pointer to the RayCluster spec in one of our kinds.
pub fn cluster_spec_of(kind: Kind) -> &'static str {
    match kind {
        CLUSTER => "/spec",
        RAY_JOB => "/spec/rayClusterSpec",
        RAY_SERVICE => "/spec/rayClusterConfig",
        _ => "/spec/template/spec",
    }
}

/// A copy of one of our manifests, with another image for head and workers.
pub fn with_image(manifest: &Value, image: &str) -> Value {
    let spec = cluster_spec_of(Kind::of(manifest));
    manifest
        .with(&format!("{spec}/headGroupSpec/template/spec/containers/0/image"), image)
        .with(&format!("{spec}/workerGroupSpecs/0/template/spec/containers/0/image"), image)
}

/// A copy of a fleet, with these bounds on its rolling updates.
pub fn with_bounds(fleet: &Value, max_surge: i64, max_unavailable: i64) -> Value {
    let bounds = json!({"maxSurge": max_surge, "maxUnavailable": max_unavailable});
    fleet.with("/spec/strategy", json!({"type": "RollingUpdate", "rollingUpdate": bounds}))
}

/// A copy of one of our manifests with no worker group, for tests that need many cheap clusters.
pub fn without_workers(manifest: &Value) -> Value {
    manifest.with(cluster_spec_of(Kind::of(manifest)), head_only())
}

/// A pod that no controller owns.
pub fn pod(name: &str) -> Value {
    object(POD, name, pod_template())
}

/// A ResourceQuota on one resource.
pub fn quota(resource: &str, limit: u32) -> Value {
    object(QUOTA, "quota", json!({"spec": {"hard": {resource: limit.to_string()}}}))
}

fn head_only() -> Value {
    json!({"rayVersion": "2.58.2", "headGroupSpec": {"rayStartParams": {}, "template": pod_template()}})
}

fn cluster_spec(workers: i64) -> Value {
    let group = json!({
        "groupName": GROUP,
        "replicas": workers,
        "minReplicas": 0,
        "maxReplicas": 100,
        "rayStartParams": {},
        "template": pod_template(),
    });
    head_only().with("/workerGroupSpecs", [group])
}

fn pod_template() -> Value {
    let env = json!([{"name": "TOKEN", "value": SECRET}]);
    let resources = json!({"limits": {"cpu": "1", "memory": "1Gi"}});
    json!({"spec": {"containers": [{"name": "ray", "image": IMAGE, "env": env, "resources": resources}]}})
}
