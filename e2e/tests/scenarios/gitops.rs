//! Fleets under Helm, Flux and Argo CD.

mod argo_health;
mod helm_wait;
mod self_heal;

use e2e::prelude::*;

/// What the simulated scheduler says of a pod that fits no node.
const NO_ROOM: &str = "0/1 nodes are available: 1 Insufficient nvidia.com/gpu.";

/// Starts controllers that refuse a cluster from [`too_large`].
fn run_with_limit(s: &mut Scenario) {
    s.run_all(|launch| launch.flag("--max-pods-per-cluster", "4"));
}

/// A copy of one of our manifests, which the CRD admits and the controller does not.
fn too_large(object: &Value) -> Value {
    object.with(&format!("{}/workerGroupSpecs/0/replicas", manifest::cluster_spec_of(Kind::of(object))), 9)
}
