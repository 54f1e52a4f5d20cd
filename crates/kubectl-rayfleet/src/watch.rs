//! Following a rollout to its end.

use std::time::Duration;

use anyhow::{Result, bail};
use ray_api::RayClusterFleet;
use tokio::time::{Instant, sleep, timeout_at};

use crate::api::{Api, Refusal};
use crate::objects::Objects;
use crate::output::{Output, plain};
use crate::progress::{Progress, State};
use crate::tree;

const POLL: Duration = Duration::from_millis(500);

/// Progress goes to standard error when standard output is to hold JSON.
pub(crate) async fn run(api: &Api, name: &str, limit: Option<Duration>, out: &Output) -> Result<()> {
    let limit = limit.filter(|limit| !limit.is_zero());
    let deadline = limit.and_then(|limit| Instant::now().checked_add(limit));
    let mut fleet = api.fleet(name).await?;
    let follow = follow(api, name, &mut fleet, out);
    let ended = match deadline {
        Some(deadline) => timeout_at(deadline, follow).await.ok().transpose()?,
        None => Some(follow.await?),
    };
    if !out.json {
        out.line("");
    }
    let objects = Objects::of(&fleet, api).await?;
    tree::show(&fleet, &objects, out);
    let is_in_time = ended.is_some();
    let progress = ended.unwrap_or_else(|| Progress::confirmed(&fleet, &objects));
    let why = progress.cause.map(|cause| plain(&cause.message)).unwrap_or_default();
    match progress.state {
        State::Complete => Ok(()),
        State::Failed if is_in_time => bail!("the rollout has failed: {why}"),
        State::Stalled if is_in_time => bail!("the rollout is stalled, and goes on when this ends: {why}"),
        _ => bail!("the rollout has not ended within {} s", limit.unwrap_or_default().as_secs_f64()),
    }
}

/// Returns once the rollout is no longer in progress, and keeps `fleet` up to date until then.
async fn follow(api: &Api, name: &str, fleet: &mut RayClusterFleet, out: &Output) -> Result<Progress> {
    let mut shown = String::new();
    let mut tell = |line: String| {
        if line == shown {
            return;
        }
        if out.json {
            eprintln!("{line}");
        } else {
            out.line(&line);
        }
        shown = line;
    };
    loop {
        let mut progress = Progress::of(fleet);
        // Pods are many, so they are read only to confirm the end.
        if progress.state == State::Complete {
            progress = Progress::confirmed(fleet, &Objects::of(fleet, api).await?);
        }
        let cause =
            progress.cause.as_ref().map(|cause| format!("  {}: {}", cause.reason, cause.message)).unwrap_or_default();
        tell(plain(&format!("{}{cause}", progress.summary)));
        if progress.state != State::InProgress {
            return Ok(progress);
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
