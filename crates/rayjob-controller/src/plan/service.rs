//! The Service that leads to the head of a job's cluster, under a name that stays the same through retries.

use ray_api::names;
use ray_kit::origin;
use reconcile_kit::{Action, Cached, Step};
use serde_json::json;

use super::draft::Draft;
use super::snapshot::Snapshot;
use crate::model::{Cluster, JobService};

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
    let copy = snapshot.head_service().and_then(|own| origin::head_service("RayJob", &snapshot.meta.name, &own));
    let Some(mut service) = copy else { return };
    if let Some(live) = live {
        let patch = Action::merge(live, json!({"spec": {"selector": service.fields["spec"]["selector"]}}));
        return draft.plan.push(Step::new(origin::UPDATE_SERVICE, [patch]));
    }
    let given = cluster.state.spec().and_then(|spec| spec.head_group_spec.head_service?.view().ok());
    service.annotations = given.and_then(|given| given.metadata.annotations).unwrap_or_default();
    // The user's own Service may have this very name.
    draft.plan.push(Step::new(origin::CREATE_SERVICE, [Action::Ensure(service)]));
}
