//! What a rollout does in this reconcile: go on, stop at a canary, halt, or roll back.

mod canary;
mod capacity;
mod failure;
mod mode;
mod outgoing;
pub(crate) mod undo;

use jiff::Timestamp;
use ray_api::conditions::Cause;
use ray_api::fleet::{FleetStatus, Restored};
use ray_api::rollout::{RolloutFailure, RolloutStatus};
use reconcile_kit::{Cached, Object, Plan};

pub(crate) use self::capacity::{CapacityDecision, ROOM_MADE};
pub(crate) use self::outgoing::BLOCKED_REASONS;
use crate::model::ReplicaSet;
use crate::replica_set_writer::changed_kueue_labels;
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
    /// For `status.restored`.
    pub(crate) restored: Option<Restored>,
    /// For the `AwaitingPromotion` condition.
    pub(crate) awaiting_promotion: Option<Cause>,
    /// For the `ClustersOutgoing` condition.
    pub(crate) outgoing: Option<Cause>,
    /// For the `RolloutFailed` condition.
    pub(crate) failure: Option<Cause>,
}

impl RolloutPlan<'_> {
    /// Whether a rollback or an in-place replacement may yet need this ReplicaSet, though it is empty.
    pub(crate) fn needs(&self, set: &Object<ReplicaSet>) -> bool {
        let name = &*set.meta.name;
        self.record.last_good == name
            || self.record.failure.as_ref().is_some_and(|failure| failure.replica_set == name)
            || self.restored.as_ref().is_some_and(|restored| restored.replica_set == name)
            || self.capacity.made_room_for(set).is_some()
    }
}

/// Which of the annotations `desired-replicas` and `max-replicas` to update on a ReplicaSet whose size stays.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ReplicaAnnotations {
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
    let mut sizing = sizing(state, last_good);
    let mode = mode::choose(state, last_good.map(|good| &**good), sizing.replicas_changed());
    if state.new.is_none() && mode != RolloutMode::ScaleOnly && !state.is_rollout_blocked() {
        sizing.revisions.push(Revision { is_new: true, ..Revision::default() });
    }
    sizing.set_targets(mode);
    let outgoing = outgoing::set_limits(state, &mut sizing, now, plan);
    sizing.set_next_sizes(mode);
    let replica_annotations = replica_annotations(&sizing, mode);
    let mut capacity = capacity::decide(state, &mut sizing, mode, now, plan);
    // The one cluster that goes before its replacement is available may take the fleet below its minimum.
    let one_goes_early = capacity.is_replacing() || sizing.revisions.iter().any(Revision::lets_one_go_early);
    let min_available = state.min_available() - i32::from(one_goes_early);
    sizing.call_off_drains(min_available, mode.new_revision_has_failed());
    capacity.end_if_called_off(&sizing.revisions);

    // The stable revision is the last good one, provided that it is an old one. A rollback needs it.
    let stable = last_good.filter(|good| !state.is_new(good));
    let Failed { failure, restored } = failed(state, mode, stable.is_some(), &capacity, now, plan);
    let is_failure_unstored = failure.is_some() && state.fleet.status.rollout.failure.is_none();
    let restored_set = state.old().find(|old| restored.as_ref().is_some_and(|it| it.replica_set == *old.meta.name));
    let fallback = restored_set.or(stable);

    let is_canary = matches!(mode, RolloutMode::Canary { .. }) && !is_failure_unstored;
    RolloutPlan {
        skip_updates: has_nothing_urgent(state, &sizing),
        is_failure_unstored,
        replica_annotations,
        capacity,
        outgoing,
        awaiting_promotion: if is_canary { canary::awaiting_promotion(state, &sizing.revisions) } else { None },
        failure: failure.as_ref().zip(fallback).map(|(failure, fallback)| failure::describe(state, failure, fallback)),
        record: RolloutStatus {
            last_good: last_good.map(|good| good.meta.name.to_string()).unwrap_or_default(),
            failure,
        },
        restored,
        revisions: sizing.revisions,
    }
}

