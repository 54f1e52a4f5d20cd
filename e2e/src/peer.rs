//! KubeRay's or AIBrix's controllers as a child process.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Child;
use std::thread;

use anyhow::{Context, ensure};
use rustix::process::{Pid, Signal, kill_process};

use crate::runtime::{command, start};
use crate::{ControlPlane, Dashboards, Log, eventually};

/// No ports and no election.
pub(crate) const KUBERAY_FLAGS: [&str; 3] =
    ["--metrics-addr=0", "--health-probe-bind-address=0", "--enable-leader-election=false"];
/// The same, and only the controllers of fleets and ReplicaSets.
pub(crate) const AIBRIX_FLAGS: [&str; 4] = [
    "--controllers=distributed-inference-controller",
    "--disable-webhook",
    "--metrics-bind-address=0",
    "--health-probe-bind-address=0",
];

/// A running peer. Dropping it stops it by SIGTERM, and prints the end of its log if a test is failing.
pub struct Peer {
    child: Child,
    log: Log,
}

impl Peer {
    /// KubeRay's operator, with no election unless `flags` say otherwise. Returns once it works on RayClusters.
    pub fn kuberay(binary: &Path, plane: &ControlPlane, flags: &[String]) -> Self {
        Self::start(binary, plane, &KUBERAY_FLAGS, flags, &BTreeMap::new(), "raycluster")
    }

    /// The same, with its calls to Ray sent to these dashboards. Returns once it works on RayJobs.
    pub fn kuberay_with_dashboards(
        binary: &Path,
        plane: &ControlPlane,
        flags: &[String],
        dashboards: &Dashboards,
    ) -> Self {
        let env = BTreeMap::from([("HTTP_PROXY".into(), dashboards.as_proxy())]);
        Self::start(binary, plane, &KUBERAY_FLAGS, flags, &env, "rayjob")
    }

    /// AIBrix's fleet and ReplicaSet controllers. They serve all namespaces.
    pub fn aibrix(binary: &Path, plane: &ControlPlane, flags: &[String]) -> Self {
        Self::start(binary, plane, &AIBRIX_FLAGS, flags, &BTreeMap::new(), "fleet")
    }

    /// AIBrix's PodAutoscaler controller alone.
    pub fn aibrix_autoscaler(binary: &Path, plane: &ControlPlane) -> Self {
        let flags = ["--controllers=pod-autoscaler-controller".into()];
        Self::start(binary, plane, &AIBRIX_FLAGS, &flags, &BTreeMap::new(), "podautoscaler")
    }

    fn start(
        binary: &Path,
        plane: &ControlPlane,
        usual_flags: &[&str],
        flags: &[String],
        env: &BTreeMap<String, String>,
        controller: &str,
    ) -> Self {
        let flags = usual_flags.iter().map(|flag| flag.to_string()).chain(flags.iter().cloned());
        let mut child = start(command(binary, flags, &plane.kubeconfig(), env));
        let log = Log::default();
        log.capture(child.stdout.take().unwrap());
        log.capture(child.stderr.take().unwrap());
        let mut peer = Self { child, log };
        eventually(&format!("{} to start", binary.display()), || {
            assert_eq!(peer.child.try_wait()?, None, "{} ended as it started", binary.display());
            let has_started =
                |line: &String| line.contains("Starting workers") && line.to_lowercase().contains(controller);
            ensure!(peer.log.lines().iter().any(has_started), "it has not");
            Ok(())
        });
        peer
    }

    /// Its process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("--- the end of the peer's log\n{}", self.log.tail(15));
            let _ = self.child.kill();
        } else {
            kill_process(Pid::from_child(&self.child), Signal::TERM).unwrap();
            eventually("the peer to exit", || self.child.try_wait()?.context("it is running"));
        }
    }
}
