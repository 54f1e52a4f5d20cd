//! A fleet's revisions, and how they differ.

use anyhow::{Context, Result};
use ray_api::annotations::CurrentFor;
use ray_api::{RayClusterFleet, RayClusterReplicaSet, identity, keys, yaml};
use serde_json::json;
use similar::TextDiff;

use crate::api::{Api, annotation, name, revision};
use crate::output::{Colour, Output, plain};

pub(crate) const CHANGE_CAUSE: &str = "kubernetes.io/change-cause";

pub(crate) async fn run(
    api: &Api,
    fleet: &str,
    asked: Option<i64>,
    diff: Option<Option<i64>>,
    out: &Output,
) -> Result<()> {
    let fleet = api.fleet(fleet).await?;
    let sets = api.revisions(&fleet).await?;
    if asked.is_none() && diff.is_none() {
        list(&fleet, &sets, out);
        return Ok(());
    }
    let to = asked.map_or_else(|| sets.first().context("there is no revision yet"), |asked| find(&sets, asked))?;
    let from = match diff {
        Some(Some(from)) => find(&sets, from)?,
        Some(None) => (sets.iter().find(|set| revision(&set.metadata) < revision(&to.metadata)))
            .with_context(|| format!("no revision before {} is kept", revision(&to.metadata)))?,
        None => {
            let template = identity::as_in_fleet(&to.spec.template)?;
            match out.json {
                true => out.document(&template),
                false => out.line(yaml::print_for_kubectl(&template)?.trim_end()),
            }
            return Ok(());
        }
    };
    compare(from, to, out)
}

pub(crate) fn find(sets: &[RayClusterReplicaSet], asked: i64) -> Result<&RayClusterReplicaSet> {
    sets.iter().find(|set| revision(&set.metadata) == asked).with_context(|| {
        let kept: Vec<_> = sets.iter().rev().map(|set| revision(&set.metadata).to_string()).collect();
        format!("there is no revision {asked}; those kept are [{}]", kept.join(", "))
    })
}

/// The ReplicaSet that has the fleet's present template.
pub(crate) fn current<'a>(
    fleet: &RayClusterFleet,
    sets: &'a [RayClusterReplicaSet],
) -> Option<&'a RayClusterReplicaSet> {
    let mark =
        CurrentFor { fleet_uid: fleet.metadata.uid.clone()?, generation: fleet.metadata.generation? }.to_string();
    let template = identity::of_template(&fleet.spec.template).ok();
    let marked = sets.iter().find(|set| annotation(&set.metadata, keys::CURRENT_FOR) == Some(&mark));
    marked.or_else(|| sets.iter().find(|set| identity::of_template(&set.spec.template).ok() == template))
}

fn list(fleet: &RayClusterFleet, sets: &[RayClusterReplicaSet], out: &Output) {
    let record = fleet.status.clone().unwrap_or_default().rollout;
    let current = current(fleet, sets).map(|set| name(&set.metadata));
    let mut entries = Vec::new();
    let mut rows = vec![["REVISION", "REPLICASET", "AVAILABLE", "STATE", "IMAGE", "CHANGE-CAUSE"].map(String::from)];
    for set in sets.iter().rev() {
        let (name, revision) = (name(&set.metadata), revision(&set.metadata));
        let has_failed = record.failure.as_ref().is_some_and(|failure| failure.replica_set == name);
        let states =
            [("current", current == Some(name)), ("failed", has_failed), ("last-good", record.last_good == name)];
        let states: Vec<_> = states.into_iter().filter(|(_, holds)| *holds).map(|(state, _)| state).collect();
        let (available, replicas) = (set.status.as_ref().map_or(0, |it| it.available_replicas), set.spec.replicas());
        let (image, cause) = (head_image(set), annotation(&set.metadata, CHANGE_CAUSE));
        let cells = [&states.join(","), image.as_deref().unwrap_or_default(), cause.unwrap_or_default()];
        let [state, shown, why] = cells.map(|cell| if cell.is_empty() { "<none>".into() } else { plain(cell) });
        rows.push([revision.to_string(), name.into(), format!("{available}/{replicas}"), state, shown, why]);
        entries.push(json!({
            "revision": revision, "replicaSet": name, "replicas": replicas, "available": available,
            "states": states, "image": image, "changeCause": cause,
        }));
    }
    if out.json {
        return out.document(&entries);
    }
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0) + 3;
    for row in &rows {
        let padded = row
            .iter()
            .enumerate()
            .map(|(column, cell)| format!("{cell}{}", " ".repeat(width(column) - cell.chars().count())));
        out.line(padded.collect::<String>().trim_end());
    }
}

fn head_image(set: &RayClusterReplicaSet) -> Option<String> {
    let head = set.spec.template.spec.as_ref()?.view().ok()?.head_group_spec.template.view().ok()?;
    Some(head.spec.containers.into_iter().next()?.image)
}

fn compare(from: &RayClusterReplicaSet, to: &RayClusterReplicaSet, out: &Output) -> Result<()> {
    let text =
        |set: &RayClusterReplicaSet| anyhow::Ok(yaml::print_for_kubectl(&identity::as_in_fleet(&set.spec.template)?)?);
    let [from_number, to_number] = [from, to].map(|set| revision(&set.metadata));
    let diff = (TextDiff::from_lines(&text(from)?, &text(to)?).unified_diff())
        .header(&format!("revision {from_number}"), &format!("revision {to_number}"))
        .to_string();
    if out.json {
        out.document(&json!({"from": from_number, "to": to_number, "diff": diff}));
        return Ok(());
    }
    for line in diff.lines() {
        out.line(&match line.chars().next() {
            Some('-') => out.paint(Colour::Red, line),
            Some('+') => out.paint(Colour::Green, line),
            _ => line.into(),
        });
    }
    Ok(())
}
