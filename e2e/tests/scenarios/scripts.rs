//! The shell functions that start and stop the control planes.

use std::fs;
use std::process::{Command, Stdio};

use e2e::checkout;
use e2e::prelude::*;

fn is_running(pid: u32) -> bool {
    let mut bash = Command::new("bash");
    bash.args(["-c", r#"source "$0" && identify "$1""#]).arg(checkout::path("hack/lib/process.sh"));
    bash.arg(pid.to_string()).status().unwrap().success()
}

/// A killed API server passes through this state, and its successor cannot have the port until it is over.
#[test]
fn a_zombie_has_not_ended_while_one_of_its_threads_runs() {
    let program = "import ctypes, os, threading
threading.Thread(target=lambda: (os.read(0, 1), os._exit(0))).start()
ctypes.CDLL(None).pthread_exit(None)";
    let mut python = Command::new(checkout::tool("python3"));
    let mut process = python.args(["-c", program]).stdin(Stdio::piped()).spawn().unwrap();
    eventually("the main thread to end", || {
        let stat = fs::read_to_string(format!("/proc/{}/stat", process.id()))?;
        ensure!(stat.contains(") Z "), stat);
        Ok(())
    });
    assert!(is_running(process.id()));

    drop(process.stdin.take());
    eventually("the zombie to count as ended", || {
        ensure!(!is_running(process.id()), "it does not");
        Ok(())
    });
    assert!(process.wait().unwrap().success());
}
