//! Describing what is wrong with a pod, for conditions and events. Nothing but wording depends on these texts.

use reconcile_kit::Cached;

use crate::model::Pod;

/// Evidence is stored for each troubled cluster, and all of it must fit one object.
const MAX_STORED_BYTES: usize = 400;
const RESTARTED: &str = "it has restarted";

/// The pod, its node, what is wrong with it, and how its container last ended.
pub(crate) fn evidence(pod: &Cached<Pod>) -> String {
    let what = match &pod.state.readiness {
        Err(cause) if !(pod.meta.is_terminating() && cause.is_routine()) => {
            if cause.message.is_empty() {
                cause.reason.clone()
            } else {
                format!("{}: {}", cause.reason, cause.message)
            }
        }
        _ if pod.meta.is_terminating() => "it is being deleted".into(),
        _ => RESTARTED.into(),
    };
    describe(pod, &what)
}

/// The same, where a restart is itself the fault. That the new container is not ready yet adds nothing.
pub(super) fn of_restart(pod: &Cached<Pod>) -> String {
    let is_starting_again = pod.state.readiness.as_ref().is_err_and(|cause| cause.is_routine());
    if is_starting_again && !pod.meta.is_terminating() { describe(pod, RESTARTED) } else { evidence(pod) }
}

fn describe(pod: &Cached<Pod>, what: &str) -> String {
    let state = &pod.state;
    let place = if state.node.is_empty() { String::new() } else { format!(" on node {}", state.node) };
    let mut text = format!("pod {}{place}: {what}", pod.meta.name);
    if let Some(exit) = &state.last_exit
        && !mentions_exit(what)
    {
        text += &format!("; {exit}");
    }
    if let Some(advice) = state.exit.as_ref().and_then(|exit| exit.advice())
        && !state.disrupted
        && !pod.meta.is_terminating()
    {
        text += &format!(" ({advice})");
    }
    text
}

/// Stores the first evidence of a fault, or the first that has an exit code, as the pod may be gone before the grace
/// period ends. Gives `latest`, followed by the stored evidence if that differs.
pub(super) fn remember(stored: &mut String, latest: String) -> String {
    if stored.is_empty() || mentions_exit(&latest) && !mentions_exit(stored) {
        *stored = shortened(&latest);
    }
    if latest.starts_with(stored.as_str()) { latest } else { format!("{latest}; before that, {stored}") }
}

pub(super) fn shortened(evidence: &str) -> String {
    evidence[..evidence.floor_char_boundary(MAX_STORED_BYTES)].into()
}

fn mentions_exit(text: &str) -> bool {
    text.contains("exited with code")
}
