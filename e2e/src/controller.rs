//! A controller as a child process.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Child, ExitStatus};
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::kind::{CLUSTER, FLEET, Kind, POD, RAY_JOB, RAY_SERVICE, REPLICA_SET};
use crate::runtime::{command, start};
use crate::wait::PATIENCE;
use crate::{Api, ControlPlane, Log, Metrics, Proxy, access, checkout, eventually};

/// One of the controllers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Daemon {
    /// fleet-controller.
    Fleet,
    /// replicaset-controller.
    ReplicaSet,
    /// raycluster-controller.
    RayCluster,
    /// rayjob-controller.
    RayJob,
    /// rayservice-controller.
    RayService,
}

impl Daemon {
    /// The three of a default install, from the top of the chain down.
    pub const ALL: [Self; 3] = [Self::Fleet, Self::ReplicaSet, Self::RayCluster];

    /// The binary's name.
    pub fn binary(self) -> &'static str {
        match self {
            Self::Fleet => "fleet-controller",
            Self::ReplicaSet => "replicaset-controller",
            Self::RayCluster => "raycluster-controller",
            Self::RayJob => "rayjob-controller",
            Self::RayService => "rayservice-controller",
        }
    }

    /// The name of its Lease.
    pub fn lease(self) -> &'static str {
        match self {
            Self::Fleet => "rayfleet-fleet-controller",
            Self::ReplicaSet => "rayfleet-replicaset-controller",
            Self::RayCluster => "ray-operator-leader",
            Self::RayJob => "rayfleet-rayjob-controller",
            Self::RayService => "rayfleet-rayservice-controller",
        }
    }

    /// The kind that it reconciles.
    pub fn kind(self) -> Kind {
        match self {
            Self::Fleet => FLEET,
            Self::ReplicaSet => REPLICA_SET,
            Self::RayCluster => CLUSTER,
            Self::RayJob => RAY_JOB,
            Self::RayService => RAY_SERVICE,
        }
    }

    /// The kind that it makes replicas of.
    pub fn child(self) -> Kind {
        match self {
            Self::Fleet => REPLICA_SET,
            Self::ReplicaSet | Self::RayJob | Self::RayService => CLUSTER,
            Self::RayCluster => POD,
        }
    }
}

impl fmt::Display for Daemon {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.binary())
    }
}

/// How to start a controller.
#[derive(Clone)]
#[must_use]
pub struct Launch {
    daemon: Daemon,
    binary: PathBuf,
    api: Api,
    /// The administrator's until the start, and then the controller's own.
    kubeconfig: PathBuf,
    server: Option<String>,
    /// The folder of the cluster on whose network it runs.
    network: Option<String>,
    flags: BTreeMap<String, String>,
    env: BTreeMap<String, String>,
}

impl Launch {
    /// For all namespaces, on free loopback ports, and with no election, which would make a restart
    /// after SIGKILL wait for the lease.
    pub fn new(daemon: Daemon, plane: &ControlPlane) -> Self {
        let binary = checkout::binary(daemon.binary());
        let (server, flags, env) = Default::default();
        // These call pods, which only the node's network reaches.
        let calls_pods = matches!(daemon, Daemon::ReplicaSet | Daemon::RayJob | Daemon::RayService);
        let network = (plane.has_node() && calls_pods).then(|| plane.dir().display().to_string());
        Self { daemon, binary, api: Api::new(plane), kubeconfig: plane.kubeconfig(), server, network, flags, env }
            .flag("--metrics-addr", "127.0.0.1:0")
            .flag("--health-probe-bind-address", "127.0.0.1:0")
            .flag("--enable-leader-election", "false")
            .flag("--log-stdout-encoder", "json")
    }

    /// Which controller this starts.
    pub fn daemon(&self) -> Daemon {
        self.daemon
    }

    /// Sets a flag, in place of any earlier value.
    pub fn flag(mut self, name: &str, value: &str) -> Self {
        self.flags.insert(name.into(), value.into());
        self
    }

    /// Runs another build of the controller.
    pub fn with_binary(self, binary: PathBuf) -> Self {
        Self { binary, ..self }
    }

    /// Runs a build with another hash function.
    pub fn with_other_hash(self) -> Self {
        let binary =
            checkout::binary(&format!("examples/{}", self.daemon.binary().replace("controller", "other-hash")));
        self.with_binary(binary)
    }

