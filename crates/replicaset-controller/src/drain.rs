//! Lets a cluster finish its requests before it is deleted.
//!
//! A drain is an annotation on the cluster, so it survives a restart, and a scale-up can call it off.

use jiff::Timestamp;
use ray_api::keys;
use ray_api::pod::Cause;
use ray_api::repair::RepairStatus;
use ray_api::replica_set::ReplicaSetSpec;
use reconcile_kit::conditions::after;
use reconcile_kit::{Action, Event, Plan, Reasons, Step, length, summarise};
use serde_json::json;

use crate::census::{Census, Member};

/// Drains or deletes the members at `leaving`, and ends the drains that are over.
pub(crate) fn retire<S>(
    spec: &ReplicaSetSpec,
    (census, leaving): (&Census, &[usize]),
    record: &RepairStatus,
    now: Timestamp,
    plan: &mut Plan<S>,
) {
    let seconds = spec.serving.as_ref().map_or(0, |serving| serving.drain_seconds);
    let (starting, mut gone): (Vec<_>, Vec<_>) = leaving
        .iter()
        .map(|&at| &census.members[at])
        .partition(|member| seconds > 0 && may_have_requests(member, record));
    let mut wanted = length(spec.replicas()).saturating_sub(census.members.len());
    let mut revived = Vec::new();
    for member in &census.draining {
        let end = end(member, seconds);
        if wanted > 0 && member.readiness.is_ok() {
            wanted -= 1;
            revived.push(member);
        } else if end <= now || member.head().is_none() || member.reading.as_ref().is_some_and(|it| it.is_drained()) {
            gone.push(member);
        } else {
            plan.wake_at(end);
        }
    }
    plan.push(mark(&revived, None, ("DrainCancelled", "Put back in service")));
    plan.push(mark(&starting, Some(now), ("Draining", "Began to drain")));
    let deletes = gone.iter().map(|member| Action::DeleteInForeground((&*member.cluster).into()));
    let busy = gone.iter().filter(|member| member.cluster.draining_since.is_some() && member.requests() > Some(0));
    let step = Step::new(Reasons::new("SuccessfulDelete", "FailedDelete"), deletes);
    plan.push(match summarise(busy.map(|member| member.name())) {
        names if names.is_empty() => step,
        names => step.because(format!("{names} still had requests after serving.drainSeconds")),
    });
}

/// For the `ClustersDraining` condition.
pub(crate) fn summary(spec: &ReplicaSetSpec, census: &Census) -> Option<Cause> {
    let serving = spec.serving.as_ref()?;
    let last = census.draining.iter().map(|member| end(member, serving.drain_seconds)).max()?;
    let names = summarise(census.draining.iter().map(Member::name));
    Some(Cause::new(
        "FinishingRequests",
        format!("waiting for the requests of {names} to end, until {last:.0} at most"),
    ))
}

fn may_have_requests(member: &Member, record: &RepairStatus) -> bool {
    let health = record.clusters.get(&*member.cluster.meta.uid);
    // A readiness probe can fail from sheer load.
    let has_served = member.readiness.is_ok() || health.is_some_and(|health| health.ready.is_some() && !health.broken);
    has_served && member.awaits_engine.is_none() && member.head().is_some()
}

fn end(member: &Member, seconds: i32) -> Timestamp {
    after(member.cluster.draining_since.unwrap_or_default(), seconds.into())
}

fn mark(members: &[&Member], since: Option<Timestamp>, (reason, what): (&'static str, &str)) -> Step {
    let patch = json!({"metadata": {"annotations": {keys::DRAINING_SINCE: since.map(|time| format!("{time:.3}"))}}});
    let patches = members.iter().map(|member| Action::merge(&member.cluster, patch.clone()));
    let event = Event::normal(reason, format!("{what} RayCluster {}", summarise(members.iter().map(|it| it.name()))));
    Step::new(Reasons::new("", "FailedToDrain"), patches).scoped(reason).announced(event)
}
