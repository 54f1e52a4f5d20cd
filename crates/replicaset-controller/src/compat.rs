//! Facts that are read from a condition's message, because the status has no field for them. That is so under
//! AIBrix's CRD, which drops our fields, and in a status that an earlier release wrote.

use ray_api::conditions::Cause;
use ray_api::replica_set::{ReplicaSetStatus, TERMINATION_STUCK};
use reconcile_kit::conditions::holding;

/// In place of `status.repair.stuckClusters`: whether the stored condition names the same clusters as `cause`.
pub(crate) fn stuck_condition_is(status: &ReplicaSetStatus, cause: Option<Cause>) -> bool {
    holding(&status.conditions, TERMINATION_STUCK).map(Cause::from) == cause
}
