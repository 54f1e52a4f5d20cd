//! The writes that create a fleet's ReplicaSets, and keep them in step with it.

use std::collections::BTreeMap;

use ray_api::disruption::{Disruption, ReplacementLimits};
use ray_api::repair::{Policy, Repair};
use ray_api::serving::Serving;
use ray_api::{StringMap, identity, keys, kueue, names};
use reconcile_kit::{Action, Event, NewObject, Object, Projection, Reasons, Step};
use serde_json::{Map, Value, json};

use crate::copied_annotations;
use crate::model::{Fleet, ReplicaSet};
use crate::rollout::{ReplicaAnnotations, RolloutPlan};
use crate::sizing::Revision;
use crate::state::FleetState;

pub(crate) const CREATE: Reasons = Reasons::new("", "ReplicaSetCreateError");
const UPDATE: Reasons = Reasons::new("", "ReplicaSetUpdateError");
/// As on a Deployment's ReplicaSets.
const MAX_HISTORY_LENGTH: usize = 2000;

/// A ReplicaSet with the present template.
pub(crate) fn manifest(state: &FleetState<'_>, replicas: i32) -> NewObject {
    let hash = state.next_hash();
    let mut spec = json!({"replicas": replicas, "selector": state.spec.selector, "template": state.spec.template});
    spec["selector"]["matchLabels"][keys::TEMPLATE_HASH] = json!(hash);
    spec["template"]["metadata"]["labels"][keys::TEMPLATE_HASH] = json!(hash);
    for group in identity::groups_mut(&mut spec["template"]["spec"]) {
        group["template"]["metadata"]["labels"][keys::FLEET_NAME] = names::fleet_label(&state.fleet.meta.name).into();
    }
    if state.spec.min_ready_seconds > 0 {
        spec["minReadySeconds"] = state.spec.min_ready_seconds.into();
    }
    for (field, value) in Settings::of_fleet(state).fields() {
        if !value.is_null() {
            spec[field] = value;
        }
    }
    let mut labels = kueue::labels_in(&state.fleet.labels);
    labels.extend(state.spec.template.metadata.labels.clone());
    labels.insert(keys::TEMPLATE_HASH.into(), hash);
    let mut annotations = revision_annotations(state);
    annotations.extend(replica_annotations(state, ReplicaAnnotations::DesiredAndMax));
    annotations.extend(recreate_annotation(state).map(|value| (keys::RECREATE.into(), value)));
    NewObject { annotations, ..NewObject::new(ReplicaSet::SOURCE, state.next_name(), labels, json!({"spec": spec})) }
}

pub(crate) fn create(state: &FleetState<'_>, replicas: i32) -> Step {
    let manifest = manifest(state, replicas);
    let event = scaling_event(&manifest.name, 0, replicas);
    Step { event, ..Step::new(CREATE, [Action::Create(manifest)]) }
}

/// One patch for all that a revision's ReplicaSet lacks. None if it lacks nothing, or does not exist yet.
pub(crate) fn update(state: &FleetState<'_>, rollout: &RolloutPlan<'_>, revision: &Revision<'_>) -> Option<Step> {
    let set = revision.replica_set.filter(|set| !set.meta.is_terminating())?;
    let replicas = revision.next;
    let which = if revision.blocked_by_surge {
        // It is told only that the maximum has fallen. Its share of a rise is worked out from the old maximum.
        if revision.counts.max_annotation? <= state.max_total() {
            return update_limits(set, revision);
        }
        ReplicaAnnotations::MaxReplicasOnly
    } else {
        rollout.replica_annotations
    };

    let (mut annotations, mut spec) = (StringMap::new(), Map::new());
    if replicas != set.desired {
        spec.insert("replicas".into(), replicas.into());
        annotations.extend(replica_annotations(state, ReplicaAnnotations::DesiredAndMax));
    } else if replicas > 0 {
        annotations.extend(replica_annotations(state, which));
    }
    if revision.is_new {
        annotations.extend(revision_annotations(state));
        if let Some(history) = revision_history(set, state.revision()) {
            annotations.insert(keys::REVISION_HISTORY.into(), history);
        }
        if set.spec.min_ready_seconds != state.spec.min_ready_seconds {
            spec.insert("minReadySeconds".into(), state.spec.min_ready_seconds.into());
        }
    }
    spec.extend(changed_settings(state, set));
    spec.extend(changed_limits(revision));

    // In a merge patch, None removes an annotation.
    let mut changed = BTreeMap::new();
    if revision.is_new {
        changed.extend(copied_annotations::copied_keys(&set.annotations).into_iter().map(|key| (key, None)));
    }
    changed.extend(annotations.into_iter().map(|(key, value)| (key, Some(value))));
    if replicas > 0 {
        changed.insert(keys::RECREATE.into(), recreate_annotation(state));
    }
    changed.insert(keys::MADE_ROOM_FOR.into(), rollout.capacity.made_room_for(set).map(ToString::to_string));
    changed.retain(|key, value| set.annotations.get(key) != value.as_ref());
    let labels = changed_kueue_labels(state.fleet, set);
    if changed.is_empty() && spec.is_empty() && labels.is_empty() {
        return None;
    }
    let mut patch = json!({"metadata": {"annotations": changed}, "spec": spec});
    if !labels.is_empty() {
        patch["metadata"]["labels"] = json!(labels);
    }
    let step = Step::new(UPDATE, [Action::merge(set, patch)]).scoped(&*set.meta.name);
    Some(Step { event: scaling_event(&set.meta.name, set.desired, replicas), ..step })
}

