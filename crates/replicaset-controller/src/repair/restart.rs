//! Repairs a cluster in a queue of Kueue by deleting all its pods, which its operator then makes again.
//!
//! Deleting the cluster itself would free its quota, and the replacement would queue behind whatever waits for that.
//! The mark for replacement stores `restartUpTo`, the creation time of the newest pod, so that no crash of this controller
//! can lead it to delete the new pods too.

use jiff::Timestamp;
use ray_api::repair::{Health, RepairStatus, SuspectNode};
use reconcile_kit::{Action, conditions};

use super::suspects;
use crate::assess::Assessment;

/// Otherwise the cluster is replaced. `repairs` must already count this failure against its nodes.
pub(super) fn should_restart_pods(assessed: &Assessment, repairs: &RepairStatus) -> bool {
    let (cluster, record) = (&assessed.cluster, assessed.health_record());
    let gets_new_pods = cluster.object.gets_a_new_head && !cluster.object.is_invalid;
    // Only a new cluster can avoid the suspected nodes.
    let last_restart_failed = record.last_restart.is_some() && record.ready.is_none();
    let is_repeat_suspect = |node: &&str| repairs.suspect_nodes.get(*node).is_some_and(SuspectNode::recurs);
    let has_a_bad_node = suspects::nodes_of(assessed).iter().any(is_repeat_suspect);
    cluster.is_managed_by_kueue() && gets_new_pods && !last_restart_failed && !has_a_bad_node
}

pub(super) fn mark(record: &mut Health, assessed: &Assessment, now: Timestamp) {
    let newest_pod = assessed.cluster.pods.iter().map(|pod| pod.meta.created).max();
    record.restart_up_to = Some(conditions::time(newest_pod.unwrap_or(assessed.cluster.object.meta.created)));
    record.last_restart = Some(conditions::time(now));
}

pub(super) fn delete_old_pods(assessed: &Assessment) -> impl Iterator<Item = Action> {
    let old = assessed.cluster.pods_to_restart().filter(|pod| !pod.meta.is_terminating());
    old.map(|pod| Action::Delete((&**pod).into()))
}
