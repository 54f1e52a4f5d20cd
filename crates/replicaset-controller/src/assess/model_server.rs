//! Whether the model server on a cluster's head counts as up, and whether it has since failed or stalled.
//!
//! All of that is kept in the ReplicaSet's `status.serving`, so that a restart of this controller changes no cluster's
//! traffic. A server's record ends when its head restarts.

use jiff::Timestamp;
use ray_api::conditions::Cause;
use ray_api::ready::Readiness;
use ray_api::serving::{
    ENGINE_DOWN, ENGINE_STALLED, Engine, EngineState, ServerDetails, ServingStatus, TOKEN_CHECK_FAILED,
    TOKEN_CHECK_REJECTED,
};
use reconcile_kit::{Cached, conditions};

use super::first_answer;
use crate::model::{ClusterState, Pod};
use crate::scrape::{Endpoint, ProbeResult, ScrapeState, Scrapes, WHOLE_SERVER};

/// What the servers of one ReplicaSet are judged by.
pub(crate) struct ServerSettings<'a> {
    pub(crate) port: i32,
    pub(crate) stall_seconds: Option<i32>,
    /// The digest of `serving.tokenCheck`, if that is set.
    pub(crate) token_check: Option<String>,
    pub(crate) stored: &'a ServingStatus,
    /// Whether `metricsPort` has been set or changed on a ReplicaSet that was already running.
    pub(crate) port_changed: bool,
    pub(crate) scrapes: &'a Scrapes,
}

/// The default is for a cluster whose server is not scraped, as it has no `metricsPort` or no head.
#[derive(Default)]
pub(crate) struct ModelServer {
    /// What the scrapes of this run of the server have shown. None before the first.
    pub(crate) scrape: Option<ScrapeState>,
    /// Why it does not count as up yet.
    pub(crate) not_answering: Option<Cause>,
    /// Since when the pods have been ready, and only the server has been missing.
    pub(crate) awaited_since: Option<Timestamp>,
    /// Whether it has yet to be asked for all that would make it count as up.
    pub(crate) is_untried: bool,
    /// When the time in `not_answering` is next out of date.
    pub(crate) recheck_at: Option<Timestamp>,
    /// What to store of it, if it counts as up.
    pub(crate) record: Option<Engine>,
    pub(crate) details: ServerDetails,
    /// Set once, when a server that was assumed to be up is first found not to answer.
    pub(crate) found_silent: Option<String>,
    pub(super) failure: Option<Failure>,
    pub(crate) stall: Option<Cause>,
}

/// A server that has been up, and cannot answer now.
pub(super) struct Failure {
    pub(super) cause: Cause,
    /// False while it is known only from the stored status, or the server cannot be asked. It may have recovered.
    pub(super) is_confirmed: bool,
}

impl ModelServer {
    /// The readiness of the whole cluster, given that of its pods.
    pub(super) fn apply_to(&self, pods: Readiness) -> Readiness {
        let pods_ready_at = pods?;
        if let Some(cause) = self.not_answering.as_ref().or(self.failure.as_ref().map(|failure| &failure.cause)) {
            return Err(cause.clone());
        }
        let answered_at = self.record.as_ref().and_then(|record| record.since.as_ref());
        Ok(answered_at.map_or(pods_ready_at, |answered| answered.0.max(pods_ready_at)))
    }

    /// Its failure, if that is known to last.
    pub(super) fn confirmed_failure(&self) -> Option<Cause> {
        self.failure.as_ref().filter(|failure| failure.is_confirmed).map(|failure| failure.cause.clone())
    }

    /// The requests that it last reported.
    pub(crate) fn requests(&self) -> Option<i64> {
        self.scrape.as_ref()?.load.total.requests.value()
    }

    /// Whether all that keeps it from counting as up is a token check with the wrong settings.
    pub(crate) fn is_check_rejected(&self) -> bool {
        self.not_answering.as_ref().is_some_and(|cause| cause.reason == TOKEN_CHECK_REJECTED)
    }
}

