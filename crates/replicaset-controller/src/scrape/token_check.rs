//! What the token checks so far have shown of one model server.
//!
//! A check can fail because the server is busy, and vLLM's gauges lag by one step. So a failure counts only once the
//! next scrape, too, shows no request and no new token.

use jiff::Timestamp;
use ray_api::serving::TokenCheck;
use reconcile_kit::conditions::after;
use reconcile_kit::hash::Fingerprint;
use serde_json::json;

use super::load::{Load, Reading};
use super::state::ProbeResult;

/// The longest wait before a server that has not passed is asked again.
const RETRY_SECONDS: i32 = 5;

/// How one token check ended. The text goes into a condition, and so holds nothing of the answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CheckOutcome {
    /// The server gave a token.
    Passed,
    /// It is asleep or paused, and was not asked.
    Asleep,
    /// It refused the connection, or gave a server error.
    Failed(String),
    /// It took the request, and did not answer in time.
    TimedOut(String),
    /// It cannot be reached, which may be our own network's fault.
    Unreachable(String),
    /// The settings are wrong, as when the API key is.
    Rejected(String),
}

impl CheckOutcome {
    /// None for a check that passed, or was not called for.
    pub(crate) fn problem(&self) -> Option<&str> {
        match self {
            Self::Passed | Self::Asleep => None,
            Self::Failed(why) | Self::TimedOut(why) | Self::Unreachable(why) | Self::Rejected(why) => Some(why),
        }
    }
}

/// Names the request that a server has passed. A pass says nothing of another port or model.
pub(crate) fn digest(check: &TokenCheck) -> String {
    Fingerprint::of(json!([check.port, check.model])).name(0)
}

#[derive(Clone, Debug, Default)]
pub(crate) struct TokenCheckState {
    /// The [`digest`] of the checks that all this is about.
    pub(crate) digest: String,
    pub(crate) has_passed: bool,
    pub(crate) last_outcome: Option<CheckOutcome>,
    /// Any token passes it, also one for a user.
    pub(crate) verdict: ProbeResult,
    last_end: Option<Timestamp>,
    /// Whether the last check has failed, and the scrape that decides whether that counts is still to come.
    pub(super) failure_awaits_scrape: bool,
    /// Whether a scrape since the last check began has shown the server at work.
    has_been_busy: bool,
    /// Whether one has timed out, or shown no count of requests. The server may then be overloaded.
    load_was_unknown: bool,
    /// Whether one error has counted. It takes two.
    has_failed_once: bool,
}

impl TokenCheckState {
    pub(super) fn new(digest: String) -> Self {
        Self { digest, ..Self::default() }
    }

    /// When it is time for the next check, given when the server last counted a token.
    pub(super) fn due_at(&self, check: &TokenCheck, last_token: Option<Timestamp>) -> Timestamp {
        let Some(last_end) = self.last_end.max(last_token) else { return Timestamp::MIN };
        let seconds = match self.verdict {
            ProbeResult::Unknown | ProbeResult::Passed if self.has_failed_once => 0,
            ProbeResult::Passed => check.period_seconds,
            ProbeResult::Unknown | ProbeResult::Failed(_) => check.period_seconds.min(RETRY_SECONDS),
        };
        after(last_end, seconds.into())
    }

    /// Whether the server itself failed the last check. One that was rejected or never arrived shows nothing.
    pub(crate) fn has_just_failed(&self) -> bool {
        matches!(self.last_outcome, Some(CheckOutcome::Failed(_) | CheckOutcome::TimedOut(_)))
    }

    pub(super) fn begin(&mut self) {
        (self.has_been_busy, self.load_was_unknown) = (false, false);
    }

    pub(super) fn end(&mut self, now: Timestamp, outcome: CheckOutcome) {
        self.last_end = Some(now);
        if outcome == CheckOutcome::Passed {
            (self.has_passed, self.verdict) = (true, ProbeResult::Passed);
        }
        self.last_outcome = Some(outcome);
        self.failure_awaits_scrape = self.has_just_failed();
        self.has_failed_once &= self.failure_awaits_scrape;
    }

    /// Takes in a scrape that began `at`. The load of one that failed is empty, and `is_down` if it was refused.
    pub(super) fn note_scrape(&mut self, at: Timestamp, load: &Load, has_new_token: bool, is_down: bool) {
        if has_new_token {
            (self.verdict, self.has_failed_once) = (ProbeResult::Passed, false);
        }
        self.has_been_busy |= has_new_token || load.total.has_requests() || load.is_asleep;
        let is_unreadable = load.total.requests.value().is_none() || load.total.tokens == Reading::Unreadable;
        self.load_was_unknown |= is_unreadable && !is_down;
        if !self.failure_awaits_scrape || Some(at) < self.last_end {
            return;
        }
        self.failure_awaits_scrape = false;
        match &self.last_outcome {
            _ if self.has_been_busy || self.load_was_unknown => self.has_failed_once = false,
            Some(CheckOutcome::TimedOut(why)) => self.verdict = ProbeResult::Failed(why.clone()),
            Some(CheckOutcome::Failed(why)) if self.has_failed_once => self.verdict = ProbeResult::Failed(why.clone()),
            Some(CheckOutcome::Failed(_)) => self.has_failed_once = true,
            _ => {}
        }
    }
}
