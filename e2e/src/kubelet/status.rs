//! Pod statuses as a real scheduler and kubelet write them.
//!
//! Each is built from the pod's present status, keeping its timestamps, and holds just what the API
//! server stores. So an unchanged state gives an equal status, and no write.

use serde_json::{Value, json};

use crate::Object;

// From a range that is reserved for documentation.
const HOST_IP: &str = "192.0.2.1";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    Creating,
    ImagePullBackOff,
    Ready,
    Unready,
    CrashLoopBackOff,
    OomKilled,
    Loading,
    Failed,
    Succeeded,
}

impl State {
    fn is_pending(self) -> bool {
        matches!(self, Self::Creating | Self::ImagePullBackOff)
    }
}

pub(super) fn now() -> String {
    jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string()
}

pub(super) fn unschedulable(pod: &Value, message: &str) -> Value {
    json!({"conditions": conditions(pod, &[("PodScheduled", Some(("Unschedulable", message)))])})
}

/// The status of a bound pod.
pub(super) fn of(pod: &Value, state: State, ip: &str) -> Value {
    let (inits, containers) = (pod.items("/spec/initContainers"), pod.items("/spec/containers"));
    let initialising = state.is_pending() && !inits.is_empty();
    let started = kept(&pod["status"]["startTime"], &now());
    let ip = kept(&pod["status"]["podIP"], ip);

    let init_statuses = inits.iter().enumerate().map(|(index, spec)| {
        let container = Container::new(pod, "/status/initContainerStatuses", spec);
        match state {
            _ if initialising && index > 0 => container.waiting("PodInitializing"),
            _ if initialising || spec["restartPolicy"] == "Always" => container.in_state(for_sidecars(state)),
            _ => container.terminated(0, "Completed").with("/ready", true),
        }
    });
    let statuses = containers.iter().enumerate().map(|(index, spec)| {
        let container = Container::new(pod, "/status/containerStatuses", spec);
        match index {
            _ if initialising => container.waiting("PodInitializing"),
            0 => container.in_state(state),
            _ => container.in_state(for_sidecars(state)),
        }
    });
    let (init_statuses, statuses): (Vec<_>, Vec<_>) = (init_statuses.collect(), statuses.collect());

    let incomplete = format!("containers with incomplete status: [{}]", unready_names(&init_statuses));
    let unready = format!("containers with unready status: [{}]", unready_names(&statuses));
    let (phase, not_ready) = match state {
        State::Ready => ("Running", None),
        State::Failed => ("Failed", Some(("PodFailed", ""))),
        State::Succeeded => ("Succeeded", Some(("PodCompleted", ""))),
        _ => (if state.is_pending() { "Pending" } else { "Running" }, Some(("ContainersNotReady", &*unready))),
    };
    json!({
        "phase": phase,
        "startTime": started,
        "hostIP": HOST_IP,
        "hostIPs": [{"ip": HOST_IP}],
        "podIP": ip,
        "podIPs": [{"ip": ip}],
        "initContainerStatuses": (!inits.is_empty()).then_some(init_statuses),
        "containerStatuses": statuses,
        "conditions": conditions(pod, &[
            ("Initialized", initialising.then_some(("ContainersNotInitialized", &*incomplete))),
            ("Ready", not_ready),
            ("ContainersReady", not_ready),
            ("PodScheduled", None),
        ]),
    })
}

/// Faults at run time strike only the first container, which is Ray's.
fn for_sidecars(state: State) -> State {
    if state.is_pending() || matches!(state, State::Failed | State::Succeeded) { state } else { State::Ready }
}

fn unready_names(statuses: &[Value]) -> String {
    let unready = statuses.iter().filter(|status| status["ready"] == false);
    unready.map(|status| status.text("/name")).collect::<Vec<_>>().join(" ")
}

fn kept(present: &Value, otherwise: &str) -> String {
    present.as_str().unwrap_or(otherwise).to_owned()
}

/// Other writers' conditions, then ours: True, or False with a reason and a message.
fn conditions(pod: &Value, ours: &[(&str, Option<(&str, &str)>)]) -> Vec<Value> {
    let present = pod.items("/status/conditions").iter();
    let foreign = present.filter(|condition| ours.iter().all(|(type_, _)| condition["type"] != *type_)).cloned();
    let ours = ours.iter().map(|&(type_, failure)| {
        let status = if failure.is_none() { "True" } else { "False" };
        let before = pod.condition(type_);
        let since = if before["status"] == status { kept(&before["lastTransitionTime"], &now()) } else { now() };
        let condition = json!({"type": type_, "status": status, "lastProbeTime": null, "lastTransitionTime": since});
        match failure {
            None => condition,
            Some((reason, "")) => condition.with("/reason", reason),
            Some((reason, message)) => condition.with("/reason", reason).with("/message", message),
        }
    });
    foreign.chain(ours).collect()
}

struct Container<'a> {
    spec: &'a Value,
    before: &'a Value,
}

impl<'a> Container<'a> {
    fn new(pod: &'a Value, statuses: &str, spec: &'a Value) -> Self {
        let before = pod.items(statuses).iter().find(|status| status["name"] == spec["name"]);
        Self { spec, before: before.unwrap_or(&Value::Null) }
    }

    fn in_state(&self, state: State) -> Value {
        match state {
            State::Creating => self.waiting("ContainerCreating"),
            State::ImagePullBackOff => self
                .waiting("ImagePullBackOff")
                .with("/state/waiting/message", format!("Back-off pulling image {}", self.spec["image"])),
            State::Ready => self.running().with("/ready", true),
            State::Unready => self.running(),
            State::CrashLoopBackOff => self
                .waiting("CrashLoopBackOff")
                .with(
                    "/state/waiting/message",
                    format!("back-off 10s restarting failed container={}", self.spec.text("/name")),
                )
                .with("/lastState/terminated", ending(&self.before["lastState"]["terminated"], 1, "Error")),
            State::OomKilled => self.terminated(137, "OOMKilled"),
            State::Loading => self.running().with("/started", false),
            State::Failed => self.terminated(1, "Error"),
            State::Succeeded => self.terminated(0, "Completed"),
        }
    }

    fn waiting(&self, reason: &str) -> Value {
        self.status(json!({"waiting": {"reason": reason}}))
    }

    fn terminated(&self, code: i32, reason: &str) -> Value {
        self.status(json!({"terminated": ending(&self.before["state"]["terminated"], code, reason)}))
    }

    fn running(&self) -> Value {
        let state = &self.before["state"];
        let since = kept(&state["running"]["startedAt"], &now());
        let mut status = self.status(json!({"running": {"startedAt": since}})).with("/started", true);
        if state["terminated"].is_object() {
            status["lastState"] = state.clone();
        }
        if state["terminated"].is_object() || state["waiting"]["reason"] == "CrashLoopBackOff" {
            status["restartCount"] = (self.restarts() + 1).into();
        }
        status
    }

    fn restarts(&self) -> i64 {
        self.before["restartCount"].as_i64().unwrap_or(0)
    }

    fn status(&self, state: Value) -> Value {
        json!({
            "name": self.spec["name"],
            "image": self.spec["image"],
            "imageID": "",
            "ready": false,
            "started": false,
            "restartCount": self.restarts(),
            "state": state,
            "lastState": self.before["lastState"].as_object().cloned().unwrap_or_default(),
        })
    }
}

fn ending(before: &Value, code: i32, reason: &str) -> Value {
    if before["reason"] == reason {
        return before.clone();
    }
    json!({"exitCode": code, "reason": reason, "message": "its last words", "startedAt": now(), "finishedAt": now()})
}
