//! The fleet-controller binary.

fn main() -> std::process::ExitCode {
    fleet_controller::run(fleet_controller::FleetController::default())
}
