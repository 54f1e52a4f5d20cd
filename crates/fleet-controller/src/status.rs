//! A fleet's status: the sums of its ReplicaSets' counts, and their troubles.

use jiff::Timestamp;
use ray_api::conditions::{INVALID_SPEC, REPLICA_FAILURE};
use ray_api::fleet::{AVAILABLE, FleetStatus, PROGRESSING, RECONCILING, STALLED, TIMED_OUT};
use ray_api::pod::Cause;
use ray_api::ready::urgency;
use ray_api::repair::{self, CLUSTERS_BROKEN, REPAIR_DISABLED};
use ray_api::replica_set::{ALL_READY, CLUSTERS_LOADING, CLUSTERS_READY, CLUSTERS_TERMINATING, TERMINATION_STUCK};
use ray_api::rollout::{AWAITING_PROMOTION, ROLLOUT_FAILED, WAITING_FOR_CAPACITY};
use ray_api::serving::CLUSTERS_DRAINING;
use ray_api::{keys, names, warnings};
use reconcile_kit::conditions::{after, find, holding, valid_message};
use reconcile_kit::{Event, Failure, Held, Object, Plan};

use crate::capacity::ROOM_MADE;
use crate::conditions::{Editor, FALSE, TRUE, stored};
use crate::course::Course;
use crate::observed::{Fleet, Set, is_observed, size};
use crate::progress;
use crate::replica_set::CREATE;
use crate::revisions::Revisions;

/// The reason for an empty selector.
pub(crate) const SELECTING_ALL: &str = "SelectingAll";

