//! Keeps the labels and annotations of a Service or an Ingress in step, and leaves those of other writers alone.

use ray_api::{StringMap, keys};
use reconcile_kit::NewObject;
use serde_json::{Map, Value, json};

/// Gives `object` labels and annotations from the spec, unless it has them, and a record of their keys.
pub fn copy_metadata(object: &mut NewObject, labels: StringMap, annotations: StringMap) {
    let mut records = StringMap::new();
    for (record, own, mut copied) in [
        (keys::COPIED_LABELS, &mut object.labels, labels),
        (keys::COPIED_ANNOTATIONS, &mut object.annotations, annotations),
    ] {
        copied.retain(|key, _| !own.contains_key(key));
        if !copied.is_empty() {
            records.insert(record.into(), copied.keys().cloned().collect::<Vec<_>>().join(","));
        }
        own.append(&mut copied);
    }
    object.annotations.append(&mut records);
}

/// The merge patch that gives a live object the metadata of `wanted` and these changes to its spec, if that is any
/// change.
pub fn patch(
    live_labels: &StringMap,
    live_annotations: &StringMap,
    wanted: &NewObject,
    spec: Map<String, Value>,
) -> Option<Value> {
    let copied = |record| live_annotations.get(record).into_iter().flat_map(|keys| keys.split(','));
    let records = [keys::COPIED_LABELS, keys::COPIED_ANNOTATIONS];
    let labels = difference(live_labels, &wanted.labels, copied(keys::COPIED_LABELS));
    let annotations =
        difference(live_annotations, &wanted.annotations, copied(keys::COPIED_ANNOTATIONS).chain(records));
    let changes = labels.len() + annotations.len() + spec.len();
    (changes > 0).then(|| json!({"metadata": {"labels": labels, "annotations": annotations}, "spec": spec}))
}

/// The merge patch from `live` to `wanted`, which removes only keys that are `ours`.
pub fn difference<'a>(live: &StringMap, wanted: &StringMap, ours: impl Iterator<Item = &'a str>) -> Map<String, Value> {
    let dropped = ours.filter(|key| live.contains_key(*key) && !wanted.contains_key(*key));
    let changed = wanted.iter().filter(|(key, value)| live.get(*key) != Some(value));
    dropped
        .map(|key| (key.into(), Value::Null))
        .chain(changed.map(|(key, value)| (key.clone(), json!(value))))
        .collect()
}
