//! The head, headless and serve Services.

use k8s_openapi::api::core::v1::ServicePort;
use ray_api::conditions::Cause;
use ray_api::template::EmbeddedMeta;
use ray_api::{StringMap, keys, names};
use ray_kit::service::{HEADLESS, SELECTED, ServiceSpec, changes, serve_ports};
use ray_kit::{SERVE_PORT, converge, origin};
use reconcile_kit::conditions::after;
use reconcile_kit::{Action, NewObject, Projection, Reasons, Source, Step};
use serde::Deserialize;
use serde_json::{Value, json};

use super::draft::Draft;
use super::snapshot::{Snapshot, is_orphan};
use crate::observed::{Converged, HeadService, PeerService, ServeService};
use crate::pod::{Blueprint, DASHBOARD_PORT, METRICS_PORT, map};

const DEFAULT_PORTS: [(&str, i32); 4] =
    [("client", 10001), ("dashboard", DASHBOARD_PORT), ("gcs-server", 6379), ("serve", SERVE_PORT)];

/// Gives whether the head has its name in DNS, or is about to. Pods that were made without it could join
/// another cluster's head.
pub(super) fn converge(blueprint: &Blueprint<'_>, snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) -> bool {
    let (cluster, name) = (&blueprint.cluster, &*snapshot.meta.name);
    if cluster.workers.iter().any(|group| group.spec.size.hosts > 1) {
        let selector = map([(keys::CLUSTER, name), (keys::NODE_TYPE, keys::WORKER)]);
        let spec = json!({"clusterIP": HEADLESS, "publishNotReadyAddresses": true, "selector": selector});
        let labels = map([(keys::HEADLESS_SERVICE, name)]);
        // Older versions of KubeRay gave it another name, which running workers know.
        let own =
            snapshot.cache.controlled::<PeerService>(snapshot.meta).pop().map(|service| service.meta.name.to_string());
        keep::<1>(
            service(PeerService::SOURCE, own.unwrap_or_else(|| names::headless_service(name)), labels, spec),
            snapshot,
            draft,
        );
    }
    if cluster.annotations.get(keys::ENABLE_SERVE_SERVICE).is_some_and(|value| value == "true") {
        match serve(blueprint) {
            Some(service) => drop(keep::<2>(service, snapshot, draft)),
            None => draft.ignored.push(Cause::new(
                "NoServePort",
                format!("{} needs a port named serve on the head's Ray container; add one", keys::ENABLE_SERVE_SERVICE),
            )),
        }
    }
    let (actual, asked) = (blueprint.head_service_name(), blueprint.head_service_name_in_spec());
    if actual != asked {
        let message =
            format!("workers know the head Service as {actual}; to get {asked}, delete it and then the workers");
        draft.ignored.push(Cause::new("ServiceNameImmutable", message));
    }
    keep::<0>(head(blueprint, snapshot), snapshot, draft)
}

fn service(source: Source, name: String, labels: StringMap, spec: Value) -> NewObject {
    NewObject::new(source, name, labels, json!({"spec": spec}))
}

fn head(blueprint: &Blueprint<'_>, snapshot: &Snapshot<'_>) -> NewObject {
    let group = &blueprint.cluster.spec.head_group_spec;
    let own = group.head_service.as_ref().and_then(|service| service.to_value().ok()).unwrap_or_default();
    let mut spec = if own["spec"].is_object() { own["spec"].clone() } else { json!({}) };
    if spec["type"].as_str().is_none_or(str::is_empty) && !group.service_type.is_empty() {
        spec["type"] = group.service_type.as_str().into();
    }
    if own.is_null() && matches!(&*group.service_type, "" | "ClusterIP") && !snapshot.settings.head_cluster_ip {
        // Workers must find a head that is not ready yet.
        (spec["clusterIP"], spec["publishNotReadyAddresses"]) = (HEADLESS.into(), true.into());
    }
    if spec["publishNotReadyAddresses"].is_null() && blueprint.cluster.head_may_wait_for_workers() {
        // The head would wait for its workers, and they for an address.
        spec["publishNotReadyAddresses"] = true.into();
    }
    spec["ports"] = json!(head_ports(blueprint));

    let mut labels = blueprint.identified_labels(keys::HEAD);
    labels.insert(keys::NODE_TYPE.into(), keys::HEAD.into());
    let of_new_head = blueprint.pod_labels(&blueprint.cluster.head);
    // An edit of the template does not reach the running head, which must stay selected.
    let running = snapshot.head().and_then(|pod| pod.head.as_ref());
    let mut selector = labels.clone();
    for (position, key) in SELECTED.into_iter().enumerate() {
        match running.map_or(of_new_head.get(key).map(String::as_str), |head| head.selected[position].as_deref()) {
            Some(value) => selector.insert(key.into(), value.into()),
            None => selector.remove(key),
        };
    }
    labels.extend(of_new_head.into_iter().filter(|(key, _)| key == keys::APP_NAME));
    spec["selector"] = json!(selector);

    let mut metadata = EmbeddedMeta::deserialize(&own["metadata"]).unwrap_or_default();
    metadata.annotations.extend(blueprint.cluster.spec.head_service_annotations.clone());
    let mut service = service(HeadService::SOURCE, blueprint.head_service_name(), labels, spec);
    service.finalizers = metadata.finalizers;
    converge::copy_metadata(&mut service, metadata.labels, metadata.annotations);
    service
}

