//! Whether the fleet's progress deadline should run for this ReplicaSet, and since when.
//!
//! The oldest cluster that has its room and is not available speaks for the revision. Younger clusters come and go
//! with `replicas`, and neither stop the deadline nor restart it.

use jiff::Timestamp;
use ray_api::conditions::{Cause, REPLICA_FAILURE};
use ray_api::replica_set::ReplicaSetSpec;
use ray_api::rollout::{UNSCHEDULABLE, Wait};
use reconcile_kit::conditions::holding;
use reconcile_kit::length;

use super::starting;
use crate::assess::{Assessment, Phase, evidence, is_quota_refusal, is_server_error};
use crate::snapshot::Snapshot;
use crate::unplaced::Unplaced;

#[derive(Default)]
pub(super) struct Deadline {
    /// For the `DeadlinePaused` condition.
    pub(super) paused: Option<Cause>,
    pub(super) last_progress: Option<Timestamp>,
    pub(super) can_fit: bool,
}

/// `is_failing` is whether the ReplicaSet has the condition `ClustersFailing`.
pub(super) fn of(
    snapshot: &Snapshot<'_>,
    spec: &ReplicaSetSpec,
    clusters: &[&Assessment],
    unplaced: &Unplaced,
    is_failing: bool,
) -> Deadline {
    let now = snapshot.now;
    let available_at =
        |assessed: &Assessment| assessed.available_at(spec.min_ready_seconds).filter(|time| *time <= now);
    let mut unavailable: Vec<_> = clusters.iter().copied().filter(|it| available_at(it).is_none()).collect();
    if unavailable.is_empty() && clusters.len() >= length(spec.replicas()) {
        return Deadline::default();
    }
    let mut last_progress = snapshot.set.meta.created;
    for assessed in clusters {
        if let Phase::Ready { since } = assessed.phase {
            last_progress = last_progress.max(available_at(assessed).map_or(since, |available| available.max(since)));
        }
    }
    let can_fit = unplaced.would_fit || clusters.iter().any(|it| it.cluster.is_scheduled());
    if is_failing {
        return Deadline { paused: None, last_progress: Some(last_progress), can_fit };
    }

    unavailable.sort_by_key(|it| (it.cluster.object.meta.created, it.name()));
    let paused = if let Some(oldest) = unavailable.iter().find(|it| waits_for_room(it, can_fit).is_none()) {
        // A pod that has replaced an evicted one starts from nothing.
        let scheduled = oldest.cluster.live_pods().filter_map(|pod| pod.state.scheduled);
        last_progress = scheduled.chain([oldest.cluster.object.meta.created]).fold(last_progress, Timestamp::max);
        waits_with_room(oldest, spec, now)
    } else if let Some(oldest) = unavailable.first() {
        waits_for_room(oldest, can_fit)
    } else {
        waits_to_be_created(snapshot, unplaced, can_fit)
    };
    Deadline { paused, last_progress: Some(last_progress), can_fit }
}

/// Unless the template is known to fit, a lack of room may be its own doing.
fn waits_for_room(assessed: &Assessment, can_fit: bool) -> Option<Cause> {
    let was_evicted = assessed.health.as_ref().is_some_and(|health| health.record.disrupted);
    let operator_error = assessed.cluster.object.operator_error.as_deref();
    let is_over_quota = operator_error.is_some_and(|error| is_quota_refusal(&error.message));
    let (wait, cause) = match &assessed.phase {
        Phase::Suspended(cause) => (Wait::Suspended, cause),
        Phase::GaveWay(cause) | Phase::Queued(cause, _) => (Wait::WaitingForCapacity, cause),
        Phase::Unscheduled(cause, _) if can_fit || was_evicted => (Wait::WaitingForCapacity, cause),
        Phase::Degraded(cause) if cause.reason == UNSCHEDULABLE || is_over_quota => (Wait::WaitingForCapacity, cause),
        _ if !assessed.cluster.has_all_pods() => {
            (Wait::ApiServerError, operator_error.filter(|it| is_server_error(it))?)
        }
        _ => return None,
    };
    Some(assessed.about(wait.as_str(), &cause.message))
}

fn waits_with_room(assessed: &Assessment, spec: &ReplicaSetSpec, now: Timestamp) -> Option<Cause> {
    if assessed.is_ready() {
        return None;
    }
    if let Some(pod) = assessed.cluster.disrupted_pod() {
        return Some(assessed.about(Wait::PodEvicted.as_str(), &evidence(pod)));
    }
    if starting::is_loading(assessed, &spec.repair.unwrap_or_default(), now) {
        return Some(assessed.about(Wait::Loading.as_str(), "its model is loading"));
    }
    None
}

fn waits_to_be_created(snapshot: &Snapshot<'_>, unplaced: &Unplaced, can_fit: bool) -> Option<Cause> {
    if let Some(limit) = &snapshot.surge_limit {
        return Some(limit.wait.because(&limit.cause.message));
    }
    if let Some(terminating) = starting::terminating(snapshot) {
        return Some(Wait::OldPodsTerminating.because(terminating.message));
    }
    let failure = holding(&snapshot.set.status.conditions, REPLICA_FAILURE).map(Cause::from);
    if let Some(failure) = failure.filter(is_server_error) {
        return Some(Wait::ApiServerError.because(failure.message));
    }
    let refusal = unplaced.cause.as_ref()?;
    if can_fit { Some(Wait::WaitingForCapacity.because(&refusal.message)) } else { None }
}
