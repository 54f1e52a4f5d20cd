//! What a rollout does in this reconcile: go on, stop at a canary, halt, or roll back.

mod canary;
mod capacity;
mod failure;
mod mode;
pub(crate) mod undo;

use jiff::Timestamp;
use ray_api::conditions::Cause;
use ray_api::fleet::FleetStatus;
use ray_api::rollout::RolloutStatus;
use reconcile_kit::{Cached, Plan};

pub(crate) use self::capacity::{CapacityDecision, ROOM_MADE};
use crate::model::ReplicaSet;
use crate::sizing::{ReplicaCounts, Revision, RolloutMode, Sizing};
use crate::state::FleetState;

/// All that one reconcile decides about a rollout.
pub(crate) struct RolloutPlan<'a> {
    /// Each revision with its next size, oldest first.
    pub(crate) revisions: Vec<Revision<'a>>,
    /// Whether the ReplicaSets are left alone, because of an invalid template or a pending undo.
    pub(crate) skip_updates: bool,
    /// Whether the new revision has only now been found to have failed. The sizes do not yet reflect that.
    pub(crate) is_failure_unstored: bool,
    pub(crate) replica_annotations: ReplicaAnnotations,
    pub(crate) capacity: CapacityDecision,
    /// For `status.rollout`.
    pub(crate) record: RolloutStatus,
    /// For the `AwaitingPromotion` condition.
    pub(crate) awaiting_promotion: Option<Cause>,
    /// For the `RolloutFailed` condition.
    pub(crate) failure: Option<Cause>,
}

/// Which of the annotations `desired-replicas` and `max-replicas` to update on a ReplicaSet whose size stays.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ReplicaAnnotations {
    Keep,
    /// A change of `replicas` is still being shared out. Meanwhile the ReplicaSet must replace lost clusters within the
    /// new maximum.
    MaxReplicasOnly,
    /// The change of `replicas` has been dealt with.
    DesiredAndMax,
}

pub(crate) fn plan_rollout<'a>(
    state: &FleetState<'a>,
    now: Timestamp,
    plan: &mut Plan<FleetStatus>,
) -> RolloutPlan<'a> {
    let last_good = failure::last_good(state);
    // The stable revision is the last good one, provided that it is an old one. A canary and a rollback both need it.
    let stable = last_good.filter(|good| !state.is_new(good));
    let is_blocked = state.is_rollout_blocked();

    let mut sizing = sizing(state, last_good);
    let replicas_changed = sizing.replicas_changed();
    let mode = mode::choose(state, stable.is_some(), replicas_changed);
    if state.new.is_none() && mode != RolloutMode::ScaleOnly {
        sizing.revisions.push(Revision { is_new: true, ..Revision::default() });
    }
    sizing.plan(mode, is_blocked);
    let replica_annotations = replica_annotations(&sizing, mode);
    let capacity = capacity::decide(state, &mut sizing, mode, now, plan);

    let mut failure = None;
    let mut is_failure_unstored = false;
    if mode.new_revision_has_failed() {
        failure = failure::current(state).cloned();
    } else if stable.is_some() && !is_blocked && state.fleet.status.rollout.failure.is_none() {
        let cause = capacity.failure.clone().or_else(|| failure::detect(state, now, plan));
        failure = cause.and_then(|cause| failure::record(state, &cause));
        is_failure_unstored = failure.is_some();
    }

    // With an invalid template or a pending undo, a running fleet is touched only to follow `replicas`.
    let has_clusters = state.replica_sets.iter().any(|set| set.desired > 0);
    let skip_updates = is_blocked && !state.spec.paused && !replicas_changed && has_clusters;
    let is_canary = matches!(mode, RolloutMode::Canary { .. }) && !is_failure_unstored;
    RolloutPlan {
        skip_updates,
        is_failure_unstored,
        replica_annotations,
        capacity,
        awaiting_promotion: if is_canary { canary::awaiting_promotion(state, &sizing.revisions) } else { None },
        failure: failure.as_ref().zip(stable).map(|(failure, stable)| failure::describe(state, failure, stable)),
        record: RolloutStatus {
            last_good: last_good.map(|good| good.meta.name.to_string()).unwrap_or_default(),
            failure,
        },
        revisions: sizing.revisions,
    }
}

fn sizing<'a>(state: &FleetState<'a>, last_good: Option<&Cached<ReplicaSet>>) -> Sizing<'a> {
    let revision = |set: &'a Cached<ReplicaSet>| Revision {
        replica_set: Some(set),
        counts: ReplicaCounts::of(set),
        is_new: state.is_new(set),
        is_last_good: last_good.is_some_and(|good| good.meta.uid == set.meta.uid),
        ..Revision::default()
    };
    Sizing {
        replicas: state.spec.replicas(),
        bounds: state.bounds,
        revisions: state.replica_sets.iter().map(revision).collect(),
        last_total: state.fleet.status.replicas,
    }
}

fn replica_annotations(sizing: &Sizing<'_>, mode: RolloutMode) -> ReplicaAnnotations {
    if mode == RolloutMode::ScaleOnly {
        ReplicaAnnotations::DesiredAndMax
    } else if !sizing.replicas_changed() {
        ReplicaAnnotations::Keep
    } else if sizing.revisions.iter().all(|revision| revision.next == revision.target) {
        ReplicaAnnotations::DesiredAndMax
    } else {
        ReplicaAnnotations::MaxReplicasOnly
    }
}
