//! The commands that edit a fleet. With `-o json` each prints the fleet as it then is.

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use ray_api::{RayClusterFleet, identity, keys};
use serde_json::{Value, json};

use crate::api::{self, Api, annotation, revision};
use crate::history::{CHANGE_CAUSE, current, find};
use crate::output::Output;

const RESTARTED_AT: &str = "kubectl.kubernetes.io/restartedAt";

pub(crate) async fn pause(api: &Api, name: &str, paused: bool, out: &Output) -> Result<()> {
    let outcome = match (api.fleet(name).await?.spec.paused, paused) {
        (true, true) => "is paused already",
        (false, false) => "is not paused",
        (false, true) => "paused",
        (true, false) => "resumed",
    };
    edit(api, name, json!({"spec": {"paused": paused.then_some(true)}}), outcome, out).await
}

pub(crate) async fn restart(api: &Api, name: &str, out: &Output) -> Result<()> {
    unpaused(api, name).await?;
    let annotations = json!({RESTARTED_AT: Timestamp::now()});
    edit(api, name, json!({"spec": {"template": {"metadata": {"annotations": annotations}}}}), "restarted", out).await
}

pub(crate) async fn undo(api: &Api, name: &str, asked: Option<i64>, out: &Output) -> Result<()> {
    let fleet = unpaused(api, name).await?;
    let sets = api.revisions(&fleet).await?;
    let (present, last_good) = (current(&fleet, &sets), fleet.status.clone().unwrap_or_default().rollout.last_good);
    let others = || sets.iter().filter(|set| Some(*set) != present);
    let target = match asked.filter(|asked| *asked != 0) {
        Some(asked) => find(&sets, asked)?,
        // The previous revision may be one more that failed.
        None => (others().find(|set| api::name(&set.metadata) == last_good).or_else(|| others().next()))
            .context("there is no earlier revision to go back to")?,
    };
    let number = revision(&target.metadata);
    if Some(target) == present {
        return edit(api, name, json!({}), &format!("has the template of revision {number} already"), out).await;
    }
    let mut operations = vec![
        json!({"op": "test", "path": "/metadata/generation", "value": fleet.metadata.generation}),
        json!({"op": "replace", "path": "/spec/template", "value": identity::as_in_fleet(&target.spec.template)?}),
    ];
    // The controller copies the fleet's cause to the current revision.
    let path = format!("/metadata/annotations/{}", CHANGE_CAUSE.replace('/', "~1"));
    operations.extend(match (annotation(&target.metadata, CHANGE_CAUSE), annotation(&fleet.metadata, CHANGE_CAUSE)) {
        (Some(cause), _) if fleet.metadata.annotations.is_some() => {
            Some(json!({"op": "add", "path": path, "value": cause}))
        }
        (None, Some(_)) => Some(json!({"op": "remove", "path": path})),
        _ => None,
    });
    let outcome = edit(api, name, operations.into(), &format!("rolled back to revision {number}"), out).await;
    outcome.context("cannot roll back; if the fleet was being edited, try again")
}

pub(crate) async fn promote(api: &Api, name: &str, out: &Output) -> Result<()> {
    let fleet = api.fleet(name).await?;
    let sets = api.revisions(&fleet).await?;
    let status = fleet.status.clone().unwrap_or_default();
    let has_canary = fleet.spec.rollout.is_some_and(|rollout| rollout.canary_replicas.is_some());
    ensure!(has_canary, "there is nothing to promote: spec.rollout.canaryReplicas is not set");
    ensure!(status.rollout.failure.is_none(), "the rollout has failed; run `kubectl rayfleet retry {name}` first");
    // Until the controller has acted, a revision that is used again still has its old number.
    let present = current(&fleet, &sets).filter(|present| Some(*present) == sets.first());
    let present = present.context("fleet-controller has yet to begin this rollout; try again")?;
    let is_new = sets.len() > 1 && api::name(&present.metadata) != status.rollout.last_good;
    ensure!(is_new, "there is nothing to promote: no new revision is being rolled out");
    let number = revision(&present.metadata).to_string();
    edit(api, name, annotate(keys::PROMOTE, &number), &format!("promoted revision {number}"), out).await
}

pub(crate) async fn retry(api: &Api, name: &str, out: &Output) -> Result<()> {
    let failure = unpaused(api, name).await?.status.and_then(|status| status.rollout.failure);
    let failure = failure.with_context(|| {
        format!("there is nothing to retry: no revision has been given up; `kubectl rayfleet restart {name}` makes new clusters")
    })?;
    let outcome = format!("tries {} again", failure.replica_set);
    edit(api, name, annotate(keys::RETRY, &Timestamp::now().to_string()), &outcome, out).await
}

async fn unpaused(api: &Api, name: &str) -> Result<RayClusterFleet> {
    let fleet = api.fleet(name).await?;
    ensure!(!fleet.spec.paused, "the fleet is paused; run `kubectl rayfleet resume {name}` first");
    Ok(fleet)
}

fn annotate(key: &str, value: &str) -> Value {
    json!({"metadata": {"annotations": {key: value}}})
}

async fn edit(api: &Api, name: &str, patch: Value, outcome: &str, out: &Output) -> Result<()> {
    let fleet = api.patch::<RayClusterFleet>(name, patch).await?;
    out.edited(fleet, &format!("rayclusterfleet.orchestration.aibrix.ai/{name} {outcome}"));
    Ok(())
}
