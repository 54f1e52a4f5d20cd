//! Deleted clusters whose pods never go, as on a dead node.

use ray_api::conditions::Cause;
use reconcile_kit::{Reasons, Step, summarise};

use crate::compat;
use crate::model::{Pod, StuckCluster};
use crate::snapshot::Snapshot;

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
pub(crate) fn confirm(snapshot: &Snapshot<'_>) -> Step {
    let (set, stuck) = (snapshot.set, &snapshot.owned.stuck);
    let all_are_recorded =
        set.status.repair.stuck_clusters.is_empty() && compat::stuck_condition_is(&set.status, cause(stuck));
    let is_recorded = |name: &str| all_are_recorded || set.status.repair.stuck_clusters.iter().any(|it| it == name);
    let unconfirmed = stuck.iter().filter(|cluster| !is_recorded(&cluster.name));
    let reads = unconfirmed.map(|cluster| Pod::confirm(&cluster.name, &set.meta, snapshot.cache));
    Step::new(Reasons::new("", "FailedToRead"), reads).scoped("stuck").required()
}
