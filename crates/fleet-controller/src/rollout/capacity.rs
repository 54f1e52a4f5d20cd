//! A rollout whose next cluster has no room: reporting that, and under `ReplaceInPlace` deleting an old cluster first.
//!
//! A ReplicaSet reports its clusters whose pods cannot be scheduled, that a quota refuses or that Kueue has
//! queued, as *unplaced*.
//!
//! The *incoming* ReplicaSet is the one that should grow: the new one, or the last good one after a failure. The
//! *victim* is the ReplicaSet that loses a cluster for it. An in-place replacement goes through these stages:
//!
//! 1. The incoming ReplicaSet has had a cluster with no room for `capacityWaitSeconds`, it reports that the cluster
//!    would fit in the place of one of the victim's, and no [`Blocker`] applies. The victim is shrunk by one, and gets
//!    the annotation [`MadeRoomFor`] in the same write, so that no crash can lead to a second deletion.
//! 2. While that annotation holds, the freed capacity is reserved for one incoming cluster. It stops holding when the
//!    incoming ReplicaSet has one more cluster available.
//! 3. If there is still no room some time after the victim's pods have gone, the revision fails with `NoCapacity`. The
//!    next reconcile is then in the mode `Halted` or `RollingBack`, which raises the last good revision's target again
//!    (`sizing/targets.rs`), so that its ReplicaSet creates a fresh cluster. After an undo there is no good old
//!    revision, and the mode `Restoring` raises the victim's instead. A revision that has failed is not restored.

use std::fmt;

use jiff::Timestamp;
use ray_api::annotations::MadeRoomFor;
use ray_api::conditions::Cause;
use ray_api::fleet::{FleetStatus, Restored};
use ray_api::rollout::{Room, Unplaced, UnplacedReason, WAITING_FOR_CAPACITY, WhenNoCapacity};
use reconcile_kit::conditions::after;
use reconcile_kit::{Cached, Object, Plan, Uid};

use crate::compat;
use crate::model::ReplicaSet;
use crate::sizing::{Revision, RolloutMode, Sizing};
use crate::state::FleetState;

const MAKING_ROOM: &str = "MakingRoom";
pub(crate) const ROOM_MADE: &str = "RoomMade";
/// The scheduler, and a controller that a quota has refused, both back off before they try again.
const MIN_SECONDS_TO_FIT: i32 = 30;

#[derive(Default)]
pub(crate) struct CapacityDecision {
    replacement: Option<InPlaceReplacement>,
    /// For the `WaitingForCapacity` condition.
    pub(crate) waiting: Option<Cause>,
    pub(super) failure: Option<NoRoom>,
}

/// The incoming cluster does not fit in the deleted one's place.
pub(super) struct NoRoom {
    pub(super) cause: Cause,
    /// The victim, with the size that it had before.
    pub(super) victim: Restored,
}

struct InPlaceReplacement {
    victim: Uid,
    annotation: MadeRoomFor,
}

impl CapacityDecision {
    pub(crate) fn is_replacing(&self) -> bool {
        self.replacement.is_some()
    }

