//! Compares two versions of `rayClusterConfig`, and works out what an edit changes in a running cluster.
//!
//! No hash is involved. Both versions are normalised by the same code, so no change of operator can make them differ.

use ray_api::identity::{groups_mut, normalise_spec};
use serde_json::{Map, Value};

const GROUPS: &str = "workerGroupSpecs";
const SUSPEND: &str = "suspend";
const BOUNDS: [&str; 2] = ["minReplicas", "maxReplicas"];
const REPLICAS: &str = "replicas";
/// The fields of a pod's spec that Kueue sets when it admits a service, and that need no new cluster.
const PLACEMENT: [&str; 2] = ["tolerations", "schedulingGates"];

/// Whether a cluster that was made from `before` can be edited to stand for `after`.
pub(crate) fn is_editable(before: &Value, after: &Value) -> bool {
    let (mut before, mut after) = (fixed_part(before), fixed_part(after));
    if let Some(appended_to) = after.get_mut(GROUPS).and_then(Value::as_array_mut) {
        appended_to.truncate(groups(&before).len());
    }
    normalise_spec(&mut before);
    normalise_spec(&mut after);
    before == after
}

/// Whether the edit, even by its spelling, may change KubeRay's hash.
pub(crate) fn changes_kuberays_hash(before: &Value, after: &Value) -> bool {
    fixed_part(before) != fixed_part(after)
}

/// The config without the fields whose edits never need a new cluster.
fn fixed_part(config: &Value) -> Value {
    let mut config = config.clone();
    remove(&mut config, &[SUSPEND, "upgradeStrategy"]);
    for group in groups_mut(&mut config) {
        remove(group, &BOUNDS);
        remove(group, &[REPLICAS, "scaleStrategy"]);
        if let Some(pod) = group.pointer_mut("/template/spec") {
            remove(pod, &PLACEMENT);
        }
    }
    config
}

/// `before`, with the `suspend` of `after`.
pub(crate) fn with_suspension_of(before: &Value, after: &Value) -> Value {
    let mut config = before.clone();
    if is_suspended(before) != is_suspended(after) {
        config[SUSPEND] = is_suspended(after).into();
    }
    config
}

/// The merge patch for the `live` spec of a cluster, for which [`is_editable`] holds. It has only what the user has
/// changed, and so undoes nothing that an autoscaler, a queue or a webhook has done. A cluster that is resumed gets the
/// placement in `admitted`.
pub(crate) fn patch(before: &Value, after: &Value, live: &Value, admitted: &Value) -> Map<String, Value> {
    let mut edited = live.clone();
    resize_groups(before, after, &mut edited);
    if is_suspended(before) != is_suspended(after) && is_suspended(live) != is_suspended(after) {
        edited[SUSPEND] = is_suspended(after).into();
        if !is_suspended(after) {
            copy_placement(admitted, &mut edited);
        }
    }
    let mut changed = edited.as_object().cloned().unwrap_or_default();
    changed.retain(|field, value| live[field] != *value);
    changed
}

fn resize_groups(before: &Value, after: &Value, live: &mut Value) {
    let mut sizes = BOUNDS.to_vec();
    if after["enableInTreeAutoscaling"] != true {
        sizes.push(REPLICAS);
    }
    let mut live_groups = groups(live).to_vec();
    for (index, group) in groups(after).iter().enumerate() {
        let live_group = live_groups.iter_mut().find(|other| other["groupName"] == group["groupName"]);
        match (groups(before).get(index), live_group) {
            (Some(former), Some(live_group)) => {
                let edited = sizes.iter().filter(|size| former[size] != group[size]);
                edited.for_each(|size| live_group[size] = group[size].clone());
            }
            (None, None) => live_groups.push(group.clone()),
            _ => {}
        }
    }
    if live_groups != groups(live) {
        live[GROUPS] = live_groups.into();
    }
}

/// A suspended cluster has no pods, so all those that it gets have the placement for which it was admitted.
fn copy_placement(config: &Value, live: &mut Value) {
    for group in groups_mut(live) {
        let worker = groups(config).iter().find(|other| other["groupName"] == group["groupName"]);
        let source = if group["groupName"].is_null() { Some(&config["headGroupSpec"]) } else { worker };
        let (Some(source), Some(pod)) = (source, group.pointer_mut("/template/spec")) else { continue };
        for field in PLACEMENT {
            let wanted = &source["template"]["spec"][field];
            if pod[field] != *wanted {
                pod[field] = wanted.clone();
            }
        }
    }
}

/// The config for a cluster that starts with no capacity, and whose autoscaler then adds the workers.
pub(crate) fn without_replicas(mut config: Value) -> Value {
    groups_mut(&mut config).for_each(|group| remove(group, &[REPLICAS]));
    config
}

fn is_suspended(config: &Value) -> bool {
    config[SUSPEND] == true
}

pub(crate) fn groups(config: &Value) -> &[Value] {
    config[GROUPS].as_array().map_or(&[], Vec::as_slice)
}

fn remove(object: &mut Value, fields: &[&str]) {
    if let Some(object) = object.as_object_mut() {
        object.retain(|field, _| !fields.contains(&field.as_str()));
    }
}
