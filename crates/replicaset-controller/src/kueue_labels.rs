//! Passes Kueue's labels on from a ReplicaSet to its new clusters.
//!
//! A running cluster is never relabelled, as Kueue would suspend it or refuse. Each cluster records in an annotation what
//! it was given. Its labels cannot tell that, because Kueue's webhook adds defaults to them.

use ray_api::conditions::Cause;
use ray_api::keys;
use ray_api::kueue::QUEUE_NAME;
use reconcile_kit::{NewObject, summarise};
use serde_json::json;

use crate::assess::Assessment;
use crate::model::{ReplicaSet, Workload};
use crate::snapshot::Snapshot;

pub(crate) fn add_to(cluster: &mut NewObject, set: &ReplicaSet) {
    if !set.kueue_labels.is_empty() {
        cluster.labels.extend(set.kueue_labels.clone());
        cluster.annotations.insert(keys::KUEUE_LABELS.into(), json!(set.kueue_labels).to_string());
    }
}

/// Such a cluster is replaced. It has loaded nothing, and might otherwise wait for ever in a queue with a mistyped name.
pub(crate) fn is_queued_with_old_labels(assessed: &Assessment, set: &ReplicaSet) -> bool {
    let cluster = &assessed.cluster.object;
    assessed.is_queued() && !cluster.on_hold && cluster.given_kueue_labels != set.kueue_labels
}

/// For the `ClustersOutsideQueue` condition.
pub(crate) fn outside_queue(snapshot: &Snapshot<'_>, clusters: &[&Assessment]) -> Option<Cause> {
    started_before_label(snapshot, clusters).or_else(|| unknown_to_kueue(snapshot, clusters))
}

fn started_before_label(snapshot: &Snapshot<'_>, clusters: &[&Assessment]) -> Option<Cause> {
    let queue = snapshot.set.kueue_labels.get(QUEUE_NAME)?;
    let is_outside = |assessed: &Assessment| {
        let cluster = &assessed.cluster.object;
        cluster.labels.get(QUEUE_NAME) != Some(queue) && cluster.given_kueue_labels.get(QUEUE_NAME) != Some(queue)
    };
    let names = summarise(clusters.iter().filter(|it| is_outside(it)).map(|it| it.name()));
    if names.is_empty() {
        return None;
    }
    let message = format!(
        "the queue {queue:?} does not count {names}, which started before the fleet had this queue label; the next \
         rollout moves them there, and so does `kubectl rayfleet replace`"
    );
    Some(Cause::new("StartedBeforeLabel", message))
}

/// Kueue makes a Workload before it lets a cluster start, so a ready cluster without one is not its to manage.
fn unknown_to_kueue(snapshot: &Snapshot<'_>, clusters: &[&Assessment]) -> Option<Cause> {
    if !snapshot.cache.is_watching::<Workload>(&snapshot.set.meta.namespace) {
        return None;
    }
    let is_unknown =
        |it: &Assessment| it.is_ready() && it.cluster.is_managed_by_kueue() && it.cluster.workload.is_none();
    let names = summarise(clusters.iter().filter(|it| is_unknown(it)).map(|it| it.name()));
    if names.is_empty() {
        return None;
    }
    let message = format!(
        "Kueue has no Workload for {names}, so no quota applies; add ray.io/raycluster to integrations.frameworks in \
         Kueue's configuration, and check that Kueue manages this namespace"
    );
    Some(Cause::new("NoWorkload", message))
}
