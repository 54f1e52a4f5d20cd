//! Editing a fleet's conditions, which have a Deployment's shape and not the standard one.

use jiff::Timestamp;
use ray_api::conditions::Cause;
use ray_api::fleet::FleetCondition;
use reconcile_kit::Object;
use reconcile_kit::conditions::{time, valid_message, valid_reason};

use crate::model::Fleet;

pub(super) const TRUE: &str = "True";
pub(super) const FALSE: &str = "False";
pub(super) const UNKNOWN: &str = "Unknown";

/// Sets conditions, with times that follow from the stored ones whatever edits came between.
pub(super) struct Editor<'a> {
    pub(super) conditions: Vec<FleetCondition>,
    pub(super) now: Timestamp,
    fleet: &'a Object<Fleet>,
}

impl<'a> Editor<'a> {
    pub(super) fn new(fleet: &'a Object<Fleet>, conditions: Vec<FleetCondition>, now: Timestamp) -> Self {
        Self { conditions, now, fleet }
    }

    pub(super) fn find(&self, kind: &str) -> Option<&FleetCondition> {
        self.conditions.iter().find(|condition| condition.kind == kind)
    }

    /// `lastUpdateTime` moves with the status or the reason, and `lastTransitionTime` only with the status.
    pub(super) fn set(&mut self, kind: &str, status: &str, cause: &Cause) -> &mut FleetCondition {
        let reason = valid_reason(&cause.reason);
        let (mut last_update_time, mut last_transition_time) = (None, None);
        if let Some(stored) = self.fleet.stored_condition(kind).filter(|stored| stored.status == status) {
            last_transition_time.clone_from(&stored.last_transition_time);
            if stored.reason == reason {
                last_update_time.clone_from(&stored.last_update_time);
            }
        }
        let condition = FleetCondition {
            kind: kind.into(),
            status: status.into(),
            reason,
            message: valid_message(&cause.message),
            observed_generation: if self.fleet.has_foreign_crd() { None } else { Some(self.fleet.meta.generation) },
            last_update_time: last_update_time.or(Some(time(self.now))),
            last_transition_time: last_transition_time.or(Some(time(self.now))),
        };
        let position = self.conditions.iter().position(|other| other.kind == kind).unwrap_or_else(|| {
            self.conditions.push(FleetCondition::default());
            self.conditions.len() - 1
        });
        self.conditions[position] = condition;
        &mut self.conditions[position]
    }

    /// Sets a condition to True, or removes it if there is no cause.
    pub(super) fn flag(&mut self, kind: &str, cause: Option<&Cause>) {
        match cause {
            Some(cause) => _ = self.set(kind, TRUE, cause),
            None => self.conditions.retain(|condition| condition.kind != kind),
        }
    }
}
