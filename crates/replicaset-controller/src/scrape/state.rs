//! What the scrapes so far have shown of one model server.

use std::collections::BTreeMap;

use jiff::Timestamp;
use ray_api::conditions::Cause;
use reconcile_kit::Cached;
use reconcile_kit::conditions::after;

use super::load::{Load, Reading, Usage};
use super::token_check::TokenCheckState;
use crate::model::Pod;

/// Proxies and gateways learn of a lost label late, and go on sending requests meanwhile.
const SETTLE_SECONDS: i64 = 5;
/// Scrapes must fail for this long before anything is made of it.
const FAILURE_SECONDS: i64 = 15;
/// A scrape is out of date once two more should have ended.
const FRESH_SECONDS: i64 = 15;

/// One run of a model server, at one port. A restart of any of the head's containers makes it another.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Endpoint {
    /// This is stored. A change to what goes into it would take every cluster out of service until it answers.
    pub(crate) head: String,
    /// `head` alone misses the restart of a container that has restarted less often than another.
    pub(crate) restarts: i32,
    pub(crate) port: i32,
}

impl Endpoint {
    pub(crate) fn new(head: &Cached<Pod>, port: i32) -> Self {
        let (uid, state) = (&head.meta.uid, &head.state);
        let head = format!("{uid}/{}/{}", state.ray_restarts, state.most_restarts);
        Self { head, restarts: state.total_restarts, port }
    }
}

/// Why a request to a model server failed. The text goes into a condition, and so holds nothing of the answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ScrapeError {
    /// The pod refused the connection, or gave a server error.
    Down(String),
    /// Anything else, such as a time-out or no route. It may be our own network's fault.
    Inconclusive(String),
}

impl ScrapeError {
    pub(crate) fn message(&self) -> &str {
        let (Self::Down(message) | Self::Inconclusive(message)) = self;
        message
    }
}

/// What this process has concluded. Until it has, what an earlier one stored still holds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum ProbeResult {
    #[default]
    Unknown,
    Passed,
    Failed(String),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct ScrapeState {
    pub(crate) endpoint: Endpoint,
    /// Whether any scrape has succeeded.
    pub(crate) has_answered: bool,
    /// Why the last scrape failed.
    pub(crate) last_error: Option<ScrapeError>,
    /// Empty if it failed.
    pub(crate) load: Load,
    /// Whether the server is there at all.
    pub(crate) liveness: ProbeResult,
    pub(crate) check: TokenCheckState,
    /// When the count of tokens was last seen to have changed.
    pub(crate) last_token: Option<Timestamp>,
    /// The count in the last scrape that succeeded.
    tokens: Reading,
    last_scrape: Timestamp,
    /// Since when every scrape has failed.
    failing_since: Option<Timestamp>,
    /// Since when every scrape has failed with [`ScrapeError::Down`].
    down_since: Option<Timestamp>,
    /// Since when every scrape has shown no request and no new token, with the cluster out of service.
    idle_since: Option<Timestamp>,
    /// For the whole server and each engine: since when every scrape has shown requests, and no new token.
    no_token_since: BTreeMap<String, Timestamp>,
}

impl ScrapeState {
    /// Before the first scrape.
    pub(super) fn new(endpoint: Endpoint) -> Self {
        Self { endpoint, ..Self::default() }
    }

    /// Takes in a scrape that began `at`. A cluster is out of service once it is draining and has lost its labels.
    pub(super) fn record(&mut self, at: Timestamp, outcome: Result<Load, ScrapeError>, is_out_of_service: bool) {
        self.last_scrape = at;
        self.last_error = outcome.as_ref().err().cloned();
        self.judge_liveness(at);
        let load = outcome.unwrap_or_default();

        let has_new_token =
            self.has_answered && load.total.tokens.value().is_some() && load.total.tokens != self.tokens;
        if has_new_token {
            self.last_token = Some(at);
        }
        if self.last_error.is_none() {
            (self.has_answered, self.tokens) = (true, load.total.tokens);
        }

        // SGLang's gauge leaves out the requests that are in prefill, and only its tokens show them.
        let is_idle = load.total.requests == Reading::Value(0) && load.total.tokens != Reading::Unreadable;
        if !is_out_of_service || !is_idle {
            self.idle_since = None;
        } else if has_new_token || self.idle_since.is_none() {
            self.idle_since = Some(at);
        }
        self.time_stalls(at, &load);
        self.check.note_scrape(at, &load, has_new_token, self.is_down());
        self.load = load;
    }

