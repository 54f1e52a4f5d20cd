//! What a run of scrapes has shown of one engine.

use std::collections::HashMap;

use jiff::Timestamp;
use reconcile_kit::conditions::after;
use reconcile_kit::{Held, Uid};

use super::Load;
use crate::observed::Pod;

/// Proxies and gateways learn of a lost label late, and go on sending requests meanwhile.
const SETTLE_SECONDS: i64 = 5;

/// By the cluster's UID.
pub type Readings = HashMap<Uid, Reading>;

/// One run of an engine, at one port.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Target {
    /// This is stored. A change to what goes into it would take every cluster out of service until it answers.
    pub(crate) head: String,
    pub(crate) port: i32,
}

impl Target {
    pub(crate) fn new(head: &Held<Pod>, port: i32) -> Self {
        Self { head: format!("{}/{}/{}", head.meta.uid, head.state.ray_restarts, head.state.most_restarts), port }
    }
}

/// What a run of scrapes has shown of one engine.
#[derive(Clone, Debug, Default)]
pub struct Reading {
    pub(crate) target: Target,
    pub(crate) has_answered: bool,
    /// Why the last scrape failed.
    pub(crate) trouble: Option<String>,
    pub(crate) load: Load,
    at: Timestamp,
    /// Since when every scrape has shown no request, with its traffic withdrawn.
    idle_since: Option<Timestamp>,
    /// Since when every scrape has shown requests, and the same tokens.
    still_since: Option<Timestamp>,
}

impl Reading {
    /// Before the first scrape of this head at this port.
    pub fn new(head: &Held<Pod>, port: i32) -> Self {
        Self { target: Target::new(head, port), ..Self::default() }
    }

    /// Takes in a scrape that began `at`. `withdrawn` is whether the cluster was draining then, with its labels off.
    pub fn note(&mut self, at: Timestamp, outcome: Result<Load, String>, withdrawn: bool) {
        let load = outcome.as_ref().copied().unwrap_or_default();
        let is_busy = load.requests.is_some_and(|requests| requests > 0) && load.tokens.is_some();
        self.still_since = is_busy.then(|| self.still_since.filter(|_| load.tokens == self.load.tokens).unwrap_or(at));
        self.idle_since = (withdrawn && load.requests == Some(0)).then(|| self.idle_since.unwrap_or(at));
        self.has_answered |= outcome.is_ok();
        (self.at, self.load, self.trouble) = (at, load, outcome.err());
    }

    pub(crate) fn is_drained(&self) -> bool {
        self.idle_since.is_some_and(|since| self.at >= after(since, SETTLE_SECONDS))
    }

    pub(crate) fn is_stalled(&self, seconds: i32) -> bool {
        self.still_since.is_some_and(|since| self.at >= after(since, seconds.into()))
    }
}
