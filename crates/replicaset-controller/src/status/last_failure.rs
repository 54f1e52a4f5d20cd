//! `status.lastFailure`, which keeps a termination message after a rollback or a repair has deleted its pod.

use ray_api::pod::Role;
use ray_api::replica_set::ContainerFailure;
use reconcile_kit::conditions::after;

use crate::assess::Assessment;
use crate::snapshot::Snapshot;

/// For this long a message is not given up for an exit without one, even in another cluster.
const KEEP_SECONDS: i64 = 3600;

pub(super) fn of(snapshot: &Snapshot<'_>) -> Option<ContainerFailure> {
    let stored = snapshot.set.status.last_failure.clone();
    let found = snapshot.active.iter().filter(|assessed| !assessed.is_ready()).filter_map(in_cluster);
    let Some(latest) = found.max_by_key(|failure| failure.exit.finished_at.clone()) else { return stored };
    let Some(stored) = stored else { return Some(latest) };
    // Once one container has failed, the others stop for want of it, and have nothing to say.
    let is_recent = stored.exit.finished_at.as_ref().is_some_and(|time| snapshot.now < after(time.0, KEEP_SECONDS));
    let may_have_same_cause = latest.cluster == stored.cluster || is_recent;
    let says_less = may_have_same_cause && latest.exit.message.is_empty() && !stored.exit.message.is_empty();
    if says_less || latest.exit.finished_at < stored.exit.finished_at { Some(stored) } else { Some(latest) }
}

/// The exit that says most: one with a message, and then the head's, where the model server runs.
fn in_cluster(assessed: &Assessment) -> Option<ContainerFailure> {
    let pods = assessed.cluster.live_pods().filter(|pod| !pod.state.disrupted);
    let exits = pods.filter_map(|pod| Some((pod, pod.state.exit.as_deref()?)));
    let (pod, exit) = exits.max_by_key(|(pod, exit)| (!exit.message.is_empty(), pod.role == Role::Head))?;
    Some(ContainerFailure {
        cluster: assessed.name().into(),
        pod: pod.meta.name.to_string(),
        node: pod.state.node.to_string(),
        exit: exit.clone(),
    })
}