    fn judge_liveness(&mut self, at: Timestamp) {
        let Some(error) = &self.last_error else {
            (self.failing_since, self.down_since, self.liveness) = (None, None, ProbeResult::Passed);
            return;
        };
        self.failing_since.get_or_insert(at);
        let ScrapeError::Down(message) = error else {
            self.down_since = None;
            return;
        };
        if at >= after(*self.down_since.get_or_insert(at), FAILURE_SECONDS) {
            self.liveness = ProbeResult::Failed(message.clone());
        }
    }

    fn time_stalls(&mut self, at: Timestamp, load: &Load) {
        let before = std::mem::take(&mut self.no_token_since);
        for (engine, counts) in load.parts() {
            let Some(tokens) = counts.tokens.value() else { continue };
            if load.is_asleep || !counts.has_requests() {
                continue;
            }
            let is_unchanged = self.load.tokens_of(engine) == Some(tokens);
            let since = if is_unchanged { before.get(engine).copied() } else { None };
            self.no_token_since.insert(engine.into(), since.unwrap_or(at));
        }
    }

    /// Whether the server itself failed the last scrape.
    pub(crate) fn is_down(&self) -> bool {
        matches!(self.last_error, Some(ScrapeError::Down(_)))
    }

    /// What the last scrape showed, if it is recent. Nothing in it is known if that scrape failed.
    pub(crate) fn fresh_usage(&self, now: Timestamp) -> Option<Usage> {
        // The clock may have been set back.
        let age = now.duration_since(self.last_scrape).abs();
        if age.as_secs() < FRESH_SECONDS { Some(self.load.usage) } else { None }
    }

    pub(crate) fn is_drained(&self) -> bool {
        self.has_lasted(self.idle_since, SETTLE_SECONDS)
    }

    /// The engine that has had requests and no token for so long. The whole server comes first.
    pub(crate) fn stalled_engine(&self, seconds: i32) -> Option<&str> {
        let mut waiting = self.no_token_since.iter();
        waiting.find(|(_, since)| self.has_lasted(Some(**since), seconds.into())).map(|(engine, _)| engine.as_str())
    }

    /// Whether a scrape at this time could show a stall.
    pub(super) fn could_be_stalled_at(&self, at: Timestamp, seconds: i32) -> bool {
        self.no_token_since.values().any(|since| at >= after(*since, seconds.into()))
    }

    /// Whether it has been failing for too short a time to say anything.
    pub(crate) fn has_just_begun_to_fail(&self) -> bool {
        self.failing_since.is_some() && !self.has_lasted(self.failing_since, FAILURE_SECONDS)
    }

    /// Why the server's requests and tokens are not known, for the `MetricsUnreadable` condition.
    pub(crate) fn metrics_problem(&self) -> Option<Cause> {
        let (port, counts) = (self.endpoint.port, self.load.total);
        if self.has_just_begun_to_fail() {
            return None;
        }
        if let Some(error) = &self.last_error {
            let message = format!("port {port} cannot be scraped: {}", error.message());
            return Some(Cause::new("ScrapeFailing", message));
        }
        if counts.requests == Reading::Unreadable || counts.tokens == Reading::Unreadable {
            let message = format!("a count on port {port} is NaN, infinite, negative or too large");
            return Some(Cause::new("UnreadableValue", message));
        }
        if counts.requests == Reading::Absent {
            let message = format!(
                "port {port} answers, and has no count of requests from vLLM, SGLang or Ray Serve LLM; check that \
                 serving.metricsPort is the model server's, and that the server's metrics are on"
            );
            return Some(Cause::new("NoKnownSeries", message));
        }
        None
    }

    fn has_lasted(&self, since: Option<Timestamp>, seconds: i64) -> bool {
        since.is_some_and(|since| self.last_scrape >= after(since, seconds))
    }
}
