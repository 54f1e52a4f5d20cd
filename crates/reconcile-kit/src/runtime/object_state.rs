//! What is remembered of an object between reconciles. A restart loses it, and the controller recovers from a list.

use std::time::Duration;

use jiff::Timestamp;

use super::expectation::Expectations;
use crate::hash::Fingerprint;
use crate::retry::Delays;
use crate::{Event, Failure, Lookups, Names, Source, Step};

/// Short enough that a raised quota takes effect within half a minute.
const LONGEST_DELAY: Duration = Duration::from_secs(15);

#[derive(Default)]
pub(super) struct ObjectState {
    pub(super) expectations: Expectations,
    /// Objects whose last write got no clear answer.
    pub(super) ambiguous_writes: Vec<(Source, String)>,
    pub(super) names: Names,
    pub(super) lookups: Lookups,
    /// Objects that exist although their watch does not show them.
    pub(super) unseen: Vec<(Source, String)>,
    /// The last status sent and the version that came of it. A CRD that prunes fields never shows it whole.
    pub(super) written: Option<(Fingerprint, u64)>,
    /// Since when the status has been left to the next reconcile.
    pub(super) status_left_since: Option<Timestamp>,
    /// The last generation for which a step wrote something.
    pub(super) acted: Option<i64>,
    /// The notices of the last plan.
    pub(super) notices: Vec<Event>,
    pub(super) backoff: Option<Box<Backoff>>,
}

/// The failures of recent reconciles, and when to try again.
pub(super) struct Backoff {
    pub(super) failures: Vec<Failure>,
    pub(super) retry_at: Timestamp,
    pub(super) generation: i64,
    delays: Delays,
}

impl ObjectState {
    /// The failure of `step`, while it is too soon to try again.
    pub(super) fn failure_during_backoff(&self, step: &Step, now: Timestamp) -> Option<Failure> {
        let backoff = self.backoff.as_ref().filter(|backoff| now < backoff.retry_at)?;
        backoff.failures.iter().find(|failed| failed.reasons == step.reasons && failed.scope == step.scope).cloned()
    }

    /// Starts or continues the backoff. The delay grows only once the last one has run out.
    pub(super) fn back_off(&mut self, generation: i64, now: Timestamp) -> &mut Backoff {
        let first =
            || Backoff { failures: Vec::new(), retry_at: now, generation, delays: Delays::up_to(LONGEST_DELAY) };
        let backoff = self.backoff.get_or_insert_with(|| Box::new(first()));
        if backoff.retry_at <= now {
            backoff.retry_at = now.checked_add(backoff.delays.next()).unwrap_or(Timestamp::MAX);
        }
        backoff
    }
}
