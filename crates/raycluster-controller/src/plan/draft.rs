//! What the parts of a plan have decided so far.

use ray_api::cluster::ClusterStatus;
use ray_api::conditions::Cause;
use reconcile_kit::{Context, Plan};

/// A plan in the making, with what its parts have found for the status.
pub(super) struct Draft<'a> {
    pub(super) plan: Plan<ClusterStatus>,
    pub(super) context: &'a mut Context,
    /// What the cluster is waiting for, if its pods do not show it.
    pub(super) wait: Option<Cause>,
    /// Parts of the spec that have no effect.
    pub(super) ignored: Vec<Cause>,
    /// Pods that are kept only because they predate a takeover.
    pub(super) spared: Vec<String>,
}
