//! Keeps the spec of a Service in step.

use k8s_openapi::api::core::v1::ServicePort;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use ray_api::conditions::Cause;
use ray_api::service::is_serve_port;
use ray_api::{StringMap, keys};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::converge;

/// The `clusterIP` of a headless Service.
pub const HEADLESS: &str = "None";
/// The labels in the head Service's selector that a template can override.
pub const SELECTED: [&str; 3] = [keys::APP_NAME, keys::CREATED_BY, keys::IDENTIFIER];

/// The part of a Service's spec that is kept in step, and its address.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ServiceSpec {
    #[serde(rename = "type")]
    kind: String,
    /// Its address.
    #[serde(rename = "clusterIP")]
    pub cluster_ip: String,
    /// Its ports.
    pub ports: Box<[ServicePort]>,
    #[serde(rename = "publishNotReadyAddresses")]
    publishes_unready: Option<bool>,
    selector: StringMap,
}

/// Those of a head Service's ports that belong to Ray Serve, for another Service.
pub fn serve_ports(of_head: impl IntoIterator<Item = ServicePort>) -> Vec<ServicePort> {
    let ports = of_head.into_iter().filter(|port| port.name.as_deref().is_some_and(is_serve_port));
    // A node port can belong to one Service only.
    ports.map(|port| ServicePort { node_port: None, app_protocol: None, ..port }).collect()
}

/// The merge patch for the spec of the Service called `name`. The address and the node ports stay, as clients may depend
/// on them. What cannot be done is added to `ignored`.
pub fn changes(live: &ServiceSpec, wanted: &ServiceSpec, name: &str, ignored: &mut Vec<Cause>) -> Map<String, Value> {
    let mut spec = Map::new();
    let mut kind = &live.kind;
    if !wanted.kind.is_empty() && wanted.kind != live.kind {
        if live.cluster_ip == HEADLESS {
            let message =
                format!("headless Service {name} cannot become a {}; delete it to get a new one", wanted.kind);
            ignored.push(Cause::new("ServiceTypeImmutable", message));
        } else {
            kind = &wanted.kind;
            spec.insert("type".into(), json!(kind));
        }
    }
    if wanted.kind.is_empty() && live.kind != "ClusterIP" {
        let message =
            format!("Service {name} stays a {}, as the spec names no type; set serviceType to change it", live.kind);
        ignored.push(Cause::new("ServiceStillExposed", message));
    }
    let stored = |port: &ServicePort| {
        let former = live.ports.iter().find(|former| former.name == port.name).and_then(|former| former.node_port);
        let target = port
            .target_port
            .clone()
            .filter(|target| ![IntOrString::Int(0), IntOrString::String(String::new())].contains(target));
        ServicePort {
            name: port.name.clone().filter(|name| !name.is_empty()),
            protocol: port.protocol.clone().filter(|protocol| !protocol.is_empty()).or(Some("TCP".into())),
            target_port: target.or(Some(IntOrString::Int(port.port))),
            node_port: if kind == "ClusterIP" { None } else { port.node_port.filter(|port| *port != 0).or(former) },
            ..port.clone()
        }
    };
    let ports: Vec<_> = wanted.ports.iter().map(stored).collect();
    if ports.len() != live.ports.len() || ports.iter().any(|port| !live.ports.contains(port)) {
        spec.insert("ports".into(), json!(ports));
    }
    // The API server leaves out a false.
    if let Some(publishes) = wanted.publishes_unready
        && publishes != live.publishes_unready.unwrap_or(false)
    {
        spec.insert("publishNotReadyAddresses".into(), publishes.into());
    }
    let selector = converge::difference(&live.selector, &wanted.selector, SELECTED.into_iter());
    if !selector.is_empty() {
        spec.insert("selector".into(), selector.into());
    }
    spec
}