    /// Sets an environment variable.
    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.insert(name.into(), value.into());
        self
    }

    /// Sends its requests through a proxy.
    pub fn through(self, proxy: &Proxy) -> Self {
        Self { server: Some(proxy.url().into()), ..self }
    }

    /// Starts the process with the rights that the chart gives it, and returns once it listens.
    pub fn start(self) -> Controller {
        let mut controller =
            Controller { launch: self.granted(), log: Log::default(), process: None, expected: Vec::new() };
        controller.start();
        controller
    }

    pub(crate) fn granted(mut self) -> Self {
        let flag = |name| self.flags.get(name).map_or("", String::as_str);
        let optional = json!({"enabled": true, "useKubernetesProxy": flag("--use-kubernetes-proxy") == "true"});
        let values = json!({
            "raycluster": {"batchScheduler": flag("--batch-scheduler")},
            "rayjob": optional,
            "rayservice": optional,
        });
        let token = access::grant(&self.api, self.daemon, flag("--watch-namespace"), &values);
        self.kubeconfig = access::kubeconfig(&self.kubeconfig, &token, self.server.as_deref());
        self
    }

    pub(crate) fn spawn(&self) -> Child {
        let flags = self.flags.iter().map(|(name, value)| format!("{name}={value}"));
        let Some(cluster) = &self.network else {
            return start(command(&self.binary, flags, &self.kubeconfig, &self.env));
        };
        let (binary, own) = (self.binary.display().to_string(), format!("--kubeconfig={}", self.kubeconfig.display()));
        let arguments = ["run".into(), cluster.clone(), binary, own].into_iter().chain(flags);
        let mut env = self.env.clone();
        env.insert("RAYFLEET_CACHE".into(), checkout::cache().display().to_string());
        start(command(&checkout::path("hack/cluster"), arguments, &self.kubeconfig, &env))
    }
}

/// A controller under test. Dropping it kills it, and fails the test if it has died by itself or
/// logged an error or an API warning. When a test fails, the end of its log is printed.
pub struct Controller {
    launch: Launch,
    log: Log,
    process: Option<Process>,
    expected: Vec<String>,
}

struct Process {
    child: Child,
    readers: [JoinHandle<()>; 2],
    health: String,
    metrics: String,
}

impl Controller {
    /// Which controller this is.
    pub fn daemon(&self) -> Daemon {
        self.launch.daemon
    }

    /// What it has printed.
    pub fn log(&self) -> &Log {
        &self.log
    }

    /// Whether it has been started and not stopped.
    pub fn is_running(&self) -> bool {
        self.process.is_some()
    }

    /// Lets complaints that contain `text` pass, for a test that provokes them.
    pub fn expect_complaint(&mut self, text: &str) {
        self.expected.push(text.into());
    }

    /// Starts it again after a stop, and returns once it listens.
    pub fn start(&mut self) {
        assert!(!self.is_running(), "{} is already running", self.daemon());
        let earlier = self.log.lines().len();
        let mut child = self.launch.spawn();
        let readers = [self.log.capture(child.stdout.take().unwrap()), self.log.capture(child.stderr.take().unwrap())];
        let process = self.process.insert(Process { child, readers, health: String::new(), metrics: String::new() });
        let daemon = self.launch.daemon;
        (process.health, process.metrics) = eventually(&format!("{daemon} to listen"), || {
            assert_eq!(process.child.try_wait()?, None, "{daemon} ended as it started");
            let lines = &self.log.lines()[earlier..];
            Ok((address(lines, "health")?, address(lines, "metrics")?))
        });
    }

    /// Sends SIGTERM, and waits for the exit.
    pub fn terminate(&mut self) -> ExitStatus {
        self.stop(Signal::TERM)
    }

    /// Sends SIGKILL, and waits for the exit.
    pub fn kill(&mut self) {
        self.stop(Signal::KILL);
    }

    /// Kills it and starts it again.
    pub fn crash_and_restart(&mut self) {
        self.kill();
        self.start();
    }

    /// Sends SIGSTOP.
    pub fn freeze(&self) {
        self.signal(Signal::STOP);
    }

