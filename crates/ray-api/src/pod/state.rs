//! The few facts about a running Ray pod on which decisions rest.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Toleration;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::exit::{Exit, message_end};
use super::probe::{NODE_HEALTH_PATH, RAYLET_HEALTH_PATH, script_checks_only_ray};
use crate::conditions::Cause;
use crate::{StringMap, keys};

/// A pod's part in its cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Role {
    /// The head.
    Head,
    /// A worker of the named group.
    Worker(Box<str>),
    /// Something else with the cluster's label.
    Other,
}

impl Role {
    /// The role that a pod's labels give it.
    pub fn of(labels: &StringMap) -> Self {
        match (labels.get(keys::NODE_TYPE).map(String::as_str), labels.get(keys::GROUP)) {
            (Some(keys::HEAD), _) => Self::Head,
            (Some(keys::WORKER), Some(group)) => Self::Worker(group.as_str().into()),
            _ => Self::Other,
        }
    }

    /// Whether this is a worker of `group`.
    pub fn is_worker_of(&self, group: &str) -> bool {
        matches!(self, Self::Worker(name) if **name == *group)
    }
}

/// A pod's phase.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum Phase {
    /// Its containers have started.
    Running,
    /// It has ended well.
    Succeeded,
    /// It has ended badly.
    Failed,
    /// It has not started, or nothing is known.
    #[default]
    #[serde(other)]
    Pending,
}

/// What a pod's spec and status come to.
#[derive(Clone, Debug, PartialEq)]
pub struct PodState {
    /// Its phase.
    pub phase: Phase,
    /// Since when it has been running and ready, or why it is not.
    pub readiness: Result<Timestamp, Box<Cause>>,
    /// Its address, once it has one.
    pub ip: Box<str>,
    /// Its node, once it has one.
    pub node: Box<str>,
    /// When it got its node, if that is known.
    pub scheduled: Option<Timestamp>,
    /// Whether a container is running and has yet to pass its startup probe.
    pub loading: bool,
    /// How often the Ray container has restarted.
    pub ray_restarts: i32,
    /// The highest restart count among its containers.
    pub most_restarts: i32,
    /// The same, without the init containers that have since completed.
    pub crashes: i32,
    /// The restarts of all its containers together.
    pub total_restarts: i32,
    /// How a container last stopped.
    pub exit: Option<Box<Exit>>,
    /// The same as one line, with its exit code and the end of its termination message.
    pub last_exit: Option<Box<str>>,
    /// Whether Ray has stopped in it and will not be restarted.
    pub ended: bool,
    /// Whether it has been evicted or preempted, or its node has shut down.
    pub disrupted: bool,
}

impl PodState {
    /// Reads a pod's `spec` and `status`.
    pub fn new(spec: &PodSpecView, status: &PodStatusView) -> Self {
        let ready = status.condition("Ready").filter(|ready| ready.status == "True" && status.phase == Phase::Running);
        let containers = || status.container_statuses.iter().chain(&status.init_container_statuses);
        let ray = spec.containers.first().and_then(|ray| containers().find(|container| container.name == ray.name));
        let ray_terminated = ray.is_some_and(|ray| ray.state.terminated.is_some());
        let is_probed = |name: &str| {
            let mut all = spec.containers.iter().chain(&spec.init_containers);
            all.any(|container| container.name == name && container.startup_probe.is_some())
        };
        let exit = status.last_exit(ray);
        Self {
            phase: status.phase,
            readiness: match ready {
                Some(ready) => Ok(ready.last_transition_time.unwrap_or_default()),
                None => Err(Box::new(status.cause(spec))),
            },
            ip: status.pod_ip.as_str().into(),
            node: spec.node_name.as_str().into(),
            scheduled: status
                .condition("PodScheduled")
                .filter(|it| it.status == "True")
                .and_then(|it| it.last_transition_time),
            loading: containers().any(|one| one.state.running.is_some() && !one.started && is_probed(&one.name)),
            ray_restarts: ray.map_or(0, |ray| ray.restart_count),
            most_restarts: containers().map(|container| container.restart_count).max().unwrap_or(0),
            crashes: status.unfinished().map(|container| container.restart_count).max().unwrap_or(0),
            total_restarts: containers().map(|container| container.restart_count).fold(0, i32::saturating_add),
            last_exit: exit.as_ref().map(|exit| format!("container {} {}", exit.container, exit.summary()).into()),
            exit: exit.map(Box::new),
            ended: match status.phase {
                Phase::Succeeded | Phase::Failed => true,
                Phase::Running => spec.restart_policy == "Never" && ray_terminated,
                Phase::Pending => false,
            },
            disrupted: status.is_disrupted(),
        }
    }

