//! The events that go with a fleet's status. They are recorded only if that status is written.

use ray_api::conditions::{Cause, INVALID_SPEC};
use ray_api::disruption::{CLUSTERS_OUTGOING, REPLACE_FIRST_DISABLED};
use ray_api::fleet::{FleetCondition, PROGRESSING, TIMED_OUT};
use ray_api::repair::{CLUSTERS_BROKEN, NODE_SUSPECTED};
use ray_api::replica_set::TERMINATION_STUCK;
use ray_api::rollout::{AWAITING_PROMOTION, ROLLOUT_FAILED, WAITING_FOR_CAPACITY};
use ray_api::serving::{METRICS_UNREADABLE, TOKEN_CHECK_UNUSABLE};
use ray_api::warnings;
use reconcile_kit::Event;

use crate::model::Fleet;
use crate::rollout::{BLOCKED_REASONS, ROOM_MADE};
use crate::state::FleetState;
use crate::validate::SELECTING_ALL;

/// An event for each condition that has appeared or changed, of those that someone should hear of.
pub(super) fn changed_conditions(fleet: &Fleet, conditions: &[FleetCondition]) -> Vec<Event> {
    let mut events = Vec::new();
    for FleetCondition { kind, reason, message, .. } in conditions {
        let stored = fleet.stored_condition(kind);
        let has_new_message = stored.is_none_or(|stored| stored.message != *message);
        let has_new_reason = stored.is_none_or(|stored| stored.reason != *reason);
        events.push(match kind.as_str() {
            INVALID_SPEC if has_new_message && reason == SELECTING_ALL => Event::warning(SELECTING_ALL, message),
            INVALID_SPEC if has_new_message => Event::warning(INVALID_SPEC, message),
            CLUSTERS_BROKEN if has_new_message => Event::warning("ClusterBroken", message),
            ROLLOUT_FAILED if has_new_message => Event::warning(ROLLOUT_FAILED, message),
            TERMINATION_STUCK if has_new_message => Event::warning(TERMINATION_STUCK, message),
            NODE_SUSPECTED if has_new_message => Event::warning(NODE_SUSPECTED, message),
            METRICS_UNREADABLE if has_new_reason => Event::warning(METRICS_UNREADABLE, message),
            TOKEN_CHECK_UNUSABLE if has_new_reason => Event::warning(TOKEN_CHECK_UNUSABLE, message),
            REPLACE_FIRST_DISABLED if has_new_reason => Event::warning(REPLACE_FIRST_DISABLED, message),
            // These quote counts and the scheduler, so their messages change too often for an event each time.
            CLUSTERS_OUTGOING if has_new_reason && BLOCKED_REASONS.contains(&reason.as_str()) => {
                Event::warning("ReplacementBlocked", message)
            }
            CLUSTERS_OUTGOING if has_new_reason => Event::normal(CLUSTERS_OUTGOING, message),
            AWAITING_PROMOTION if has_new_reason => Event::normal(AWAITING_PROMOTION, message),
            WAITING_FOR_CAPACITY if has_new_reason && reason != ROOM_MADE => {
                Event::warning(WAITING_FOR_CAPACITY, message)
            }
            _ => continue,
        });
    }
    events
}

/// An event for a progress deadline that has only now been missed.
pub(super) fn timed_out(fleet: &Fleet, timeout: Option<Cause>) -> Option<Event> {
    if fleet.stored_condition(PROGRESSING).is_some_and(|stored| stored.reason == TIMED_OUT) {
        return None;
    }
    Some(Event::warning(TIMED_OUT, timeout?.message))
}

/// Events for the likely mistakes in a spec that is new or has been edited, until its template has rolled out.
pub(super) fn spec_warnings(state: &FleetState<'_>) -> Vec<Event> {
    let fleet = state.fleet;
    let has_rolled_out = state.new.is_some_and(|new| *new.meta.name == fleet.status.rollout.last_good);
    if has_rolled_out || fleet.status.observed_generation == fleet.meta.generation {
        return Vec::new();
    }
    let found = warnings::fleet(state.spec, &fleet.labels);
    found.iter().map(|warning| Event::warning(warning.reason, warning.to_string())).collect()
}
