//! Holds a value to a CRD's structural schema. Its CEL rules are checked later.

use ray_api::quantity::Amount;
use ray_api::validate::Invalid;
use serde_json::{Map, Value};

use super::object::Verdict;

const EMPTY: &str = "has no value, which server-side apply refuses, and so Helm 4; give it one, or remove it";

/// Also drops nulls and fills in defaults, as the API server does.
pub(super) fn check(schema: &Value, value: &mut Value, path: &str, verdict: &mut Verdict) {
    if let Some(problem) = mismatch(schema, value).or_else(|| out_of_range(schema, value)) {
        return verdict.problems.push(Invalid::new(path, problem));
    }
    match value {
        _ if schema["x-kubernetes-preserve-unknown-fields"] == true => {}
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                check(&schema["items"], item, &format!("{path}[{index}]"), verdict);
            }
        }
        Value::Object(fields) => object(schema, fields, path, verdict),
        _ => {}
    }
}

fn object(schema: &Value, fields: &mut Map<String, Value>, path: &str, verdict: &mut Verdict) {
    let known = || schema["properties"].as_object().into_iter().flatten();
    let within = |field: &str| if path.is_empty() { field.into() } else { format!("{path}.{field}") };
    let mut meant = Vec::new();
    for (field, value) in fields.iter_mut() {
        match (schema["properties"].get(field), schema.get("additionalProperties")) {
            (Some(_), _) | (_, Some(_)) if value.is_null() && !path.starts_with("spec") => {}
            (Some(_), _) if value.is_null() => verdict.warnings.push(Invalid::new(within(field), EMPTY)),
            (_, Some(_)) if value.is_null() => verdict.warnings.push(Invalid::new(format!("{path}[{field}]"), EMPTY)),
            (Some(schema), _) => check(schema, value, &within(field), verdict),
            (None, Some(schema)) => check(schema, value, &format!("{path}[{field}]"), verdict),
            // Tools that are written in Go put this in every template.
            (None, None) if value.is_null() && field == "creationTimestamp" => {}
            // `kubectl apply` drops an empty field before the API server sees it.
            (None, None) if value.is_null() => verdict.warnings.push(unknown_field(schema, field, within(field))),
            (None, None) => {
                verdict.problems.push(unknown_field(schema, field, within(field)));
                meant.extend(nearest_field(schema, field));
            }
        }
    }
    fields.retain(|_, value| !value.is_null());
    for (field, default) in known().filter_map(|(field, schema)| Some((field, schema.get("default")?))) {
        fields.entry(field).or_insert_with(|| default.clone());
    }
    let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let missing = required.filter(|field| !fields.contains_key(*field) && !meant.iter().any(|name| name == field));
    verdict.problems.extend(missing.map(|field| Invalid::new(within(field), "is missing; add it")));
}

/// Looks only for fields that the schema lacks.
pub(super) fn check_field_names(schema: &Value, value: &Value, path: &str, verdict: &mut Verdict) {
    if schema["x-kubernetes-preserve-unknown-fields"] == true {
        return;
    }
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        check_field_names(&schema["items"], item, &format!("{path}[{index}]"), verdict);
    }
    for (field, value) in value.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
        let path = format!("{path}.{field}");
        match schema["properties"].get(field).or(schema.get("additionalProperties")) {
            Some(schema) => check_field_names(schema, value, &path, verdict),
            None => verdict.problems.push(unknown_field(schema, field, path)),
        }
    }
}

fn unknown_field(schema: &Value, field: &str, path: String) -> Invalid {
    let fix = nearest_field(schema, field)
        .map_or("remove it, or mend its indentation".into(), |name| format!("write {name}"));
    Invalid::new(path, format!("is not a field here; {fix}"))
}

fn nearest_field(schema: &Value, field: &str) -> Option<String> {
    nearest(field, schema["properties"].as_object().into_iter().flat_map(Map::keys).cloned())
}

fn mismatch(schema: &Value, value: &mut Value) -> Option<String> {
    // kubectl sends 2.0 as 2.
    if let Some(whole) = value.as_f64().filter(|number| value.is_f64() && number.fract() == 0.0 && number.abs() < 1e15)
    {
        *value = (whole as i64).into();
    }
    let is_quantity = schema.get("pattern").is_some();
    let (fits, wanted) = match schema["type"].as_str() {
        Some("object") => (value.is_object(), "a mapping"),
        Some("array") => (value.is_array(), "a list"),
        Some("string") => (value.is_string(), "a string"),
        Some("boolean") => (value.is_boolean(), "true or false"),
        Some("integer") => (value.is_i64(), "a whole number"),
        Some("number") => (value.is_number(), "a number"),
        _ if is_quantity => {
            (value.is_i64() || value.as_str().and_then(Amount::parse).is_some(), "a quantity such as 2, \"0.5\" or 4Gi")
        }
        _ if schema["x-kubernetes-int-or-string"] == true => {
            (value.is_i64() || value.is_string(), "a whole number or a string")
        }
        _ => (true, ""),
    };
    let (given, fix) = match (&*value, schema["type"].as_str()) {
        _ if fits => return None,
        (Value::Bool(_), Some("string")) => {
            ("unquoted", "put it in quotes, as words such as yes and off are booleans too")
        }
        (Value::Number(_), Some("string")) => ("unquoted", "put it in quotes"),
        (Value::Object(_) | Value::Array(_), Some("string")) => {
            ("a mapping or a list", "if it is JSON, put it in single quotes")
        }
        (Value::Number(_), None) => ("an unquoted fraction", "put it in quotes"),
        (Value::String(text), Some("integer" | "boolean")) if serde_json::from_str::<Value>(text).is_ok() => {
            ("quoted", "remove the quotes")
        }
        (Value::Object(_), Some("array")) => ("a mapping", "start each item with a dash"),
        (Value::Null, _) => ("empty", "fill it in, or remove it"),
        _ => ("something else", "correct it"),
    };
    Some(format!("must be {wanted}, and is {given}; {fix}"))
}

fn out_of_range(schema: &Value, value: &Value) -> Option<String> {
    if let Some(choices) = schema["enum"].as_array().filter(|choices| !choices.contains(value)) {
        let choices: Vec<_> = choices.iter().filter_map(Value::as_str).collect();
        return Some(format!("is {value}; write one of {}", choices.join(", ")));
    }
    let (size, limit, unit) = match value {
        Value::Number(number) => {
            let widest = if schema["format"] == "int32" { i32::MAX.into() } else { i64::MAX };
            let (least, most) = (schema["minimum"].as_i64(), schema["maximum"].as_i64().unwrap_or(widest));
            let (number, least) = (number.as_i64()?, least.unwrap_or(-widest - 1));
            return (!(least..=most).contains(&number)).then(|| format!("is {number}; set it from {least} to {most}"));
        }
        Value::String(text) => (text.chars().count(), "maxLength", "characters"),
        Value::Array(items) => (items.len(), "maxItems", "items"),
        Value::Object(fields) => (fields.len(), "maxProperties", "entries"),
        _ => return None,
    };
    schema[limit].as_u64().filter(|most| size as u64 > *most).map(|most| format!("has {size} {unit}; cut it to {most}"))
}

/// The name that was probably meant.
pub(super) fn nearest(given: &str, names: impl Iterator<Item = String>) -> Option<String> {
    let given = Some(given).filter(|given| given.len() < 100)?.to_lowercase();
    let distances = names.map(|name| (strsim::osa_distance(&given, &name.to_lowercase()), name));
    distances.min().filter(|(distance, _)| *distance <= (given.len() / 3).min(2)).map(|(_, name)| name)
}
