//! What RayJobs and RayServices do alike as the origin of clusters: their labels, their finalizer, their steps, and the
//! head Service whose name outlasts a cluster.

use k8s_openapi::api::core::v1::Service;
use ray_api::{StringMap, keys, names};
use reconcile_kit::{Action, Cached, Kind, NewObject, Object, Projection, Reasons, Source, Step};
use serde_json::json;

use crate::cluster::ClusterService;
use crate::service::HEADLESS;

/// The Services that have the [`labels`] of an origin.
pub const SERVICES: Source = Kind::of::<Service>().labelled(keys::ORIGIN_NAME);

/// The events of a step that creates a cluster.
pub const CREATE_CLUSTER: Reasons = Reasons::new("CreatedRayCluster", "FailedToCreateRayCluster");
/// Those of a step that changes one.
pub const UPDATE_CLUSTER: Reasons = Reasons::new("UpdatedRayCluster", "FailedToUpdateRayCluster");
/// Those of a step that deletes one.
pub const DELETE_CLUSTER: Reasons = Reasons::new("DeletedRayCluster", "FailedToDeleteRayCluster");
/// Those of a step that creates a Service.
pub const CREATE_SERVICE: Reasons = Reasons::new("CreatedService", "FailedToCreateService");
/// Those of a step that changes one.
pub const UPDATE_SERVICE: Reasons = Reasons::new("UpdatedService", "FailedToUpdateService");

/// What the API server has allocated to a cluster's own Service.
const ALLOCATED: [&str; 4] = ["clusterIP", "clusterIPs", "healthCheckNodePort", "ipFamilies"];

/// The labels that name the object of this kind and name as the origin of another.
pub fn labels(kind: &str, name: &str) -> StringMap {
    StringMap::from([(keys::ORIGIN_NAME.into(), name.into()), (keys::ORIGIN_KIND.into(), kind.into())])
}

/// The labels of its Service for Ray Serve.
pub fn serve_service_labels(kind: &str, name: &str) -> StringMap {
    let mut labels = labels(kind, name);
    labels.insert(keys::SERVE.into(), format!("{name}-serve"));
    labels
}

/// Its head Service, which is a copy of the cluster's own.
pub fn head_service(kind: &str, name: &str, of_cluster: &ClusterService) -> Option<NewObject> {
    let mut spec = of_cluster.spec.as_ref()?.to_value().ok()?;
    let is_headless = spec["clusterIP"] == HEADLESS;
    let fields = spec.as_object_mut()?;
    fields.retain(|field, _| !ALLOCATED.contains(&field.as_str()));
    if is_headless {
        fields.insert("clusterIP".into(), HEADLESS.into());
    }
    for port in fields.get_mut("ports")?.as_array_mut()? {
        port.as_object_mut()?.remove("nodePort");
    }
    let mut labels = labels(kind, name);
    labels.insert(keys::NODE_TYPE.into(), keys::HEAD.into());
    labels.insert(keys::IDENTIFIER.into(), format!("{name}-{}", keys::HEAD));
    Some(NewObject::new(SERVICES, names::head_service(name), labels, json!({"spec": spec})))
}

/// Adds `finalizer` to an object that has these others.
pub fn add_finalizer<T: Projection>(object: &Object<T>, present: &[String], finalizer: &str) -> Step {
    Step::new(Reasons::new("", "FailedToAddFinalizer"), [Action::add_finalizer(object, present, finalizer)])
}

/// Takes `finalizer` from those that an object has.
pub fn remove_finalizer<T: Projection>(object: &Object<T>, present: &[String], finalizer: &str) -> Step {
    Step::new(Reasons::new("", "FailedToRemoveFinalizer"), [Action::remove_finalizer(object, present, finalizer)])
}

/// Deletes those that are not going already.
pub fn delete<T: Projection>(objects: &[Cached<T>]) -> Vec<Action> {
    objects.iter().filter(|it| !it.meta.is_terminating()).map(|it| Action::Delete((&**it).into())).collect()
}
