//! Mistakes in how a RayService's requests reach its pods.

use super::Warning;
use crate::service::is_serve_port;
use crate::validate::{CheckedCluster, CheckedService};

pub(super) fn no_pod_takes_requests(service: &CheckedService<'_>) -> Option<Warning> {
    let can_have_workers = service.cluster.worker_group_specs.iter().any(|group| group.size().max_pods() > 0);
    if can_have_workers || !service.spec.exclude_head_pod_from_serve_svc {
        return None;
    }
    Some(Warning {
        reason: "NoPodTakesRequests",
        field: "spec.excludeHeadPodFromServeSvc".into(),
        problem: "leaves no pod to take requests, as the cluster has no workers; remove it, or add some".into(),
    })
}

/// The ports of `serveService` only replace the head's Serve ports, if it has any.
pub(super) fn dropped_ports(service: &CheckedService<'_>, cluster: &CheckedCluster<'_>) -> Vec<Warning> {
    let mut names: Vec<_> = cluster.head.ray.ports.iter().map(|port| port.name.as_str()).collect();
    if names.is_empty() {
        names.push("serve");
    }
    names.retain(|name| is_serve_port(name));
    let given = service.spec.serve_service.as_ref().and_then(|service| service.view().ok()?.spec?.ports);
    let mut warnings = Vec::new();
    for (index, port) in given.unwrap_or_default().into_iter().enumerate() {
        if !names.is_empty() && !names.contains(&port.name.unwrap_or_default().as_str()) {
            warnings.push(Warning {
                reason: "ServePortDropped",
                field: format!("spec.serveService.spec.ports[{index}]"),
                problem: format!(
                    "is left out, as it replaces no Serve port of the head; name it {}",
                    names.join(" or ")
                ),
            });
        }
    }
    warnings
}
