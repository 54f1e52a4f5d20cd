//! fleet-controller with another hash function, to test that such an upgrade rolls nothing.

use reconcile_kit::hash::Fingerprint;

fn main() -> std::process::ExitCode {
    let digest = |value| Fingerprint::of(serde_json::json!(["another hash function", value]));
    fleet_controller::run(fleet_controller::FleetController { digest, ..Default::default() })
}
