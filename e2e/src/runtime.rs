//! The one async runtime behind the blocking harness.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinHandle;

// Connections belong to the runtime that opened them, and control planes outlive single tests.
static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap());

pub(crate) fn block_on<T>(future: impl Future<Output = T>) -> T {
    RUNTIME.block_on(future)
}

/// A daemon with its output piped, for [`start`]. The kernel kills it when this process ends, however that happens.
pub(crate) fn command(
    binary: &Path,
    arguments: impl IntoIterator<Item = String>,
    kubeconfig: &Path,
    env: &BTreeMap<String, String>,
) -> Command {
    let mut command = Command::new("setpriv");
    command
        .args(["--pdeathsig", "KILL"])
        .arg(binary)
        .args(arguments)
        // Switches in the user's shell must not change what is tested.
        .env_clear()
        .envs(std::env::vars_os().filter(|(name, _)| name == "PATH" || name == "LLVM_PROFILE_FILE"))
        .env("KUBECONFIG", kubeconfig)
        .envs(env)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command
}

pub(crate) fn start(mut command: Command) -> Child {
    // To the kernel, the parent is the thread, so it must be one that lasts.
    block_on(RUNTIME.spawn(async move { command.spawn() })).unwrap().expect("setpriv, from util-linux, is missing")
}

/// Background work that ends when this is dropped.
pub(crate) struct Task(JoinHandle<()>);

impl Task {
    pub(crate) fn spawn(future: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(RUNTIME.spawn(future))
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}
