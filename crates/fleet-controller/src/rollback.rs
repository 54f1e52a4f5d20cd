//! Going back to an earlier revision's template, on request by annotation.

use ray_api::{identity, keys};
use reconcile_kit::{Action, Event, Patch, Reasons, Step};
use serde_json::{Value, json};

use crate::replica_set::copyable;
use crate::revisions::Revisions;

/// The write that answers the fleet's request, if it has one. The request is removed, whatever comes of it.
pub(crate) fn requested(revisions: &Revisions<'_>) -> Option<Step> {
    let fleet = revisions.fleet;
    let asked = fleet.annotations.get(keys::ROLLBACK_TO)?;
    // A template that has no ReplicaSet yet is about to be the latest revision.
    let previous = || revisions.old_sets().map(|set| set.revision()).max();
    let revision = if asked == "0" { previous() } else { asked.parse().ok() };
    let found = revisions.sets.iter().enumerate().find(|(_, set)| Some(set.revision()) == revision);

    let mut operations = vec![annotation("remove", keys::ROLLBACK_TO, None)];
    let event = match found {
        None => {
            let which = if asked == "0" { "previous revision".into() } else { format!("revision {asked}") };
            Event::warning("DeploymentRollbackRevisionNotFound", format!("There is no {which} to roll back to"))
        }
        Some((position, set)) if Some(position) == revisions.new => {
            let note = format!("Revision {} has the present template already", set.revision());
            Event::warning("DeploymentRollbackTemplateUnchanged", note)
        }
        Some((_, set)) => {
            let template = identity::as_in_fleet(&set.spec.template).ok()?;
            operations.push(json!({"op": "replace", "path": "/spec/template", "value": template}));
            operations.extend(copyable(&fleet.annotations).map(|(key, _)| annotation("remove", key, None)));
            operations.extend(copyable(&set.annotations).map(|(key, value)| annotation("add", key, Some(value))));
            Event::normal("DeploymentRollback", format!("Rolled back to revision {}", set.revision()))
        }
    };
    let patch = Action::Patch(fleet.into(), Patch::Json(operations));
    Some(Step::new(Reasons::new("", "RollbackError"), [patch]).announced(event))
}

fn annotation(operation: &str, key: &str, value: Option<&str>) -> Value {
    json!({"op": operation, "path": format!("/metadata/annotations/{}", key.replace('/', "~1")), "value": value})
}
