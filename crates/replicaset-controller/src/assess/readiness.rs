//! Whether a cluster is ready, going by its pods alone.

use ray_api::conditions::Cause;
use ray_api::kueue::MULTIKUEUE_UNSUPPORTED;
use ray_api::ready::{Member, Readiness};

use crate::model::ClusterState;

pub(super) fn of_pods(cluster: &ClusterState) -> Readiness {
    if cluster.object.is_remote {
        let message = "MultiKueue runs its pods on another Kubernetes cluster, which fleets do not support; use a queue \
                       without MultiKueue, and leave spec.managedBy out of the template";
        return Err(Cause::new(MULTIKUEUE_UNSUPPORTED, message));
    }
    // What its operator reports, such as a quota's refusal, explains more than a pod that is missing.
    of_pods_alone(cluster).map_err(|cause| cluster.object.operator_error.as_deref().cloned().unwrap_or(cause))
}

fn of_pods_alone(cluster: &ClusterState) -> Readiness {
    let object = &cluster.object;
    if object.suspended {
        return Err(match object.gave_way_to {
            Some(_) => Cause::new("GaveWay", "it is suspended until the older clusters are scheduled"),
            None => Cause::new("Suspended", "it is suspended"),
        });
    }
    let needs = cluster.needs().map_err(|problem| Cause::new("InvalidRayClusterSpec", problem))?;
    let pods = cluster.pods.iter().map(|pod| Member {
        name: &pod.meta.name,
        role: &pod.role,
        state: &pod.state,
        terminating: pod.meta.is_terminating(),
    });
    let since = needs.cluster(&pods.collect::<Vec<_>>())?;
    // It may have been suspended and resumed. These may then be its former pods, whose deletion our watch has missed.
    if !cluster.has_been_ready() && object.meta.generation > 1 && object.provisioned == Some(false) {
        return Err(Cause::new("Starting", "its operator has not yet seen all its pods ready"));
    }
    Ok(since)
}