/// The user's own, and then those of the Ray container that repeat neither a name nor a number.
pub(super) fn head_ports(blueprint: &Blueprint<'_>) -> Vec<ServicePort> {
    let own = blueprint.cluster.spec.head_group_spec.head_service.as_ref().and_then(|service| service.view().ok());
    let mut ports = own.and_then(|service| service.spec?.ports).unwrap_or_default();
    let first_generated = ports.len();
    let declared = blueprint.cluster.head.ray.ports.iter().map(|port| match &*port.name {
        "" => (format!("{}-port", port.container_port), port.container_port),
        name => (name.into(), port.container_port),
    });
    let defaults = if blueprint.cluster.head.ray.ports.is_empty() { DEFAULT_PORTS.to_vec() } else { Vec::new() };
    let implied = defaults.into_iter().chain([("metrics", METRICS_PORT)]).map(|(name, port)| (name.to_owned(), port));
    for (name, port) in declared.chain(implied) {
        let repeats = |other: &ServicePort| {
            other.name.as_ref() == Some(&name)
                || other.port == port && other.protocol.as_ref().is_none_or(|p| matches!(&**p, "" | "TCP"))
        };
        if !ports.iter().any(repeats) {
            ports.push(ServicePort { name: Some(name), port, app_protocol: Some("tcp".into()), ..Default::default() });
        }
    }
    ports[first_generated..].sort_by(|a, b| a.name.cmp(&b.name));
    ports
}

fn serve(blueprint: &Blueprint<'_>) -> Option<NewObject> {
    let (name, kind) = (&*blueprint.meta.name, &blueprint.cluster.spec.head_group_spec.service_type);
    let ports = serve_ports(head_ports(blueprint));
    let mut spec = json!({"selector": map([(keys::CLUSTER, name)]), "ports": ports});
    if !kind.is_empty() {
        spec["type"] = kind.as_str().into();
    }
    let labels = origin::serve_service_labels("RayCluster", name);
    (!ports.is_empty()).then(|| service(ServeService::SOURCE, names::serve_service(name), labels, spec))
}

/// Creates or updates a Service. Gives false while another owner's has its name.
fn keep<const WATCH: u8>(wanted: NewObject, snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) -> bool
where
    Converged<ServiceSpec, WATCH>: Projection,
{
    let (name, is_head) = (wanted.name.clone(), wanted.source == HeadService::SOURCE);
    let Some(live) = snapshot.named::<Converged<ServiceSpec, WATCH>>(&name) else {
        let step = Step::new(Reasons::new("CreatedService", "FailedToCreateService"), [Action::Create(wanted)]);
        draft.plan.push(Step { required: is_head, ..step.scoped(name) });
        return true;
    };
    if is_orphan(&live.meta) && live.meta.label.as_ref() == Some(&snapshot.meta.name) {
        return draft.plan.adopt([(&**live).into()]);
    }
    if !live.meta.is_controlled_by(snapshot.meta) {
        let message = format!("Service {name} belongs to something else; delete it, or use another name");
        draft.wait = Some(Cause::new(ray_api::cluster::NAME_TAKEN, message));
        draft.plan.wake_at(after(snapshot.now, 5));
        return false;
    }
    let spec = changes(
        &live.spec.unpack(),
        &ServiceSpec::deserialize(&wanted.fields["spec"]).unwrap_or_default(),
        &name,
        &mut draft.ignored,
    );
    if !live.meta.is_terminating()
        && let Some(patch) = live.patch(&wanted, spec)
    {
        let reasons = Reasons::new("UpdatedService", "FailedToUpdateService");
        draft.plan.push(Step::new(reasons, [Action::merge(live, patch)]).scoped(name));
    }
    true
}
