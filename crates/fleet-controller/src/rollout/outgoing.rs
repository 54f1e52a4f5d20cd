//! What the ReplicaSets' outgoing clusters wait for, and whether one may go early, before its replacement is available.
//!
//! The limits are set before the revisions are sized, so a node that waits comes before a rollout. A revision that the
//! rollout is shrinking gets no surge: a scale-down takes its outgoing clusters first, and the new revision replaces them.

use jiff::Timestamp;
use ray_api::conditions::Cause;
use ray_api::disruption::{CLUSTERS_OUTGOING, Outgoing, OutgoingReason, Stage};
use ray_api::fleet::FleetStatus;
use ray_api::rollout::{CLUSTERS_FAILING, Unplaced, UnplacedReason, WhenNoCapacity};
use reconcile_kit::conditions::{after, holding};
use reconcile_kit::{Object, Plan, count};

use crate::model::ReplicaSet;
use crate::sizing::Sizing;
use crate::state::FleetState;

/// The reasons of `ClustersOutgoing` under which a node waits for someone to act.
pub(crate) const BLOCKED_REASONS: [&str; 4] = [NO_CAPACITY, MOST_NODES_CORDONED, BELOW_REPLICAS, REPLACEMENT_FAILING];
const NO_CAPACITY: &str = "NoCapacity";
const MOST_NODES_CORDONED: &str = "MostNodesCordoned";
const BELOW_REPLICAS: &str = "BelowReplicas";
const REPLACEMENT_FAILING: &str = "ReplacementFailing";
const LEAVING: &str = "Leaving";

/// A ReplicaSet whose outgoing clusters wait.
struct Waiting<'a> {
    set: &'a Object<ReplicaSet>,
    /// The one that goes next.
    next: &'a Outgoing,
    has_surge: bool,
    is_left_to_rollout: bool,
}

/// Why waiting for a replacement would not end by itself.
enum Obstacle {
    NoRoom(Cause),
    NoSurge,
    ClusterDown,
}

enum WaitReason {
    /// It need not wait.
    GoesEarly,
    ReplacementStarting,
    Rollout,
    Surge,
    /// With what is wrong, and what to do about it.
    ReplacementFailing(String),
    NoCapacity(Cause),
    MostNodesCordoned,
    BelowReplicas,
}

/// Sets each revision's `next_limits`, and gives the `ClustersOutgoing` condition. The targets must have been set.
pub(super) fn set_limits(
    state: &FleetState<'_>,
    sizing: &mut Sizing<'_>,
    now: Timestamp,
    plan: &mut Plan<FleetStatus>,
) -> Option<Cause> {
    sizing.share_surge();
    let (mut condition, mut candidates) = (None, Vec::new());
    for revision in &sizing.revisions {
        let Some(set) = revision.replica_set else { continue };
        let Some(next) = set.status.disruption.at(Stage::Waiting).next() else { continue };
        let has_surge = revision.next_limits.max_surge > 0;
        let waiting = Waiting { set, next, has_surge, is_left_to_rollout: sizing.is_shrinking(revision) };
        let reason = wait_reason(state, &waiting, obstacle(state, &waiting, now, plan));
        if matches!(reason, WaitReason::GoesEarly) {
            candidates.push(&*set.meta.name);
        }
        condition.get_or_insert_with(|| describe(state, &waiting, reason));
    }
    if has_all_replicas(state) && (strategy_allows_one_fewer(state) || replaces_in_place(state)) {
        sizing.let_one_go_early(&candidates);
    }
    if condition.is_some() {
        return condition;
    }
    let message = state.replica_sets.iter().find_map(|set| reported(set))?;
    Some(Cause::new(LEAVING, message))
}

/// The ReplicaSet's own message, which names the cluster and its node.
fn reported(set: &ReplicaSet) -> Option<&str> {
    holding(&set.status.conditions, CLUSTERS_OUTGOING).map(|condition| condition.message.as_str())
}

/// A lack of room or of surge counts once it has lasted for `capacityWaitSeconds`.
fn obstacle(
    state: &FleetState<'_>,
    waiting: &Waiting<'_>,
    now: Timestamp,
    plan: &mut Plan<FleetStatus>,
) -> Option<Obstacle> {
    let seconds = state.spec.rollout.unwrap_or_default().capacity_wait_seconds.into();
    if let Some(unplaced) = unplaced_replacement(state, waiting) {
        let end = after(unplaced.since, seconds);
        if end <= now {
            return Some(Obstacle::NoRoom(unplaced.cause));
        }
        plan.wake_at(end);
    }
    if waiting.is_left_to_rollout {
        return None;
    }
    if waiting.has_surge {
        return if waiting.set.status.disruption.another_is_down { Some(Obstacle::ClusterDown) } else { None };
    }
    // The wait gives the other cordons of a whole node pool the time to arrive.
    let end = after(waiting.next.since.0, seconds);
    if waiting.next.reason == OutgoingReason::Requested || end <= now {
        return Some(Obstacle::NoSurge);
    }
    plan.wake_at(end);
    None
}

/// Without surge of its own, a ReplicaSet waits for whichever cluster has the surge.
fn unplaced_replacement(state: &FleetState<'_>, waiting: &Waiting<'_>) -> Option<Unplaced> {
    let sets = state.replica_sets.iter().filter(|set| !waiting.has_surge || set.meta.uid == waiting.set.meta.uid);
    let mut found = None;
    for status in sets.map(|set| &set.status) {
        let Some(unplaced) = Unplaced::reported_in(status) else { continue };
        // Once that has loaded, the cluster that it replaces leaves its room.
        let another_is_loading = status.unplaced_replicas < status.replicas - status.available_replicas;
        let may_yet_fit = matches!(unplaced.reason, UnplacedReason::AwaitingNode | UnplacedReason::AwaitingScheduler);
        if !another_is_loading && !may_yet_fit {
            found = Some(unplaced);
        }
    }
    found
}

