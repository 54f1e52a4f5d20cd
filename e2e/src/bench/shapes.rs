//! The manifests of the workloads. No two fleets have the same templates, so none can be shared in memory.

use serde_json::{Value, json};

use crate::kind::{CLUSTER, FLEET, NODE, POD};
use crate::kubelet::SIMULATED_LABEL;
use crate::{Object, manifest};

pub(super) const WORKERS: usize = 3;
/// The pods of a fleet's cluster.
pub(super) const PODS: usize = WORKERS + 1;

pub(super) const IMAGE: &str = "example.invalid/vllm:1";
pub(super) const NEXT_IMAGE: &str = "example.invalid/vllm:2";

/// The nodes that [`node`] describes have this label.
pub(super) const NODE_POOL_LABEL: &str = "example.com/pool";

pub(super) fn fleet(name: &str, replicas: usize, image: &str) -> Value {
    let spec = json!({
        "replicas": replicas,
        "selector": {"matchLabels": {"app": name}},
        "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "25%", "maxUnavailable": "25%"}},
        "template": {"metadata": {"labels": {"app": name}}, "spec": cluster_spec(name, WORKERS, image)},
    });
    manifest::object(FLEET, name, json!({"spec": spec}))
}

pub(super) fn cluster(name: &str, workers: usize) -> Value {
    manifest::object(CLUSTER, name, json!({"spec": cluster_spec(name, workers, IMAGE)}))
}

pub(super) fn unrelated_pod(name: &str) -> Value {
    manifest::object(POD, name, template(name, "example.invalid/other:1"))
}

/// Most of a real Node is its list of images, which a kubelet cuts off at 50.
pub(super) fn node(name: &str) -> Value {
    let image = |number: usize| {
        let repository = format!("registry.example.com/platform/image-{number}");
        json!({"names": [format!("{repository}@sha256:{number:064}"), format!("{repository}:1")], "sizeBytes": 1 << 30})
    };
    let capacity = json!({"cpu": "192", "memory": "2Ti", "nvidia.com/gpu": "8", "pods": "110"});
    let fields = json!({
        "metadata": {"labels": {SIMULATED_LABEL: "true", NODE_POOL_LABEL: "gpu", "kubernetes.io/hostname": name}},
        "spec": {"taints": [{"key": "nvidia.com/gpu", "effect": "NoSchedule"}]},
        "status": {"capacity": capacity, "allocatable": capacity, "images": (0..50).map(image).collect::<Value>()},
    });
    manifest::object(NODE, name, fields)
}

fn cluster_spec(name: &str, workers: usize, image: &str) -> Value {
    let ports = [("gcs-server", 6379), ("dashboard", 8265), ("client", 10001), ("service", 8000)];
    let ports = ports.map(|(name, port)| json!({"name": name, "containerPort": port}));
    let head = template(name, image)
        .with("/spec/containers/0/ports", ports)
        .with("/spec/containers/0/readinessProbe", json!({"httpGet": {"path": "/health", "port": 8000}}));
    json!({
        "rayVersion": "2.58.2",
        "headGroupSpec": {"rayStartParams": {"dashboard-host": "0.0.0.0"}, "template": head},
        "workerGroupSpecs": [{
            "groupName": "gpu", "replicas": workers, "minReplicas": 0, "maxReplicas": 100_000,
            "rayStartParams": {}, "template": template(name, image),
        }],
    })
}

fn template(name: &str, image: &str) -> Value {
    let container = json!({
        "name": "ray",
        "image": image,
        "env": [{"name": "MODEL", "value": format!("models/{name}")}, {"name": "NCCL_DEBUG", "value": "WARN"}],
        "resources": {"limits": {"cpu": "8", "memory": "64Gi", "nvidia.com/gpu": "4"}},
    });
    json!({"metadata": {"labels": {"model": name}}, "spec": {"containers": [container]}})
}
