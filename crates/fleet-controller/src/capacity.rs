//! A rollout that has no room: saying so, and retiring one old cluster to make some.
//!
//! The old ReplicaSet is marked in the same write that shrinks it, so no crash can lead to a second retirement.

use std::collections::BTreeSet;

use jiff::Timestamp;
use ray_api::pod::Cause;
use ray_api::rollout::{
    CLUSTERS_UNPLACED, INSUFFICIENT_RESOURCES, QUOTA_EXCEEDED, UNSCHEDULABLE, WAITING_FOR_CAPACITY, WhenNoCapacity,
};
use ray_api::{identity, keys};
use reconcile_kit::conditions::{after, holding};
use reconcile_kit::{Held, Plan};
use serde_json::Value;

use crate::conditions::stored;
use crate::observed::{Set, is_observed, size};
use crate::revisions::Revisions;

const MAKING_ROOM: &str = "MakingRoom";
pub(crate) const ROOM_MADE: &str = "RoomMade";
/// The scheduler, and a controller that a quota has refused, both back off before they try again.
const LEAST_SECONDS_TO_FIT: i32 = 30;
/// The fields of a pod, beside resources, that can keep it off every node.
const PLACEMENT: [&str; 8] = [
    "nodeSelector",
    "nodeName",
    "affinity",
    "tolerations",
    "topologySpreadConstraints",
    "schedulerName",
    "schedulingGates",
    "runtimeClassName",
];

/// The step of a rollout that is about to be taken.
pub(crate) struct Move<'a> {
    /// The position of the ReplicaSet that is to grow.
    pub(crate) incoming: usize,
    pub(crate) goals: &'a [i32],
    pub(crate) sizes: &'a mut [Option<i32>],
    pub(crate) is_canary: bool,
    pub(crate) frozen: bool,
    pub(crate) is_scaling: bool,
}

#[derive(Default)]
pub(crate) struct Room {
    /// The position of the ReplicaSet that bears the mark, and its value.
    pub(crate) mark: Option<(usize, String)>,
    /// For the `WaitingForCapacity` condition.
    pub(crate) wait: Option<Cause>,
    /// Why the new cluster does not fit in the old one's place.
    pub(crate) failure: Option<Cause>,
}

/// Adjusts the sizes.
pub(crate) fn review<S>(revisions: &Revisions<'_>, step: Move<'_>, now: Timestamp, plan: &mut Plan<S>) -> Room {
    let Some(incoming) = revisions.sets.get(step.incoming) else { return Room::default() };
    let available = incoming.status.available_replicas;
    let is_pending = |set: &Held<Set>| {
        let (name, then) = set.annotations.get(keys::MADE_ROOM_FOR)?.split_once('/')?;
        then.parse()
            .ok()
            .filter(|then| *name == *incoming.meta.name && (available..step.goals[step.incoming]).contains(then))
    };
    match revisions.sets.iter().enumerate().find_map(|(at, set)| Some((at, is_pending(set)?))) {
        Some((giver, then)) => see_through(revisions, step, (giver, then), now, plan),
        None => consider(revisions, step, now, plan).unwrap_or_default(),
    }
}

