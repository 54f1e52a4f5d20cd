//! The label that puts a head in the serve Service. A worker always has it, and its readiness probe decides.

use std::net::SocketAddr;

use ray_api::keys;
use ray_kit::cluster::{head_container, named_port};
use ray_kit::{SERVE_PORT, serve};
use reconcile_kit::{Action, Answer, Cached, Reasons, Step};
use serde_json::json;

use super::draft::Draft;
use super::snapshot::Snapshot;
use crate::model::{Cluster, Pod};

const RELABEL: Reasons = Reasons::new("UpdatedHeadPodServeLabel", "FailedToUpdateHeadPodServeLabel");
/// One slow answer is no reason to take a head's traffic.
const TIME_OUTS_TO_FAIL: u32 = 2;

/// Gives whether the label is known to be right. `of_dashboard` is the last answer of the head's dashboard.
pub(super) fn converge(
    cluster: &Cached<Cluster>,
    head: &Cached<Pod>,
    of_dashboard: Option<&Answer>,
    snapshot: &Snapshot<'_>,
    draft: &mut Draft<'_>,
) -> bool {
    let is_excluded = snapshot.service.spec.as_ref().is_ok_and(|spec| spec.exclude_head_pod_from_serve_svc);
    let takes_requests = if is_excluded {
        Some(false)
    } else {
        check(cluster, head, draft).and_then(|check| {
            let is_heads_fault = !head.ray.state.is_ready() || was_reachable_during(&check, of_dashboard);
            proxy_is_healthy(&check, is_heads_fault)
        })
    };
    let Some(takes_requests) = takes_requests else { return false };
    if takes_requests == head.has_serve_label {
        return true;
    }
    let patch = Action::merge(head, json!({"metadata": {"labels": {keys::SERVE: takes_requests.to_string()}}}));
    let step = Step::new(RELABEL, [patch]).scoped(&*cluster.meta.name);
    draft.plan.push(step.because(format!("{} is now {takes_requests}", keys::SERVE)));
    false
}

fn check(cluster: &Cluster, head: &Cached<Pod>, draft: &mut Draft<'_>) -> Option<Answer> {
    let port = serve_port(cluster).try_into().ok()?;
    let call = serve::check_proxy(head.meta.name.clone(), SocketAddr::new(head.ray.state.ip.parse().ok()?, port));
    draft.poll(&call)
}

/// Whether the dashboard has answered from before the check until after it.
fn was_reachable_during(check: &Answer, of_dashboard: Option<&Answer>) -> bool {
    of_dashboard
        .is_some_and(|it| it.responding_since.is_some_and(|since| (since..=it.sent_at).contains(&check.sent_at)))
}

/// Whether the proxy takes requests, if that is known. Silence counts only if it `is_heads_fault`: a controller that is
/// cut off from the pods must not empty the Service.
fn proxy_is_healthy(answer: &Answer, is_heads_fault: bool) -> Option<bool> {
    match &answer.result {
        // It may be the API server that is busy, when calls go through it.
        Ok(response) if response.status == 429 => None,
        Ok(response) => Some(response.status == 200),
        Err(_) if !is_heads_fault || (1..TIME_OUTS_TO_FAIL).contains(&answer.time_outs) => None,
        Err(_) => Some(false),
    }
}

/// The port of Serve's proxy in a cluster's pods.
pub(super) fn serve_port(cluster: &Cluster) -> i32 {
    let head = cluster.state.spec().and_then(|spec| head_container(&spec));
    head.and_then(|head| named_port(&head, "serve")).unwrap_or(SERVE_PORT)
}

#[cfg(test)]
mod tests {
    use reconcile_kit::Response;

    use super::*;

    #[test]
    fn a_head_leaves_the_service_only_when_its_proxy_is_known_to_fail() {
        let status = |status| Ok(Response { status, body: "".into() });
        for (result, time_outs, is_heads_fault, expected) in [
            (status(200), 0, false, Some(true)),
            (status(503), 0, false, Some(false)),
            (status(429), 0, true, None),
            (Err("refused".into()), 0, true, Some(false)),
            (Err("no answer".into()), 1, true, None),
            (Err("no answer".into()), 2, true, Some(false)),
            (Err("no answer".into()), 9, false, None),
        ] {
            let (sent_at, ended_at, responding_since) = Default::default();
            let answer = Answer { sent_at, ended_at, result, time_outs, responding_since };
            assert_eq!(proxy_is_healthy(&answer, is_heads_fault), expected, "{answer:?}");
        }
    }
}
