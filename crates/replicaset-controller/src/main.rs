//! The replicaset-controller binary.

fn main() -> std::process::ExitCode {
    replicaset_controller::run()
}
