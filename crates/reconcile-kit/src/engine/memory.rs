//! What is remembered of an object between passes. None of it is needed after a restart.

use std::time::Duration;

use jiff::Timestamp;

use super::expectation::Expectations;
use crate::hash::Fingerprint;
use crate::retry::Delays;
use crate::{Failure, Names, Source, Step};

/// Short enough that a raised quota takes effect within half a minute.
const LONGEST_DELAY: Duration = Duration::from_secs(15);

#[derive(Default)]
pub(super) struct Memory {
    pub(super) expectations: Expectations,
    /// Objects whose last write got no clear answer.
    pub(super) doubts: Vec<(Source, String)>,
    pub(super) names: Names,
    /// Objects that exist although their watch does not show them.
    pub(super) unseen: Vec<(Source, String)>,
    /// The last status sent and the version that came of it. A CRD that prunes fields never shows it whole.
    pub(super) written: Option<(Fingerprint, u64)>,
    /// Since when the status has been left to the next pass.
    pub(super) deferred: Option<Timestamp>,
    /// The last generation for which a step wrote something.
    pub(super) acted: Option<i64>,
    pub(super) setback: Option<Box<Setback>>,
}

/// The failures of recent passes, and when to try again.
pub(super) struct Setback {
    pub(super) failures: Vec<Failure>,
    pub(super) retry_at: Timestamp,
    pub(super) generation: i64,
    delays: Delays,
}

impl Memory {
    /// The failure of `step`, while it is too soon to try again.
    pub(super) fn holding_back(&self, step: &Step, now: Timestamp) -> Option<Failure> {
        let setback = self.setback.as_ref().filter(|setback| now < setback.retry_at)?;
        setback.failures.iter().find(|failed| failed.reasons == step.reasons && failed.scope == step.scope).cloned()
    }

    /// Gives the time of the next try. The delay grows only once the last one has run out.
    pub(super) fn back_off(&mut self, generation: i64, now: Timestamp) -> &mut Setback {
        let first =
            || Setback { failures: Vec::new(), retry_at: now, generation, delays: Delays::up_to(LONGEST_DELAY) };
        let setback = self.setback.get_or_insert_with(|| Box::new(first()));
        if setback.retry_at <= now {
            setback.retry_at = now.checked_add(setback.delays.next()).unwrap_or(Timestamp::MAX);
        }
        setback
    }
}