pub(crate) fn report(
    fleet: &Object<Fleet>,
    sets: &[Held<Set>],
    checked: &Result<Revisions<'_>, Cause>,
    course: Course,
    now: Timestamp,
    mut plan: Plan<FleetStatus>,
) -> Plan<FleetStatus> {
    let new = checked.as_ref().ok().and_then(Revisions::new_set);
    let mut status = count(fleet, sets);
    if checked.is_ok() {
        status.updated_replicas = new.map_or(0, |new| new.status.replicas);
    }
    let mut conditions = fleet.status.conditions.clone();
    let mut editor = Editor { list: &mut conditions, fleet, now };

    let newest_first = || new.into_iter().chain(sets.iter().rev());
    let mirror = |kind| newest_first().find_map(|set| holding(&set.status.conditions, kind)).map(Cause::from);
    let loading = new.and_then(|new| holding(&new.status.conditions, CLUSTERS_LOADING)).map(Cause::from);
    let disabled =
        fleet.lacks_our_fields().then(repair::disabled::<ray_api::RayClusterFleet>).or_else(|| mirror(REPAIR_DISABLED));
    let refusal = checked.as_ref().map_or_else(Some, |revisions| revisions.flaw.as_ref());
    let refusal_event =
        if refusal.is_some_and(|refusal| refusal.reason == SELECTING_ALL) { SELECTING_ALL } else { INVALID_SPEC };
    for (kind, cause, event) in [
        (INVALID_SPEC, refusal.cloned(), Some(refusal_event)),
        (REPLICA_FAILURE, mirror(REPLICA_FAILURE), None),
        (CLUSTERS_BROKEN, mirror(CLUSTERS_BROKEN), Some("ClusterBroken")),
        (CLUSTERS_LOADING, loading, None),
        (ROLLOUT_FAILED, course.failure.clone(), Some(ROLLOUT_FAILED)),
        (AWAITING_PROMOTION, course.canary.clone(), None),
        (WAITING_FOR_CAPACITY, course.room.wait.clone(), None),
        (CLUSTERS_DRAINING, mirror(CLUSTERS_DRAINING), None),
        (CLUSTERS_TERMINATING, mirror(CLUSTERS_TERMINATING), None),
        (TERMINATION_STUCK, mirror(TERMINATION_STUCK), Some(TERMINATION_STUCK)),
        (REPAIR_DISABLED, disabled, None),
    ] {
        editor.flag(kind, cause.as_ref());
        let is_news =
            |cause: &Cause| stored(fleet, kind).is_none_or(|former| former.message != valid_message(&cause.message));
        plan.events
            .extend(event.zip(cause.filter(is_news)).map(|(reason, cause)| Event::warning(reason, cause.message)));
    }

    // Their messages quote counts and the scheduler, and change too often for an event each time.
    let begun = |kind, cause: Option<Cause>| {
        cause.filter(|cause| stored(fleet, kind).is_none_or(|former| former.reason != cause.reason))
    };
    let canary = begun(AWAITING_PROMOTION, course.canary.clone());
    plan.events.extend(canary.map(|cause| Event::normal(AWAITING_PROMOTION, cause.message)));
    let wait = begun(WAITING_FOR_CAPACITY, course.room.wait).filter(|cause| cause.reason != ROOM_MADE);
    plan.events.extend(wait.map(|cause| Event::warning(WAITING_FOR_CAPACITY, cause.message)));

    let unready = newest_first().filter_map(why_unready).min_by_key(urgency);
    let replicas = fleet.spec.as_ref().map_or(0, |spec| spec.replicas());
    let shortfall = unready.or_else(|| {
        let waiting = || Cause::new("Pending", format!("{} of {replicas} clusters are ready", status.ready_replicas));
        (status.ready_replicas < replicas)
            .then(|| mirror(CLUSTERS_TERMINATING).or(mirror(TERMINATION_STUCK)).unwrap_or_else(waiting))
    });
    match refusal.or(shortfall.as_ref()) {
        Some(cause) => editor.set(CLUSTERS_READY, FALSE, cause),
        None => editor.set(CLUSTERS_READY, TRUE, &Cause::new(ALL_READY, "")),
    };

    let (mut stalled, mut reconciling) = (refusal.cloned(), None);
    if let Ok(revisions) = checked {
        plan.events.extend(warning_events(revisions));
        let floor = revisions.bounds.floor(replicas);
        let (is_available, reason) = if status.available_replicas >= floor {
            (TRUE, "MinimumReplicasAvailable")
        } else {
            (FALSE, "MinimumReplicasUnavailable")
        };
        editor.set(
            AVAILABLE,
            is_available,
            &Cause::new(reason, format!("at least {floor} of {replicas} must be available")),
        );
    }
    if let Ok(revisions) = checked
        && refusal.is_none()
    {
        progress::update(revisions, &status, &mut editor).into_iter().for_each(|deadline| plan.wake_at(deadline));

        let timed_out =
            editor.list.iter().find(|condition| condition.kind == PROGRESSING && condition.reason == TIMED_OUT);
        let because = shortfall.map(|cause| format!("; {}", cause.message)).unwrap_or_default();
        stalled = timed_out.map(|condition| Cause::new(TIMED_OUT, format!("{}{because}", condition.message)));
        if stored(fleet, PROGRESSING).is_none_or(|former| former.reason != TIMED_OUT) {
            plan.events.extend(stalled.as_ref().map(|cause| Event::warning(TIMED_OUT, &cause.message)));
        }
        stalled = course.failure.map(|cause| Cause::new(ROLLOUT_FAILED, cause.message)).or(stalled);
        let moving = if course.canary.is_some() { AWAITING_PROMOTION } else { "InProgress" };
        let reason = if revisions.spec.paused { "Paused" } else { moving };
        reconciling = (stalled.is_none() && !revisions.is_complete())
            .then(|| Cause::new(reason, "see ClustersReady and Progressing"));
    }
    editor.flag(STALLED, stalled.as_ref());
    editor.flag(RECONCILING, reconciling.as_ref());
    let rollout = if fleet.lacks_our_fields() { Default::default() } else { course.record };
    Plan { status: Some(FleetStatus { conditions, rollout, ..status }), ..plan }
}

/// Events for the likely mistakes in a spec that is new or has been edited, until its template has rolled out.
fn warning_events(revisions: &Revisions<'_>) -> Vec<Event> {
    let fleet = revisions.fleet;
    let has_rolled_out = revisions.new_set().is_some_and(|new| *new.meta.name == fleet.status.rollout.last_good);
    if has_rolled_out || fleet.status.observed_generation == fleet.meta.generation {
        return Vec::new();
    }
    let found = warnings::fleet(revisions.spec, &fleet.labels);
    found.iter().map(|warning| Event::warning(warning.reason, warning.to_string())).collect()
}

