//! The conditions by which Helm and Flux wait for a ReplicaSet. One that has reached its spec has neither.

use jiff::Timestamp;
use ray_api::conditions::{Cause, INVALID_SPEC, RECONCILING, STALLED};
use ray_api::replica_set::{CLUSTERS_READY, FullStatus, ReplicaSetSpec};
use reconcile_kit::conditions::{Editor, find, holding};
use reconcile_kit::{Object, count};

use crate::model::ReplicaSet;

/// Derives `Stalled` and `Reconciling` from the rest of the status.
pub(super) fn update(set: &Object<ReplicaSet>, status: &mut FullStatus, now: Timestamp) {
    let stalled = holding(&status.conditions, INVALID_SPEC).map(Cause::from);
    let waits_for = match &set.spec {
        Ok(spec) if stalled.is_none() => what_is_missing(spec, status),
        _ => None,
    };
    let mut editor = Editor::new(&mut status.base.conditions, set.meta.generation, now);
    editor.flag(STALLED, stalled.as_ref().map(Cause::parts));
    editor.flag(RECONCILING, waits_for.as_deref().map(|message| ("InProgress", message)));
}

/// Helm and Flux show no other message when they give up.
fn what_is_missing(spec: &ReplicaSetSpec, status: &FullStatus) -> Option<String> {
    let desired = spec.replicas();
    if let Some(ready) = find(&status.conditions, CLUSTERS_READY)
        && ready.status != "True"
    {
        return Some(ready.message.clone());
    }
    if status.available_replicas < desired {
        return Some(format!("{} of {desired} clusters are available", status.available_replicas));
    }
    // An outgoing cluster serves beside its replacement.
    let allowed = desired.saturating_add(count(status.disruption.outgoing.len()));
    if status.replicas > allowed {
        return Some(format!("scaling down from {} clusters to {desired}", status.replicas));
    }
    None
}

/// For comparing two statuses of a start, in which the message repeats that of `ClustersReady`.
pub(super) fn forget_message(status: &mut FullStatus) {
    if let Some(reconciling) = status.base.conditions.iter_mut().find(|condition| condition.type_ == RECONCILING) {
        reconciling.message.clear();
    }
}
