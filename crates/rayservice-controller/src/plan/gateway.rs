//! The Gateway and the HTTPRoute that split the traffic of an incremental upgrade.

use ray_api::{StringMap, names};
use reconcile_kit::{Action, Cached, NewObject, Projection, Reasons, Step};
use serde_json::{Value, json};

use super::draft::Draft;
use super::head_label::serve_port;
use super::services;
use super::snapshot::Snapshot;
use crate::model::{Cluster, Gateway, Route};

const LISTENER_PORT: i32 = 80;

/// A cluster, and its percentage of the traffic.
pub(super) struct Backend<'a> {
    pub(super) cluster: &'a Cached<Cluster>,
    pub(super) weight: i32,
}

pub(super) fn converge_gateway(snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) {
    let Some(options) = snapshot.incremental_options() else { return };
    if !is_installed(snapshot) {
        let problem = "spec.upgradeStrategy: needs Gateway API, which is not installed or cannot be watched; install \
                       its CRDs and a gateway, or use NewCluster";
        draft.traffic_wait = Some(problem.into());
        return;
    }
    let (name, class) = (names::gateway(&snapshot.meta.name), &options.gateway_class_name);
    match snapshot.named::<Gateway>(&name) {
        None => {
            let listener = json!({"name": "http", "protocol": "HTTP", "port": LISTENER_PORT});
            let spec = json!({"gatewayClassName": class, "listeners": [listener]});
            let create = Action::Create(NewObject::new(Gateway::SOURCE, name, StringMap::new(), json!({"spec": spec})));
            draft.plan.push(Step::confirm_owner());
            draft.plan.push(Step::new(Reasons::new("CreatedGateway", "FailedToCreateGateway"), [create]));
        }
        Some(live) if live.meta.is_controlled_by(snapshot.meta) && live.class != *class => {
            let patch = Action::merge(live, json!({"spec": {"gatewayClassName": class}}));
            draft.plan.push(Step::new(Reasons::new("UpdatedGateway", "FailedToUpdateGateway"), [patch]));
        }
        Some(live) => draft.traffic_wait = live.wait.clone().or_else(|| snapshot.route?.wait.clone()),
    }
}

fn is_installed(snapshot: &Snapshot<'_>) -> bool {
    let (cache, namespace) = (snapshot.cache, &snapshot.meta.namespace);
    cache.is_watching::<Gateway>(namespace) && cache.is_watching::<Route>(namespace)
}

/// Whether the gateway carries the traffic as the route says.
pub(super) fn is_ready(snapshot: &Snapshot<'_>) -> bool {
    let gateway = snapshot.named::<Gateway>(&names::gateway(&snapshot.meta.name));
    gateway.is_some_and(|gateway| gateway.wait.is_none()) && snapshot.route.is_some_and(|route| route.wait.is_none())
}

/// A route that exists is kept in step under any strategy, as clients may still use it.
pub(super) fn converge_route(backends: &[Backend<'_>], snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) {
    if snapshot.route.is_none() && (snapshot.incremental_options().is_none() || !is_installed(snapshot)) {
        return;
    }
    let mut references = Vec::new();
    for Backend { cluster, weight } in backends {
        if services::ensure_backend(cluster, snapshot, draft) {
            let (name, namespace) = (names::serve_service(&cluster.meta.name), &snapshot.meta.namespace);
            references
                .push(json!({"name": name, "namespace": namespace, "port": serve_port(cluster), "weight": weight}));
        } else if *weight > 0 {
            return;
        }
    }
    match snapshot.route {
        None => create_route(&references, snapshot, draft),
        Some(live) => update_route(live, references, draft),
    }
}

fn create_route(references: &[Value], snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) {
    let name = names::http_route(&snapshot.meta.name);
    if snapshot.named::<Route>(&name).is_some() {
        draft.traffic_wait = Some(format!("HTTPRoute {name} belongs to something else; delete it"));
        return;
    }
    let parent = json!({"name": names::gateway(&snapshot.meta.name), "namespace": snapshot.meta.namespace});
    let rule = json!({"matches": [{"path": {"type": "PathPrefix", "value": "/"}}], "backendRefs": references});
    let fields = json!({"spec": {"parentRefs": [parent], "rules": [rule]}});
    let create = Action::Create(NewObject::new(Route::SOURCE, name, StringMap::new(), fields));
    draft.plan.push(Step::new(Reasons::new("CreatedHTTPRoute", "FailedToCreateHTTPRoute"), [create]));
}

/// Only the backends are ours. The user may have added a time-out or a filter.
fn update_route(live: &Cached<Route>, references: Vec<Value>, draft: &mut Draft<'_>) {
    let is_same = |(live, wanted): (&Value, &Value)| ["name", "port", "weight"].iter().all(|it| live[it] == wanted[it]);
    if live.backends().len() == references.len() && live.backends().iter().zip(&references).all(is_same) {
        return;
    }
    let mut rules = live.rules.as_array().cloned().unwrap_or_default();
    if rules.is_empty() {
        rules.push(json!({}));
    }
    rules[0]["backendRefs"] = references.into();
    let patch = Action::merge(live, json!({"spec": {"rules": rules}}));
    draft.plan.push(Step::new(Reasons::new("UpdatedHTTPRoute", "FailedToUpdateHTTPRoute"), [patch]));
}
