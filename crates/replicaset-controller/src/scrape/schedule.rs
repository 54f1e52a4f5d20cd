//! When each model server is scraped or checked, and what has come of that. It does no I/O, and has no clock.

use std::collections::{HashMap, HashSet};

use jiff::{SignedDuration, Timestamp};
use ray_api::conditions::Cause;
use reconcile_kit::{Cache, Uid};

use super::load::Load;
use super::state::{ProbeResult, ScrapeError, ScrapeState};
use super::target::{self, Target};
use super::token_check::{self, CheckOutcome, TokenCheckState};

/// A server that nothing waits for is scraped at the first tick after this, which is every 5 s.
const STEADY: SignedDuration = SignedDuration::from_millis(4500);

/// All that is known of the model servers, by their cluster's UID.
#[derive(Default)]
pub struct Scrapes {
    /// For those that have been scraped at least once.
    states: HashMap<Uid, ScrapeState>,
    last_begun: HashMap<Uid, Timestamp>,
    scraping: HashSet<Uid>,
    checking: HashSet<Uid>,
}

/// What is to be done at one tick.
pub struct Due {
    /// The server that has waited longest comes first.
    pub scrapes: Vec<Target>,
    /// The servers to ask for a token.
    pub checks: Vec<Target>,
}

impl Scrapes {
    pub(crate) fn get(&self, cluster: &str) -> Option<&ScrapeState> {
        self.states.get(cluster)
    }

    /// Call it every second. It also forgets the servers that have gone.
    pub fn due(&mut self, cache: &Cache, now: Timestamp) -> Due {
        let targets = target::all(cache);
        let present: HashSet<_> = targets.iter().map(|target| &target.cluster).collect();
        self.states.retain(|uid, _| present.contains(uid));
        self.last_begun.retain(|uid, _| present.contains(uid));
        let checks = targets.iter().filter(|target| self.is_due_for_check(target, now)).cloned().collect();
        let mut scrapes: Vec<_> = targets.into_iter().filter(|target| self.is_due_for_scrape(target, now)).collect();
        scrapes.sort_by_key(|target| self.last_begun.get(&target.cluster).copied());
        Due { scrapes, checks }
    }

    fn state_of(&self, target: &Target) -> Option<&ScrapeState> {
        self.states.get(&target.cluster).filter(|state| state.endpoint == target.endpoint)
    }

    fn is_due_for_scrape(&self, target: &Target, now: Timestamp) -> bool {
        if self.scraping.contains(&target.cluster) {
            return false;
        }
        let Some(state) = self.state_of(target) else { return true };
        let is_awaited = target.is_draining
            || !state.has_answered
            || state.last_error.is_some()
            || state.check.failure_awaits_scrape;
        // The clock may have been set back.
        let is_recent =
            self.last_begun.get(&target.cluster).is_some_and(|last| now.duration_since(*last).abs() < STEADY);
        is_awaited || !is_recent
    }

    fn is_due_for_check(&self, target: &Target, now: Timestamp) -> bool {
        let (Some(check), Some(state)) = (&target.token_check, self.state_of(target)) else { return false };
        // Its token would hold up a drain, and a request can crash a server that is asleep.
        if target.is_draining || state.load.is_asleep || !state.has_answered {
            return false;
        }
        if self.checking.contains(&target.cluster) || state.check.failure_awaits_scrape {
            return false;
        }
        // A new server and a stalled one need a token to get traffic, whatever requests they have.
        let needs_a_token = !target.is_up || target.is_stalled;
        if state.load.total.has_requests() && !needs_a_token {
            return false;
        }
        now >= state.check.due_at(check, state.last_token)
    }

    /// Gives whether the scrape must also ask if the server is paused, which its metrics do not show.
    pub fn begin_scrape(&mut self, target: &Target, now: Timestamp) -> bool {
        self.scraping.insert(target.cluster.clone());
        self.last_begun.insert(target.cluster.clone(), now);
        let (Some(state), Some(seconds)) = (self.state_of(target), target.stall_seconds) else { return false };
        target.is_stalled || state.could_be_stalled_at(now, seconds)
    }

    /// Takes in a scrape that began `at`. Gives whether a reconcile could now come out differently.
    pub fn end_scrape(&mut self, target: &Target, at: Timestamp, outcome: Result<Load, ScrapeError>) -> bool {
        self.scraping.remove(&target.cluster);
        let before = self.state_of(target).map(|state| Summary::of(state, target));
        let state = self.states.entry(target.cluster.clone()).or_default();
        if before.is_none() {
            *state = ScrapeState::new(target.endpoint.clone());
        }
        let digest = target.token_check.as_deref().map(token_check::digest).unwrap_or_default();
        if state.check.digest != digest {
            state.check = TokenCheckState::new(digest);
        }
        state.record(at, outcome, target.is_out_of_service);
        // Any new token ends a stall, and whether a stalled cluster keeps its traffic depends on other ReplicaSets.
        Some(Summary::of(state, target)) != before || target.is_stalled
    }

    /// Notes that a token check is under way.
    pub fn begin_check(&mut self, target: &Target) {
        self.checking.insert(target.cluster.clone());
        if let Some(state) = self.states.get_mut(&target.cluster) {
            state.check.begin();
        }
    }

    /// Takes in a token check that has just ended. Gives whether a reconcile could now come out differently.
    pub fn end_check(&mut self, target: &Target, now: Timestamp, outcome: CheckOutcome) -> bool {
        self.checking.remove(&target.cluster);
        let Some(state) = self.states.get_mut(&target.cluster) else { return false };
        let digest = target.token_check.as_deref().map(token_check::digest).unwrap_or_default();
        if state.endpoint != target.endpoint || state.check.digest != digest {
            return false;
        }
        let before = Summary::of(state, target);
        state.check.end(now, outcome);
        Summary::of(state, target) != before
    }
}

/// What a reconcile reads of a server, apart from its count of requests.
#[derive(PartialEq)]
struct Summary {
    has_answered: bool,
    last_error: Option<ScrapeError>,
    liveness: ProbeResult,
    metrics_problem: Option<Cause>,
    is_drained: bool,
    is_stalled: bool,
    check: ProbeResult,
    last_check: Option<CheckOutcome>,
}

impl Summary {
    fn of(state: &ScrapeState, target: &Target) -> Self {
        Self {
            has_answered: state.has_answered,
            last_error: state.last_error.clone(),
            liveness: state.liveness.clone(),
            metrics_problem: state.metrics_problem(),
            is_drained: state.is_drained(),
            is_stalled: target.stall_seconds.is_some_and(|seconds| state.stalled_engine(seconds).is_some()),
            check: state.check.verdict.clone(),
            last_check: state.check.last_outcome.clone(),
        }
    }
}
