//! The conditions, and the time-out of a service that never becomes ready.

use jiff::Timestamp;
use ray_api::conditions::{INVALID_SPEC, REPLICA_FAILURE};
use ray_api::service::{
    BOTH_CLUSTERS_EXIST, INITIALIZING, INITIALIZING_TIMED_OUT, NO_ACTIVE_CLUSTER, NO_PENDING_CLUSTER,
    NON_ZERO_ENDPOINTS, READY, RUNNING, RayServiceStatus, UPGRADE_IN_PROGRESS, VALIDATION_FAILED, ZERO_ENDPOINTS,
};
use ray_api::warnings;
use ray_kit::cluster::starting;
use reconcile_kit::conditions::{self, Editor, find, time};
use reconcile_kit::{Action, Event, Failure, Object, Projection, count};

use super::draft::Draft;
use super::edits;
use super::health::{Clusters, Health, Serve};
use super::snapshot::Snapshot;
use crate::model::{Cluster, RayService};

/// Says what is wrong with the spec, or is likely to be, once for each edit.
pub(super) fn report_spec(snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) {
    let stored = &snapshot.stored.conditions;
    match &snapshot.checked {
        Err(refusal) => {
            draft.conditions().set(INVALID_SPEC, true, VALIDATION_FAILED, &refusal.note);
            if conditions::news(&draft.status.conditions, stored, INVALID_SPEC).is_some() {
                draft.plan.events.push(refusal.clone());
            }
        }
        Ok(checked) => {
            draft.conditions().flag(INVALID_SPEC, None);
            let reported = find(stored, READY).and_then(|ready| ready.observed_generation);
            if reported != Some(snapshot.meta.generation) && !snapshot.has_timed_out() {
                let found = warnings::service(checked, &snapshot.service.annotations);
                draft.plan.events.extend(found.iter().map(|it| Event::warning(it.reason, it.to_string())));
            }
        }
    }
}

pub(super) fn report(clusters: &Clusters<'_>, snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) {
    let both = clusters.active.iter().chain(&clusters.pending);
    let with_traffic = both.filter(|health| snapshot.has_traffic(&health.cluster.meta.name));
    let endpoints = count(with_traffic.map(|health| health.endpoints).sum());
    draft.status.num_serve_endpoints = endpoints;
    draft.status.service_status = if endpoints > 0 { RUNNING.into() } else { String::new() };
    report_readiness(clusters, snapshot, draft);
    report_upgrade(clusters, snapshot, draft);
    enforce_timeout(clusters, snapshot, draft);
}

fn report_readiness(clusters: &Clusters<'_>, snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) {
    let is_ready = draft.status.num_serve_endpoints > 0;
    if !is_ready && let Err(refusal) = &snapshot.checked {
        return draft.conditions().set(READY, false, VALIDATION_FAILED, &refusal.note);
    }
    let former = find(&snapshot.stored.conditions, READY).map(|ready| ready.reason.as_str());
    let has_served = match former {
        Some(NON_ZERO_ENDPOINTS | ZERO_ENDPOINTS) => true,
        Some(VALIDATION_FAILED) => {
            // The time for which it was refused does not count towards its time-out.
            draft.conditions().flag(READY, None);
            clusters.active.is_some()
        }
        _ => false,
    };
    let reason = match (is_ready, has_served) {
        (true, _) => NON_ZERO_ENDPOINTS,
        (false, true) => ZERO_ENDPOINTS,
        (false, false) => INITIALIZING,
    };
    let health = clusters.active.as_ref().or(clusters.pending.as_ref());
    let mut message = describe(health, READY, reason, draft);
    if let Err(refusal) = &snapshot.checked {
        message = format!("the last edit is refused, and what ran before goes on: {}", refusal.note);
    }
    draft.conditions().set(READY, is_ready, reason, &message);
}

fn report_upgrade(clusters: &Clusters<'_>, snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) {
    let former = find(&snapshot.stored.conditions, UPGRADE_IN_PROGRESS).map(|it| it.reason.as_str());
    let (reason, mut message) = match (draft.status.active.name.as_str(), draft.status.pending.name.as_str()) {
        ("", _) if former.is_none_or(|reason| reason == INITIALIZING) => {
            (INITIALIZING, "no cluster has served yet".into())
        }
        ("", _) => (NO_ACTIVE_CLUSTER, "the active cluster has been deleted".into()),
        (active, "") => (NO_PENDING_CLUSTER, format!("RayCluster {active} is active, and none is pending")),
        _ => {
            (BOTH_CLUSTERS_EXIST, describe(clusters.pending.as_ref(), UPGRADE_IN_PROGRESS, BOTH_CLUSTERS_EXIST, draft))
        }
    };
    if let Some(cluster) = edits::left_behind(snapshot, draft) {
        message = format!(
            "an edit of spec.rayClusterConfig is not applied, as it needs a new cluster and the strategy acts as None; \
             set spec.upgradeStrategy.type to NewCluster, or delete RayCluster {}",
            cluster.meta.name
        );
    }
    draft.conditions().set(UPGRADE_IN_PROGRESS, reason == BOTH_CLUSTERS_EXIST, reason, &message);
    if reason == NO_ACTIVE_CLUSTER {
        let conditions = draft.status.conditions.iter_mut();
        conditions.filter(|it| it.type_ == UPGRADE_IN_PROGRESS).for_each(|it| it.status = "Unknown".into());
    }
}

