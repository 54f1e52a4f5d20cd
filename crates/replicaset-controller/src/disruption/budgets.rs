//! One PodDisruptionBudget for each serving cluster, which lets none of its pods be evicted.

use ray_api::{StringMap, keys};
use reconcile_kit::{Action, Cached, NewObject, Projection, Reasons, Step, count};
use serde_json::json;

use super::{notice, protected, why_disabled};
use crate::assess::Assessment;
use crate::model::Budget;
use crate::snapshot::Snapshot;

const REASONS: Reasons = Reasons::new("", "FailedToUpdateBudget");

pub(crate) fn create_missing(snapshot: &Snapshot<'_>) -> Step {
    let mut missing = clusters_needing_budget(snapshot);
    missing.retain(|it| snapshot.cache.named::<Budget>(&snapshot.set.meta.namespace, it.name()).is_none());
    Step::new(REASONS, missing.into_iter().map(|assessed| Action::Create(manifest(assessed)))).scoped("create")
}

/// Deletes the budgets that are no longer needed, and keeps the others at the size of their clusters.
pub(crate) fn update(snapshot: &Snapshot<'_>) -> Step {
    let (clusters, mut actions) = (clusters_needing_budget(snapshot), Vec::new());
    for budget in existing(snapshot) {
        let is_owned = budget.meta.is_controlled_by(&snapshot.set.meta);
        match clusters.iter().find(|it| is_owned && it.name() == &*budget.meta.name) {
            Some(assessed) if budget.min_available == Some(min_available(assessed)) => {}
            Some(assessed) => {
                let spec = json!({"minAvailable": min_available(assessed), "maxUnavailable": null});
                actions.push(Action::merge(&budget, json!({"spec": spec})));
            }
            None => actions.push(Action::Delete((&*budget).into())),
        }
    }
    Step::new(REASONS, actions).scoped("update")
}

/// The ReplicaSet's budgets, and those that a deletion with `--cascade=orphan` has left on its clusters.
pub(super) fn existing(snapshot: &Snapshot<'_>) -> Vec<Cached<Budget>> {
    let (set, cache) = (snapshot.set, snapshot.cache);
    let is_for_own_cluster =
        |name: &str| set.could_have_named(name) || snapshot.active.iter().any(|it| it.name() == name);
    let mut budgets = cache.orphans::<Budget>(&set.meta.namespace);
    budgets.retain(|budget| is_for_own_cluster(&budget.meta.name));
    budgets.extend(cache.controlled::<Budget>(&set.meta));
    budgets.retain(|budget| !budget.meta.is_terminating());
    budgets
}

/// A cluster is left out if a cordon would not get it replaced, as its budget would then block the node for ever.
fn clusters_needing_budget<'a>(snapshot: &'a Snapshot<'_>) -> Vec<&'a Assessment> {
    let (set, cache) = (snapshot.set, snapshot.cache);
    if why_disabled(set, cache).is_some() || set.meta.is_terminating() {
        return Vec::new();
    }
    let mut clusters = protected(snapshot);
    clusters.retain(|it| !it.cluster.live_pods().any(|pod| notice::ignores_cordon(pod, cache)));
    clusters
}

/// Only a whole number works for pods whose owner has no scale subresource.
fn min_available(assessed: &Assessment) -> i32 {
    count(assessed.cluster.live_pods().count())
}

fn manifest(assessed: &Assessment) -> NewObject {
    let name = assessed.name();
    let is_ray_node = json!({"key": keys::NODE_TYPE, "operator": "In", "values": [keys::HEAD, keys::WORKER]});
    let spec = json!({
        "selector": {"matchLabels": {keys::CLUSTER: name}, "matchExpressions": [is_ray_node]},
        "minAvailable": min_available(assessed),
        // So that a pod that is not ready holds up no drain, even while this controller is down.
        "unhealthyPodEvictionPolicy": "AlwaysAllow",
    });
    let labels = StringMap::from([(keys::PROTECTS.into(), name.into())]);
    NewObject::new(Budget::SOURCE, name.into(), labels, json!({"spec": spec}))
}
