//! Following a rollout to its end.

use std::time::Duration;

use anyhow::{Result, bail};
use ray_api::RayClusterFleet;
use tokio::time::{Instant, sleep, timeout_at};

use crate::api::{Api, Refusal};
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
    let is_in_time = match deadline {
        Some(deadline) => timeout_at(deadline, follow).await.ok().transpose()?.is_some(),
        None => follow.await.map(|()| true)?,
    };
    if !out.json {
        out.line("");
    }
    tree::show(api, &fleet, out).await?;
    let progress = Progress::of(&fleet);
    let why = progress.cause.map(|cause| plain(&cause.message)).unwrap_or_default();
    match progress.state {
        State::Complete => Ok(()),
        State::Failed if is_in_time => bail!("the rollout has failed: {why}"),
        State::Stalled if is_in_time => bail!("the rollout is stalled, and goes on when this ends: {why}"),
        _ => bail!("the rollout has not ended within {} s", limit.unwrap_or_default().as_secs_f64()),
    }
}

async fn follow(api: &Api, name: &str, fleet: &mut RayClusterFleet, out: &Output) -> Result<()> {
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
        let progress = Progress::of(fleet);
        let cause = progress.cause.map(|cause| format!("  {}: {}", cause.reason, cause.message)).unwrap_or_default();
        tell(plain(&format!("{}{cause}", progress.summary)));
        if progress.state != State::InProgress {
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
