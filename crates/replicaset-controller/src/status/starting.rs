//! What a ReplicaSet tells its fleet about clusters that are starting: that they load, fail, or wait for old pods.

use jiff::Timestamp;
use ray_api::conditions::Cause;
use ray_api::ready::TERMINATING;
use ray_api::repair::Repair;
use ray_api::replica_set::{FullStatus, terminating_message};
use ray_api::rollout::IMAGE_PULL;
use reconcile_kit::conditions::after;
use reconcile_kit::{Plan, summarise};

use crate::assess::{Assessment, Phase, crashing_pod, evidence, model_server_timeout, pod_that_cannot_pull};
use crate::snapshot::Snapshot;

/// For the `ClustersLoading` condition.
pub(super) fn loading(
    clusters: &[&Assessment],
    repair: &Repair,
    now: Timestamp,
    plan: &mut Plan<FullStatus>,
) -> Option<Cause> {
    let names = summarise(clusters.iter().filter(|it| is_within_startup_probe(it)).map(|it| it.name()));
    if !names.is_empty() {
        return Some(Cause::new("WithinStartupProbe", format!("a container is within its startup probe in {names}")));
    }
    let mut waiting = Vec::new();
    for assessed in clusters {
        let Some(since) = waits_for_server_since(assessed) else { continue };
        let deadline = after(since, model_server_timeout(repair));
        if now < deadline {
            plan.wake_at(deadline);
            waiting.push(assessed);
        }
    }
    let oldest = waiting.iter().min_by_key(|assessed| assessed.cluster.object.meta.created)?;
    let mut message =
        format!("the model server has not answered yet in {}", summarise(waiting.iter().map(|it| it.name())));
    if let (Some(cause), Some(_)) = (&oldest.server.not_answering, oldest.server.awaited_since) {
        message += &format!("; {}", cause.message);
    }
    Some(Cause::new("AwaitingEngine", message))
}

pub(super) fn is_loading(assessed: &Assessment, repair: &Repair, now: Timestamp) -> bool {
    let server_deadline = waits_for_server_since(assessed).map(|since| after(since, model_server_timeout(repair)));
    is_within_startup_probe(assessed) || server_deadline.is_some_and(|deadline| now < deadline)
}

fn is_within_startup_probe(assessed: &Assessment) -> bool {
    let cluster = &assessed.cluster;
    !assessed.pods_keep_failing() && cluster.live_pods().any(|pod| pod.state.loading && !cluster.is_crash_looping(pod))
}

fn waits_for_server_since(assessed: &Assessment) -> Option<Timestamp> {
    let cluster = &assessed.cluster;
    if assessed.pods_keep_failing() || cluster.live_pods().any(|pod| cluster.is_crash_looping(pod)) {
        return None;
    }
    if assessed.server.is_check_rejected() {
        return None;
    }
    if assessed.server.awaited_since.is_some() {
        return assessed.server.awaited_since;
    }
    // A head's own readiness probe, or an init container that fetches the weights, keeps its pod unready meanwhile.
    let is_ordinary_start = assessed.is_coming_up() && assessed.why_unready().is_some_and(Cause::is_routine);
    if assessed.server.not_answering.is_none() || !is_ordinary_start || !cluster.is_scheduled() {
        return None;
    }
    cluster.live_pods().map(|pod| pod.state.scheduled.unwrap_or(pod.meta.created)).max()
}

/// For the `ClustersFailing` condition, on which a fleet rolls back.
pub(super) fn failing(clusters: &[&Assessment]) -> Option<Cause> {
    let starting = || clusters.iter().filter(|it| it.is_coming_up() && !it.cluster.object.on_hold);
    for assessed in starting() {
        if let Some(message) = crash_loop(assessed) {
            return Some(assessed.about("CrashLoopBackOff", &message));
        }
    }
    starting().find_map(|it| Some(it.about(IMAGE_PULL, &evidence(pod_that_cannot_pull(&it.cluster)?))))
}

/// A head may crash for want of its workers, so its crashes do not count while a pod lacks a node or is being evicted.
fn crash_loop(assessed: &Assessment) -> Option<String> {
    let Phase::Starting(cause) = &assessed.phase else { return None };
    if let Some(pod) = crashing_pod(&assessed.cluster, &assessed.server, assessed.health_record()) {
        return Some(evidence(pod));
    }
    if assessed.pods_keep_failing() { Some(cause.message.clone()) } else { None }
}

/// For the `ClustersTerminating` condition.
pub(super) fn terminating(snapshot: &Snapshot<'_>) -> Option<Cause> {
    let names = &snapshot.owned.terminating;
    if names.is_empty() {
        return None;
    }
    Some(Cause::new(TERMINATING, terminating_message(names.len(), &summarise(names.iter().map(|name| &**name)))))
}
