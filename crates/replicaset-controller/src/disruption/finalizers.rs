//! The finalizer that lets a deleted cluster finish its requests.
//!
//! It is on each serving cluster, which covers that cluster's deletion. It is also on the ReplicaSet, which covers the
//! fleet's deletion, and keeps the ReplicaSet there for as long as anything of its making needs to be removed.

use ray_api::keys;
use ray_api::replica_set::FullStatus;
use reconcile_kit::conditions::after;
use reconcile_kit::{Action, Object, Plan, Projection, Reasons, Step};

use super::{budgets, protected};
use crate::assess::Assessment;
use crate::model::{Cluster, Finalizers};
use crate::removal::{Permission, Removal, permission};
use crate::snapshot::Snapshot;

const REASONS: Reasons = Reasons::new("", "FailedToUpdateFinalizer");
/// How long past `drainSeconds` a deleted ReplicaSet waits for clusters that it fails to drain or delete.
const MARGIN_SECONDS: i64 = 30;

pub(crate) fn update(snapshot: &Snapshot<'_>, may_set_finalizers: bool, plan: &mut Plan<FullStatus>) {
    let (set, cache) = (snapshot.set, snapshot.cache);
    let is_enabled = set.replaces_first() && may_set_finalizers;
    let mut clusters = cache.controlled::<Cluster>(&set.meta);
    if set.finalizers.has_ours() {
        let orphans = cache.orphans::<Cluster>(&set.meta.namespace).into_iter();
        clusters.extend(orphans.filter(|it| set.selects(it) || set.could_have_named(&it.meta.name)));
    }

    let wanted = if is_enabled { clusters_needing_finalizer(snapshot) } else { Vec::new() };
    let patches = clusters.iter().filter_map(|it| patch(it, &it.finalizers, wanted.contains(&&*it.meta.uid)));
    plan.push(Step::new(REASONS, patches).scoped("clusters"));

    let has_leftovers = set.finalizers.has_ours()
        && (clusters.iter().any(|it| it.finalizers.has_ours()) || !budgets::existing(snapshot).is_empty());
    let is_wanted = is_enabled && has_clusters_to_drain(snapshot, plan) || has_leftovers;
    plan.push(Step::new(REASONS, patch(set, &set.finalizers, is_wanted)).scoped("own"));
}

/// Their UIDs. The ReplicaSet gets its finalizer first, and once it is deleted that one is enough.
fn clusters_needing_finalizer<'a>(snapshot: &'a Snapshot<'_>) -> Vec<&'a str> {
    let set = snapshot.set;
    if set.drain_seconds() == 0 || !set.finalizers.has_ours() || set.meta.is_terminating() {
        return Vec::new();
    }
    let is_deleted = |assessed: &Assessment| assessed.cluster.object.meta.is_terminating();
    let removal = Removal::Graceful { drain_seconds: set.drain_seconds(), is_outgoing: true, now: snapshot.now };
    let mut clusters = protected(snapshot);
    clusters.retain(|it| !is_deleted(it));
    clusters
        .extend(snapshot.draining.iter().filter(|it| is_deleted(it) && permission(it, removal) != Permission::Granted));
    clusters.into_iter().map(|it| it.cluster.uid()).collect()
}

/// Whether a deletion of the ReplicaSet would have to wait, or still has to.
fn has_clusters_to_drain(snapshot: &Snapshot<'_>, plan: &mut Plan<FullStatus>) -> bool {
    if snapshot.active.is_empty() && snapshot.draining.is_empty() {
        return false;
    }
    let Some(deleted) = snapshot.set.meta.deleted else { return true };
    let end = after(deleted, i64::from(snapshot.set.drain_seconds()) + MARGIN_SECONDS);
    if snapshot.now < end {
        plan.wake_at(end);
    }
    snapshot.now < end
}

/// None if the object is as wanted. One that is being deleted can gain no finalizer.
fn patch<T: Projection>(object: &Object<T>, finalizers: &Finalizers, is_wanted: bool) -> Option<Action> {
    if is_wanted == finalizers.has_ours() || is_wanted && object.meta.is_terminating() {
        return None;
    }
    if is_wanted {
        Some(Action::add_finalizer(object, finalizers.names(), keys::DRAIN_FINALIZER))
    } else {
        Some(Action::remove_finalizer(object, finalizers.names(), keys::DRAIN_FINALIZER))
    }
}
