//! Lets a cluster finish its requests before a scale-down deletes it.
//!
//! A drain is an annotation on the cluster, so it survives a restart, and a scale-up can call it off.

use jiff::Timestamp;
use ray_api::keys;
use ray_api::pod::Cause;
use ray_api::replica_set::{ReplicaSetSpec, ReplicaSetStatus};
use reconcile_kit::conditions::after;
use reconcile_kit::{Action, Event, Plan, Reasons, Step, length, summarise};
use serde_json::json;

use crate::assess::Assessment;
use crate::snapshot::Snapshot;

/// Drains or deletes the clusters that are `leaving`, and ends the drains that are over or no longer wanted.
pub(crate) fn drain_and_delete(
    snapshot: &Snapshot<'_>,
    spec: &ReplicaSetSpec,
    leaving: &[&Assessment],
    plan: &mut Plan<ReplicaSetStatus>,
) {
    let seconds = spec.serving.as_ref().map_or(0, |serving| serving.drain_seconds);
    let (to_drain, mut to_delete): (Vec<_>, Vec<_>) =
        leaving.iter().copied().partition(|assessed| seconds > 0 && may_have_requests(assessed));

    let missing = length(spec.replicas()).saturating_sub(snapshot.active.len());
    let mut to_restore = Vec::new();
    for assessed in &snapshot.draining {
        let deadline = deadline(assessed, seconds);
        if to_restore.len() < missing && assessed.is_ready() {
            to_restore.push(assessed);
        } else if deadline <= snapshot.now || has_finished_requests(assessed) {
            to_delete.push(assessed);
        } else {
            plan.wake_at(deadline);
        }
    }
    plan.push(annotate(&to_restore, None, "DrainCancelled", "Put back in service"));
    plan.push(annotate(&to_drain, Some(snapshot.now), "Draining", "Began to drain"));
    plan.push(delete(&to_delete));
}

/// For the `ClustersDraining` condition.
pub(crate) fn cause(spec: &ReplicaSetSpec, draining: &[Assessment]) -> Option<Cause> {
    let seconds = spec.serving.as_ref()?.drain_seconds;
    let last = draining.iter().map(|assessed| deadline(assessed, seconds)).max()?;
    let names = summarise(draining.iter().map(Assessment::name));
    let message = format!("waiting for the requests of {names} to end, until {last:.0} at most");
    Some(Cause::new("FinishingRequests", message))
}

fn may_have_requests(assessed: &Assessment) -> bool {
    // An unready cluster may still be serving, as a readiness probe can fail from sheer load.
    let health = assessed.health.as_ref().map_or(&assessed.cluster.stored_health, |health| &health.record);
    let may_be_serving = assessed.is_ready() || health.ready.is_some() && !health.broken;
    may_be_serving && assessed.server.awaited_since.is_none() && assessed.cluster.head().is_some()
}

fn has_finished_requests(assessed: &Assessment) -> bool {
    assessed.cluster.head().is_none() || assessed.server.scrape.as_ref().is_some_and(|scrape| scrape.is_drained())
}

fn deadline(assessed: &Assessment, seconds: i32) -> Timestamp {
    after(assessed.cluster.object.draining_since.unwrap_or_default(), seconds.into())
}

/// Sets the annotation to `since`, or removes it.
fn annotate(clusters: &[&Assessment], since: Option<Timestamp>, reason: &'static str, verb: &str) -> Step {
    let patch = json!({"metadata": {"annotations": {keys::DRAINING_SINCE: since.map(|time| format!("{time:.3}"))}}});
    let patches = clusters.iter().map(|assessed| Action::merge(&assessed.cluster.object, patch.clone()));
    let names = summarise(clusters.iter().map(|assessed| assessed.name()));
    let event = Event::normal(reason, format!("{verb} RayCluster {names}"));
    Step::new(Reasons::new("", "FailedToDrain"), patches).scoped(reason).announced(event)
}

fn delete(clusters: &[&Assessment]) -> Step {
    let deletes = clusters.iter().map(|assessed| Action::DeleteInForeground((&*assessed.cluster.object).into()));
    let step = Step::new(Reasons::new("SuccessfulDelete", "FailedDelete"), deletes);
    let is_cut_short = |it: &&&Assessment| it.cluster.object.draining_since.is_some() && it.server.requests() > Some(0);
    let cut_short = summarise(clusters.iter().filter(is_cut_short).map(|assessed| assessed.name()));
    if cut_short.is_empty() {
        return step;
    }
    step.because(format!("{cut_short} still had requests after serving.drainSeconds"))
}
