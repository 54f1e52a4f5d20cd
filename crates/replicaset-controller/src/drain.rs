//! Lets a cluster finish its requests before it is deleted.
//!
//! A drain is an annotation on the cluster, so it survives a restart, and a scale-up can call it off.

use jiff::Timestamp;
use ray_api::conditions::Cause;
use ray_api::disruption::Stage;
use ray_api::keys;
use ray_api::replica_set::{FullStatus, ReplicaSetSpec};
use reconcile_kit::{Action, Event, Object, Plan, Reasons, Step, length, summarise};
use serde_json::json;

use crate::assess::Assessment;
use crate::model::{ReplicaSet, belongs_by_name};
use crate::removal::{Permission, Removal, drain_deadline, permission};
use crate::snapshot::Snapshot;

/// Drains or deletes the clusters that are `leaving`, and ends the drains that are over or no longer wanted.
pub(crate) fn drain_and_delete(
    snapshot: &Snapshot<'_>,
    spec: &ReplicaSetSpec,
    leaving: &[&Assessment],
    plan: &mut Plan<FullStatus>,
) {
    // A draining cluster that is ready is worth more than an active one that is not, which the next scale-down takes.
    let worth_keeping = snapshot.active.iter().filter(|it| it.is_ready() || it.cluster.object.on_hold).count();
    let replicas = if snapshot.set.meta.is_terminating() { 0 } else { length(spec.replicas()) };
    let missing = replicas.saturating_sub(worth_keeping);
    let (mut to_restore, mut to_go) = (Vec::new(), leaving.to_vec());
    for assessed in &snapshot.draining {
        if to_restore.len() < missing && can_be_restored(snapshot, assessed) && !snapshot.outgoing.is_going(assessed) {
            to_restore.push(assessed);
        } else {
            to_go.push(assessed);
        }
    }

    let (drain_seconds, now) = (snapshot.set.drain_seconds(), snapshot.now);
    let (mut to_drain, mut to_delete) = (Vec::new(), Vec::new());
    for assessed in to_go {
        let is_outgoing = snapshot.outgoing.contains(assessed);
        match permission(assessed, Removal::Graceful { drain_seconds, is_outgoing, now }) {
            // Someone has deleted it already. It goes when `finalizers.rs` removes our finalizer.
            Permission::Granted if assessed.cluster.object.meta.is_terminating() => {}
            Permission::Granted => to_delete.push(assessed),
            Permission::DrainFirst => to_drain.push(assessed),
            Permission::DrainingUntil(deadline) => plan.wake_at(deadline),
            Permission::Denied => {}
        }
    }
    plan.push(annotate(&to_restore, None, "DrainCancelled", "Put back in service"));
    plan.push(annotate(&to_drain, Some(snapshot.now), "Draining", "Began to drain"));
    plan.push(delete(snapshot.set, &to_delete));
}

/// Whether a draining cluster could be put back in service.
pub(crate) fn can_be_restored(snapshot: &Snapshot<'_>, assessed: &Assessment) -> bool {
    assessed.is_ready() && snapshot.outgoing.stage_of(assessed) != Some(Stage::Leaving)
}

/// For the `ClustersDraining` condition.
pub(crate) fn cause(spec: &ReplicaSetSpec, draining: &[Assessment], now: Timestamp) -> Option<Cause> {
    let seconds = spec.serving.as_ref()?.drain_seconds;
    let last = draining.iter().filter_map(|assessed| drain_deadline(assessed, seconds, now)).max()?;
    let names = summarise(draining.iter().map(Assessment::name));
    let message = format!("waiting for the requests of {names} to end, until {last:.0} at most");
    Some(Cause::new("FinishingRequests", message))
}

/// Sets the annotation to `since`, or removes it.
fn annotate(clusters: &[&Assessment], since: Option<Timestamp>, reason: &'static str, verb: &str) -> Step {
    let patches = clusters.iter().map(|assessed| {
        let cluster = &assessed.cluster.object;
        // Our clock may be behind the API server's, and a time from before the cluster's creation is ignored.
        let since = since.map(|time| format!("{:.3}", time.max(cluster.meta.created)));
        Action::merge(cluster, json!({"metadata": {"annotations": {keys::DRAINING_SINCE: since}}}))
    });
    let names = summarise(clusters.iter().map(|assessed| assessed.name()));
    let event = Event::normal(reason, format!("{verb} RayCluster {names}"));
    Step::new(Reasons::new("", "FailedToDrain"), patches).scoped(reason).announced(event)
}

fn delete(set: &Object<ReplicaSet>, clusters: &[&Assessment]) -> Step {
    let deletes = clusters.iter().map(|assessed| {
        let target = (&*assessed.cluster.object).into();
        if needs_foreground_deletion(set, assessed) {
            Action::DeleteInForeground(target)
        } else {
            Action::Delete(target)
        }
    });
    let step = Step::new(Reasons::new("SuccessfulDelete", "FailedDelete"), deletes);
    let is_cut_short = |it: &&&Assessment| it.cluster.object.draining_since.is_some() && it.server.requests() > Some(0);
    let cut_short = summarise(clusters.iter().filter(is_cut_short).map(|assessed| assessed.name()));
    if cut_short.is_empty() {
        return step;
    }
    step.because(format!("{cut_short} still had requests after serving.drainSeconds"))
}

/// A deleted cluster must count until its pods are gone. A foreground deletion keeps the object for that long, but costs
/// the API server much more. So it is used only where the pods alone would not do.
fn needs_foreground_deletion(set: &Object<ReplicaSet>, assessed: &Assessment) -> bool {
    let cluster = &assessed.cluster;
    // An unready cluster may have pods that our watch has yet to show.
    let pods_can_be_counted = assessed.is_ready() && cluster.pods.iter().all(|pod| belongs_by_name(pod, set));
    // In the background, the pods would run on until the last finalizer had gone.
    let has_finalizers = !cluster.object.finalizers.names().is_empty();
    // Whoever has deleted the ReplicaSet may be waiting for all that it owns.
    !pods_can_be_counted || has_finalizers || set.meta.is_terminating()
}