fn wait_reason(state: &FleetState<'_>, waiting: &Waiting<'_>, obstacle: Option<Obstacle>) -> WaitReason {
    let set = waiting.set;
    if let Some(failing) = holding(&set.status.conditions, CLUSTERS_FAILING) {
        return WaitReason::ReplacementFailing(format!("a new cluster is failing: {}", failing.message));
    }
    let is_allowed = strategy_allows_one_fewer(state);
    match obstacle {
        Some(Obstacle::NoRoom(_)) if !has_all_replicas(state) => WaitReason::BelowReplicas,
        Some(Obstacle::NoRoom(cause)) if !is_allowed && !replaces_in_place(state) => WaitReason::NoCapacity(cause),
        Some(Obstacle::ClusterDown) if !is_allowed => WaitReason::BelowReplicas,
        Some(Obstacle::NoSurge) if !is_allowed => ordinary_wait(state, waiting),
        None => ordinary_wait(state, waiting),
        Some(_) if !set.status.disruption.may_go_early(waiting.next) => WaitReason::MostNodesCordoned,
        Some(_) if !has_all_replicas(state) || available_in(set) < set.desired => WaitReason::BelowReplicas,
        Some(_) => WaitReason::GoesEarly,
    }
}

fn ordinary_wait(state: &FleetState<'_>, waiting: &Waiting<'_>) -> WaitReason {
    if waiting.has_surge {
        return WaitReason::ReplacementStarting;
    }
    let is_stuck = |new: &Object<ReplicaSet>| {
        holding(&new.status.conditions, CLUSTERS_FAILING).is_some() || state.fleet.has_timed_out(&new.meta.name)
    };
    if state.new.is_some_and(|new| is_stuck(new)) {
        let undo = format!("kubectl rayfleet undo {}", state.fleet.meta.name);
        return WaitReason::ReplacementFailing(format!(
            "the rollout is stuck, and has the surge; fix it, or run `{undo}`"
        ));
    }
    if waiting.is_left_to_rollout { WaitReason::Rollout } else { WaitReason::Surge }
}

/// One cluster goes early at a time, be it for a node or for a rollout.
fn has_all_replicas(state: &FleetState<'_>) -> bool {
    let is_making_room = state.replica_sets.iter().any(|set| set.made_room_for().is_some());
    available(state) >= state.spec.replicas() && !is_making_room
}

/// Recreate has no surge, and accepts that clusters are down while they are replaced.
fn strategy_allows_one_fewer(state: &FleetState<'_>) -> bool {
    state.bounds.recreate || state.min_available() < available(state)
}

fn replaces_in_place(state: &FleetState<'_>) -> bool {
    state.spec.rollout.unwrap_or_default().when_no_capacity == WhenNoCapacity::ReplaceInPlace
}

fn available(state: &FleetState<'_>) -> i32 {
    state.replica_sets.iter().map(|set| available_in(set)).fold(0, i32::saturating_add)
}

/// With the outgoing clusters that would be put back in service if `maxUnavailable` were taken away.
fn available_in(set: &ReplicaSet) -> i32 {
    let draining = count(set.status.disruption.at(Stage::Draining).count());
    set.status.available_replicas.saturating_add(draining).min(set.desired)
}

fn describe(state: &FleetState<'_>, waiting: &Waiting<'_>, reason: WaitReason) -> Cause {
    let (reason, advice) = match reason {
        WaitReason::GoesEarly => (LEAVING, "it goes early, as no replacement can start beside it".into()),
        WaitReason::ReplacementStarting => ("ReplacementStarting", "it serves until that is available".into()),
        WaitReason::Rollout => ("AwaitingRollout", "it is the next that the rollout replaces".into()),
        WaitReason::Surge => ("SurgeLimitReached", "the fleet has no surge free for one".into()),
        WaitReason::ReplacementFailing(problem) => (REPLACEMENT_FAILING, problem),
        WaitReason::NoCapacity(cause) => {
            let way_out = "add capacity, or let one cluster at a time go early with maxUnavailable or \
                           spec.rollout.whenNoCapacity: ReplaceInPlace";
            (NO_CAPACITY, format!("there is no room for one; {way_out}; {}", cause.message))
        }
        WaitReason::MostNodesCordoned => {
            let way_out = format!("pick one with `kubectl rayfleet replace {} CLUSTER`", state.fleet.meta.name);
            let why = "no cluster goes early while most of the fleet's nodes are cordoned";
            (MOST_NODES_CORDONED, format!("{why}; add capacity, or {way_out}"))
        }
        WaitReason::BelowReplicas => {
            let why = "another of the fleet's clusters is not available";
            (BELOW_REPLICAS, format!("{why}; ClustersReady says why"))
        }
    };
    let mut message = reported(waiting.set).unwrap_or_default().to_owned();
    let timeout = state.spec.disruption.and_then(|disruption| disruption.timeout_seconds);
    match (&waiting.next.timeout_start, timeout) {
        (Some(start), Some(seconds)) => message += &format!(", until {:.0} at most", after(start.0, seconds.into())),
        (Some(_), None) if BLOCKED_REASONS.contains(&reason) => message += ", with no disruption.timeoutSeconds",
        _ => {}
    }
    Cause::new(reason, format!("{message}; {advice}"))
}
