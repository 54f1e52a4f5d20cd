//! Going back to an earlier revision's template, when the user asks for that by annotation.

use ray_api::annotations::copied_with_revision;
use ray_api::{identity, keys};
use reconcile_kit::{Action, Event, Patch, Reasons, Step};
use serde_json::{Value, json};

use crate::state::FleetState;

/// The write that answers the fleet's request, if it has one. The request is removed, whatever comes of it.
pub(crate) fn requested(state: &FleetState<'_>) -> Option<Step> {
    let fleet = state.fleet;
    let asked = fleet.annotations.get(keys::ROLLBACK_TO)?;
    let asks_for_previous = asked == "0";
    let revision = if asks_for_previous { state.old().map(|set| set.revision()).max() } else { asked.parse().ok() };

    let mut operations = vec![annotation("remove", keys::ROLLBACK_TO, None)];
    let event = match state.replica_sets.iter().find(|set| Some(set.revision()) == revision) {
        None => {
            let which = if asks_for_previous { "previous revision".into() } else { format!("revision {asked}") };
            Event::warning("DeploymentRollbackRevisionNotFound", format!("There is no {which} to roll back to"))
        }
        Some(set) if state.is_new(set) => {
            let note = format!("Revision {} has the current template already", set.revision());
            Event::warning("DeploymentRollbackTemplateUnchanged", note)
        }
        Some(set) => {
            let template = identity::as_in_fleet(&set.spec.template).ok()?;
            operations.push(json!({"op": "replace", "path": "/spec/template", "value": template}));
            for key in copied_with_revision(&fleet.annotations).keys() {
                operations.push(annotation("remove", key, None));
            }
            for (key, value) in &copied_with_revision(&set.annotations) {
                operations.push(annotation("add", key, Some(value)));
            }
            Event::normal("DeploymentRollback", format!("Rolled back to revision {}", set.revision()))
        }
    };
    let patch = Action::Patch(fleet.into(), Patch::Json(operations));
    Some(Step::new(Reasons::new("", "RollbackError"), [patch]).announced(event))
}

fn annotation(operation: &str, key: &str, value: Option<&str>) -> Value {
    let path = jsonptr::PointerBuf::from_tokens(["metadata", "annotations", key]);
    json!({"op": operation, "path": path.as_str(), "value": value})
}
