//! The rayjob-controller binary.

fn main() -> std::process::ExitCode {
    rayjob_controller::run()
}
