//! Creating a fleet's ReplicaSets, and keeping them in step with it.

use std::collections::BTreeMap;

use ray_api::repair::{Policy, Repair};
use ray_api::serving::Serving;
use ray_api::{StringMap, identity, keys, names};
use reconcile_kit::{Action, Event, NewObject, Projection, Reasons, Step};
use serde_json::{Map, Value, json};

use crate::observed::{Set, size};
use crate::revisions::Revisions;

pub(crate) const CREATE: Reasons = Reasons::new("", "ReplicaSetCreateError");
/// As on a Deployment's ReplicaSets.
const MAX_HISTORY_LENGTH: usize = 2000;

/// What a ReplicaSet whose size stays is told of the fleet's `replicas`.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Stamp {
    #[default]
    None,
    /// The new ceiling, within which it replaces lost clusters, while the change is still being shared out.
    Ceiling,
    /// That it is sized for them.
    Whole,
}

/// The annotations that pass between a fleet and its ReplicaSets.
pub(crate) fn copyable(annotations: &StringMap) -> impl Iterator<Item = (&String, &String)> {
    const OWN: [&str; 10] = [
        keys::PROMOTE,
        keys::RETRY,
        keys::MADE_ROOM_FOR,
        keys::REVISION,
        keys::REVISION_HISTORY,
        keys::DESIRED_REPLICAS,
        keys::MAX_REPLICAS,
        keys::ROLLBACK_TO,
        keys::TEMPLATE_DIGEST,
        keys::CURRENT_FOR,
    ];
    annotations.iter().filter(|(key, _)| !OWN.contains(&key.as_str()))
}

