//! Says what a reconcile would do.

use serde_json::Value;

use crate::{Action, Call, Patch, Plan, Step};

/// One line for each thing that the plan does, with its verb. No line holds a value from a spec or a pod.
pub(super) fn describe<Status>(plan: &Plan<Status>, calls: &[Call]) -> Vec<(&'static str, String)> {
    let of_step = |step: &Step| {
        let writes =
            step.actions.iter().filter(|action| !matches!(action, Action::Rehearse(..)) && action.verbs().0 != "read");
        writes.flat_map(of_action).collect::<Vec<_>>()
    };
    // What follows the colon can quote a value.
    let warnings = plan.events.iter().chain(&plan.notices).filter(|event| event.warning);
    let warnings = warnings
        .map(|event| ("warn", format!("{}: {}", event.reason, event.note.split(": ").next().unwrap_or_default())));
    let calls = calls.iter().map(|call| ("call", format!("{call:?}")));
    plan.steps.iter().flat_map(of_step).chain(calls).chain(warnings).collect()
}

fn of_action(action: &Action) -> Vec<(&'static str, String)> {
    let detail = match action {
        Action::Ensure(_) => ", unless it exists".into(),
        Action::Patch(_, Patch::Merge(patch)) => format!(": {}", fields(patch, "").join(", ")),
        Action::Patch(_, Patch::Json(operations)) => {
            format!(
                ": {}",
                operations.iter().filter_map(|operation| operation["path"].as_str()).collect::<Vec<_>>().join(", ")
            )
        }
        _ => String::new(),
    };
    let subjects = action.subjects().into_iter();
    subjects.map(|(source, name)| (action.verbs().0, format!("{} {name}{detail}", source.kind.name))).collect()
}

/// The paths that a merge patch sets. Numbers are shown, as they hide nothing.
fn fields(patch: &Value, path: &str) -> Vec<String> {
    match patch {
        Value::Object(object) => {
            object.iter().flat_map(|(field, value)| fields(value, &format!("{path}.{field}"))).collect()
        }
        Value::Number(number) => vec![format!("{path}={number}")],
        _ => vec![path.into()],
    }
}
