//! Repairs a cluster that Kueue has admitted by deleting all its pods, which its operator then makes again.
//!
//! Deleting the cluster itself would free its quota, and the replacement would queue behind whatever waits for that.
//! The mark for replacement stores `restartUpTo`, the creation time of the newest pod, so that no crash of this controller
//! can lead it to delete the new pods too.

use jiff::Timestamp;
use ray_api::repair::Health;
use reconcile_kit::{Action, conditions};

use crate::assess::Assessment;

/// A cluster that has not come up since its last restart is replaced. Only a new one can avoid the suspected nodes.
pub(super) fn is_worth_trying(assessed: &Assessment) -> bool {
    let (cluster, record) = (&assessed.cluster, assessed.health_record());
    let last_one_failed = record.last_restart.is_some() && record.ready.is_none();
    cluster.is_managed_by_kueue() && cluster.object.gets_a_new_head && !last_one_failed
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
