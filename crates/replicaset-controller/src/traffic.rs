//! Keeps the serving labels on the pods of the clusters that serve, and off all others.

use ray_api::pod::Role;
use ray_api::replica_set::ReplicaSetSpec;
use ray_api::{StringMap, keys};
use reconcile_kit::{Action, Cached, Reasons, Step};
use serde_json::{Map, Value, json};

use crate::assess::Assessment;
use crate::model::{OriginalLabels, Pod, siblings};
use crate::scale::Selection;
use crate::snapshot::Snapshot;

/// None if no label needs to change, or if `spec.serving` is invalid.
pub(crate) fn update_labels(snapshot: &Snapshot<'_>, selection: &Selection<'_>, spec_is_valid: bool) -> Option<Step> {
    let labels = &snapshot.serving.as_ref()?.labels;
    // Each pod, and whether it should get traffic.
    let mut pods: Vec<(&Cached<Pod>, bool)> = Vec::new();
    // If every cluster has stalled, the cause may be a shared one that passes. Only traffic would show that it has.
    let has_a_stall = selection.staying.iter().any(|assessed| assessed.is_only_stalled);
    let stalled_ones_serve = has_a_stall && !fleet_has_a_ready_cluster(snapshot, selection);
    for assessed in &selection.staying {
        let is_being_released = spec_is_valid && !snapshot.set.keeps(&assessed.cluster.object);
        // An adopted cluster may be serving, so it keeps what it has until its server has been asked.
        let is_untried = assessed.server.awaited_since.is_some() && assessed.server.is_untried;
        if is_untried && !is_being_released && !assessed.cluster.has_been_ready() {
            continue;
        }
        let can_serve = assessed.is_ready() || stalled_ones_serve && assessed.is_only_stalled;
        let serves = can_serve && !is_being_released;
        pods.extend(assessed.cluster.pods.iter().map(|pod| (pod, serves && !pod.meta.is_terminating())));
    }
    for assessed in &selection.leaving {
        pods.extend(assessed.cluster.pods.iter().map(|pod| (pod, false)));
    }
    // Of these, only the labelled ones: with `serving` removed, the others would get their template's labels back, and
    // with them traffic, just as they go.
    let draining = snapshot.draining.iter().flat_map(|assessed| &assessed.cluster.pods);
    for pod in draining.chain(&snapshot.owned.terminating_heads) {
        if labels.keys().any(|key| pod.label(key).is_some()) {
            pods.push((pod, false));
        }
    }

    // Taking traffic away is the more urgent, and heads matter more than workers.
    pods.sort_by_key(|(pod, serves)| (*serves, pod.role != Role::Head));
    let patches = pods.into_iter().filter_map(|(pod, serves)| patch(labels, pod, serves));
    Some(Step::new(Reasons::new("", "FailedToLabel"), patches)).filter(|step| !step.actions.is_empty())
}

/// Whether it is ready, or its head gets traffic all the same, as before its server has been asked.
pub(crate) fn may_be_serving(snapshot: &Snapshot<'_>, assessed: &Assessment) -> bool {
    let mut keys = snapshot.serving.iter().flat_map(|serving| serving.labels.keys());
    let is_selected = |head: &Cached<Pod>| head.state.is_ready() && keys.any(|key| head.label(key).is_some());
    assessed.is_ready() || assessed.cluster.head().is_some_and(is_selected)
}

fn fleet_has_a_ready_cluster(snapshot: &Snapshot<'_>, selection: &Selection<'_>) -> bool {
    selection.staying.iter().any(|assessed| assessed.is_ready())
        || siblings(snapshot.set, snapshot.cache).iter().any(|other| other.status.ready_replicas > 0)
}

/// Whether a Service that selects on the serving labels selects this cluster's head.
pub(crate) fn gets_traffic(assessed: &Assessment, spec: &ReplicaSetSpec) -> bool {
    match (&spec.serving, assessed.cluster.head()) {
        (Some(serving), Some(head)) => serving.labels.iter().all(|(key, value)| head.label(key) == Some(value)),
        _ => true,
    }
}

/// Also records, in an annotation, the values that the pod's template gave the labels that we change. Another
/// annotation tells raycluster-controller whether a head gets traffic.
fn patch(labels: &StringMap, pod: &Cached<Pod>, serves: bool) -> Option<Action> {
    let (mut changes, mut originals) = (Map::new(), OriginalLabels::new());
    for key in labels.keys().chain(pod.original_labels.keys()) {
        let original = pod.original_labels.get(key).map_or(pod.label(key), Option::as_deref);
        // A worker gets a label only if its template has it.
        let may_have_label = pod.role == Role::Head || original.is_some();
        let wanted = match labels.get(key) {
            Some(value) if serves && may_have_label => Some(value.as_str()),
            Some(_) => None,
            // It is no longer a serving label.
            None => original,
        };
        if wanted != pod.label(key) {
            changes.insert(key.clone(), json!(wanted));
        }
        if wanted != original {
            originals.insert(key.clone(), original.map(Into::into));
        }
    }
    let is_in_traffic = serves && pod.role == Role::Head && !labels.is_empty();
    if changes.is_empty() && originals == pod.original_labels && is_in_traffic == pod.is_marked_in_traffic {
        return None;
    }
    let note = if originals.is_empty() { Value::Null } else { json!(originals).to_string().into() };
    let mut annotations = json!({keys::ORIGINAL_LABELS: note});
    if is_in_traffic != pod.is_marked_in_traffic {
        annotations[keys::IN_TRAFFIC] = if is_in_traffic { "true".into() } else { Value::Null };
    }
    Some(Action::merge(pod, json!({"metadata": {"labels": changes, "annotations": annotations}})))
}