    /// Whether it is running and ready.
    pub fn is_ready(&self) -> bool {
        self.readiness.is_ok()
    }
}

/// Whether a pod's new state tells of trouble, or of a loss to an owner that was ready. None stands for a deleted pod.
pub fn is_urgent(state: Option<&PodState>, owner_was_ready: bool) -> bool {
    match state.map(|state| &state.readiness) {
        Some(Ok(_)) => false,
        Some(Err(cause)) => owner_was_ready || !cause.is_routine(),
        None => owner_was_ready,
    }
}

/// The part of a pod's spec that [`PodState`] reads.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpecView {
    containers: Vec<ContainerView>,
    init_containers: Vec<ContainerView>,
    node_name: String,
    restart_policy: String,
    tolerations: Vec<Toleration>,
}

impl PodSpecView {
    /// Its tolerations, in order.
    pub fn into_tolerations(self) -> Vec<Toleration> {
        self.tolerations
    }

    /// The name of the Ray container, which is the first.
    pub fn ray_container(&self) -> Option<&str> {
        self.containers.first().map(|ray| ray.name.as_str())
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerView {
    name: String,
    startup_probe: Option<IgnoredAny>,
    readiness_probe: ProbeView,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ProbeView {
    http_get: HttpGetView,
    exec: ExecView,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct HttpGetView {
    path: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ExecView {
    command: Vec<String>,
}

impl ProbeView {
    /// Whether it asks Ray's dashboard agent and no model server, as the injected probes do.
    fn asks_ray_agent(&self) -> bool {
        let script = self.exec.command.join(" ");
        self.http_get.path == NODE_HEALTH_PATH || script.contains(RAYLET_HEALTH_PATH) && script_checks_only_ray(&script)
    }
}

/// The part of a pod's status that [`PodState`] reads.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodStatusView {
    phase: Phase,
    reason: String,
    message: String,
    #[serde(rename = "podIP")]
    pod_ip: String,
    conditions: Vec<PodCondition>,
    init_container_statuses: Vec<ContainerStatus>,
    container_statuses: Vec<ContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodCondition {
    #[serde(rename = "type")]
    kind: String,
    status: String,
    reason: String,
    message: String,
    last_transition_time: Option<Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerStatus {
    name: String,
    state: ContainerState,
    last_state: ContainerState,
    started: bool,
    ready: bool,
    restart_count: i32,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ContainerState {
    running: Option<IgnoredAny>,
    waiting: Option<Stop>,
    terminated: Option<Stop>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Stop {
    reason: String,
    message: String,
    exit_code: i32,
    finished_at: Option<Timestamp>,
}

impl PodStatusView {
    fn condition(&self, kind: &str) -> Option<&PodCondition> {
        self.conditions.iter().find(|condition| condition.kind == kind)
    }

    /// The init containers that have not completed, and then the others.
    fn unfinished(&self) -> impl DoubleEndedIterator<Item = &ContainerStatus> {
        self.init_container_statuses.iter().filter(|init| !init.completed()).chain(&self.container_statuses)
    }

    /// The Ray container's exit if it is down, as sidecars stop after it. Otherwise the latest.
    fn last_exit(&self, ray: Option<&ContainerStatus>) -> Option<Exit> {
        if let Some(exit) = ray.filter(|ray| ray.state.running.is_none()).and_then(ContainerStatus::exit) {
            return Some(exit);
        }
        self.unfinished().rev().filter_map(ContainerStatus::exit).max_by_key(|exit| exit.finished_at.clone())
    }

    /// Whether any container has run, and so has a log.
    pub fn has_run_a_container(&self) -> bool {
        let has_run = |it: &ContainerStatus| it.state.running.is_some() || it.exit().is_some();
        self.init_container_statuses.iter().chain(&self.container_statuses).any(has_run)
    }

    /// An init container that the pod is waiting for.
    pub fn running_init_container(&self) -> Option<&str> {
        if self.phase != Phase::Pending {
            return None;
        }
        let running = self.init_container_statuses.iter().rfind(|init| init.state.running.is_some());
        running.map(|init| init.name.as_str())
    }

    fn is_disrupted(&self) -> bool {
        // The kubelet also evicts a pod for its own doing: it is over its storage limit, or uses more than it requests.
        if self.reason == "Evicted" {
            return !self.message.contains("limit") && !self.message.contains(" was using ");
        }
        if self.condition("DisruptionTarget").is_some_and(|condition| condition.status == "True") {
            return true;
        }
        // A pod that its node rejects, as with OutOfcpu, is not among these. Its replacements may be rejected for ever.
        ["Preempting", "Terminated", "NodeShutdown"].contains(&self.reason.as_str())
    }

    fn cause(&self, spec: &PodSpecView) -> Cause {
        let refused = |kind| self.condition(kind).filter(|condition| condition.status != "True");
        let of_condition = |condition: &PodCondition| cause(&condition.reason, condition.message.clone());
        let mut containers: Vec<Cause> = self.unfinished().filter_map(ContainerStatus::cause).collect();
        containers.sort_by_key(Cause::is_routine);

        cause(&self.reason, self.message.clone())
            .or_else(|| refused("PodScheduled").and_then(of_condition))
            .or_else(|| containers.into_iter().next())
            .or_else(|| self.unanswered_ray_probe(spec))
            .or_else(|| refused("Ready").and_then(of_condition))
            .unwrap_or_else(|| Cause { reason: "Unknown".into(), message: "the pod has reported no cause".into() })
    }

    /// The kubelet says why a probe fails only in an event, and every start passes through this state. So the reason
    /// stays the kubelet's, and the message names the usual cause.
    fn unanswered_ray_probe(&self, spec: &PodSpecView) -> Option<Cause> {
        let ray = spec.containers.first()?;
        let status = self.container_statuses.iter().find(|status| status.name == ray.name)?;
        let is_probed = status.state.running.is_some() && status.started;
        if !is_probed || status.ready || !ray.readiness_probe.asks_ray_agent() {
            return None;
        }
        let message = format!(
            "container {} is running, and Ray does not answer its readiness probe. If it never has, check that the \
             image has Ray's dashboard agent: install ray[default]",
            ray.name
        );
        Some(Cause::new("ContainersNotReady", message))
    }
}

fn cause(reason: &str, message: String) -> Option<Cause> {
    (!reason.is_empty()).then(|| Cause { reason: reason.into(), message })
}

impl ContainerStatus {
    fn completed(&self) -> bool {
        self.state.terminated.as_ref().is_some_and(|end| end.exit_code == 0)
    }

    fn exit(&self) -> Option<Exit> {
        let end = self.state.terminated.as_ref().or(self.last_state.terminated.as_ref())?;
        Some(end.exit(&self.name))
    }

    fn cause(&self) -> Option<Cause> {
        let name = &self.name;
        if let Some(end) = &self.state.terminated {
            return cause(&end.reason, format!("container {name} {}", end.exit(name).summary()));
        }
        let wait = self.state.waiting.as_ref()?;
        match &self.last_state.terminated {
            Some(end) if wait.reason == "CrashLoopBackOff" => {
                // Running out of memory is the cause, and the loop only its symptom.
                let reason = if end.reason == "OOMKilled" { &end.reason } else { &wait.reason };
                cause(reason, format!("container {name} is in CrashLoopBackOff, and last {}", end.exit(name).summary()))
            }
            _ => cause(&wait.reason, detailed(format!("container {name} is waiting"), &wait.message)),
        }
    }
}

impl Stop {
    fn exit(&self, container: &str) -> Exit {
        Exit {
            container: container.into(),
            exit_code: self.exit_code,
            reason: self.reason.clone(),
            message: message_end(&self.message),
            finished_at: self.finished_at.map(Time),
        }
    }
}

fn detailed(summary: String, detail: &str) -> String {
    if detail.is_empty() { summary } else { format!("{summary}: {}", detail.trim_end()) }
}
