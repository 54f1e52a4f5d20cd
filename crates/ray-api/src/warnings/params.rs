//! Values in `rayStartParams` that Ray will not read as their author meant.

use serde_json::{Map, Value};

use super::Warning;
use crate::start_params::{self, Reader};
use crate::validate::{CheckedCluster, CheckedGroup};

/// Ray's autoscaler reads `resources` from the RayCluster and not from the pod, so no quoting in the command helps it.
pub(super) fn resources_unreadable_to_autoscaler(
    cluster: &CheckedCluster<'_>,
    group: &CheckedGroup<'_>,
) -> Option<Warning> {
    let resources = group.spec.params.get("resources")?;
    if !cluster.spec.enable_in_tree_autoscaling || autoscaler_can_read(resources) {
        return None;
    }
    Some(Warning {
        reason: "AutoscalerCannotReadResources",
        field: format!("{}.rayStartParams[resources]", group.path),
        problem: r#"makes Ray's autoscaler fail, as that needs whole numbers in JSON that has quotes of its own; write it as '"{\"NPU\": 1}"'"#.into(),
    })
}

/// The autoscaler takes the first and last characters for quotes, and ignores backslashes.
fn autoscaler_can_read(resources: &str) -> bool {
    let mut inner = resources.chars();
    inner.next();
    inner.next_back();
    let amounts = serde_json::from_str::<Map<String, Value>>(&inner.as_str().replace('\\', ""));
    amounts.is_ok_and(|amounts| amounts.values().all(Value::is_i64))
}

/// Variables are expanded in every other value, so one in plain JSON is probably meant to be.
pub(super) fn variable_in_plain_json(group: &CheckedGroup<'_>, reader: Reader) -> Option<Warning> {
    let is_variable =
        |after_dollar: &str| after_dollar.starts_with(|c: char| c.is_ascii_alphabetic() || "_{(".contains(c));
    let is_kept_as_text =
        |value: &str| value.split('$').skip(1).any(is_variable) && start_params::spell(value, reader) != value;
    let (name, _) = group.spec.params.iter().find(|(_, value)| is_kept_as_text(value))?;
    Some(Warning {
        reason: "VariableInPlainJson",
        field: format!("{}.rayStartParams[{name}]", group.path),
        problem:
            r#"is plain JSON, so its variable reaches Ray as text; to have it expanded, write it as '"{\"$NAME\": 1}"'"#
                .into(),
    })
}

/// Each of these makes `ray start` fail, so the pod crash-loops.
pub(super) fn malformed(group: &CheckedGroup<'_>) -> Option<Warning> {
    for (name, value) in group.spec.params {
        let is_split = value.trim().contains(' ') && !value.contains(['$', '\\']);
        let problem = if name.starts_with('-') {
            "is a flag's name, and gets its dashes in the command; remove them here"
        } else if value.starts_with('{') && is_split && serde_json::from_str::<Value>(value).is_err() {
            r#"is not JSON, so the shell splits it; write it as '{"NPU": 1}', with no comma at the end"#
        } else {
            continue;
        };
        let field = format!("{}.rayStartParams[{name}]", group.path);
        return Some(Warning { reason: "MalformedStartParam", field, problem: problem.into() });
    }
    None
}