/// What to store of a revision that has been given up, now or earlier.
#[derive(Default)]
struct Failed {
    failure: Option<RolloutFailure>,
    restored: Option<Restored>,
}

fn failed(
    state: &FleetState<'_>,
    mode: RolloutMode,
    has_stable_revision: bool,
    capacity: &CapacityDecision,
    now: Timestamp,
    plan: &mut Plan<FleetStatus>,
) -> Failed {
    if mode.new_revision_has_failed() {
        // What a scale-down has taken is not restored again.
        let within_replicas =
            |it: &Restored| Restored { replicas: it.replicas.min(state.spec.replicas()), ..it.clone() };
        return Failed {
            failure: failure::current(state).cloned(),
            restored: failure::restored(state).map(within_replicas),
        };
    }
    // A stored failure that is no longer current is cleared before another is looked for.
    if state.is_rollout_blocked() || state.fleet.status.rollout.failure.is_some() {
        let failure = if has_stable_revision { failure::uncorrected(state).cloned() } else { None };
        return Failed { failure, restored: None };
    }
    if let Some(no_room) = &capacity.failure {
        let restored = if has_stable_revision { None } else { Some(no_room.victim.clone()) };
        return Failed { failure: failure::record(state, &no_room.cause), restored };
    }
    let cause = if has_stable_revision { failure::detect(state, now, plan) } else { None };
    Failed { failure: cause.and_then(|cause| failure::record(state, &cause)), restored: None }
}

/// With an invalid template or a pending undo, a running fleet is touched only to keep it at its size.
fn has_nothing_urgent(state: &FleetState<'_>, sizing: &Sizing<'_>) -> bool {
    let is_at_its_size = |revision: &Revision<'_>| {
        let counts = revision.counts;
        let is_unchanged = revision.next == counts.desired && revision.next_limits == counts.limits;
        is_unchanged && (counts.desired == 0 || counts.max_annotation == Some(state.max_total()))
    };
    // Someone may be setting `disruption.timeoutSeconds`, or removing the field, to free a node.
    let mut sets = state.replica_sets.iter().filter(|set| set.desired > 0 && set.spec.repair.is_some());
    if sets.any(|set| set.spec.disruption != state.spec.disruption) {
        return false;
    }
    if state.replica_sets.iter().any(|set| !changed_kueue_labels(state.fleet, set).is_empty()) {
        return false;
    }
    let is_at_rest = !sizing.replicas_changed() && sizing.revisions.iter().all(is_at_its_size);
    state.is_rollout_blocked() && !state.spec.paused && is_at_rest
}

fn sizing<'a>(state: &FleetState<'a>, last_good: Option<&Cached<ReplicaSet>>) -> Sizing<'a> {
    let revision = |set: &'a Cached<ReplicaSet>| Revision {
        replica_set: Some(set),
        counts: ReplicaCounts::of(set),
        is_new: state.is_new(set),
        is_last_good: last_good.is_some_and(|good| good.meta.uid == set.meta.uid),
        has_timed_out: state.is_new(set) && state.fleet.has_timed_out(&set.meta.name),
        is_restored: failure::restored(state).is_some_and(|restored| restored.replica_set == *set.meta.name),
        ..Revision::default()
    };
    Sizing {
        replicas: state.spec.replicas(),
        bounds: state.bounds,
        revisions: state.replica_sets.iter().map(revision).collect(),
        last_total: state.fleet.status.replicas,
        is_rollout_blocked: state.is_rollout_blocked(),
    }
}

fn replica_annotations(sizing: &Sizing<'_>, mode: RolloutMode) -> ReplicaAnnotations {
    let is_shared_out = mode == RolloutMode::ScaleOnly
        || !sizing.replicas_changed()
        || sizing.revisions.iter().all(|revision| revision.next == revision.target);
    if is_shared_out { ReplicaAnnotations::DesiredAndMax } else { ReplicaAnnotations::MaxReplicasOnly }
}
