//! What the two operators make of a RayService. Pods and dashboards are simulated.

use e2e::kind::{ENDPOINT_SLICE, GATEWAY, HTTP_ROUTE, RAY_SERVICE};
use e2e::prelude::*;

use crate::flatten::{self, Fields};
use crate::side::Side;
use crate::{Comparison, clusters};

const ACTIVE: &str = "/status/activeServiceStatus";

/// Ours and theirs. None stands for a refusal.
pub fn outcomes(comparison: &Comparison, service: &Value) -> [Option<Fields>; 2] {
    let mut sides = [0, 1].map(|index| Side::new(comparison, index));
    sides[0].s.run_for_services(Side::adjustment(comparison));
    sides[1].run_theirs(comparison);
    for side in &sides {
        clusters::admit_pods(&side.s, &service["spec"]["rayClusterConfig"]);
        side.s.apply(&side.ray.serving(service));
    }
    sides.each_ref().map(|side| outcome(side, service.name()))
}

/// Every field of what the operator has made and of the config that it has sent, once the service is ready.
fn outcome(Side { s, ray, .. }: &Side, name: &str) -> Option<Fields> {
    let is_refused = |service: &Value| service.condition("Ready")["reason"] == "ValidationFailed";
    let active = |service: &Value| service.text(&format!("{ACTIVE}/rayClusterName")).to_owned();
    let service = s.until(RAY_SERVICE, name, "have an active cluster", |it| is_refused(it) || !active(it).is_empty());
    if is_refused(&service) {
        return None;
    }
    let cluster = s.until(CLUSTER, &active(&service), "be ready", |it| it["status"]["state"] == "ready");
    let endpoints = publish_endpoints(s, &service);
    let is_incremental = service.text("/spec/upgradeStrategy/type").ends_with("IncrementalUpgrade");
    s.until(RAY_SERVICE, name, "be ready", |service| {
        let has_weight = service.pointer(&format!("{ACTIVE}/trafficRoutedPercent")).is_some();
        service.is("Ready") && service.count("numServeEndpoints") == endpoints && has_weight == is_incremental
    });
    let placeholders = [
        (service.uid().to_owned(), "RAYSERVICE-UID"),
        (cluster.uid().into(), "CLUSTER-UID"),
        (cluster.name().into(), "CLUSTER"),
        (s.namespace().into(), "NAMESPACE"),
        (ray.port().to_string(), "8265"),
        (ray.serve_port().to_string(), "8000"),
    ];
    let mut fields = Fields::new();
    for kind in clusters::KINDS.into_iter().chain([RAY_SERVICE, GATEWAY, HTTP_ROUTE]) {
        fields.extend(s.list(kind).into_iter().flat_map(|object| flatten::fields(kind, object, &placeholders)));
    }
    flatten::walk("ServeConfig".into(), ray.serve_configs(cluster.name()).last().unwrap(), &mut fields);
    Some(fields)
}

/// KubeRay counts the entries of EndpointSlices, which may not have the loopback addresses of simulated pods. So this
/// lists the selected pods under an address for documentation, which nothing calls. Gives their number.
fn publish_endpoints(s: &Scenario, service: &Value) -> i64 {
    let has_own_label = |pod: &Value| pod.label("ray.io/serve") == Some("true");
    let is_head_excluded = service["spec"]["excludeHeadPodFromServeSvc"] == true;
    let pods = s.until_all(POD, "be labelled", |pods| is_head_excluded || pods.iter().all(has_own_label));
    let endpoint = |pod: &Value| {
        let target = json!({"kind": "Pod", "name": pod.name(), "uid": pod.uid()});
        json!({"addresses": ["192.0.2.1"], "conditions": {"ready": true}, "targetRef": target})
    };
    let endpoints: Vec<_> = pods.iter().filter(|pod| has_own_label(pod)).map(endpoint).collect();
    let services =
        s.until_all(SERVICE, "have one for Serve", |all| all.iter().any(|it| it.label("ray.io/serve").is_some()));
    let serve = services.iter().find(|it| it.label("ray.io/serve").is_some()).unwrap();
    let metadata = json!({"labels": {"kubernetes.io/service-name": serve.name()}});
    let fields = json!({"metadata": metadata, "addressType": "IPv4", "endpoints": endpoints});
    s.apply(&manifest::object(ENDPOINT_SLICE, "serve", fields));
    endpoints.len() as i64
}
