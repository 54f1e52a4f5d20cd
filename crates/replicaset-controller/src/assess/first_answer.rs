//! The wait for a model server that has just started: for its metrics and, with a token check, for its first token.

use jiff::Timestamp;
use ray_api::conditions::Cause;
use ray_api::ready::Readiness;
use ray_api::serving::{ENGINE_NOT_ANSWERING, TOKEN_CHECK_REJECTED};
use reconcile_kit::Cached;
use reconcile_kit::conditions::after;

use super::model_server::{ModelServer, ServerSettings};
use crate::model::Pod;
use crate::scrape::{CheckOutcome, ScrapeState};

pub(super) fn counts_as_up(scrape: Option<&ScrapeState>, settings: &ServerSettings<'_>) -> bool {
    let Some(scrape) = scrape else { return false };
    let has_given_a_token = scrape.check.has_passed || scrape.last_token.is_some();
    scrape.has_answered && (settings.token_check.is_none() || has_given_a_token)
}

/// A server whose first answer has not come.
pub(super) fn awaited(
    head: &Cached<Pod>,
    scrape: Option<&ScrapeState>,
    pods: &Readiness,
    settings: &ServerSettings<'_>,
    now: Timestamp,
) -> ModelServer {
    let answering = scrape.filter(|scrape| scrape.has_answered && scrape.last_error.is_none());
    let mut cause = match answering {
        Some(scrape) => describe_missing_token(head, scrape),
        None => Cause::new(ENGINE_NOT_ANSWERING, describe_silence(head, settings.port, scrape)),
    };
    let awaited_since = pods.as_ref().ok().copied();
    let mut recheck_at = None;
    if let Some(since) = awaited_since {
        let (shown, next) = minutes_to_show(now.duration_since(since).as_mins());
        if shown > 0 {
            cause.message += &format!("; its pods have been ready for {shown} min");
        }
        if shown > 0 && scrape.is_some_and(|scrape| !scrape.has_answered) {
            cause.message += ", so check serving.metricsPort if the model has loaded";
        }
        recheck_at = Some(after(since, next * 60));
    }
    ModelServer {
        scrape: scrape.cloned(),
        not_answering: Some(cause),
        awaited_since,
        is_untried: scrape.is_none() || answering.is_some_and(|scrape| scrape.check.last_outcome.is_none()),
        recheck_at,
        ..ModelServer::default()
    }
}

/// The minutes rounded down, and the next such number. Each costs a write of the status, so the steps grow.
fn minutes_to_show(minutes: i64) -> (i64, i64) {
    let step = match minutes {
        ..5 => 1,
        5..60 => 5,
        60.. => 60,
    };
    let shown = minutes.max(0) / step * step;
    (shown, shown + step)
}

pub(super) fn describe_silence(head: &Cached<Pod>, port: i32, scrape: Option<&ScrapeState>) -> String {
    let why = scrape.and_then(|scrape| scrape.last_error.as_ref()).map(|error| format!(": {}", error.message()));
    format!("the model server in pod {} has not answered on port {port}{}", head.meta.name, why.unwrap_or_default())
}

fn describe_missing_token(head: &Cached<Pod>, scrape: &ScrapeState) -> Cause {
    let lead = format!("the model server in pod {} has not yet given a token", head.meta.name);
    let outcome = scrape.check.last_outcome.as_ref();
    if let Some(CheckOutcome::Rejected(why)) = outcome {
        return Cause::new(TOKEN_CHECK_REJECTED, format!("{lead}: {why}"));
    }
    let is_asleep = scrape.load.is_asleep || outcome == Some(&CheckOutcome::Asleep);
    let why = if is_asleep { Some("it is asleep or paused") } else { outcome.and_then(CheckOutcome::problem) };
    Cause::new(ENGINE_NOT_ANSWERING, why.map_or(lead.clone(), |why| format!("{lead}: {why}")))
}