/// What a cluster does or waits for, as the message of the condition of this type and reason. With no `health`, it is
/// the pending cluster, which has yet to be created.
fn describe(health: Option<&Health<'_>>, kind: &str, reason: &str, draft: &Draft<'_>) -> String {
    let Some(health) = health else { return starting(&draft.status.pending.name) };
    let name = &health.cluster.meta.name;
    let mut parts = Vec::from_iter(health.trouble.clone());
    match &health.serve {
        Serve::Serving => parts.insert(0, format!("RayCluster {name} serves its applications")),
        // Its trouble says more than that.
        Serve::Waiting(why) if *why == starting(name) && !parts.is_empty() => {}
        Serve::Waiting(why) => parts.insert(0, why.clone()),
        Serve::Unknown => {
            // So a restart of the controller changes no message.
            let former = find(&draft.status.conditions, kind).filter(|former| former.reason == reason);
            return former.map_or_else(|| format!("waiting for Ray on RayCluster {name}"), |it| it.message.clone());
        }
    }
    parts.extend(draft.traffic_wait.clone());
    parts.join("; ")
}

fn enforce_timeout(clusters: &Clusters<'_>, snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) {
    let Some(limit) = snapshot.checked.as_ref().ok().and_then(|checked| checked.initializing_timeout) else { return };
    let Some(ready) = find(&draft.status.conditions, READY).filter(|ready| ready.reason == INITIALIZING) else {
        return;
    };
    let due = ready.last_transition_time.0.checked_add(limit).unwrap_or(Timestamp::MAX);
    if snapshot.now < due {
        return draft.plan.wake_at(due);
    }
    // Ray is asked first, so a model that has loaded while the controller was down is kept.
    let newest = clusters.pending.as_ref().or(clusters.active.as_ref());
    let may_soon_be_ready = match newest.map(|health| &health.serve) {
        Some(Serve::Unknown) => true,
        // Its Services are being made, unless something stands in their way.
        Some(Serve::Serving) => draft.traffic_wait.is_none() || draft.plan.actions().any(is_for_traffic),
        Some(Serve::Waiting(_)) | None => false,
    };
    if may_soon_be_ready {
        return;
    }
    // KubeRay's users match the start of this.
    let message = format!(
        "RayService failed to become ready within the configured timeout of {limit:#}: {}. To try again, suspend and \
         resume it",
        ready.message
    );
    draft.conditions().set(READY, false, INITIALIZING_TIMED_OUT, &message);
    draft.plan.events.push(Event::warning("RayServiceInitializingTimeout", message));
    (draft.status.active, draft.status.pending) = Default::default();
}

fn is_for_traffic(action: &Action) -> bool {
    action.subjects().iter().any(|(source, _)| *source != Cluster::SOURCE)
}

/// Reports a write that has failed. None if the service has that status already.
pub(crate) fn finalize_status(
    service: &Object<RayService>,
    mut status: RayServiceStatus,
    failures: &[Failure],
    now: Timestamp,
) -> Option<RayServiceStatus> {
    let failure = failures.first().map(|failure| (failure.reasons.condition, failure.message.as_str()));
    Editor::new(&mut status.conditions, service.meta.generation, now).flag(REPLICA_FAILURE, failure);
    let stored = &service.status.conditions;
    for condition in &mut status.conditions {
        let is_waiting = [INITIALIZING, ZERO_ENDPOINTS].contains(&condition.reason.as_str())
            && condition.type_ == READY
            || condition.reason == BOTH_CLUSTERS_EXIST;
        if is_waiting && let Some((_, message)) = failure {
            condition.message = conditions::valid_message(message);
        }
        if condition.type_ == UPGRADE_IN_PROGRESS {
            // The editor knows no Unknown, and so takes each one for a change.
            conditions::keep_times(std::slice::from_mut(condition), stored);
        }
    }
    if status == service.status {
        return None;
    }
    status.last_update_time = Some(time(now));
    Some(status)
}
