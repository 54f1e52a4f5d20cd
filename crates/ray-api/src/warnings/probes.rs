//! Probes on the head that keep its workers out, and a model server that has none.

use super::Warning;
use crate::keys;
use crate::pod::Container;
use crate::validate::CheckedCluster;

/// The reason of a warning that holds only under KubeRay's operator: raycluster-controller mends the Service.
pub const UNREADY_HEAD_NOT_PUBLISHED_BY_KUBERAY: &str = "UnreadyHeadNotPublishedByKubeRay";

pub(super) fn unready_head_not_published(cluster: &CheckedCluster<'_>) -> Option<Warning> {
    let head = &cluster.spec.head_group_spec;
    let is_default_service = head.head_service.is_none() && matches!(head.service_type.as_str(), "" | "ClusterIP");
    if is_default_service || !cluster.head_may_wait_for_workers() {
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
        || head.containers().any(Container::mentions_model_server);
    if !serves_a_model || head.containers().flat_map(Container::gating_probes).next().is_some() {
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
