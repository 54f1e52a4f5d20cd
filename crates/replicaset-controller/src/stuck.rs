//! Deleted clusters whose pods never go, as on a dead node.

use ray_api::pod::Cause;
use ray_api::replica_set::TERMINATION_STUCK;
use reconcile_kit::{Reasons, Step, conditions, summarise};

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

/// Behind a watch that has fallen silent, every terminating pod looks stuck in the end. So the pods are read from the
/// API server before their cluster stops counting, which is whenever the condition is about to change.
pub(crate) fn confirm(snapshot: &Snapshot<'_>) -> Step {
    let (set, stuck) = (snapshot.set, &snapshot.owned.stuck);
    let stored = conditions::holding(&set.status.conditions, TERMINATION_STUCK).map(Cause::from);
    let unconfirmed = if cause(stuck) == stored { &[] } else { stuck.as_slice() };
    let reads = unconfirmed.iter().map(|cluster| Pod::confirm(&cluster.name, &set.meta, snapshot.cache));
    Step::new(Reasons::new("", "FailedToRead"), reads).scoped("stuck").required()
}