    /// Sends SIGCONT.
    pub fn thaw(&self) {
        self.signal(Signal::CONT);
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process.as_ref().expect("a running controller").child), signal).unwrap();
    }

    fn stop(&mut self, signal: Signal) -> ExitStatus {
        let daemon = self.daemon();
        let child = &mut self.process.as_mut().expect("a running controller").child;
        assert_eq!(child.try_wait().unwrap(), None, "{daemon} ended by itself");
        kill_process(Pid::from_child(child), signal).unwrap();
        let status = eventually(&format!("{daemon} to exit"), || child.try_wait()?.context("it is running"));
        self.reap();
        status
    }

    /// Kills any process that is left and reads its last lines. Returns its status if it had ended before.
    fn reap(&mut self) -> Option<ExitStatus> {
        let Process { mut child, readers, .. } = self.process.take()?;
        let ended = child.try_wait().ok().flatten();
        let _ = child.kill();
        let _ = child.wait();
        for reader in readers {
            let _ = reader.join();
        }
        ended
    }

    /// The status and body of `/healthz` or `/readyz`.
    pub fn probe(&self, path: &str) -> (u16, String) {
        self.fetch(|process| &process.health, path)
    }

    /// Waits until `/readyz` answers 200.
    #[track_caller]
    pub fn until_ready(&self) {
        eventually(&format!("{} to be ready", self.daemon()), || {
            let (code, body) = self.probe("/readyz");
            ensure!(code == 200, "{code}: {body}");
            Ok(())
        });
    }

    /// Where it serves `/metrics`.
    pub fn metrics_address(&self) -> &str {
        &self.process.as_ref().expect("a running controller").metrics
    }

    /// Waits until a metric's series with these labels add up to `expected`, or until there is none.
    /// A gauge is read from the controller's cache, which may be behind what a test has seen at the API server.
    #[track_caller]
    pub fn until_exported(&self, name: &str, labels: &[(&str, &str)], expected: Option<f64>) {
        eventually(&format!("{name}{labels:?} of {} to be {expected:?}", self.daemon()), || {
            let found = self.metrics().sum(name, labels);
            ensure!(found == expected, "{found:?}");
            Ok(())
        });
    }

    /// Scrapes `/metrics`.
    pub fn metrics(&self) -> Metrics {
        let (code, body) = self.fetch(|process| &process.metrics, "/metrics");
        assert_eq!(code, 200, "{body}");
        Metrics(body)
    }

    fn fetch(&self, address: impl Fn(&Process) -> &String, path: &str) -> (u16, String) {
        let address = address(self.process.as_ref().expect("a running controller"));
        let answer = match &self.launch.network {
            Some(cluster) => curl(cluster, address, path),
            None => http_get(address, path),
        };
        answer.unwrap_or_else(|error| panic!("GET {path} of {}: {error:#}", self.daemon()))
    }
}

impl Drop for Controller {
    fn drop(&mut self) {
        let (daemon, ended) = (self.daemon(), self.reap());
        let mut faults = self.log.complaints();
        faults.retain(|line| !self.expected.iter().any(|text| line.contains(text)));
        faults.extend(ended.map(|status| format!("it ended by itself, with {status}")));
        if thread::panicking() || !faults.is_empty() {
            eprintln!("--- the end of the log of {daemon}\n{}", self.log.tail(25));
        }
        assert!(thread::panicking() || faults.is_empty(), "{daemon} complained:\n{}", faults.join("\n"));
    }
}

/// The address in a "listening" line, in either log format.
fn address(lines: &[String], endpoint: &str) -> Result<String> {
    const HOST: &str = "127.0.0.1:";
    let line = lines.iter().find(|line| line.contains("listening") && line.contains(endpoint));
    let (_, rest) = line.and_then(|line| line.split_once(HOST)).with_context(|| format!("no {endpoint} address"))?;
    Ok(HOST.chars().chain(rest.chars().take_while(char::is_ascii_digit)).collect())
}

fn http_get(address: &str, path: &str) -> Result<(u16, String)> {
    let mut stream = TcpStream::connect(address)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    // HTTP/1.0 has no chunks, and ends the body by closing.
    stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())?;
    let mut response = String::new();
    stream.read_to_string(&mut response)?;
    let (head, body) = response.split_once("\r\n\r\n").context("no end to the headers")?;
    Ok((head.split(' ').nth(1).context("no status")?.parse()?, body.to_owned()))
}

fn curl(cluster: &str, address: &str, path: &str) -> Result<(u16, String)> {
    let url = format!("http://{address}{path}");
    let args = ["run", cluster, "curl", "--silent", "--noproxy", "*", "--write-out", "%{http_code}", &url];
    let printed = checkout::hack("cluster", &args).map_err(anyhow::Error::msg)?;
    let (body, code) = printed.split_at(printed.len() - 3);
    Ok((code.parse()?, body.into()))
}
