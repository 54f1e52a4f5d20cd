//! raycluster-controller with another hash function, to test that such an upgrade restarts no pod.

use raycluster_controller::ClusterController;
use reconcile_kit::hash::Fingerprint;

fn main() -> std::process::ExitCode {
    raycluster_controller::run(|controller| {
        let digest = |value| Fingerprint::of(serde_json::json!(["another hash function", value]));
        ClusterController { digest, ..controller }
    })
}
