//! The head Service and the serve Service, whose names and addresses outlast the clusters.

use k8s_openapi::api::core::v1::ServicePort;
use ray_api::template::EmbeddedMeta;
use ray_api::{keys, names};
use ray_kit::cluster::ClusterService;
use ray_kit::converge;
use ray_kit::origin::{self, CREATE_SERVICE, UPDATE_SERVICE};
use ray_kit::service::{ServiceSpec, changes, serve_ports};
use reconcile_kit::{Action, Cached, Event, NewObject, Projection, Step};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::draft::Draft;
use super::snapshot::{KIND, Snapshot};
use crate::model::{Cluster, Service};

/// The fields of a Service's spec that are set where they are given, and otherwise left as they are.
const OPTIONAL_FIELDS: [&str; 10] = [
    "allocateLoadBalancerNodePorts",
    "externalIPs",
    "externalTrafficPolicy",
    "internalTrafficPolicy",
    "ipFamilyPolicy",
    "loadBalancerIP",
    "loadBalancerSourceRanges",
    "sessionAffinity",
    "sessionAffinityConfig",
    "trafficDistribution",
];

pub(super) fn point_at(cluster: &Cached<Cluster>, snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) {
    let (mut head, mut serve) = (None, None);
    // A refused spec may be wrong about the Services too.
    if let (Ok(checked), Some(own)) = (&snapshot.checked, ClusterService::of_head(&cluster.meta, snapshot.cache)) {
        head = head_service(cluster, &own, snapshot);
        if snapshot.incremental_options().is_none() {
            let given = checked.spec.serve_service.as_ref().and_then(|service| service.to_value().ok());
            serve = Some(serve_service(&snapshot.meta.name, cluster, &own, given.unwrap_or_default()));
        }
    }

    // One from before a change of name or of strategy may still have clients.
    for former in snapshot.owned::<Service>().iter().filter(|service| service.is_for_serve()) {
        let is_wanted = serve.as_ref().is_some_and(|wanted| *wanted.name == *former.meta.name);
        if !is_wanted && !former.selects(&cluster.meta.name) {
            let patch = Action::merge(former, json!({"spec": {"selector": selector(cluster)}}));
            draft.plan.push(Step::new(UPDATE_SERVICE, [patch]).scoped(&*former.meta.name));
        }
    }
    for wanted in head.into_iter().chain(serve) {
        create_or_update(wanted, snapshot, draft);
    }
}

/// Creates the Service by which a route reaches this one cluster. Gives whether it exists.
pub(super) fn ensure_backend(cluster: &Cached<Cluster>, snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) -> bool {
    let name = &cluster.meta.name;
    if snapshot.named::<Service>(&names::serve_service(name)).is_some() {
        return true;
    }
    if let Some(own) = ClusterService::of_head(&cluster.meta, snapshot.cache) {
        let service = serve_service(name, cluster, &own, Value::Null).controlled_by(&(&**cluster).into());
        draft.plan.push(Step::new(CREATE_SERVICE, [Action::Create(service)]).scoped(&**name));
    }
    false
}

fn head_service(cluster: &Cluster, own: &ClusterService, snapshot: &Snapshot<'_>) -> Option<NewObject> {
    let (mut service, spec) = (origin::head_service(KIND, &snapshot.meta.name, own)?, cluster.state.spec()?);
    let given = spec.head_group_spec.head_service.and_then(|given| given.view().ok());
    let mut annotations = given.and_then(|given| given.metadata.annotations).unwrap_or_default();
    annotations.extend(spec.head_service_annotations);
    converge::copy_metadata(&mut service, Default::default(), annotations);
    Some(service)
}

/// `stem` is the name that its own is made from, and `given` is the Service to build it on, or null.
fn serve_service(stem: &str, cluster: &Cached<Cluster>, own: &ClusterService, given: Value) -> NewObject {
    let mut spec = if given["spec"].is_object() { given["spec"].clone() } else { json!({}) };
    let head_type = cluster.state.spec().map(|spec| spec.head_group_spec.service_type).unwrap_or_default();
    if spec["type"].as_str().is_none_or(str::is_empty) && !head_type.is_empty() {
        spec["type"] = head_type.into();
    }
    spec["selector"] = selector(cluster);

    let given_ports = Vec::<ServicePort>::deserialize(&spec["ports"]).unwrap_or_default();
    let mut ports = serve_ports(own.spec.as_ref().and_then(|spec| spec.view().ok()?.ports).unwrap_or_default());
    for port in &mut ports {
        if let Some(replacement) = given_ports.iter().find(|given| given.name == port.name) {
            port.clone_from(replacement);
        }
    }
    spec["ports"] = json!(if ports.is_empty() { given_ports } else { ports });

    let metadata = EmbeddedMeta::deserialize(&given["metadata"]).unwrap_or_default();
    let name = if metadata.name.is_empty() { names::serve_service(stem) } else { metadata.name };
    let labels = origin::serve_service_labels(KIND, stem);
    let mut service = NewObject::new(Service::SOURCE, name, labels, json!({"spec": spec}));
    service.finalizers = metadata.finalizers;
    converge::copy_metadata(&mut service, metadata.labels, metadata.annotations);
    service
}

fn selector(cluster: &Cached<Cluster>) -> Value {
    json!({keys::CLUSTER: cluster.meta.name, keys::SERVE: "true"})
}

fn create_or_update(wanted: NewObject, snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) {
    let name = wanted.name.clone();
    let Some(live) = snapshot.named::<Service>(&name) else {
        // The cache may show the loss of a Service before it shows the deletion of its owner.
        draft.plan.push(Step::confirm_owner());
        return draft.plan.push(Step::new(CREATE_SERVICE, [Action::Create(wanted)]).scoped(name));
    };
    let is_same_role = live.is_for_serve() == wanted.labels.contains_key(keys::SERVE);
    if !live.meta.is_controlled_by(snapshot.meta) || !is_same_role {
        draft.traffic_wait = Some(format!("Service {name} belongs to something else; delete it, or use another name"));
        return;
    }
    let mut ignored = Vec::new();
    let typed = |spec: &Value| ServiceSpec::deserialize(spec).unwrap_or_default();
    let mut spec = changes(&typed(&live.spec), &typed(&wanted.fields["spec"]), &name, &mut ignored);
    if ignored.is_empty() {
        // Most of them go with a type.
        spec.extend(optional_changes(&live.spec, &wanted.fields["spec"]));
    }
    draft.plan.notices.extend(ignored.into_iter().map(|cause| Event::warning("SettingIgnored", cause.message)));
    if let Some(patch) = converge::patch(&live.labels, &live.annotations, &wanted, spec) {
        draft.plan.push(Step::new(UPDATE_SERVICE, [Action::merge(live, patch)]).scoped(name));
    }
}

fn optional_changes(live: &Value, wanted: &Value) -> Map<String, Value> {
    let mut changes = Map::new();
    for field in OPTIONAL_FIELDS {
        let value = &wanted[field];
        // The API server leaves out an empty list, and defaults an empty text.
        let is_as_wanted = live[field] == *value || live[field].is_null() && *value == json!([]);
        if !value.is_null() && *value != "" && !is_as_wanted {
            changes.insert(field.into(), value.clone());
        }
    }
    changes
}
