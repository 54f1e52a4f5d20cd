//! What makes two templates the same revision.
//!
//! A template changes its spelling on the way through CRD defaulting and Go clients. Treating that as a change would
//! restart every cluster, so templates are compared in a normal form that has only what the user meant.

pub(crate) mod fields;

use serde_json::{Map, Value, json};

use crate::keys;
use crate::quantity::Amount;
use crate::template::ClusterTemplate;

/// The normal form of a template. Two templates are one revision exactly when these are equal.
pub fn of_template(template: &ClusterTemplate) -> Result<Value, serde_json::Error> {
    let spec = template.spec.as_ref().map(|spec| spec.to_value()).transpose()?;
    let mut template = json!({"metadata": template.metadata, "spec": spec});
    remove_injected_labels(&mut template);
    normalise("template", &mut template);
    Ok(template)
}

/// Brings a RayCluster's spec into normal form.
pub fn normalise_spec(spec: &mut Value) {
    normalise("spec", spec);
}

/// Takes the labels that a fleet adds for its ReplicaSets out of a cluster template.
pub fn remove_injected_labels(template: &mut Value) {
    let remove = |template: &mut Value| {
        if let Some(labels) = template.pointer_mut("/metadata/labels").and_then(Value::as_object_mut) {
            labels.remove(keys::TEMPLATE_HASH);
            labels.remove(keys::FLEET_NAME);
        }
    };
    remove(template);
    template
        .get_mut("spec")
        .into_iter()
        .flat_map(groups_mut)
        .filter_map(|group| group.get_mut("template"))
        .for_each(remove);
}

/// A ReplicaSet's template as its fleet had it.
pub fn as_in_fleet(of_replica_set: &ClusterTemplate) -> Result<Value, serde_json::Error> {
    let mut template = serde_json::to_value(of_replica_set)?;
    remove_injected_labels(&mut template);
    // On the cluster itself it is the user's own, and may be selected.
    if let Some(own) = of_replica_set.metadata.labels.get(keys::FLEET_NAME) {
        template["metadata"]["labels"][keys::FLEET_NAME] = own.as_str().into();
    }
    Ok(template)
}

/// The head group and the worker groups of a cluster's spec.
pub fn groups_mut(spec: &mut Value) -> impl Iterator<Item = &mut Value> {
    spec.as_object_mut().into_iter().flatten().flat_map(|(field, value)| match (field.as_str(), value) {
        ("headGroupSpec", head) => std::slice::from_mut(head),
        ("workerGroupSpecs", Value::Array(workers)) => workers.as_mut_slice(),
        _ => &mut [],
    })
}

/// `name` is the field that holds `value`, or the list that it is in.
fn normalise(name: &str, value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| normalise(name, item)),
        Value::Object(object) => object.retain(|field, value| {
            match value {
                Value::Object(entries) if fields::is_map(name, field) => normalise_map(field, entries),
                _ if fields::is_quantity(field) => normalise_quantity(value),
                _ => normalise(fields::as_parent(name, field), value),
            }
            !fields::means_absent(name, field, value)
        }),
        _ => {}
    }
}

/// A map's keys are the user's, so no rule about field names applies, and an empty value is a value.
fn normalise_map(field: &str, entries: &mut Map<String, Value>) {
    entries.retain(|_, value| !value.is_null());
    if fields::holds_quantities(field) {
        entries.values_mut().for_each(normalise_quantity);
    }
}

fn normalise_quantity(value: &mut Value) {
    let amount = match value {
        Value::String(text) => Amount::parse(text),
        Value::Number(number) => Amount::parse(&number.to_string()),
        _ => None,
    };
    if let Some(amount) = amount.filter(|amount| !amount.is_saturated()) {
        *value = amount.decimal().to_string().into();
    }
}
