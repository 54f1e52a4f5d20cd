//! Editing a fleet's conditions, which have a Deployment's shape and not the standard one.

use jiff::Timestamp;
use ray_api::fleet::FleetCondition;
use ray_api::pod::Cause;
use reconcile_kit::Object;
use reconcile_kit::conditions::{time, valid_message, valid_reason};

use crate::observed::Fleet;

pub(crate) const TRUE: &str = "True";
pub(crate) const FALSE: &str = "False";
pub(crate) const UNKNOWN: &str = "Unknown";

/// Sets conditions, with times that follow from the stored ones whatever edits came between.
pub(crate) struct Editor<'a> {
    pub(crate) list: &'a mut Vec<FleetCondition>,
    pub(crate) fleet: &'a Object<Fleet>,
    pub(crate) now: Timestamp,
}

impl Editor<'_> {
    /// `lastUpdateTime` moves with the status or the reason, and `lastTransitionTime` only with the status.
    pub(crate) fn set(&mut self, kind: &str, status: &str, cause: &Cause) -> &mut FleetCondition {
        let reason = valid_reason(&cause.reason);
        let former = stored(self.fleet, kind).filter(|former| former.status == status);
        let condition = FleetCondition {
            kind: kind.into(),
            status: status.into(),
            message: valid_message(&cause.message),
            observed_generation: (!self.fleet.lacks_our_fields()).then_some(self.fleet.meta.generation),
            last_update_time: (former
                .filter(|former| former.reason == reason)
                .and_then(|former| former.last_update_time.clone()))
            .or(Some(time(self.now))),
            last_transition_time: former
                .and_then(|former| former.last_transition_time.clone())
                .or(Some(time(self.now))),
            reason,
        };
        let position = self.list.iter().position(|other| other.kind == kind).unwrap_or_else(|| {
            self.list.push(FleetCondition::default());
            self.list.len() - 1
        });
        self.list[position] = condition;
        &mut self.list[position]
    }

    /// Sets a condition to True, or removes it if there is no cause.
    pub(crate) fn flag(&mut self, kind: &str, cause: Option<&Cause>) {
        match cause {
            Some(cause) => _ = self.set(kind, TRUE, cause),
            None => self.list.retain(|condition| condition.kind != kind),
        }
    }
}

/// The condition of this type in the fleet's stored status.
pub(crate) fn stored<'a>(fleet: &'a Fleet, kind: &str) -> Option<&'a FleetCondition> {
    fleet.status.conditions.iter().find(|condition| condition.kind == kind)
}