    /// An old revision that grows takes the room back, as when a drain is called off or the fleet is scaled up.
    pub(super) fn end_if_called_off(&mut self, revisions: &[Revision<'_>]) {
        let Some(replacement) = &self.replacement else { return };
        let mut others = revisions.iter().filter(|revision| !revision.is_named(&replacement.annotation.replica_set));
        if others.any(|revision| revision.next > revision.counts.desired) {
            *self = Self::default();
        }
    }

    /// The annotation that this ReplicaSet should have.
    pub(crate) fn made_room_for(&self, set: &Object<ReplicaSet>) -> Option<&MadeRoomFor> {
        let replacement = self.replacement.as_ref()?;
        if replacement.victim == set.meta.uid { Some(&replacement.annotation) } else { None }
    }
}

/// Why no old cluster is deleted for an incoming one that has no room.
enum Blocker {
    FitsNoNode,
    CauseUnknown,
    NodeOnItsWay,
    Canary,
    MayBeDeadlocked,
    NoOldCluster,
    PolicyIsWait,
    /// With the incoming ReplicaSet's explanation.
    MayNotFit(String),
    RolloutBlocked,
    BelowMinAvailable,
    OthersStillChanging,
}

/// What the user can do about it.
impl fmt::Display for Blocker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = match self {
            Self::FitsNoNode => "more room would not help; fix the template or the nodes",
            Self::CauseUnknown => "it is not known that more room would help",
            Self::Canary => "add capacity, or promote the rollout: no old cluster is deleted for a canary",
            Self::MayBeDeadlocked => {
                "add capacity, or lower replicas; if the clusters each hold part of what one needs, set spec.rollout"
            }
            Self::NoOldCluster => "add capacity, or lower replicas",
            Self::PolicyIsWait => {
                "add capacity, or set spec.rollout.whenNoCapacity to ReplaceInPlace to delete one old cluster first"
            }
            Self::NodeOnItsWay => "no old cluster is deleted while a node autoscaler is bringing up a node",
            Self::MayNotFit(why) => &format!("add capacity: deleting an old cluster is not known to help, as {why}"),
            Self::RolloutBlocked => "no old cluster is deleted while the fleet is paused or its template is invalid",
            Self::BelowMinAvailable => "add capacity: no old cluster is deleted while the fleet is below its minimum",
            Self::OthersStillChanging => {
                "an old cluster is deleted if there is still no room once the others have started or gone"
            }
        };
        f.write_str(text)
    }
}

/// Reports a lack of room, and starts or continues an in-place replacement. During one it lowers the `next` sizes.
pub(super) fn decide(
    state: &FleetState<'_>,
    sizing: &mut Sizing<'_>,
    mode: RolloutMode,
    now: Timestamp,
    plan: &mut Plan<FleetStatus>,
) -> CapacityDecision {
    // The new revision has had its try, and the room goes back to the victim.
    if matches!(mode, RolloutMode::Restoring { .. }) {
        return CapacityDecision::default();
    }
    // The freed room is reserved until a cluster is available, which may be never. That must not hold up a scale-up.
    let size = state.replica_sets.iter().map(|set| set.desired).fold(0, i32::saturating_add);
    if state.is_rollout_blocked() && size < state.min_available() - 1 {
        return CapacityDecision::default();
    }
    let is_incoming =
        |revision: &&Revision<'_>| if mode.new_revision_has_failed() { revision.is_last_good } else { revision.is_new };
    let Some(&Revision { replica_set: Some(incoming), target, .. }) = sizing.revisions.iter().find(is_incoming) else {
        return CapacityDecision::default();
    };
    let decision = match replacement_in_progress(state, incoming, target) {
        Some((victim, annotation)) => await_in_place_replacement(state, incoming, victim, annotation, now, plan),
        None => start_in_place_replacement(state, sizing, mode, incoming, now, plan),
    };
    if let Some(replacement) = &decision.replacement {
        reserve_freed_capacity(sizing, &replacement.annotation);
    }
    decision
}

/// The victim and its annotation, if the cluster for which it made room is still wanted and not yet available.
fn replacement_in_progress<'a>(
    state: &FleetState<'a>,
    incoming: &Object<ReplicaSet>,
    incoming_target: i32,
) -> Option<(&'a Cached<ReplicaSet>, MadeRoomFor)> {
    state.replica_sets.iter().find_map(|set| {
        let annotation = set.made_room_for()?;
        let is_awaited = incoming.status.available_replicas <= annotation.available_before
            && annotation.available_before < incoming_target;
        if *annotation.replica_set == *incoming.meta.name && is_awaited { Some((set, annotation)) } else { None }
    })
}