fn count(fleet: &Object<Fleet>, sets: &[Held<Set>]) -> FleetStatus {
    let sum = |count: fn(&Held<Set>) -> i32| sets.iter().map(count).fold(0, i32::saturating_add);
    let available_replicas = sum(|set| set.status.available_replicas);
    let label = names::fleet_label(&fleet.meta.name);
    FleetStatus {
        observed_generation: fleet.meta.generation,
        replicas: sum(|set| set.status.replicas),
        updated_replicas: fleet.status.updated_replicas,
        ready_replicas: sum(|set| set.status.ready_replicas),
        available_replicas,
        unavailable_replicas: sum(|set| size(set)).saturating_sub(available_replicas).max(0),
        // Another CRD would drop it, with a warning.
        terminating_replicas: if fleet.lacks_our_fields() { 0 } else { sum(|set| set.terminating()) },
        collision_count: fleet.status.collision_count,
        scaling_target_selector: format!("{}={label},{}={}", keys::FLEET_NAME, keys::NODE_TYPE, keys::HEAD),
        ..FleetStatus::default()
    }
}

fn why_unready(set: &Held<Set>) -> Option<Cause> {
    let reported = find(&set.status.conditions, CLUSTERS_READY).filter(|condition| condition.status != TRUE);
    let waiting = || Cause::new("Pending", format!("replicaset-controller has yet to act on {}", set.meta.name));
    reported.filter(|_| size(set) > 0).map(Cause::from).or_else(|| (!is_observed(set)).then(waiting))
}

pub(crate) fn conclude(
    fleet: &Object<Fleet>,
    mut status: FleetStatus,
    failures: &[Failure],
    now: Timestamp,
) -> Option<FleetStatus> {
    if let Some(failure) = failures.first() {
        let cause = Cause::new(failure.reasons.condition, &failure.message);
        let mut editor = Editor { list: &mut status.conditions, fleet, now };
        editor.set(CLUSTERS_READY, FALSE, &cause);
        if failure.reasons == CREATE && editor.list.iter().any(|condition| condition.kind == PROGRESSING) {
            let since = editor.set(PROGRESSING, FALSE, &cause).last_update_time.as_ref().map_or(now, |time| time.0);
            let deadline = fleet.spec.as_ref().ok().and_then(|spec| spec.progress_deadline());
            if deadline.is_some_and(|seconds| after(since, seconds.into()) < now) {
                editor.flag(RECONCILING, None);
                editor.flag(STALLED, Some(&cause));
            }
        } else {
            editor.set(REPLICA_FAILURE, TRUE, &cause);
        }
    }
    (status != fleet.status).then_some(status)
}

/// Whether it says only that the clusters are starting, for the first time or with another step to name.
pub(crate) fn is_interim(stored: &FleetStatus, status: &FleetStatus) -> bool {
    let is_starting = |status: &FleetStatus| {
        let ready = status.conditions.iter().find(|condition| condition.kind == CLUSTERS_READY);
        ready.is_some_and(|ready| ready.status != TRUE && urgency(&Cause::new(&ready.reason, "")) > 0)
    };
    let rest = |status: &FleetStatus| {
        let mut rest = status.clone();
        rest.conditions.retain(|condition| condition.kind != CLUSTERS_READY);
        rest
    };
    let ordinary = [CLUSTERS_READY, AVAILABLE, PROGRESSING, RECONCILING, CLUSTERS_LOADING];
    // Later passes act on the last two.
    let is_first = stored.observed_generation == 0
        && (status.ready_replicas, status.collision_count, &status.rollout)
            == (0, stored.collision_count, &stored.rollout)
        && status.conditions.iter().all(|condition| ordinary.contains(&&*condition.kind));
    is_starting(status) && (is_first || is_starting(stored) && rest(stored) == rest(status))
}
