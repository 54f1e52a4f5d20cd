//! The requests that a plan can ask for. All of them stay within the namespace of the object being reconciled.

use std::fmt;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::{Kind, Meta, Object, Projection, Source, StringMap};

/// One thing to do.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Creates a child.
    Create(NewObject),
    /// Creates a child, unless anything has its name already.
    Ensure(NewObject),
    /// Fails if admission would change any of these labels on such a child. It creates nothing.
    Rehearse(NewObject, Vec<String>),
    /// Changes an object, provided that it is still as the plan saw it.
    Patch(Target, Patch),
    /// Makes an orphan a child.
    Adopt(Target),
    /// Deletes an object, provided that it is still as the plan saw it. Its own children go afterwards.
    Delete(Target),
    /// The same, but the object stays until its own children are gone.
    DeleteInForeground(Target),
    /// Deletes everything that is labelled for the owner in one request, provided that it is just these objects.
    DeleteAll(Vec<Target>),
    /// Fails unless the named object exists.
    Require(Source, String),
    /// Reads the owner afresh, and ends the reconcile if it is gone, going or changed. The cache may show a child's
    /// loss before it shows the deletion or edit that caused it.
    ConfirmOwner,
    /// Lists the objects that have this value of the source's label, and ends the reconcile if they differ from these.
    /// A watch can fall silent, and what it last showed is then no ground for a deletion.
    ConfirmLabelled(Source, String, Vec<Meta>),
}

impl Action {
    /// Applies a JSON merge patch.
    pub fn merge<T: Projection>(object: &Object<T>, patch: Value) -> Self {
        Self::Patch(object.into(), Patch::Merge(patch))
    }

    /// Adds `finalizer` to an object that has these others.
    pub fn add_finalizer<T: Projection>(object: &Object<T>, present: &[String], finalizer: &str) -> Self {
        Self::merge(object, json!({"metadata": {"finalizers": ([present, &[finalizer.into()]].concat())}}))
    }

    /// Takes `finalizer` from those that an object has.
    pub fn remove_finalizer<T: Projection>(object: &Object<T>, present: &[String], finalizer: &str) -> Self {
        let others: Vec<_> = present.iter().filter(|name| *name != finalizer).collect();
        Self::merge(object, json!({"metadata": {"finalizers": others}}))
    }

    /// Removes the controller's owner reference.
    pub fn release<T: Projection>(object: &Object<T>) -> Self {
        let meta = &object.meta;
        let position = meta.owners.iter().position(|owner| Some(owner) == meta.controller.as_ref());
        let removal = position.map(|at| json!({"op": "remove", "path": format!("/metadata/ownerReferences/{at}")}));
        Self::Patch(object.into(), Patch::Json(removal.into_iter().collect()))
    }

    /// Whether it only checks something, and stores nothing.
    pub(crate) fn is_read(&self) -> bool {
        matches!(self, Self::Require(..) | Self::ConfirmOwner | Self::ConfirmLabelled(..) | Self::Rehearse(..))
    }

    /// Whether it changes or deletes one object that exists.
    pub(crate) fn has_target(&self) -> bool {
        matches!(self, Self::Patch(..) | Self::Adopt(_) | Self::Delete(_) | Self::DeleteInForeground(_))
    }

    /// What it does, as in "cannot create" and "Created".
    pub fn verbs(&self) -> (&'static str, &'static str) {
        match self {
            Self::Create(_) | Self::Ensure(_) | Self::Rehearse(..) => ("create", "Created"),
            Self::Patch(..) => ("update", "Updated"),
            Self::Adopt(_) => ("adopt", "Adopted"),
            Self::Delete(_) | Self::DeleteInForeground(_) | Self::DeleteAll(_) => ("delete", "Deleted"),
            Self::Require(..) | Self::ConfirmOwner | Self::ConfirmLabelled(..) => ("read", "Read"),
        }
    }

    /// The source and name of each object that it concerns.
    pub fn subjects(&self) -> Vec<(Source, &str)> {
        match self {
            Self::Create(new) | Self::Ensure(new) | Self::Rehearse(new, _) => vec![(new.source, &new.name)],
            Self::Patch(one, _) | Self::Adopt(one) | Self::Delete(one) | Self::DeleteInForeground(one) => {
                vec![(one.source, &one.meta.name)]
            }
            Self::DeleteAll(all) => all.iter().map(|one| (one.source, &*one.meta.name)).collect(),
            Self::Require(source, name) | Self::ConfirmLabelled(source, name, _) => vec![(*source, name)],
            Self::ConfirmOwner => Vec::new(),
        }
    }
}

/// An object as a plan saw it.
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    /// Where it came from.
    pub source: Source,
    /// Its identity and version.
    pub meta: Meta,
}

impl<T: Projection> From<&Object<T>> for Target {
    fn from(object: &Object<T>) -> Self {
        Self { source: T::SOURCE, meta: object.meta.clone() }
    }
}

/// A change to an object.
#[derive(Clone, PartialEq)]
pub enum Patch {
    /// A JSON merge patch.
    Merge(Value),
    /// JSON Patch operations.
    Json(Vec<Value>),
}

/// A child to create.
#[derive(Clone, PartialEq)]
pub struct NewObject {
    /// The watch that will show it, if there is one.
    pub source: Source,
    /// Its name.
    pub name: String,
    /// Its labels.
    pub labels: StringMap,
    /// Its annotations.
    pub annotations: StringMap,
    /// Its finalizers.
    pub finalizers: Vec<String>,
    /// Its other fields, shared between identical children. A `metadata` among them overrides what is given here.
    pub fields: Arc<Value>,
    /// Whether it gets an owner reference. Without one it survives its owner's deletion.
    pub owned: bool,
}

impl NewObject {
    /// An owned object with no annotations.
    pub fn new(source: Source, name: String, labels: StringMap, fields: Value) -> Self {
        let (annotations, finalizers) = Default::default();
        Self { source, name, labels, annotations, finalizers, fields: fields.into(), owned: true }
    }

    /// The same object, controlled by `owner` and not by the object being reconciled.
    pub fn controlled_by(mut self, owner: &Target) -> Self {
        let references = [owner_reference(owner.source.kind, &owner.meta)];
        Arc::make_mut(&mut self.fields)["metadata"] = json!({"ownerReferences": references});
        self
    }
}

/// The reference by which a child names the object that controls it.
pub(crate) fn owner_reference(kind: Kind, owner: &Meta) -> Value {
    json!({
        "apiVersion": kind.api_version, "kind": kind.name, "name": owner.name, "uid": owner.uid,
        "controller": true, "blockOwnerDeletion": true,
    })
}

// Bodies hold tokens and environments, which must not reach a log.
impl fmt::Debug for NewObject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.source.kind.name, self.name)
    }
}

impl fmt::Debug for Patch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<patch>")
    }
}
