//! How far a rollout has come, and following it to its end.

use std::time::Duration;

use anyhow::{Result, bail};
use ray_api::fleet::{PROGRESSING, STALLED, TIMED_OUT};
use ray_api::pod::Cause;
use ray_api::replica_set::CLUSTERS_READY;
use ray_api::rollout::{AWAITING_PROMOTION, WAITING_FOR_CAPACITY};
use ray_api::serving::CLUSTERS_DRAINING;
use ray_api::{RayClusterFleet, keys};
use tokio::time::{Instant, sleep, timeout_at};

use crate::api::{Api, Refusal, annotation};
use crate::output::{Output, plain};
use crate::tree;

const POLL: Duration = Duration::from_millis(500);

pub(crate) struct Progress {
    pub(crate) summary: String,
    /// What it waits for, or why it has failed.
    pub(crate) cause: Option<Cause>,
    pub(crate) is_complete: bool,
    has_failed: bool,
}

impl Progress {
    pub(crate) fn of(fleet: &RayClusterFleet) -> Self {
        let (status, wanted) = (fleet.status.clone().unwrap_or_default(), fleet.spec.replicas());
        let annotations = fleet.metadata.annotations.clone().unwrap_or_default();
        // An annotation does not raise the generation.
        let is_asked = status.rollout.failure.as_ref().is_some_and(|failure| failure.is_retried(&annotations))
            || annotation(&fleet.metadata, keys::ROLLBACK_TO).is_some() && !fleet.spec.paused;
        let is_observed = Some(status.observed_generation) >= fleet.metadata.generation && !is_asked;
        let condition = |kind: &str, state: &str| {
            let found = status.conditions.iter().find(|it| it.kind == kind && it.status == state);
            found.map(|found| Cause::new(&found.reason, &found.message))
        };
        // AIBrix has only the second.
        let failure = condition(STALLED, "True")
            .or_else(|| condition(PROGRESSING, "False").filter(|cause| cause.reason == TIMED_OUT));
        let failure = failure.filter(|_| is_observed);
        let counts = [status.replicas, status.updated_replicas, status.available_replicas];
        let is_complete = is_observed && failure.is_none() && counts == [wanted; 3] && status.terminating_replicas == 0;
        let cause = match () {
            () if is_complete => None,
            () if !is_observed => Some(Cause::new("Pending", "fleet-controller has yet to act on the last change")),
            () => (failure.clone())
                .or_else(|| fleet.spec.paused.then(|| Cause::new("Paused", "`kubectl rayfleet resume` ends the pause")))
                .or_else(|| [AWAITING_PROMOTION, WAITING_FOR_CAPACITY].iter().find_map(|kind| condition(kind, "True")))
                .or_else(|| condition(CLUSTERS_READY, "False"))
                .or_else(|| condition(CLUSTERS_DRAINING, "True")),
        };
        let mut summary = format!("{} of {wanted} updated, {} available", counts[1], counts[2]);
        summary.extend(
            (status.terminating_replicas > 0).then(|| format!(", {} terminating", status.terminating_replicas)),
        );
        Self { summary, cause, is_complete, has_failed: failure.is_some() }
    }
}

/// Progress goes to standard error when standard output is to hold JSON.
pub(crate) async fn run(api: &Api, name: &str, limit: Option<Duration>, out: &Output) -> Result<()> {
    let limit = limit.filter(|limit| !limit.is_zero());
    let deadline = limit.and_then(|limit| Instant::now().checked_add(limit));
    let mut fleet = api.fleet(name).await?;
    let follow = follow(api, name, &mut fleet, out);
    let is_in_time = match deadline {
        Some(deadline) => timeout_at(deadline, follow).await.ok().transpose()?.is_some(),
        None => follow.await.map(|()| true)?,
    };
    if !out.json {
        out.line("");
    }
    tree::show(api, &fleet, out).await?;
    match Progress::of(&fleet) {
        Progress { is_complete: true, .. } => Ok(()),
        Progress { cause: Some(cause), .. } if is_in_time => bail!("the rollout has failed: {}", plain(&cause.message)),
        _ => bail!("the rollout has not ended within {} s", limit.unwrap_or_default().as_secs_f64()),
    }
}

async fn follow(api: &Api, name: &str, fleet: &mut RayClusterFleet, out: &Output) -> Result<()> {
    let mut shown = String::new();
    let mut tell = |line: String| {
        match () {
            () if line == shown => {}
            () if out.json => eprintln!("{line}"),
            () => out.line(&line),
        }
        shown = line;
    };
    loop {
        let progress = Progress::of(fleet);
        let cause = progress.cause.map(|cause| format!("  {}: {}", cause.reason, cause.message)).unwrap_or_default();
        tell(plain(&format!("{}{cause}", progress.summary)));
        if progress.is_complete || progress.has_failed {
            return Ok(());
        }
        // A rollout takes hours, and outlasts a restart of the API server.
        *fleet = loop {
            sleep(POLL).await;
            match api.fleet(name).await {
                Ok(fleet) => break fleet,
                Err(error) if error.downcast_ref::<Refusal>().is_some_and(|it| it.code < 429) => return Err(error),
                Err(error) => tell(format!("{error:#}; trying again")),
            }
        };
    }
}
