//! How the rest of a fleet limits the clusters that one of its ReplicaSets may have.
//!
//! The fleet keeps the ReplicaSets' sizes within its strategy. But after a scale-down they may still have more clusters
//! than that, and the fleet cannot see the pods of a ReplicaSet that has been deleted.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use ray_api::conditions::Cause;
use ray_api::names;
use ray_api::pod::Role;
use ray_api::ready::TERMINATING;
use ray_api::rollout::Wait;
use reconcile_kit::{Cache, Cached, Object, length, summarise};

use crate::model::{Cluster, OwnedClusters, Pod, ReplicaSet, belongs_by_name, siblings, stuck_at};
use crate::stuck;

/// This much of a cluster's name always comes from its fleet's name, if that is so long.
const SHARED_PREFIX: usize = 20;

pub(crate) struct SurgeLimit {
    /// The clusters that it may have.
    pub(crate) allowed: usize,
    /// For the `ClustersReady` condition.
    pub(crate) cause: Cause,
    pub(crate) wait: Wait,
}

/// None unless it holds the ReplicaSet below `wanted`.
pub(crate) fn limit(set: &Object<ReplicaSet>, wanted: usize, cache: &Cache, now: Timestamp) -> Option<SurgeLimit> {
    let left_behind = clusters_of_deleted_replica_sets(set, cache);
    let counting = left_behind.values().filter(|stuck_at| now < **stuck_at).count();
    if set.is_recreated && !left_behind.is_empty() {
        let names = summarise(left_behind.keys().map(|name| &**name));
        let message = format!("waiting for the pods of {names} to go, whose ReplicaSet has been deleted");
        let wait = if counting > 0 { Wait::OldPodsTerminating } else { Wait::TerminationStuck };
        return Some(SurgeLimit { allowed: 0, cause: Cause::new(TERMINATING, message), wait });
    }

    let siblings = siblings(set, cache);
    let taken = counting + siblings.iter().map(|other| occupied_by(other, cache, now)).sum::<usize>();
    if taken == 0 {
        return None;
    }
    let max_total = max_totals(set, &siblings).max()?;
    let allowed = max_total.saturating_sub(taken);
    if allowed >= wanted {
        return None;
    }
    let message = format!("the fleet may have {max_total} clusters, and its other revisions still have {taken}");
    Some(SurgeLimit { allowed, cause: Cause::new("SurgeLimitReached", message), wait: Wait::OldPodsTerminating })
}

/// How many of the broken clusters that it has deleted may be replaced before their pods have gone.
pub(crate) fn for_repairs(set: &Object<ReplicaSet>, owned: &OwnedClusters, cache: &Cache, now: Timestamp) -> usize {
    if owned.replaced.is_empty() || set.meta.controller.is_none() {
        return 0;
    }
    let siblings = siblings(set, cache);
    let Some(max_total) = max_totals(set, &siblings).min() else { return 0 };
    // Another ReplicaSet may have sent a create that the cache does not show yet.
    let of_siblings = siblings.iter().map(|other| occupied_by(other, cache, now).max(reserved(other))).sum::<usize>();
    let left_behind = clusters_of_deleted_replica_sets(set, cache).len();
    max_total.saturating_sub(reserved(set) + of_siblings + left_behind).min(owned.replaced.len())
}

/// The fleet's limit, as each of its ReplicaSets has it. The fleet updates it only on those that have replicas.
fn max_totals<'a>(set: &'a Object<ReplicaSet>, siblings: &'a [Cached<ReplicaSet>]) -> impl Iterator<Item = usize> + 'a {
    let all = siblings.iter().map(|other| &**other).chain([set]);
    all.filter(|set| replicas(set) > 0).filter_map(|set| set.fleet_max_total)
}

fn replicas(set: &ReplicaSet) -> usize {
    length(set.spec.as_ref().map_or(0, |spec| spec.replicas()))
}

/// The clusters that its fleet has allowed it.
fn reserved(set: &ReplicaSet) -> usize {
    replicas(set) + length(set.replacement_limits.max_surge)
}

/// A cluster that looks stuck goes on counting until its own ReplicaSet has confirmed that.
fn occupied_by(set: &Object<ReplicaSet>, cache: &Cache, now: Timestamp) -> usize {
    let owned = OwnedClusters::of(set, cache, now);
    // It may have sent the create for a repair, which the cache does not show yet.
    let with_repairs = if owned.replaced.is_empty() { 0 } else { reserved(set) + owned.replaced.len() };
    owned.count().max(with_repairs) + stuck::unconfirmed(&set.status, &owned.stuck).count()
}

/// The fleet's clusters that have outlived their ReplicaSet and still have pods, and when each counts as stuck.
fn clusters_of_deleted_replica_sets(set: &Object<ReplicaSet>, cache: &Cache) -> BTreeMap<Arc<str>, Timestamp> {
    let mut clusters = BTreeMap::new();
    let Some((fleet, _hash)) = set.meta.name.rsplit_once('-') else { return clusters };
    // A fleet uses no revision number twice, so no ReplicaSet came before its first.
    if set.meta.controller.is_none() || set.revision <= 1 {
        return clusters;
    }
    let siblings = siblings(set, cache);
    let is_left_behind = |pod: &Cached<Pod>| {
        let Some(owner) = &pod.meta.controller else { return false };
        match cache.get::<Cluster>(owner) {
            Some(cluster) => cluster.meta.controller.as_ref().is_some_and(|it| cache.get::<ReplicaSet>(it).is_none()),
            None => !belongs_by_name(pod, set) && !siblings.iter().any(|other| belongs_by_name(pod, other)),
        }
    };
    let label = names::fleet_label(fleet);
    let prefix = set.prefix.get(..fleet.len().min(SHARED_PREFIX)).unwrap_or_default();
    for pod in cache.prefixed::<Pod>(&set.meta.namespace, prefix) {
        if pod.fleet.as_deref() == Some(&label)
            && pod.role != Role::Other
            && let Some(name) = &pod.meta.label
            && is_left_behind(&pod)
        {
            let latest = clusters.entry(name.clone()).or_insert(Timestamp::MIN);
            *latest = stuck_at(&pod).max(*latest);
        }
    }
    clusters
}
