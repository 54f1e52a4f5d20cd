//! The conditions that say when the controller cannot tell how a model server fares.

use ray_api::conditions::Cause;
use ray_api::serving::{METRICS_UNREADABLE, TOKEN_CHECK_UNUSABLE};
use reconcile_kit::conditions::holding;

use crate::assess::Assessment;
use crate::scrape::{CheckOutcome, ProbeResult, ScrapeState};
use crate::snapshot::Snapshot;

/// For the `MetricsUnreadable` condition. A server that is still loading, or is known to be down, is reported otherwise.
pub(super) fn metrics_unreadable(snapshot: &Snapshot<'_>) -> Option<Cause> {
    let mut is_too_soon = false;
    for assessed in up(snapshot) {
        let Some(scrape) = &assessed.server.scrape else {
            is_too_soon = true;
            continue;
        };
        if let Some(problem) = scrape.metrics_problem() {
            let message = format!("{}. Meanwhile no stall is seen, and a drain takes all its time", problem.message);
            return Some(assessed.about(&problem.reason, &message));
        }
        is_too_soon |= scrape.has_just_begun_to_fail();
    }
    if is_too_soon { stored(snapshot, METRICS_UNREADABLE) } else { None }
}

/// For the `TokenCheckUnusable` condition.
pub(super) fn token_check_unusable(snapshot: &Snapshot<'_>) -> Option<Cause> {
    snapshot.serving.as_ref()?.token_check.as_ref()?;
    let mut is_too_soon = false;
    for assessed in up(snapshot) {
        let Some(scrape) = assessed.server.scrape.as_ref().filter(|scrape| scrape.check.last_outcome.is_some()) else {
            is_too_soon = true;
            continue;
        };
        if let Some((reason, why)) = check_problem(scrape) {
            return Some(assessed.about(reason, &format!("{why}. It keeps its traffic, unchecked")));
        }
    }
    if is_too_soon { stored(snapshot, TOKEN_CHECK_UNUSABLE) } else { None }
}

fn check_problem(scrape: &ScrapeState) -> Option<(&'static str, &str)> {
    match (&scrape.check.last_outcome, &scrape.check.verdict) {
        (Some(CheckOutcome::Rejected(why)), _) => Some(("Rejected", why)),
        (Some(CheckOutcome::Unreachable(why)), _) => Some(("Unreachable", why)),
        // Had it ever passed, it would be reported as failed.
        (_, ProbeResult::Failed(why)) => Some(("NeverPassed", why)),
        _ => None,
    }
}

fn up<'a>(snapshot: &'a Snapshot<'_>) -> impl Iterator<Item = &'a Assessment> {
    let servers = snapshot.active.iter().filter(|assessed| assessed.server.record.is_some());
    servers.filter(|assessed| assessed.server.details.failure_reason.is_empty())
}

/// It stays as it is until there is something to go by, as after a restart of this controller.
fn stored(snapshot: &Snapshot<'_>, kind: &str) -> Option<Cause> {
    holding(&snapshot.set.status.conditions, kind).map(Cause::from)
}