pub(super) fn assess(
    cluster: &ClusterState,
    pods: &Readiness,
    settings: &ServerSettings<'_>,
    now: Timestamp,
) -> ModelServer {
    let Some(head) = cluster.head() else { return ModelServer::default() };
    let endpoint = Endpoint::new(head, settings.port);
    let scrape = settings.scrapes.get(cluster.uid()).filter(|scrape| scrape.endpoint == endpoint);
    let mut details = settings.stored.details.get(cluster.uid()).cloned().unwrap_or_default();
    // An earlier release stored no total.
    let has_same_restarts = details.restarts == endpoint.restarts || details.restarts == 0;
    let stored = settings.stored.engines.get(cluster.uid());
    let stored = stored.filter(|record| record.head == endpoint.head && has_same_restarts);
    if stored.is_none() || settings.port_changed {
        details = ServerDetails::default();
    }
    details.restarts = endpoint.restarts;
    let new_record = |state, since| Engine { head: endpoint.head.clone(), state, since, stalled_at: None };

    let was_ready_with_no_port = settings.stored.port.is_none() && pods.is_ok();
    let was_serving = stored.is_some() || was_ready_with_no_port;
    let mut record = if settings.port_changed && was_serving {
        // A mistyped port must not take a running cluster out of service.
        new_record(EngineState::Assumed, stored.and_then(|record| record.since.clone()))
    } else if let Some(stored) = stored {
        stored.clone()
    } else if first_answer::counts_as_up(scrape, settings) {
        new_record(EngineState::Answered, Some(conditions::time(now)))
    } else {
        return first_answer::awaited(head, scrape, pods, settings, now);
    };

    let mut found_silent = None;
    if scrape.is_some_and(|scrape| scrape.has_answered) {
        record.state = EngineState::Answered;
    } else if scrape.is_some() && record.state == EngineState::Assumed {
        record.state = EngineState::Silent;
        found_silent = Some(first_answer::describe_silence(head, settings.port, scrape));
    }

    let had_failed = !details.failure_reason.is_empty();
    let failure = update_failure(head, record.state, &mut details, scrape, settings);
    if had_failed && failure.is_none() {
        record.since = Some(conditions::time(now));
    }
    let stall_seconds = if cluster.object.on_hold { None } else { settings.stall_seconds };
    let stall = update_stall(head, &mut record, &mut details, scrape, stall_seconds);
    let (scrape, record) = (scrape.cloned(), Some(record));
    ModelServer { scrape, record, details, found_silent, failure, stall, ..ModelServer::default() }
}

/// One kind of request that a server can fail: the scrape, or the token check.
struct Probe<'a> {
    reason: &'static str,
    description: &'static str,
    result: Option<&'a ProbeResult>,
    has_just_failed: bool,
}

/// A server can fail only a request that it has passed before. Otherwise a wrong setting could empty a fleet.
fn update_failure(
    head: &Cached<Pod>,
    state: EngineState,
    details: &mut ServerDetails,
    scrape: Option<&ScrapeState>,
    settings: &ServerSettings<'_>,
) -> Option<Failure> {
    let digest = settings.token_check.as_deref().unwrap_or_default();
    let check = scrape.map(|scrape| &scrape.check).filter(|check| check.digest == digest);
    if check.is_some_and(|check| check.has_passed) {
        details.passed_token_check = digest.into();
    } else if details.passed_token_check != digest {
        details.passed_token_check.clear();
    }

    let mut probes = Vec::new();
    if state == EngineState::Answered {
        probes.push(Probe {
            reason: ENGINE_DOWN,
            description: "has stopped answering",
            result: scrape.map(|scrape| &scrape.liveness),
            has_just_failed: scrape.is_some_and(ScrapeState::is_down),
        });
    }
    if !details.passed_token_check.is_empty() {
        probes.push(Probe {
            reason: TOKEN_CHECK_FAILED,
            description: "is idle, and gives no token",
            result: check.map(|check| &check.verdict),
            has_just_failed: check.is_some_and(|check| check.has_just_failed()),
        });
    }
    let stored_reason = std::mem::take(&mut details.failure_reason);
    let stored_message = std::mem::take(&mut details.failure_message);
    for Probe { reason, description, result, has_just_failed } in probes {
        let (why, is_confirmed) = match result {
            Some(ProbeResult::Failed(why)) => (why, has_just_failed),
            Some(ProbeResult::Unknown) | None if stored_reason == reason => (&stored_message, false),
            _ => continue,
        };
        (details.failure_reason, details.failure_message) = (reason.into(), why.clone());
        let cause = Cause::new(reason, format!("{}: its model server {description}: {why}", place(head)));
        return Some(Failure { cause, is_confirmed });
    }
    None
}

/// Only a new token ends a stall, or sleep: the requests also go when their clients give up, and the server is no
/// better for that.
fn update_stall(
    head: &Cached<Pod>,
    record: &mut Engine,
    details: &mut ServerDetails,
    scrape: Option<&ScrapeState>,
    seconds: Option<i32>,
) -> Option<Cause> {
    if let Some((scrape, seconds)) = scrape.zip(seconds) {
        let tokens = scrape.load.tokens_of(&details.stalled_engine);
        if scrape.load.is_asleep || tokens.is_some() && tokens != record.stalled_at {
            record.stalled_at = None;
        }
        if record.stalled_at.is_none()
            && let Some(engine) = scrape.stalled_engine(seconds)
        {
            (record.stalled_at, details.stalled_engine) = (scrape.load.tokens_of(engine), engine.into());
        }
    }
    let (Some(seconds), Some(_)) = (seconds, record.stalled_at) else {
        (record.stalled_at, details.stalled_engine) = (None, String::new());
        return None;
    };
    let who = match details.stalled_engine.as_str() {
        WHOLE_SERVER => "its model server".into(),
        engine => format!("engine {engine:?} of its model server"),
    };
    let message = format!("{}: {who} had requests and counted no token for {seconds} s", place(head));
    Some(Cause::new(ENGINE_STALLED, message))
}

fn place(head: &Cached<Pod>) -> String {
    format!("pod {} on node {}", head.meta.name, head.state.node)
}