fn start_in_place_replacement(
    state: &FleetState<'_>,
    sizing: &mut Sizing<'_>,
    mode: RolloutMode,
    incoming: &Object<ReplicaSet>,
    now: Timestamp,
    plan: &mut Plan<FleetStatus>,
) -> CapacityDecision {
    let Some(unplaced) = Unplaced::reported_in(&incoming.status) else { return CapacityDecision::default() };
    // What lacks room is the replacement of an outgoing cluster, which `outgoing.rs` deals with.
    if incoming.replacement_limits().max_surge > 0 && incoming.unavailable() <= 0 {
        return CapacityDecision::default();
    }
    let wait_end = after(unplaced.since, state.spec.rollout.unwrap_or_default().capacity_wait_seconds.into());
    if now < wait_end {
        plan.wake_at(wait_end);
        return CapacityDecision::default();
    }
    let victim = match choose_victim(state, &sizing.revisions, mode, incoming, unplaced.reason) {
        Ok(victim) => victim,
        Err(blocker) => {
            let waiting = Cause::new(unplaced.cause.reason, format!("{blocker}; {}", unplaced.cause.message));
            return CapacityDecision { waiting: Some(waiting), ..CapacityDecision::default() };
        }
    };
    for revision in sizing.revisions.iter_mut().filter(|revision| revision.is_named(&victim.meta.name)) {
        revision.next = victim.desired - 1;
    }
    let annotation = MadeRoomFor {
        replica_set: incoming.meta.name.to_string(),
        available_before: incoming.status.available_replicas,
    };
    let replacement = InPlaceReplacement { victim: victim.meta.uid.clone(), annotation };
    CapacityDecision { replacement: Some(replacement), waiting: Some(making_room(victim)), failure: None }
}

/// The ReplicaSet to shrink. Of those above their target that would make room, it is the oldest with an unavailable
/// cluster, or else the oldest. replicaset-controller then picks the cluster, as in any scale-down.
fn choose_victim<'a>(
    state: &FleetState<'_>,
    revisions: &[Revision<'a>],
    mode: RolloutMode,
    incoming: &ReplicaSet,
    reason: UnplacedReason,
) -> Result<&'a Cached<ReplicaSet>, Blocker> {
    match reason {
        UnplacedReason::Unschedulable => return Err(Blocker::FitsNoNode),
        UnplacedReason::AwaitingNode => return Err(Blocker::NodeOnItsWay),
        _ if reason.more_room_would_help() || reason.is_in_queue() || !incoming.status.rollout.room.is_empty() => {}
        _ => return Err(Blocker::CauseUnknown),
    }
    if matches!(mode, RolloutMode::Canary { .. }) {
        return Err(Blocker::Canary);
    }
    let above_target = revisions.iter().filter(|revision| revision.counts.desired > revision.target);
    let mut candidates: Vec<_> = above_target.filter_map(|revision| revision.replica_set).collect();
    candidates.sort_by_key(|set| (makes_room(set, incoming).is_err(), set.unavailable() <= 0));
    let Some(&victim) = candidates.first() else {
        // Only a fleet that has `spec.rollout` breaks such a deadlock by itself.
        let may_be_deadlocked =
            state.spec.rollout.is_none() && incoming.status.unplaced_replicas > 1 && !reason.is_in_queue();
        return Err(if may_be_deadlocked { Blocker::MayBeDeadlocked } else { Blocker::NoOldCluster });
    };
    makes_room(victim, incoming)?;
    if state.spec.rollout.unwrap_or_default().when_no_capacity == WhenNoCapacity::Wait {
        return Err(Blocker::PolicyIsWait);
    }
    if state.is_rollout_blocked() {
        return Err(Blocker::RolloutBlocked);
    }
    let available = state.replica_sets.iter().map(|set| set.status.available_replicas).fold(0, i32::saturating_add);
    if available < state.min_available() && victim.unavailable() <= 0 {
        return Err(Blocker::BelowMinAvailable);
    }
    let another_is_loading = incoming.status.unplaced_replicas < incoming.unavailable();
    if another_is_loading || !revisions.iter().all(is_at_rest) {
        return Err(Blocker::OthersStillChanging);
    }
    Ok(victim)
}

