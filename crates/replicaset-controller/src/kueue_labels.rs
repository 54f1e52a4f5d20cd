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
use crate::model::ReplicaSet;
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
        "the queue {queue:?} does not count {names}, which started before the label named it; the next rollout moves \
         them there, and so does `kubectl rayfleet replace`"
    );
    Some(Cause::new("StartedBeforeLabel", message))
}
