//! Why a new cluster cannot get all its pods onto nodes, and whether more room would help.

use ray_api::conditions::Cause;
use ray_api::rollout::{IMAGE_PULL, UNSCHEDULABLE, UnplacedReason};
use reconcile_kit::Cached;

use super::evidence::evidence;
use super::scheduler_messages::{Diagnosis, diagnose, is_quota_refusal};
use crate::model::{ClusterState, Pod};

const IMAGE_ERRORS: [&str; 4] = ["ErrImagePull", IMAGE_PULL, "InvalidImageName", "ErrImageNeverPull"];
/// Unlike a crash, these cannot come of missing workers.
const CREATE_ERRORS: [&str; 2] = ["CreateContainerConfigError", "CreateContainerError"];
/// A pod with one of these reasons has been tried on no node.
const NOT_ATTEMPTED: [&str; 2] = ["SchedulingGated", "SchedulerError"];

#[derive(Clone)]
pub(crate) struct SchedulingBlocker {
    pub(crate) reason: UnplacedReason,
    pub(crate) message: String,
}

impl SchedulingBlocker {
    pub(crate) fn new(reason: UnplacedReason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into() }
    }
}

/// None for a cluster that is suspended, or that has been ready before.
pub(super) fn blocker(cluster: &ClusterState) -> Option<SchedulingBlocker> {
    if cluster.has_been_ready() || cluster.object.suspended {
        return None;
    }
    let blocker = unschedulable_pod(cluster).or_else(|| quota_refusal(cluster))?;
    // Room would be wasted on a cluster that cannot start anyway.
    if let Some(pod) = pod_that_cannot_pull(cluster).or_else(|| pod_with_reason(cluster, &CREATE_ERRORS)) {
        let message = format!("{}; and {}", blocker.message, evidence(pod));
        return Some(SchedulingBlocker::new(UnplacedReason::Unschedulable, message));
    }
    Some(blocker)
}

fn unschedulable_pod(cluster: &ClusterState) -> Option<SchedulingBlocker> {
    let refused = unready_pods(cluster).filter(|(_, cause)| cause.reason == UNSCHEDULABLE);
    // A pod that room would not help comes first.
    let (pod, cause) = refused.min_by_key(|(pod, cause)| (diagnose(&cause.message), &pod.meta.name))?;
    let refusal = format!("pod {}: {}", pod.meta.name, cause.message);
    let reason = match diagnose(&cause.message) {
        Diagnosis::NoNodeSuits => return Some(SchedulingBlocker::new(UnplacedReason::Unschedulable, refusal)),
        Diagnosis::NotUnderstood => UnplacedReason::Unknown,
        Diagnosis::NodesAreFull => UnplacedReason::InsufficientResources,
    };
    // One pod's lack of room says nothing of the others, which may fit no node at all.
    Some(match pending_scheduler_decision(cluster) {
        Some(pending) => SchedulingBlocker::new(pending.reason, format!("{}; and {refusal}", pending.message)),
        None => SchedulingBlocker::new(reason, refusal),
    })
}

/// Why the scheduler has not tried every pod of the cluster, if it has not.
fn pending_scheduler_decision(cluster: &ClusterState) -> Option<SchedulingBlocker> {
    let awaiting = |message| SchedulingBlocker::new(UnplacedReason::AwaitingScheduler, message);
    let is_untried = |cause: &Cause| cause.is_routine() || NOT_ATTEMPTED.contains(&cause.reason.as_str());
    let untried = unready_pods(cluster).filter(|(pod, cause)| pod.state.node.is_empty() && is_untried(cause));
    if let Some(name) = untried.map(|(pod, _)| &pod.meta.name).min() {
        return Some(awaiting(format!(
            "the scheduler has not tried pod {name} (check its schedulerName and schedulingGates)"
        )));
    }
    if cluster.has_all_pods() {
        return None;
    }
    let why = cluster.object.operator_error.as_ref().map(|error| format!(": {}", error.message)).unwrap_or_default();
    Some(quota_refusal(cluster).unwrap_or_else(|| awaiting(format!("not all its pods exist{why}"))))
}

fn quota_refusal(cluster: &ClusterState) -> Option<SchedulingBlocker> {
    let error = cluster.object.operator_error.as_ref().filter(|error| is_quota_refusal(&error.message))?;
    // The operator's status can lag behind the pods.
    if error.reason.ends_with("Pod") && cluster.is_scheduled() {
        return None;
    }
    Some(SchedulingBlocker::new(UnplacedReason::QuotaExceeded, &error.message))
}

pub(crate) fn pod_that_cannot_pull(cluster: &ClusterState) -> Option<&Cached<Pod>> {
    pod_with_reason(cluster, &IMAGE_ERRORS)
}

fn pod_with_reason<'a>(cluster: &'a ClusterState, reasons: &[&str]) -> Option<&'a Cached<Pod>> {
    unready_pods(cluster).find(|(_, cause)| reasons.contains(&cause.reason.as_str())).map(|(pod, _)| pod)
}

fn unready_pods(cluster: &ClusterState) -> impl Iterator<Item = (&Cached<Pod>, &Cause)> {
    cluster.live_pods().filter_map(|pod| Some((pod, &**pod.state.readiness.as_ref().err()?)))
}