fn makes_room(victim: &Object<ReplicaSet>, incoming: &ReplicaSet) -> Result<(), Blocker> {
    if compat::lacks_report(incoming) {
        let why = "the new pods ask more of their nodes than the old ones";
        return if compat::fits_in_place_of(incoming, victim) { Ok(()) } else { Err(Blocker::MayNotFit(why.into())) };
    }
    let room = incoming.status.rollout.room.iter().find(|room| room.replica_set == *victim.meta.name);
    let Some(room) = room else { return Err(Blocker::OthersStillChanging) };
    if !room.is_enough {
        return Err(Blocker::MayNotFit(room.message.clone()));
    }
    let is_current = room.state == Room::state_of(victim.meta.generation, &victim.status);
    if is_current { Ok(()) } else { Err(Blocker::OthersStillChanging) }
}

fn is_at_rest(revision: &Revision<'_>) -> bool {
    let Some(set) = revision.replica_set else { return true };
    let keeps_its_size = revision.next == set.desired && !revision.blocked_by_surge && !revision.lets_one_go_early();
    set.is_observed && set.terminating == 0 && keeps_its_size
}

fn await_in_place_replacement(
    state: &FleetState<'_>,
    incoming: &Object<ReplicaSet>,
    victim: &Object<ReplicaSet>,
    annotation: MadeRoomFor,
    now: Timestamp,
    plan: &mut Plan<FleetStatus>,
) -> CapacityDecision {
    let replacement = Some(InPlaceReplacement { victim: victim.meta.uid.clone(), annotation });
    let Some(unplaced) = Unplaced::reported_in(&incoming.status) else {
        // The incoming cluster has its nodes, and is loading.
        return CapacityDecision { replacement, waiting: None, failure: None };
    };
    let pods_are_going = [victim, incoming].iter().any(|set| !set.is_observed || set.terminating > 0);
    if pods_are_going {
        return CapacityDecision { replacement, waiting: Some(making_room(victim)), failure: None };
    }

    // An old cluster that was restored would wait in the same queue, and further back.
    if unplaced.reason == UnplacedReason::AwaitingNode || unplaced.reason.is_in_queue() {
        return CapacityDecision { replacement, waiting: Some(unplaced.cause), failure: None };
    }

    // The condition's own time records since when the room has been free.
    let room_made_at = match state.fleet.stored_condition(WAITING_FOR_CAPACITY) {
        Some(stored) if stored.reason == ROOM_MADE => stored.last_update_time.as_ref().map_or(now, |time| time.0),
        _ => now,
    };
    let seconds = state.spec.rollout.unwrap_or_default().capacity_wait_seconds.max(MIN_SECONDS_TO_FIT);
    let deadline = after(room_made_at, seconds.into());
    let message = format!(
        "a cluster of {} was deleted, and there is still no room; {}",
        victim.meta.name, unplaced.cause.message
    );
    let mut failure = None;
    if now < deadline {
        plan.wake_at(deadline);
    } else {
        let victim = Restored { replica_set: victim.meta.name.to_string(), replicas: victim.desired.saturating_add(1) };
        failure = Some(NoRoom { cause: Cause::new("NoCapacity", &message), victim });
    }
    CapacityDecision { replacement, waiting: Some(Cause::new(ROOM_MADE, message)), failure }
}

/// Keeps the freed capacity for one incoming cluster. A second one, or an old one, could take part of it, and then
/// neither would fit.
fn reserve_freed_capacity(sizing: &mut Sizing<'_>, made_room_for: &MadeRoomFor) {
    let replicas_changed = sizing.replicas_changed();
    for revision in sizing.revisions.iter_mut().filter(|revision| !revision.blocked_by_surge) {
        if revision.is_named(&made_room_for.replica_set) {
            revision.next = revision.next.min(made_room_for.available_before.saturating_add(1));
        } else if revision.replica_set.is_some() && !replicas_changed {
            revision.next = revision.next.min(revision.counts.desired);
        }
    }
}

fn making_room(victim: &Object<ReplicaSet>) -> Cause {
    Cause::new(MAKING_ROOM, format!("a cluster of {} is being deleted, to make room for a new one", victim.meta.name))
}
