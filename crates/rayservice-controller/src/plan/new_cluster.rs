//! Names and creates the pending cluster.

use ray_api::service::{self, ServingCluster};
use ray_api::{StringMap, annotations, keys};
use ray_kit::origin;
use reconcile_kit::{Action, NewObject, Projection, Step};
use serde_json::json;

use super::draft::Draft;
use super::snapshot::{KIND, Snapshot};
use crate::cluster_config;
use crate::model::Cluster;

pub(super) fn choose_name(snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) {
    let is_taken = |name: &str| snapshot.named::<Cluster>(name).is_some();
    let name = draft.context.names.fresh(&format!("{}-", snapshot.meta.name), is_taken);
    draft.status.pending = ServingCluster { name, ..ServingCluster::default() };
}

pub(super) fn create(snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) {
    let Ok(checked) = &snapshot.checked else { return };
    let name = draft.status.pending.name.clone();
    if name.is_empty() || name != snapshot.stored.pending.name || snapshot.cluster(&name).is_some() {
        return;
    }
    if snapshot.named::<Cluster>(&name).is_some() {
        // It is being deleted, or it is someone else's.
        return choose_name(snapshot, draft);
    }
    let mut spec = snapshot.config();
    if snapshot.incremental_options().is_some() && !draft.status.active.name.is_empty() {
        spec = cluster_config::without_replicas(spec);
    }
    let mut labels = snapshot.service.labels.clone();
    labels.extend(origin::labels(KIND, &snapshot.meta.name));
    let mut cluster = NewObject::new(Cluster::SOURCE, name, labels, json!({"spec": spec}));
    cluster.annotations = cluster_annotations(&snapshot.service.annotations, checked.spec.ray_cluster_config.text());
    // The cache may show the loss of a cluster before it shows the deletion of its service.
    draft.plan.push(Step::confirm_owner());
    draft.plan.push(Step::new(origin::CREATE_CLUSTER, [Action::Create(cluster)]));
}

fn cluster_annotations(of_service: &StringMap, config: &str) -> StringMap {
    let mut annotations = annotations::for_new_object(of_service.clone());
    for key in
        service::KUBERAY_HASH_ANNOTATIONS.into_iter().chain([service::RECORDED_SERVE_CONFIG, service::RETIRED_AT])
    {
        annotations.remove(key);
    }
    annotations.insert(service::RECORDED_CLUSTER_CONFIG.into(), config.into());
    annotations.insert(service::NEVER_SERVED.into(), "true".into());
    // With a version that is not its own and no hash, KubeRay would adopt the cluster and not replace it.
    annotations.insert(keys::OPERATOR_VERSION.into(), ray_kit::OPERATOR.into());
    annotations
}