fn consider<S>(revisions: &Revisions<'_>, step: Move<'_>, now: Timestamp, plan: &mut Plan<S>) -> Option<Room> {
    let (sets, rollout) = (revisions.sets, revisions.spec.rollout.unwrap_or_default());
    let incoming = &sets[step.incoming];
    let lack = holding(&incoming.status.conditions, CLUSTERS_UNPLACED)?;
    let due = after(lack.last_transition_time.0, rollout.capacity_wait_seconds.into());
    if now < due {
        plan.wake_at(due);
        return None;
    }
    let down = |set: &Held<Set>| size(set) - set.status.available_replicas;
    let outgoing = (0..sets.len()).filter(|at| size(&sets[*at]) > step.goals[*at]);
    let giver = outgoing.min_by_key(|at| down(&sets[*at]) <= 0);
    let available = sets.iter().map(|set| set.status.available_replicas).fold(0, i32::saturating_add);
    let is_below_floor = available < revisions.bounds.floor(revisions.spec.replicas());
    let is_at_rest = sets
        .iter()
        .zip(&*step.sizes)
        .all(|(set, next)| is_observed(set) && set.terminating() == 0 && *next == Some(size(set)));
    let way_out = match giver {
        _ if lack.reason == UNSCHEDULABLE => "more room would not help; mend the template or the nodes",
        _ if ![INSUFFICIENT_RESOURCES, QUOTA_EXCEEDED].contains(&lack.reason.as_str()) => {
            "it is not known that more room would help"
        }
        _ if step.is_canary => "add capacity, or promote the rollout: no old cluster is retired for a canary",
        None if revisions.spec.rollout.is_none() && incoming.status.unplaced_replicas > 1 => {
            "add capacity, or lower replicas; if the clusters each hold part of what one needs, set spec.rollout"
        }
        None => "add capacity, or lower replicas",
        _ if rollout.when_no_capacity == WhenNoCapacity::Wait => {
            "add capacity, or set spec.rollout.whenNoCapacity to ReplaceInPlace to retire one old cluster first"
        }
        Some(giver) if lack.reason == QUOTA_EXCEEDED && !placements(incoming).is_subset(&placements(&sets[giver])) => {
            "raise the quota: it hides whether any node suits the new nodeSelector, affinity or other scheduling fields"
        }
        _ if step.frozen => "no old cluster is retired while the rollout is held back",
        Some(giver) if is_below_floor && down(&sets[giver]) <= 0 => {
            "add capacity: no old cluster is retired while the fleet is below its minimum"
        }
        _ if !is_at_rest || incoming.status.unplaced_replicas < down(incoming) => {
            "an old cluster is retired if there is still no room once the others have started or gone"
        }
        Some(giver) => {
            step.sizes[giver] = Some(size(&sets[giver]) - 1);
            return Some(hold(
                revisions,
                step,
                (giver, incoming.status.available_replicas),
                Some(making_room(&sets[giver])),
            ));
        }
    };
    Some(Room { wait: Some(Cause::new(&lack.reason, format!("{way_out}; {}", lack.message))), ..Room::default() })
}

fn see_through<S>(
    revisions: &Revisions<'_>,
    step: Move<'_>,
    (giver, then): (usize, i32),
    now: Timestamp,
    plan: &mut Plan<S>,
) -> Room {
    let (old, incoming) = (&revisions.sets[giver], &revisions.sets[step.incoming]);
    let lack = holding(&incoming.status.conditions, CLUSTERS_UNPLACED);
    let is_clearing = [old, incoming].iter().any(|set| !is_observed(set) || set.terminating() > 0);
    let Some(lack) = lack.filter(|_| !is_clearing) else {
        return hold(revisions, step, (giver, then), lack.map(|_| making_room(old)));
    };
    let made = stored(revisions.fleet, WAITING_FOR_CAPACITY).filter(|former| former.reason == ROOM_MADE);
    let since = made.and_then(|former| former.last_update_time.as_ref()).map_or(now, |time| time.0);
    let seconds = revisions.spec.rollout.unwrap_or_default().capacity_wait_seconds.max(LEAST_SECONDS_TO_FIT);
    let end = after(since, seconds.into());
    if now < end {
        plan.wake_at(end);
    }
    let message = format!("a cluster of {} was retired, and there is still no room; {}", old.meta.name, lack.message);
    let failure = (end <= now).then(|| Cause::new("NoCapacity", &message));
    Room { failure, ..hold(revisions, step, (giver, then), Some(Cause::new(ROOM_MADE, message))) }
}

/// Keeps the room for one new cluster. A second, or an old one, would take half of it.
fn hold(revisions: &Revisions<'_>, step: Move<'_>, (giver, then): (usize, i32), wait: Option<Cause>) -> Room {
    for (at, (set, next)) in revisions.sets.iter().zip(step.sizes).enumerate() {
        let most = match () {
            () if at == step.incoming => then.saturating_add(1),
            () if step.is_scaling => i32::MAX,
            () => size(set),
        };
        *next = next.map(|next| next.min(most));
    }
    let mark = format!("{}/{then}", revisions.sets[step.incoming].meta.name);
    Room { mark: Some((giver, mark)), wait, failure: None }
}

/// What each of its groups asks of a node, beside resources.
fn placements(set: &Set) -> BTreeSet<String> {
    let mut template = identity::of_template(&set.spec.template).unwrap_or_default();
    let of_group = |group: &mut Value| {
        let value = |field| group.pointer(&format!("/template/spec/{field}")).unwrap_or(&Value::Null).to_string();
        PLACEMENT.map(value).join(" ")
    };
    identity::groups_mut(&mut template["spec"]).map(of_group).collect()
}

fn making_room(giver: &Held<Set>) -> Cause {
    Cause::new(MAKING_ROOM, format!("a cluster of {} is being retired, to make room for a new one", giver.meta.name))
}
