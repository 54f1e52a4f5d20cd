//! Facts that are read from a condition's message, because the status has no field for them. That is so under
//! AIBrix's CRDs, which drop our fields, and in a status that an earlier release wrote.

use ray_api::fleet::{FleetStatus, PROGRESSING};
use ray_api::replica_set::{CLUSTERS_TERMINATING, ReplicaSetStatus, terminating_in};
use reconcile_kit::conditions::holding;

/// A ReplicaSet's `status.terminatingReplicas`, also if it was dropped. It may have been just before our CRD was
/// applied.
pub(crate) fn terminating_clusters(status: &ReplicaSetStatus) -> i32 {
    let condition = holding(&status.conditions, CLUSTERS_TERMINATING);
    condition.map_or(0, |condition| terminating_in(&condition.message)).max(status.terminating_replicas)
}

/// In place of a fleet's `status.progressingReplicaSet`. The message has the ReplicaSet's name in quotes.
pub(crate) fn progressing_message_names(status: &FleetStatus, replica_set: &str) -> bool {
    let quoted = format!("{replica_set:?}");
    status.conditions.iter().any(|condition| condition.kind == PROGRESSING && condition.message.contains(&quoted))
}
