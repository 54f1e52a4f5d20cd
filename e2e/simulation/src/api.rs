//! The API server: one namespace, with versions, preconditions, graceful and foreground deletion, and a log to watch.

use std::collections::BTreeMap;
use std::rc::Rc;

use jiff::Timestamp;
use reconcile_kit::conditions::{after, time};
use reconcile_kit::runtime::{Error, Request, Verb};
use reconcile_kit::testing::merged;
use reconcile_kit::{RawMeta, StringMap};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::object::{Document, Kind, Object};

pub const GRACE_SECONDS: i64 = 30;
pub const FOREGROUND: &str = "foregroundDeletion";

#[derive(Clone, Default)]
pub struct Api {
    pub now: Timestamp,
    version: u64,
    objects: [BTreeMap<String, Rc<Object>>; Kind::ALL.len()],
    /// Every change, in order.
    pub log: Vec<Change>,
}

#[derive(Clone)]
pub struct Change {
    pub before: Option<Rc<Object>>,
    pub after: Rc<Object>,
    pub is_removal: bool,
}

impl Change {
    /// Whether it takes a cluster from a ReplicaSet, so that another can have its place.
    pub fn makes_room(&self) -> bool {
        let now = self.after.made_room_for();
        now.is_some() && now != self.before.as_ref().and_then(|before| before.made_room_for())
    }
}

#[derive(Deserialize)]
struct Manifest {
    metadata: RawMeta,
    spec: Option<Box<RawValue>>,
}

#[derive(Deserialize)]
struct Operation {
    op: String,
    path: String,
    value: Option<Box<RawValue>>,
}

fn refusal(code: u16, reason: &str) -> Error {
    Error { code, reason: reason.into(), message: reason.into() }
}

impl Api {
    pub fn all(&self, kind: Kind) -> impl Iterator<Item = &Rc<Object>> {
        self.objects[kind as usize].values()
    }

    pub fn named(&self, kind: Kind, name: &str) -> Option<&Rc<Object>> {
        self.objects[kind as usize].get(name)
    }

    pub fn children<'a>(&'a self, kind: Kind, owner: &'a Object) -> impl Iterator<Item = &'a Rc<Object>> {
        self.all(kind).filter(|child| child.is_owned_by(owner))
    }

    pub fn owner(&self, kind: Kind, child: &Object) -> Option<&Rc<Object>> {
        self.all(kind).find(|owner| child.is_owned_by(owner))
    }

    pub fn create(&mut self, kind: Kind, mut meta: RawMeta, spec: Rc<Document>) -> Result<Rc<Object>, Error> {
        if self.named(kind, &meta.name).is_some() {
            return Err(refusal(409, "AlreadyExists"));
        }
        let namespace = if kind == Kind::Node { "" } else { "ns" };
        (meta.uid, meta.namespace) = (format!("u{}", self.version).into(), namespace.into());
        (meta.generation, meta.creation_timestamp) = (1, Some(time(self.now).0));
        Ok(self.store(Object { kind, meta, spec, status: Document::new("{}") }, false))
    }

    /// A change to nothing is not stored.
    pub fn update(&mut self, former: &Rc<Object>, edit: impl FnOnce(&mut Object)) -> Rc<Object> {
        let mut next = Object::clone(former);
        edit(&mut next);
        let is_new_spec = !Rc::ptr_eq(&next.spec, &former.spec) && next.spec.value() != former.spec.value();
        next.meta.generation += i64::from(is_new_spec || next.is_deleted() != former.is_deleted());
        let (old, new) = (&former.meta, &next.meta);
        let is_same = (old.generation, &old.labels, &old.annotations, &old.finalizers)
            == (new.generation, &new.labels, &new.annotations, &new.finalizers);
        if is_same && former.owner() == next.owner() && former.status.text == next.status.text {
            return former.clone();
        }
        let is_finalized = next.is_deleted() && next.meta.finalizers.is_empty() && next.kind != Kind::Pod;
        self.store(next, is_finalized)
    }

    pub fn merge(&mut self, former: &Rc<Object>, mut patch: Value) -> Rc<Object> {
        self.update(former, |object| {
            let entries = |field: &str| patch["metadata"][field].as_object().into_iter().flatten();
            entries("labels").for_each(|(key, value)| put(&mut object.meta.labels, key, value.as_str()));
            entries("annotations").for_each(|(key, value)| put(&mut object.meta.annotations, key, value.as_str()));
            if let Ok(finalizers) = Vec::deserialize(&patch["metadata"]["finalizers"]) {
                object.meta.finalizers = finalizers;
            }
            if patch["spec"].as_object().is_some_and(|spec| !spec.is_empty()) {
                object.spec = Document::new(merged(object.spec.value().clone(), patch["spec"].take()));
            }
        })
    }

    pub fn delete(&mut self, object: &Rc<Object>, in_foreground: bool) {
        let deadline = time(after(self.now, if object.kind == Kind::Pod { GRACE_SECONDS } else { 0 })).0;
        if object.node().is_none() && !in_foreground && object.meta.finalizers.is_empty() {
            return self.remove(object);
        }
        self.update(object, |object| {
            object.meta.deletion_timestamp.get_or_insert(deadline);
            if in_foreground && !object.is_deleted_in_foreground() {
                object.meta.finalizers.push(FOREGROUND.into());
            }
        });
    }

