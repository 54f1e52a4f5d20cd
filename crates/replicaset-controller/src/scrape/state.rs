//! What the scrapes so far have shown of one model server.

use std::collections::HashMap;

use jiff::Timestamp;
use reconcile_kit::conditions::after;
use reconcile_kit::{Cached, Uid};

use super::parse::Load;
use crate::model::Pod;

/// Proxies and gateways learn of a lost label late, and go on sending requests meanwhile.
const SETTLE_SECONDS: i64 = 5;

/// By the cluster's UID.
pub(crate) type Scrapes = HashMap<Uid, ScrapeState>;

/// One run of a model server, at one port. A restart of the head makes it another.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Endpoint {
    /// This is stored. A change to what goes into it would take every cluster out of service until it answers.
    pub(crate) head: String,
    pub(crate) port: i32,
}

impl Endpoint {
    pub(crate) fn new(head: &Cached<Pod>, port: i32) -> Self {
        Self { head: format!("{}/{}/{}", head.meta.uid, head.state.ray_restarts, head.state.most_restarts), port }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct ScrapeState {
    pub(crate) endpoint: Endpoint,
    /// Whether any scrape has succeeded.
    pub(crate) has_answered: bool,
    /// Why the last scrape failed.
    pub(crate) last_error: Option<String>,
    pub(crate) load: Load,
    last_scrape: Timestamp,
    /// Since when every scrape has shown no request, with the cluster out of service.
    idle_since: Option<Timestamp>,
    /// Since when every scrape has shown requests, and the same count of tokens.
    no_token_since: Option<Timestamp>,
}

impl ScrapeState {
    /// Before the first scrape.
    pub(crate) fn new(endpoint: Endpoint) -> Self {
        Self { endpoint, ..Self::default() }
    }

    /// Takes in a scrape that began `at`. A cluster is out of service once it is draining and has lost its labels.
    pub(crate) fn record(&mut self, at: Timestamp, outcome: Result<Load, String>, is_out_of_service: bool) {
        let load = outcome.as_ref().copied().unwrap_or_default();
        let is_busy = load.requests.is_some_and(|requests| requests > 0) && load.tokens.is_some();
        if !is_busy {
            self.no_token_since = None;
        } else if load.tokens != self.load.tokens || self.no_token_since.is_none() {
            self.no_token_since = Some(at);
        }
        if is_out_of_service && load.requests == Some(0) {
            self.idle_since.get_or_insert(at);
        } else {
            self.idle_since = None;
        }
        self.has_answered |= outcome.is_ok();
        self.last_scrape = at;
        self.load = load;
        self.last_error = outcome.err();
    }

    pub(crate) fn is_drained(&self) -> bool {
        self.idle_since.is_some_and(|since| self.last_scrape >= after(since, SETTLE_SECONDS))
    }

    pub(crate) fn is_stalled(&self, seconds: i32) -> bool {
        self.no_token_since.is_some_and(|since| self.last_scrape >= after(since, seconds.into()))
    }
}