impl Revisions<'_> {
    /// A ReplicaSet with the present template.
    pub(crate) fn manifest(&self, replicas: i32) -> NewObject {
        let hash = self.next_hash();
        let mut spec = json!({"replicas": replicas, "selector": self.spec.selector, "template": self.spec.template});
        spec["selector"]["matchLabels"][keys::TEMPLATE_HASH] = json!(hash);
        spec["template"]["metadata"]["labels"][keys::TEMPLATE_HASH] = json!(hash);
        for group in identity::groups_mut(&mut spec["template"]["spec"]) {
            group["template"]["metadata"]["labels"][keys::FLEET_NAME] =
                names::fleet_label(&self.fleet.meta.name).into();
        }
        if self.spec.min_ready_seconds > 0 {
            spec["minReadySeconds"] = self.spec.min_ready_seconds.into();
        }
        for (field, value) in settings(self.spec.repair, self.spec.serving.as_ref(), self.give_way_seconds()) {
            if !value.is_null() {
                spec[field] = value;
            }
        }
        let mut labels = self.spec.template.metadata.labels.clone();
        labels.insert(keys::TEMPLATE_HASH.into(), hash);
        let annotations = self.marks_of_new().into_iter().chain(self.marks_of_size()).collect();
        NewObject { annotations, ..NewObject::new(Set::SOURCE, self.next_name(), labels, json!({"spec": spec})) }
    }

    pub(crate) fn create(&self, replicas: i32) -> Step {
        let manifest = self.manifest(replicas);
        let event = scaled(&manifest.name, 0, replicas);
        Step { event, ..Step::new(CREATE, [Action::Create(manifest)]).required() }
    }

    /// One write for all that the ReplicaSet at `position` lacks. `room` is the mark that it is to bear for having made
    /// room.
    pub(crate) fn update(&self, position: usize, replicas: i32, stamp: Stamp, room: Option<&str>) -> Option<Step> {
        let set = self.sets.get(position).filter(|set| !set.meta.is_terminating())?;
        let (mut annotations, mut spec) = (StringMap::new(), Map::new());
        if replicas != size(set) {
            spec.insert("replicas".into(), replicas.into());
        }
        if replicas != size(set) || stamp == Stamp::Whole && replicas > 0 {
            annotations.extend(self.marks_of_size());
        } else if stamp == Stamp::Ceiling && replicas > 0 {
            annotations.extend(self.marks_of_size().into_iter().filter(|(key, _)| key == keys::MAX_REPLICAS));
        }
        if self.new == Some(position) {
            annotations.extend(self.marks_of_new());
            annotations
                .extend(former_revisions(set, self.revision()).map(|history| (keys::REVISION_HISTORY.into(), history)));
            if set.spec.min_ready_seconds != self.spec.min_ready_seconds {
                spec.insert("minReadySeconds".into(), self.spec.min_ready_seconds.into());
            }
        }
        // A fleet whose CRD has dropped `repair` may have asked for None.
        let repair = self.spec.repair.unwrap_or(Repair { policy: Policy::None, ..Repair::default() });
        if set.spec.repair.is_some() {
            let theirs = settings(set.spec.repair, set.spec.serving.as_ref(), set.spec.give_way_seconds);
            let ours = settings(Some(repair), self.spec.serving.as_ref(), self.give_way_seconds());
            for ((field, ours), (_, theirs)) in ours.into_iter().zip(theirs).filter(|(ours, theirs)| ours != theirs) {
                spec.insert(field.into(), replacing(&theirs, ours));
            }
        }
        let annotations = annotations.iter().map(|(key, value)| (key.as_str(), Some(value.as_str())));
        let annotations: BTreeMap<_, _> = (annotations.chain([(keys::MADE_ROOM_FOR, room)]))
            .filter(|(key, value)| set.annotations.get(*key).map(String::as_str) != *value)
            .collect();
        if annotations.is_empty() && spec.is_empty() {
            return None;
        }
        let patch = Action::merge(set, json!({"metadata": {"annotations": annotations}, "spec": Value::Object(spec)}));
        let step = Step::new(Reasons::new("", "ReplicaSetUpdateError"), [patch]).scoped(&*set.meta.name);
        Some(Step { event: scaled(&set.meta.name, size(set), replicas), ..step })
    }

    /// What a ReplicaSet whose share has no room yet is told: only that the ceiling has fallen. Its share of a rise is
    /// reckoned from the old one.
    pub(crate) fn while_waiting(&self, position: usize) -> Option<(i32, Stamp)> {
        let set = self.sets.get(position)?;
        let ceiling: i32 = set.number(keys::MAX_REPLICAS)?;
        (ceiling > self.bounds.ceiling(self.spec.replicas())).then(|| (size(set), Stamp::Ceiling))
    }

    fn give_way_seconds(&self) -> Option<i32> {
        self.spec.rollout.map(|rollout| rollout.capacity_wait_seconds)
    }

    fn marks_of_size(&self) -> [(String, String); 2] {
        let replicas = self.spec.replicas();
        [(keys::DESIRED_REPLICAS, replicas), (keys::MAX_REPLICAS, self.bounds.ceiling(replicas))]
            .map(|(key, count)| (key.into(), count.to_string()))
    }

    fn marks_of_new(&self) -> StringMap {
        let own = [
            (keys::REVISION.into(), self.revision().to_string()),
            (keys::TEMPLATE_DIGEST.into(), self.digest.hex()),
            (keys::CURRENT_FOR.into(), self.generation_mark()),
        ];
        copyable(&self.fleet.annotations).map(|(key, value)| (key.clone(), value.clone())).chain(own).collect()
    }
}

/// The fields that reach every ReplicaSet, and roll nothing.
fn settings(repair: Option<Repair>, serving: Option<&Serving>, give_way: Option<i32>) -> [(&'static str, Value); 3] {
    [("repair", json!(repair)), ("serving", json!(serving)), ("giveWaySeconds", json!(give_way))]
}

/// The merge patch that leaves nothing of `former`.
fn replacing(former: &Value, mut value: Value) -> Value {
    if let (Some(former), Some(fields)) = (former.as_object(), value.as_object_mut()) {
        for (field, former) in former {
            let entry = fields.entry(field).or_insert(Value::Null);
            *entry = replacing(former, entry.take());
        }
    }
    value
}

/// The history of a ReplicaSet that is used again as `revision`.
fn former_revisions(set: &Set, revision: i64) -> Option<String> {
    let last = Some(set.revision()).filter(|last| *last != 0 && *last != revision)?;
    let mut history = match set.annotations.get(keys::REVISION_HISTORY).filter(|history| !history.is_empty()) {
        Some(history) => format!("{history},{last}"),
        None => last.to_string(),
    };
    while history.len() > MAX_HISTORY_LENGTH {
        history = history.split_once(',')?.1.into();
    }
    Some(history)
}

fn scaled(name: &str, from: i32, to: i32) -> Option<Event> {
    let direction = if to > from { "up" } else { "down" };
    (from != to).then(|| {
        Event::normal("ScalingReplicaSet", format!("Scaled {direction} replica set {name} from {from} to {to}"))
    })
}