    pub fn remove(&mut self, object: &Object) {
        self.store(object.clone(), true);
    }

    fn store(&mut self, mut object: Object, is_removal: bool) -> Rc<Object> {
        self.version += 1;
        object.meta.resource_version = self.version.to_string();
        let (after, shelf) = (Rc::new(object), &mut self.objects[..]);
        let (shelf, name) = (&mut shelf[after.kind as usize], after.name());
        let before = if is_removal { shelf.remove(name) } else { shelf.insert(name.into(), after.clone()) };
        self.log.push(Change { before, after: after.clone(), is_removal });
        after
    }

    /// Carries out a controller's request.
    pub fn serve(&mut self, request: &Request) -> Result<String, Error> {
        let kind = Kind::of(request.kind).unwrap_or_else(|| panic!("a request for {}", request.kind.plural));
        let body = || serde_json::from_slice::<Value>(&request.body).unwrap();
        let found = self.named(kind, &request.name).cloned().ok_or_else(|| refusal(404, "NotFound"));
        let matches = |object: &Object, selector: &str| {
            selector
                .split_once('=')
                .is_some_and(|(key, value)| object.meta.labels.get(key).is_some_and(|it| it == value))
        };
        let expect = |given: &Value, actual: &str| match given.as_str() {
            Some(given) if given != actual => Err(refusal(409, "Conflict")),
            _ => Ok(()),
        };
        match &request.verb {
            Verb::Get => Ok(found?.answer()),
            Verb::List(selector) => {
                let items: Vec<_> = self.all(kind).filter(|it| matches(it, selector)).map(|it| it.answer()).collect();
                Ok(format!(r#"{{"metadata":{{"resourceVersion":"{}"}},"items":[{}]}}"#, self.version, items.join(",")))
            }
            Verb::Create => {
                let Manifest { metadata, spec } = serde_json::from_slice(&request.body).unwrap();
                Ok(self.create(kind, metadata, Document::new(spec.as_deref().map_or("{}", RawValue::get)))?.answer())
            }
            Verb::MergePatch => {
                let (object, patch) = (found?, body());
                expect(&patch["metadata"]["resourceVersion"], &object.meta.resource_version)?;
                Ok(self.merge(&object, patch).answer())
            }
            Verb::JsonPatch | Verb::StatusPatch => {
                let (object, operations) = (found?, serde_json::from_slice::<Vec<Operation>>(&request.body).unwrap());
                let pin = operations.iter().find(|operation| operation.path == "/metadata/resourceVersion");
                expect(&pin.map(Operation::value).unwrap_or_default(), &object.meta.resource_version)?;
                Ok(self.update(&object, |object| operations.iter().for_each(|it| it.apply(object))).answer())
            }
            Verb::Delete => {
                let (object, options) = (found?, body());
                expect(&options["preconditions"]["uid"], &object.meta.uid)?;
                expect(&options["preconditions"]["resourceVersion"], &object.meta.resource_version)?;
                self.delete(&object, options["propagationPolicy"] == "Foreground");
                Ok(object.answer())
            }
            // It goes by the names that the list had at that version.
            Verb::DeleteCollection(selector, version) => {
                let mut then = BTreeMap::new();
                for change in self.log[..version.parse().unwrap()].iter().filter(|change| change.after.kind == kind) {
                    then.insert(change.after.meta.name.clone(), !change.is_removal && matches(&change.after, selector));
                }
                for (name, _) in then.into_iter().filter(|(_, is_listed)| *is_listed) {
                    self.named(kind, &name).cloned().inspect(|object| self.delete(object, false));
                }
                Ok("{}".into())
            }
            verb => panic!("a request to {verb:?}"),
        }
    }
}

impl Operation {
    fn value(&self) -> Value {
        self.value.as_ref().map(|value| serde_json::from_str(value.get()).unwrap()).unwrap_or_default()
    }

    fn apply(&self, object: &mut Object) {
        match (&*self.op, &*self.path) {
            ("replace", "/metadata/resourceVersion") => {}
            ("add", "/status") => object.status = Document::new(self.value.as_ref().unwrap()),
            ("add", "/metadata/ownerReferences") => {
                object.meta.owner_references = serde_json::from_value(self.value()).unwrap()
            }
            ("replace", "/spec/template") => {
                let mut spec = object.spec.value().clone();
                spec["template"] = self.value();
                object.spec = Document::new(spec);
            }
            (_, path) => {
                let key = path.strip_prefix("/metadata/annotations/").unwrap_or_else(|| panic!("a patch of {path}"));
                put(&mut object.meta.annotations, &key.replace("~1", "/"), self.value().as_str());
            }
        }
    }
}

fn put(map: &mut StringMap, key: &str, value: Option<&str>) {
    match value {
        Some(value) => map.insert(key.into(), value.into()),
        None => map.remove(key),
    };
}
