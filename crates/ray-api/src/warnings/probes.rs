//! Probes on the head that keep its workers out, and a model server that has none.

use serde_json::Value;

use super::Warning;
use crate::keys;
use crate::pod::{Container, NODE_HEALTH_PATH, RAYLET_HEALTH_PATH};
use crate::validate::CheckedCluster;

/// The reason of a warning that holds only under KubeRay's operator: raycluster-controller mends the Service.
pub const UNREADY_HEAD_NOT_PUBLISHED_BY_KUBERAY: &str = "UnreadyHeadNotPublishedByKubeRay";

const SERVER_NAMES: [&str; 2] = ["vllm", "sglang"];
/// A probe that has one of these checks Ray itself, and passes with no worker.
const RAY_CHECKS: [&str; 4] = [NODE_HEALTH_PATH, RAYLET_HEALTH_PATH, "api/gcs_healthz", "ray health-check"];
/// The default ports of Ray's GCS, dashboard and dashboard agent.
const RAY_PORTS: [i64; 3] = [6379, 8265, 52365];

/// Whether the head may stay unready until its workers have joined, as it does when a probe waits for a model that
/// spans them. The workers must then be able to reach an unready head.
pub fn head_may_wait_for_workers(cluster: &CheckedCluster<'_>) -> bool {
    let mut probes = cluster.head.containers().flat_map(readiness_probes);
    !cluster.workers.is_empty() && probes.any(|probe| !checks_only_ray(probe))
}

pub(super) fn unready_head_not_published(cluster: &CheckedCluster<'_>) -> Option<Warning> {
    let head = &cluster.spec.head_group_spec;
    let is_default_service = head.head_service.is_none() && matches!(head.service_type.as_str(), "" | "ClusterIP");
    if is_default_service || !head_may_wait_for_workers(cluster) {
        return None;
    }
    let service = head.head_service.as_ref().and_then(|service| service.to_value().ok()).unwrap_or_default();
    let deadlock = "if the head's probe waits for a model that needs the workers, they never join";
    let (reason, problem) = match service["spec"]["publishNotReadyAddresses"].as_bool() {
        Some(true) => return None,
        Some(false) => (
            "UnreadyHeadNotPublished",
            format!("is false, so workers cannot reach an unready head: {deadlock}; set it to true"),
        ),
        None => (
            UNREADY_HEAD_NOT_PUBLISHED_BY_KUBERAY,
            format!(
                "is not set. rayfleet's raycluster-controller sets it for you, but under KubeRay workers cannot reach \
                 an unready head: {deadlock}; set it to true"
            ),
        ),
    };
    Some(Warning { reason, field: "spec.headGroupSpec.headService.spec.publishNotReadyAddresses".into(), problem })
}

/// The injected probes pass once Ray is up, which can be half an hour before the model is.
pub(super) fn no_serving_probe(cluster: &CheckedCluster<'_>, fleet_names_a_model: bool) -> Option<Warning> {
    let head = &cluster.head;
    let serves_a_model = fleet_names_a_model
        || head.rest.metadata.labels.contains_key(keys::MODEL_NAME)
        || head.containers().any(mentions_a_server);
    if !serves_a_model || head.containers().flat_map(readiness_probes).next().is_some() {
        return None;
    }
    Some(Warning {
        reason: "NoServingProbe",
        field: "spec.headGroupSpec.template".into(),
        problem: "serves a model and has no probe of its own, so a cluster counts as available before the model has \
                  loaded; set spec.serving.metricsPort, or add a startupProbe and a readinessProbe"
            .into(),
    })
}

/// The probes that keep a container unready until they pass.
fn readiness_probes(container: &Container) -> impl Iterator<Item = &Value> {
    container.startup_probe.iter().chain(&container.readiness_probe)
}

fn checks_only_ray(probe: &Value) -> bool {
    let is_ray_port = |handler: &str| probe[handler]["port"].as_i64().is_some_and(|port| RAY_PORTS.contains(&port));
    let text = probe.to_string();
    is_ray_port("tcpSocket") || is_ray_port("httpGet") || RAY_CHECKS.iter().any(|check| text.contains(check))
}

fn mentions_a_server(container: &Container) -> bool {
    let mut words = container.command.iter().chain(&container.args).chain([&container.image]);
    words.any(|word| SERVER_NAMES.iter().any(|server| word.contains(server)))
}
