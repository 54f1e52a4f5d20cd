//! The objects of one source, with their indexes.

use std::any::Any;
use std::collections::{BTreeMap, HashMap};
use std::ops::Bound;
use std::sync::Arc;

use crate::{Cached, Meta, Object, Projection, RawObject, Uid};

type Name = Arc<str>;

/// A way to find objects within a namespace. An owner in another namespace therefore finds nothing.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Key {
    Controller(Uid),
    Orphan,
    Label(Arc<str>),
}

fn keys(meta: &Meta) -> impl Iterator<Item = Key> {
    let owner = meta.controller.clone().map_or(Key::Orphan, Key::Controller);
    std::iter::once(owner).chain(meta.label.clone().map(Key::Label))
}

/// Saves memory by reusing the strings of the neighbour by name, which is usually a child of the same owner.
fn project<T: Projection>(raw: RawObject, neighbour: Option<&Cached<T>>) -> Cached<T> {
    let mut object = Object::new(raw);
    if let Some(neighbour) = neighbour {
        object.meta.reuse_strings_of(&neighbour.meta);
    }
    Arc::new(object)
}

/// The objects of one namespace. Queries answer in name order, so that plans are repeatable.
struct NamespaceIndex<T> {
    by_name: BTreeMap<Name, Cached<T>>,
    /// Each list is sorted by name. Most hold a few objects, for which a tree would take four times the memory.
    index: HashMap<Key, Vec<Cached<T>>>,
}

impl<T> NamespaceIndex<T> {
    fn add_to_index(&mut self, key: Key, object: &Cached<T>) {
        let sorted = self.index.entry(key).or_default();
        let place = sorted.partition_point(|other| other.meta.name < object.meta.name);
        sorted.insert(place, object.clone());
    }

    fn remove_from_index(&mut self, key: &Key, name: &str) {
        let Some(sorted) = self.index.get_mut(key) else { return };
        if let Ok(place) = sorted.binary_search_by_key(&name, |other| &other.meta.name) {
            sorted.remove(place);
        }
        if sorted.is_empty() {
            self.index.remove(key);
        }
    }
}

pub(super) struct Store<T> {
    namespaces: BTreeMap<Name, NamespaceIndex<T>>,
    by_uid: HashMap<Uid, Cached<T>>,
    /// Lists in progress, by informer. They replace what is held only once they are whole.
    staged: HashMap<usize, Vec<Cached<T>>>,
}

impl<T> Default for Store<T> {
    fn default() -> Self {
        Self { namespaces: BTreeMap::new(), by_uid: HashMap::new(), staged: HashMap::new() }
    }
}

impl<T> Store<T> {
    pub(super) fn get(&self, uid: &str) -> Option<&Cached<T>> {
        self.by_uid.get(uid)
    }

    pub(super) fn named(&self, namespace: &str, name: &str) -> Option<&Cached<T>> {
        self.namespaces.get(namespace)?.by_name.get(name)
    }

    pub(super) fn find(&self, namespace: &str, key: &Key) -> Vec<Cached<T>> {
        let Some(objects) = self.namespaces.get(namespace) else { return Vec::new() };
        objects.index.get(key).cloned().unwrap_or_default()
    }

