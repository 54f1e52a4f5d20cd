//! The rayservice-controller binary.

fn main() -> std::process::ExitCode {
    rayservice_controller::run()
}
