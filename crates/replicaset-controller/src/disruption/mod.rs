//! `spec.disruption`: keeping a serving cluster whole until another has taken its place.
//!
//! `notice.rs` finds the clusters that are to be replaced, and `outgoing.rs` decides when each may go. Until then
//! `budgets.rs` keeps its pods from being evicted, and `finalizers.rs` keeps a deletion from cutting its requests.

pub(crate) mod budgets;
pub(crate) mod finalizers;
mod notice;
pub(crate) mod outgoing;

use ray_api::conditions::Cause;
use reconcile_kit::{Cache, Meta, Object, Uid, length};

use crate::assess::Assessment;
use crate::model::{Budget, Cluster, Node, Pod, ReplicaSet};
use crate::snapshot::Snapshot;
use crate::traffic;

/// The clusters whose requests an eviction or a deletion would cut, if `ReplaceFirst` is to prevent that.
fn protected<'a>(snapshot: &'a Snapshot<'_>) -> Vec<&'a Assessment> {
    if !snapshot.set.replaces_first() {
        return Vec::new();
    }
    let mut clusters: Vec<_> = snapshot.active.iter().chain(&snapshot.draining).collect();
    clusters.retain(|it| traffic::may_be_serving(snapshot, it));
    clusters.retain(|it| !it.cluster.object.on_hold && snapshot.set.keeps(&it.cluster.object));
    clusters
}

/// For the `ReplaceFirstDisabled` condition.
pub(crate) fn why_disabled(set: &Object<ReplicaSet>, cache: &Cache) -> Option<Cause> {
    if !set.replaces_first() {
        return None;
    }
    let (reason, right) = if !cache.is_watching::<Node>(&set.meta.namespace) {
        ("NodesForbidden", "list and watch nodes, which takes a ClusterRole")
    } else if !cache.is_watching::<Budget>(&set.meta.namespace) {
        ("BudgetsForbidden", "list, watch, create, patch and delete poddisruptionbudgets.policy")
    } else {
        return None;
    };
    let message = format!("spec.disruption refuses no eviction until replicaset-controller may {right}");
    Some(Cause::new(reason, message))
}

/// The ReplicaSets that a change to a node concerns. Most changes are heartbeats, and concern none.
pub(crate) fn concerned_by_node(node: &Meta, cache: &Cache) -> Vec<Uid> {
    let may_lose_pods = cache.get::<Node>(&node.uid).is_some_and(|node| node.may_lose_pods());
    let has_pod_there = |set: &Meta| {
        let clusters = cache.controlled::<Cluster>(set);
        let mut pods = clusters.iter().flat_map(|cluster| cache.controlled::<Pod>(&cluster.meta));
        pods.any(|pod| *pod.state.node == *node.name)
    };
    let mut concerned = Vec::new();
    for set in cache.all::<ReplicaSet>().filter(|set| set.replaces_first()) {
        // A cluster that has ignored a cordon gets its budget when that ends.
        let lacks_a_budget = cache.controlled::<Budget>(&set.meta).len() < length(set.status.ready_replicas);
        if !set.status.disruption.outgoing.is_empty() || (may_lose_pods || lacks_a_budget) && has_pod_there(&set.meta) {
            concerned.push(set.meta.uid.clone());
        }
    }
    concerned
}
