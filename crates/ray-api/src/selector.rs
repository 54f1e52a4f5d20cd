//! Label selectors.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use crate::StringMap;

/// Whether the selector has no requirement, and so would select everything.
pub fn is_empty(selector: &LabelSelector) -> bool {
    selector.match_labels.iter().flatten().next().is_none()
        && selector.match_expressions.iter().flatten().next().is_none()
}

/// Whether `labels` meet every requirement. An unknown operator matches nothing.
pub fn matches(selector: &LabelSelector, labels: &StringMap) -> bool {
    first_unmet(selector, labels).is_none()
}

/// The labels that it looks at.
pub fn keys(selector: &LabelSelector) -> Vec<String> {
    let expressions = selector.match_expressions.iter().flatten().map(|term| &term.key);
    selector.match_labels.iter().flatten().map(|(key, _)| key).chain(expressions).cloned().collect()
}

/// The key of the first requirement that `labels` do not meet.
pub fn first_unmet<'a>(selector: &'a LabelSelector, labels: &StringMap) -> Option<&'a str> {
    let label = selector.match_labels.iter().flatten().find(|(key, value)| labels.get(*key) != Some(value));
    let expression = || {
        selector.match_expressions.iter().flatten().find(|expression| {
            let value = labels.get(&expression.key);
            let listed = expression.values.iter().flatten().any(|listed| Some(listed) == value);
            match expression.operator.as_str() {
                "In" => !listed,
                "NotIn" => listed,
                "Exists" => value.is_none(),
                "DoesNotExist" => value.is_some(),
                _ => true,
            }
        })
    };
    label.map(|(key, _)| key.as_str()).or_else(|| expression().map(|expression| expression.key.as_str()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn every_operator_is_honoured() {
        let labels = StringMap::from([("app".into(), "llm".into())]);
        for (key, operator, values, expected) in [
            ("app", "In", vec!["x", "llm"], true),
            ("app", "In", vec!["x"], false),
            ("tier", "In", vec!["llm"], false),
            ("app", "NotIn", vec!["llm"], false),
            ("tier", "NotIn", vec!["llm"], true),
            ("app", "Exists", vec![], true),
            ("tier", "Exists", vec![], false),
            ("app", "DoesNotExist", vec![], false),
            ("tier", "DoesNotExist", vec![], true),
            ("app", "Equals", vec!["llm"], false),
        ] {
            let selector = json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]});
            assert_eq!(matches(&serde_json::from_value(selector).unwrap(), &labels), expected, "{key} {operator}");
        }
    }
}