    pub(super) fn within(&self, namespace: &str) -> impl Iterator<Item = &Cached<T>> + use<'_, T> {
        self.namespaces.get(namespace).into_iter().flat_map(|objects| objects.by_name.values())
    }

    pub(super) fn prefixed(&self, namespace: &str, prefix: &str) -> Vec<Cached<T>> {
        let Some(objects) = self.namespaces.get(namespace) else { return Vec::new() };
        let later = objects.by_name.range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
        later.take_while(|(name, _)| name.starts_with(prefix)).map(|(_, object)| object.clone()).collect()
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Cached<T>> {
        self.namespaces.values().flat_map(|objects| objects.by_name.values())
    }

    /// The object with this name, or else the one before it.
    fn at_or_before(&self, namespace: &str, name: &str) -> Option<&Cached<T>> {
        let by_name = &self.namespaces.get(namespace)?.by_name;
        by_name.range::<str, _>((Bound::Unbounded, Bound::Included(name))).next_back().map(|(_, object)| object)
    }

    /// Gives back what had that name, which may be an earlier object with another UID.
    fn insert(&mut self, object: Cached<T>) -> Option<Cached<T>> {
        let meta = &object.meta;
        let former = self.take(&meta.namespace, &meta.name);
        let empty = || NamespaceIndex { by_name: BTreeMap::new(), index: HashMap::new() };
        let objects = self.namespaces.entry(meta.namespace.clone()).or_insert_with(empty);
        for key in keys(meta) {
            objects.add_to_index(key, &object);
        }
        objects.by_name.insert(meta.name.clone(), object.clone());
        self.by_uid.insert(meta.uid.clone(), object);
        former
    }

    fn take(&mut self, namespace: &str, name: &str) -> Option<Cached<T>> {
        let objects = self.namespaces.get_mut(namespace)?;
        let object = objects.by_name.remove(name)?;
        for key in keys(&object.meta) {
            objects.remove_from_index(&key, name);
        }
        if objects.by_name.is_empty() {
            self.namespaces.remove(namespace);
        }
        self.by_uid.remove(&object.meta.uid);
        Some(object)
    }
}

/// A store, whatever it projects. Each change gives the metadata from before and after it.
pub(super) trait AnyStore: Any {
    fn meta(&self, namespace: &str, name: &str) -> Option<&Meta>;
    fn len(&self) -> usize;
    fn put(&mut self, raw: RawObject) -> Vec<Meta>;
    fn remove(&mut self, raw: &RawObject) -> Vec<Meta>;
    fn begin_list(&mut self, informer: usize);
    fn stage(&mut self, informer: usize, raw: RawObject);
    fn end_list(&mut self, informer: usize, namespace: Option<&str>);
}

impl<T: Projection> AnyStore for Store<T> {
    fn meta(&self, namespace: &str, name: &str) -> Option<&Meta> {
        self.named(namespace, name).map(|object| &object.meta)
    }

    fn len(&self) -> usize {
        self.by_uid.len()
    }

    fn put(&mut self, raw: RawObject) -> Vec<Meta> {
        let neighbour = self.at_or_before(&raw.metadata.namespace, &raw.metadata.name);
        let object = project(raw, neighbour);
        let former = self.insert(object.clone());
        former.into_iter().chain([object]).map(|object| object.meta.clone()).collect()
    }

    fn remove(&mut self, raw: &RawObject) -> Vec<Meta> {
        let Some(held) = self.get(&raw.metadata.uid).cloned() else { return Vec::new() };
        self.take(&held.meta.namespace, &held.meta.name);
        vec![held.meta.clone()]
    }

    fn begin_list(&mut self, informer: usize) {
        self.staged.insert(informer, Vec::new());
    }

    fn stage(&mut self, informer: usize, raw: RawObject) {
        // Sharing what has not changed keeps a relist from doubling the memory. A custom object can change with no new
        // version, when its CRD gains a default.
        let is_built_in = T::SOURCE.kind.group().is_empty();
        let known = self
            .get(&raw.metadata.uid)
            .filter(|held| is_built_in && held.meta.version == raw.metadata.version())
            .cloned();
        let staged = self.staged.entry(informer).or_default();
        staged.push(known.unwrap_or_else(|| project(raw, staged.last())));
    }

    fn end_list(&mut self, informer: usize, namespace: Option<&str>) {
        let stays = |other: &str| namespace.is_some_and(|listed| listed != other);
        self.namespaces.retain(|other, _| stays(other));
        self.by_uid.retain(|_, object| stays(&object.meta.namespace));
        for object in self.staged.remove(&informer).unwrap_or_default() {
            self.insert(object);
        }
    }
}
