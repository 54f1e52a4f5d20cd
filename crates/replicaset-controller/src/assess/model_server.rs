//! Whether the model server on a cluster's head counts as up, and whether it has stalled.
//!
//! A server that has answered once counts as up until its head restarts. That is kept in the ReplicaSet's
//! `status.serving`, so that a restart of this controller takes no cluster out of service.

use jiff::Timestamp;
use ray_api::conditions::Cause;
use ray_api::ready::Readiness;
use ray_api::serving::{ENGINE_NOT_ANSWERING, ENGINE_STALLED, Engine, EngineState, ServingStatus};
use reconcile_kit::{Cached, conditions};

use crate::model::{ClusterState, Pod};
use crate::scrape::{Endpoint, ScrapeState, Scrapes};

/// What the servers of one ReplicaSet are judged by.
pub(crate) struct ServerSettings<'a> {
    pub(crate) port: i32,
    pub(crate) stall_seconds: Option<i32>,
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
    /// What to store of it, if it counts as up.
    pub(crate) record: Option<Engine>,
    /// Set once, when a server that was assumed to be up is first found not to answer.
    pub(crate) found_silent: Option<String>,
    pub(super) stall: Option<Cause>,
}

impl ModelServer {
    /// The readiness of the whole cluster, given that of its pods.
    pub(super) fn apply_to(&self, pods: Readiness) -> Readiness {
        let pods_ready_at = pods?;
        if let Some(cause) = &self.not_answering {
            return Err(cause.clone());
        }
        let answered_at = self.record.as_ref().and_then(|record| record.since.as_ref());
        Ok(answered_at.map_or(pods_ready_at, |answered| answered.0.max(pods_ready_at)))
    }

    /// The requests that it last reported.
    pub(crate) fn requests(&self) -> Option<i64> {
        self.scrape.as_ref()?.load.requests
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
    let has_answered = scrape.is_some_and(|scrape| scrape.has_answered);
    let stored = settings.stored.engines.get(cluster.uid()).filter(|record| record.head == endpoint.head);
    let new_record = |state, since| Engine { head: endpoint.head.clone(), state, since, stalled_at: None };

    let was_ready_with_no_port = settings.stored.port.is_none() && pods.is_ok();
    let was_serving = stored.is_some() || was_ready_with_no_port;
    let mut record = if settings.port_changed && was_serving {
        // A mistyped port must not take a running cluster out of service.
        new_record(EngineState::Assumed, stored.and_then(|record| record.since.clone()))
    } else if let Some(stored) = stored {
        stored.clone()
    } else if has_answered {
        new_record(EngineState::Answered, Some(conditions::time(now)))
    } else {
        return ModelServer {
            scrape: scrape.cloned(),
            not_answering: Some(Cause::new(ENGINE_NOT_ANSWERING, describe_silence(head, settings.port, scrape))),
            awaited_since: pods.as_ref().ok().copied(),
            ..ModelServer::default()
        };
    };

    let mut found_silent = None;
    if has_answered {
        record.state = EngineState::Answered;
    } else if scrape.is_some() && record.state == EngineState::Assumed {
        record.state = EngineState::Silent;
        found_silent = Some(describe_silence(head, settings.port, scrape));
    }

    let stall_seconds = if cluster.object.on_hold { None } else { settings.stall_seconds };
    record.stalled_at = stall_seconds.and_then(|seconds| tokens_at_stall(record.stalled_at, scrape, seconds));
    let stall = record.stalled_at.and(stall_seconds).map(|seconds| describe_stall(head, seconds));
    ModelServer { scrape: scrape.cloned(), record: Some(record), found_silent, stall, ..ModelServer::default() }
}

/// The token count at which the server has stalled, if it has. Only a new token ends a stall: the requests also go when
/// their clients give up, and the server is no better for that.
fn tokens_at_stall(stored: Option<i64>, scrape: Option<&ScrapeState>, seconds: i32) -> Option<i64> {
    let Some(scrape) = scrape else { return stored };
    if scrape.is_stalled(seconds) {
        return scrape.load.tokens;
    }
    let has_new_token = scrape.load.tokens.is_some() && scrape.load.tokens != stored;
    if has_new_token { None } else { stored }
}

fn describe_silence(head: &Cached<Pod>, port: i32, scrape: Option<&ScrapeState>) -> String {
    let why = scrape.and_then(|scrape| scrape.last_error.as_deref()).map(|why| format!(": {why}"));
    format!("the model server in pod {} has not answered on port {port}{}", head.meta.name, why.unwrap_or_default())
}

fn describe_stall(head: &Cached<Pod>, seconds: i32) -> Cause {
    let (pod, node) = (&head.meta.name, &head.state.node);
    let message =
        format!("pod {pod} on node {node}: its model server had requests and counted no token for {seconds} s");
    Cause::new(ENGINE_STALLED, message)
}
