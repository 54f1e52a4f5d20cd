//! What to do next for one pod.

use std::time::Duration;

use serde_json::Value;

use super::Behaviour;
use super::node::LABEL;
use super::status::{self, State};
use crate::Object;

pub(super) enum Step {
    Bind,
    /// Write these fields of the status.
    Report(Value),
    Remove,
    Wait(Duration),
    Rest,
}

/// `elapsed` is the time since the pod was bound or, if it is terminating, since it was deleted.
pub(super) fn next(pod: &Value, node: &str, ip: &str, behaviour: Option<&Behaviour>, elapsed: Duration) -> Step {
    match pod.text("/spec/nodeName") {
        "" if pod.is_terminating() || !pod.items("/spec/schedulingGates").is_empty() => Step::Rest,
        "" if pod.items("/spec/tolerations").iter().any(|toleration| toleration["key"] == LABEL) => Step::Rest,
        "" => match behaviour {
            Some(Behaviour::Unschedulable(message)) => report(pod, status::unschedulable(pod, message)),
            _ => Step::Bind,
        },
        other if other != node => Step::Rest,
        _ if pod.is_terminating() => terminate(pod, behaviour, elapsed),
        _ => run(pod, ip, behaviour, elapsed),
    }
}

fn terminate(pod: &Value, behaviour: Option<&Behaviour>, elapsed: Duration) -> Step {
    match behaviour {
        // Already removed as far as a kubelet can: a finalizer keeps it.
        _ if pod["metadata"]["deletionGracePeriodSeconds"] == 0 => Step::Rest,
        Some(Behaviour::HoldTermination) => Step::Rest,
        Some(&Behaviour::TerminateAfter(delay)) if elapsed < delay => Step::Wait(delay - elapsed),
        _ => Step::Remove,
    }
}

fn run(pod: &Value, ip: &str, behaviour: Option<&Behaviour>, elapsed: Duration) -> Step {
    let phase = pod.text("/status/phase");
    let pending = phase == "Pending";
    let state = match behaviour {
        _ if phase == "Failed" || phase == "Succeeded" => return Step::Rest,
        Some(&Behaviour::StartAfter(delay)) if pending && elapsed < delay => {
            return match report(pod, status::of(pod, State::Creating, ip)) {
                Step::Rest => Step::Wait(delay - elapsed),
                report => report,
            };
        }
        Some(Behaviour::HoldStart) if pending => State::Creating,
        Some(Behaviour::ImagePullBackOff) if pending => State::ImagePullBackOff,
        Some(Behaviour::Unready) => State::Unready,
        Some(Behaviour::CrashLoopBackOff) => State::CrashLoopBackOff,
        Some(Behaviour::KeepsCrashing) => {
            let crashing = status::of(pod, State::CrashLoopBackOff, ip);
            return report(pod, crashing.with("/containerStatuses/0/restartCount", 3));
        }
        Some(Behaviour::OomKilled) => State::OomKilled,
        Some(Behaviour::Loading) => State::Loading,
        Some(Behaviour::Succeeded) => State::Succeeded,
        Some(Behaviour::Failed) => State::Failed,
        _ => State::Ready,
    };
    report(pod, status::of(pod, state, ip))
}

fn report(pod: &Value, status: Value) -> Step {
    let unchanged = status.as_object().unwrap().iter().all(|(field, value)| pod["status"][field] == *value);
    if unchanged { Step::Rest } else { Step::Report(status) }
}
