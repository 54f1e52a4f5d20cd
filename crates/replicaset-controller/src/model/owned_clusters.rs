//! A ReplicaSet's clusters, sorted by how far they are on their way out.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use ray_api::pod::Role;
use reconcile_kit::conditions::after;
use reconcile_kit::{Cache, Cached, Meta, Object, Uid};

use super::cluster_state::ClusterState;
use super::objects::{Cluster, Pod, ReplicaSet};

/// A watch that has fallen silent is replaced within five minutes.
const SILENT_WATCH_SECONDS: i64 = 330;

#[derive(Default)]
pub(crate) struct OwnedClusters {
    /// The clusters that are neither draining nor deleted.
    pub(crate) active: Vec<ClusterState>,
    /// The clusters that are finishing their requests before they are deleted.
    pub(crate) draining: Vec<ClusterState>,
    /// The names of the draining clusters, and of the deleted ones that still hold their GPUs.
    pub(crate) terminating: Vec<Arc<str>>,
    /// The UIDs of the terminating clusters that repair has deleted.
    pub(crate) replaced: Vec<Uid>,
    /// The heads of deleted clusters.
    pub(crate) terminating_heads: Vec<Cached<Pod>>,
    pub(crate) stuck: Vec<StuckCluster>,
    /// When the next terminating cluster stops counting.
    pub(crate) recheck_at: Option<Timestamp>,
}

/// A deleted cluster that no longer counts, because its pods are long past their deletion deadline.
pub(crate) struct StuckCluster {
    pub(crate) name: Arc<str>,
    pub(crate) last_pod: Cached<Pod>,
}

impl OwnedClusters {
    pub(crate) fn of(set: &Object<ReplicaSet>, cache: &Cache, now: Timestamp) -> Self {
        let mut owned = Self::default();
        for cluster in cache.controlled::<Cluster>(&set.meta) {
            let mut pods = cache.controlled::<Pod>(&cluster.meta);
            pods.retain(|pod| pod.role != Role::Other);
            match cluster.meta.deleted {
                _ if cluster.draining_since.is_some() && set.keeps(&cluster) => {
                    owned.terminating.push(cluster.meta.name.clone());
                    owned.draining.push(ClusterState::new(set, cluster, pods, cache));
                }
                None => owned.active.push(ClusterState::new(set, cluster, pods, cache)),
                // The garbage collector may know of a pod that our watch has yet to show.
                Some(deleted) if pods.is_empty() && cluster.finalizers.awaits_children() => {
                    let until = after(deleted, SILENT_WATCH_SECONDS);
                    if now < until {
                        owned.add_terminating(&cluster.meta.name, until);
                    }
                }
                Some(_) => {
                    owned.add_deleted(&cluster.meta.name, &pods, now);
                    let health = set.status.repair.clusters.get(&*cluster.meta.uid);
                    if health.is_some_and(|health| health.condemned) && owned.terminating.contains(&cluster.meta.name) {
                        owned.replaced.push(cluster.meta.uid.clone());
                    }
                }
            }
        }
        for (name, pods) in pods_of_deleted_clusters(set, cache) {
            owned.add_deleted(&name, &pods, now);
        }
        owned
    }

    /// The clusters that count against `replicas` and the surge.
    pub(crate) fn count(&self) -> usize {
        self.active.len() + self.terminating.len()
    }

    /// The names of the terminating clusters that are past draining, apart from those that repair has deleted.
    pub(crate) fn deleted_without_repair<'a>(&'a self, cache: &'a Cache) -> impl Iterator<Item = &'a str> {
        let is_draining = |name: &str| self.draining.iter().any(|cluster| cluster.name() == name);
        let is_replaced = |name: &str| {
            self.replaced.iter().filter_map(|uid| cache.get::<Cluster>(uid)).any(|cluster| *cluster.meta.name == *name)
        };
        self.terminating.iter().map(|name| &**name).filter(move |name| !is_draining(name) && !is_replaced(name))
    }

    fn add_deleted(&mut self, name: &Arc<str>, pods: &[Cached<Pod>], now: Timestamp) {
        self.terminating_heads.extend(pods.iter().filter(|pod| pod.role == Role::Head).cloned());
        let Some(last_pod) = pods.iter().max_by_key(|pod| stuck_at(pod)) else { return };
        if now < stuck_at(last_pod) {
            self.add_terminating(name, stuck_at(last_pod));
        } else {
            self.stuck.push(StuckCluster { name: name.clone(), last_pod: last_pod.clone() });
        }
    }

    fn add_terminating(&mut self, name: &Arc<str>, until: Timestamp) {
        self.terminating.push(name.clone());
        self.recheck_at = Some(self.recheck_at.map_or(until, |sooner| sooner.min(until)));
    }
}

/// When a pod counts as stuck, if it is still there.
pub(crate) fn stuck_at(pod: &Cached<Pod>) -> Timestamp {
    pod.meta.deleted.map_or(Timestamp::MAX, ray_api::pod::stuck_at)
}

/// A background deletion removes a cluster before its pods.
fn pods_of_deleted_clusters(set: &Object<ReplicaSet>, cache: &Cache) -> BTreeMap<Arc<str>, Vec<Cached<Pod>>> {
    let mut by_cluster = BTreeMap::<_, Vec<_>>::new();
    for pod in cache.prefixed::<Pod>(&set.meta.namespace, &set.prefix) {
        let owner_is_gone = pod.meta.controller.as_ref().is_some_and(|owner| cache.get::<Cluster>(owner).is_none());
        if owner_is_gone
            && belongs_by_name(&pod, set)
            && let Some(cluster) = pod.meta.label.clone()
        {
            by_cluster.entry(cluster).or_default().push(pod);
        }
    }
    by_cluster
}

/// Whether a pod's name and label lead back to the ReplicaSet, so that it can be counted once its cluster has gone.
pub(crate) fn belongs_by_name(pod: &Cached<Pod>, set: &Object<ReplicaSet>) -> bool {
    let is_of_an_earlier_namesake = pod.meta.created < set.meta.created;
    pod.role != Role::Other
        && !is_of_an_earlier_namesake
        && pod.meta.name.starts_with(&set.prefix)
        && pod.meta.label.as_ref().is_some_and(|cluster| set.could_have_named(cluster))
}

/// The other ReplicaSets of its fleet.
pub(crate) fn siblings(set: &Object<ReplicaSet>, cache: &Cache) -> Vec<Cached<ReplicaSet>> {
    let Some(uid) = set.meta.controller.clone() else { return Vec::new() };
    let mut all = cache.controlled::<ReplicaSet>(&Meta { uid, ..set.meta.clone() });
    all.retain(|other| other.meta.uid != set.meta.uid);
    all
}
