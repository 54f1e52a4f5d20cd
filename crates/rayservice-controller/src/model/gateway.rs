//! The two kinds of Gateway API.

use ray_api::names;
use reconcile_kit::{Kind, Projection, RawObject, Source};
use serde_json::Value;

const API_VERSION: &str = "gateway.networking.k8s.io/v1";

/// A Gateway.
#[derive(Debug)]
pub(crate) struct Gateway {
    pub(crate) class: String,
    /// Why it does not carry traffic as its spec says.
    pub(crate) wait: Option<String>,
}

impl Projection for Gateway {
    const SOURCE: Source = Kind { api_version: API_VERSION, name: "Gateway", plural: "gateways" }.all();

    fn project(raw: RawObject) -> Self {
        let class = raw.spec::<Value>().unwrap_or_default()["gatewayClassName"].as_str().unwrap_or_default().into();
        Self { class, wait: first_unmet("Gateway", &raw, &raw.status::<Value>(), ["Accepted", "Programmed"]) }
    }
}

/// An HTTPRoute.
#[derive(Debug)]
pub(crate) struct Route {
    pub(crate) rules: Value,
    /// Why its Gateway does not follow it.
    pub(crate) wait: Option<String>,
}

impl Projection for Route {
    const SOURCE: Source = Kind { api_version: API_VERSION, name: "HTTPRoute", plural: "httproutes" }.all();

    fn project(raw: RawObject) -> Self {
        let (spec, status) = (raw.spec::<Value>().unwrap_or_default(), raw.status::<Value>());
        let is_own = |parent: &&Value| parent["parentRef"]["name"] == spec["parentRefs"][0]["name"];
        let parent = items(&status["parents"]).iter().find(is_own).unwrap_or(&Value::Null);
        Self {
            wait: first_unmet("HTTPRoute", &raw, parent, ["Accepted", "ResolvedRefs"]),
            rules: spec["rules"].clone(),
        }
    }
}

impl Route {
    pub(crate) fn backends(&self) -> &[Value] {
        items(&self.rules[0]["backendRefs"])
    }

    /// The percentage of the traffic that a cluster has, or None if the route does not name it.
    pub(crate) fn weight(&self, cluster: &str) -> Option<i32> {
        let backend = self.backends().iter().find(|backend| backend["name"] == names::serve_service(cluster))?;
        backend["weight"].as_i64()?.clamp(0, 100).try_into().ok()
    }
}

/// Describes the first of these conditions that is not True for the object's present spec.
fn first_unmet(kind: &str, object: &RawObject, status: &Value, types: [&str; 2]) -> Option<String> {
    let (name, generation) = (&object.metadata.name, object.metadata.generation);
    for type_ in types {
        let condition = items(&status["conditions"]).iter().find(|condition| condition["type"] == type_);
        let is_current =
            |condition: &&Value| condition["observedGeneration"].as_i64().is_none_or(|it| it >= generation);
        match condition.filter(is_current) {
            Some(condition) if condition["status"] == "True" => {}
            Some(condition) => {
                let message = condition["message"].as_str().unwrap_or_default();
                return Some(format!("{kind} {name} is not {type_}: {message}"));
            }
            None => return Some(format!("{kind} {name} waits for the controller of its gateway class")),
        }
    }
    None
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