/// The fleet's labels for Kueue reach old ReplicaSets too, as a repair or a rollback makes new clusters there. A label in
/// a ReplicaSet's template stays as it is. None removes a label.
pub(crate) fn changed_kueue_labels<'a>(
    fleet: &'a Fleet,
    set: &ReplicaSet,
) -> BTreeMap<&'static str, Option<&'a String>> {
    let mut changed = BTreeMap::new();
    for key in kueue::LABELS {
        let wanted = fleet.labels.get(key);
        if wanted != set.labels.get(key) && !set.spec.template.metadata.labels.contains_key(key) {
            changed.insert(key, wanted);
        }
    }
    changed
}

fn update_limits(set: &Object<ReplicaSet>, revision: &Revision<'_>) -> Option<Step> {
    let spec = Map::from_iter([changed_limits(revision)?]);
    Some(Step::new(UPDATE, [Action::merge(set, json!({"spec": spec}))]).scoped(&*set.meta.name))
}

/// The field of a merge patch that gives a ReplicaSet's spec its limits, if they change.
fn changed_limits(revision: &Revision<'_>) -> Option<(String, Value)> {
    let (former, limits) = (revision.counts.limits, revision.next_limits);
    if limits == former {
        return None;
    }
    let value =
        if limits == ReplacementLimits::default() { Value::Null } else { replacing(&json!(former), json!(limits)) };
    Some(("replacementLimits".into(), value))
}

fn replica_annotations(state: &FleetState<'_>, which: ReplicaAnnotations) -> StringMap {
    let desired = (keys::DESIRED_REPLICAS.to_owned(), state.spec.replicas().to_string());
    let max = (keys::MAX_REPLICAS.to_owned(), state.max_total().to_string());
    match which {
        ReplicaAnnotations::MaxReplicasOnly => StringMap::from([max]),
        ReplicaAnnotations::DesiredAndMax => StringMap::from([desired, max]),
    }
}

fn recreate_annotation(state: &FleetState<'_>) -> Option<String> {
    state.bounds.recreate.then(|| "true".into())
}

/// The annotations of the new ReplicaSet: the user's from the fleet, and those that identify it as the new one.
fn revision_annotations(state: &FleetState<'_>) -> StringMap {
    let mut all = copied_annotations::for_replica_set(&state.fleet.annotations);
    all.insert(keys::REVISION.into(), state.revision().to_string());
    all.insert(keys::TEMPLATE_DIGEST.into(), state.digest.hex());
    all.insert(keys::CURRENT_FOR.into(), state.current_for().to_string());
    all
}

/// The former revision numbers of a ReplicaSet that is used again as `revision`. None if its number stays.
fn revision_history(set: &ReplicaSet, revision: i64) -> Option<String> {
    let last = set.revision();
    if last == 0 || last == revision {
        return None;
    }
    let mut history = match set.annotations.get(keys::REVISION_HISTORY) {
        Some(history) if !history.is_empty() => format!("{history},{last}"),
        _ => last.to_string(),
    };
    while history.len() > MAX_HISTORY_LENGTH {
        history = history.split_once(',')?.1.into();
    }
    Some(history)
}

/// The fields that reach every ReplicaSet, old ones too, and start no rollout.
struct Settings<'a> {
    repair: Option<Repair>,
    serving: Option<&'a Serving>,
    give_way_seconds: Option<i32>,
    disruption: Option<Disruption>,
}

impl<'a> Settings<'a> {
    fn of_fleet(state: &FleetState<'a>) -> Self {
        let give_way_seconds = state.spec.rollout.map(|rollout| rollout.capacity_wait_seconds);
        Self {
            repair: state.spec.repair,
            serving: state.spec.serving.as_ref(),
            give_way_seconds,
            disruption: state.spec.disruption,
        }
    }

    fn of_replica_set(set: &'a ReplicaSet) -> Self {
        let spec = &set.spec;
        Self {
            repair: spec.repair,
            serving: spec.serving.as_ref(),
            give_way_seconds: spec.give_way_seconds,
            disruption: spec.disruption,
        }
    }

    fn fields(&self) -> BTreeMap<&'static str, Value> {
        BTreeMap::from([
            ("repair", json!(self.repair)),
            ("serving", json!(self.serving)),
            ("giveWaySeconds", json!(self.give_way_seconds)),
            ("disruption", json!(self.disruption)),
        ])
    }
}

/// The merge patch that gives a ReplicaSet's spec the fleet's settings.
fn changed_settings(state: &FleetState<'_>, set: &ReplicaSet) -> Map<String, Value> {
    let mut patch = Map::new();
    // Its CRD is AIBrix's, and would drop them.
    if set.spec.repair.is_none() {
        return patch;
    }
    let mut wanted = Settings::of_fleet(state);
    // If the fleet's CRD has dropped `repair`, its user may have asked for None.
    wanted.repair.get_or_insert(Repair { policy: Policy::None, ..Repair::default() });
    let present = Settings::of_replica_set(set).fields();
    for (field, value) in wanted.fields() {
        if value != present[field] {
            patch.insert(field.into(), replacing(&present[field], value));
        }
    }
    patch
}

/// The merge patch that sets `value` and leaves nothing of `former`.
fn replacing(former: &Value, mut value: Value) -> Value {
    if let (Some(former), Some(fields)) = (former.as_object(), value.as_object_mut()) {
        for (field, former) in former {
            let entry = fields.entry(field).or_insert(Value::Null);
            *entry = replacing(former, entry.take());
        }
    }
    value
}

fn scaling_event(name: &str, from: i32, to: i32) -> Option<Event> {
    if from == to {
        return None;
    }
    let direction = if to > from { "up" } else { "down" };
    Some(Event::normal("ScalingReplicaSet", format!("Scaled {direction} replica set {name} from {from} to {to}")))
}
