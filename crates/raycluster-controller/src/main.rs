//! The raycluster-controller binary.

fn main() -> std::process::ExitCode {
    raycluster_controller::run(|controller| controller)
}
