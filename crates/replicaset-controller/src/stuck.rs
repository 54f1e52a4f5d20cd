//! Deleted clusters whose pods never go, as on a dead node.

use ray_api::conditions::Cause;
use ray_api::replica_set::ReplicaSetStatus;
use reconcile_kit::{Cache, Failure, Object, Reasons, Step, summarise};

use crate::compat;
use crate::model::{Pod, ReplicaSet, StuckCluster};

const SCOPE: &str = "stuck";

/// For the `TerminationStuck` condition.
pub(crate) fn cause(stuck: &[StuckCluster]) -> Option<Cause> {
    let pod = &stuck.first()?.last_pod;
    let names = summarise(stuck.iter().map(|cluster| &*cluster.name));
    let message = format!(
        "the pods of {names} are long past their deletion deadline; look at pod {} and its node {}",
        pod.meta.name, pod.state.node
    );
    Some(Cause::new("PodsPastDeadline", message))
}

/// Behind a watch that has fallen silent, every terminating pod looks stuck in the end. So a cluster's pods are read
/// from the API server before it is first recorded as stuck.
pub(crate) fn confirm(set: &Object<ReplicaSet>, stuck: &[StuckCluster], cache: &Cache) -> Step {
    let reads = unconfirmed(&set.status, stuck).map(|cluster| Pod::confirm(&cluster.name, &set.meta, cache));
    Step::new(Reasons::new("", "FailedToRead"), reads).scoped(SCOPE).required()
}

/// The clusters that look stuck, and that the status does not record as such.
pub(crate) fn unconfirmed<'a>(
    status: &'a ReplicaSetStatus,
    stuck: &'a [StuckCluster],
) -> impl Iterator<Item = &'a StuckCluster> {
    let recorded = &status.repair.stuck_clusters;
    let all_are_recorded = recorded.is_empty() && compat::stuck_condition_is(status, cause(stuck));
    stuck.iter().filter(move |cluster| !all_are_recorded && !recorded.iter().any(|name| **name == *cluster.name))
}

/// Whether that read has failed. Nothing that the reconcile has concluded may then be stored.
pub(crate) fn is_failed_confirmation(failure: &Failure) -> bool {
    failure.scope == SCOPE
}
