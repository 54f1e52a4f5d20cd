//! Labels each pod with its revision, so that a canary can be routed and graphed.

use ray_api::limits::MAX_SPEC_BYTES;
use ray_api::replica_set::ReplicaSetSpec;
use ray_api::{identity, keys};
use reconcile_kit::{Action, Reasons, Step};
use serde_json::{Value, json};

use crate::snapshot::Snapshot;

/// None for a ReplicaSet that no fleet has made.
pub(crate) fn revision(spec: &ReplicaSetSpec) -> Option<&String> {
    spec.template.metadata.labels.get(keys::TEMPLATE_HASH)
}

/// A new cluster has the label in its pod templates, so that its pods need no write of their own.
pub(crate) fn cluster_spec_with_label(spec: &ReplicaSetSpec) -> Value {
    let mut cluster_spec = json!(spec.template.spec);
    let Some(revision) = revision(spec) else { return cluster_spec };
    for group in identity::groups_mut(&mut cluster_spec) {
        if let Some(labels) = labels_of(group) {
            labels.insert(keys::POD_REVISION.into(), revision.as_str().into());
        }
    }
    if cluster_spec.to_string().len() <= MAX_SPEC_BYTES { cluster_spec } else { json!(spec.template.spec) }
}

/// Creates what is missing on the way. None if something there has the wrong type.
fn labels_of(group: &mut Value) -> Option<&mut serde_json::Map<String, Value>> {
    let mut fields = group.as_object_mut()?;
    for field in ["template", "metadata", "labels"] {
        fields = fields.entry(field).or_insert_with(|| json!({})).as_object_mut()?;
    }
    Some(fields)
}

/// For the pods of clusters that were made without it. A change to such a cluster's spec could restart its pods.
pub(crate) fn add_where_missing(snapshot: &Snapshot<'_>, spec: &ReplicaSetSpec) -> Step {
    let mut patches = Vec::new();
    if let Some(revision) = revision(spec) {
        let pods = snapshot.active.iter().flat_map(|assessed| assessed.cluster.live_pods());
        for pod in pods.filter(|pod| !pod.has_revision_label) {
            patches.push(Action::merge(pod, json!({"metadata": {"labels": {keys::POD_REVISION: revision}}})));
        }
    }
    Step::new(Reasons::new("", "FailedToLabel"), patches).scoped("revision")
}
