//! The Service that leads to the head of a job's cluster, under a name that stays the same through retries.

use ray_api::{keys, names};
use reconcile_kit::{Action, Cached, NewObject, Projection, Reasons, Step};
use serde_json::{Value, json};

use super::children::origin_labels;
use super::draft::Draft;
use super::snapshot::Snapshot;
use crate::model::{Cluster, JobService};

/// What the API server has allocated to the cluster's own Service.
const ALLOCATED: [&str; 4] = ["clusterIP", "clusterIPs", "healthCheckNodePort", "ipFamilies"];

/// It is a copy of the cluster's own head Service.
pub(super) fn point_at(cluster: &Cached<Cluster>, snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) {
    if !cluster.meta.is_controlled_by(snapshot.meta) {
        return;
    }
    let name = names::head_service(&snapshot.meta.name);
    let live = snapshot.cache.named::<JobService>(&snapshot.meta.namespace, &name);
    if live.is_some_and(|it| {
        it.cluster.as_deref() == Some(&*cluster.meta.name) || !it.meta.is_controlled_by(snapshot.meta)
    }) {
        return;
    }
    let Some(spec) = copied_spec(snapshot) else { return };
    if let Some(live) = live {
        let patch = Action::merge(live, json!({"spec": {"selector": spec["selector"]}}));
        return draft.plan.push(Step::new(Reasons::new("UpdatedService", "FailedToUpdateService"), [patch]));
    }
    let mut labels = origin_labels(&snapshot.meta.name);
    labels.insert(keys::NODE_TYPE.into(), keys::HEAD.into());
    labels.insert(keys::IDENTIFIER.into(), format!("{}-{}", snapshot.meta.name, keys::HEAD));
    let mut service = NewObject::new(JobService::SOURCE, name, labels, json!({"spec": spec}));
    let given = cluster.spec().and_then(|spec| spec.head_group_spec.head_service?.view().ok());
    service.annotations = given.and_then(|given| given.metadata.annotations).unwrap_or_default();
    // The user's own Service may have this very name.
    draft.plan.push(Step::new(Reasons::new("CreatedService", "FailedToCreateService"), [Action::Ensure(service)]));
}

fn copied_spec(snapshot: &Snapshot<'_>) -> Option<Value> {
    let mut spec = snapshot.head_service()?.spec.as_ref()?.to_value().ok()?;
    let is_headless = spec["clusterIP"] == "None";
    let fields = spec.as_object_mut()?;
    fields.retain(|field, _| !ALLOCATED.contains(&field.as_str()));
    if is_headless {
        fields.insert("clusterIP".into(), "None".into());
    }
    for port in fields.get_mut("ports")?.as_array_mut()? {
        port.as_object_mut()?.remove("nodePort");
    }
    Some(spec)
}
