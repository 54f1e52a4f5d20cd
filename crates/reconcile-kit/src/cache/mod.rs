//! A controller's view of the cluster: one indexed store for each source, fed by watches.

mod store;
#[cfg(test)]
mod tests;

use std::any::Any;
use std::sync::Arc;

use store::{AnyStore, Key, Store};

use crate::{Cached, Meta, Projection, RawObject, Source};

/// A source to watch, and what to keep of it.
pub struct Watch {
    source: Source,
    need: Need,
    is_namespaced: bool,
    store: Box<dyn AnyStore>,
}

/// Whether reconciles can run without a watch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Need {
    Always,
    IfInstalled,
    IfPermitted,
    BestEffort,
}

impl Watch {
    /// A watch without which no reconcile runs.
    pub fn of<T: Projection>() -> Self {
        Self { source: T::SOURCE, need: Need::Always, is_namespaced: true, store: Box::new(Store::<T>::default()) }
    }

    /// A watch that counts as empty while its kind is not installed.
    pub fn if_installed<T: Projection>() -> Self {
        Self { need: Need::IfInstalled, ..Self::of::<T>() }
    }

    /// A watch that counts as empty while the controller is not allowed it. See [`Cache::is_watching`].
    pub fn if_permitted<T: Projection>() -> Self {
        Self { need: Need::IfPermitted, ..Self::of::<T>() }
    }

    /// A watch that counts as empty while its kind cannot be listed, for whatever cause. It is for the kinds of another
    /// project, whose outage must not stop this controller.
    pub fn best_effort<T: Projection>() -> Self {
        Self { need: Need::BestEffort, ..Self::of::<T>() }
    }

    /// For a kind that has no namespaces. Its objects are found in the namespace "".
    pub fn cluster_scoped(self) -> Self {
        Self { is_namespaced: false, ..self }
    }
}

/// What an informer delivers.
#[derive(Debug)]
pub enum Change {
    /// A list of the present state is about to be asked for.
    ListBegun,
    /// One object of that list.
    Listed(RawObject),
    /// The list is whole. What it lacks is gone.
    ListEnded,
    /// An object was created or changed.
    Put(RawObject),
    /// An object is gone, or no longer belongs to the source.
    Removed(RawObject),
    /// The source cannot be watched, for the given reason, until another list ends.
    Lost(String),
    /// The list that has just ended is empty because the kind is not installed, or may not be watched.
    Absent,
}

/// One source in one namespace, or in all.
pub(crate) struct Informer {
    pub(crate) source: Source,
    pub(crate) namespace: Option<Arc<str>>,
    pub(crate) need: Need,
    is_namespaced: bool,
    /// Why what is held cannot be relied on.
    pub(crate) waiting: Option<String>,
    /// Whether that is a failure, and not just a list on its way.
    is_lost: bool,
    /// The store shows every write up to this resourceVersion.
    pub(crate) version: u64,
    pub(crate) lists_begun: u64,
    /// The number of the last list that ended.
    pub(crate) last_list: u64,
    listed_version: u64,
    absent: bool,
    store: usize,
}

impl Informer {
    pub(crate) fn await_list(&mut self) {
        self.waiting = Some(format!("waiting for the list of {}", self.source.kind.resource()));
        self.is_lost = false;
    }

    fn covers(&self, namespace: &str) -> bool {
        self.namespace.as_deref().is_none_or(|scope| scope == namespace)
    }
}

/// Everything that a controller watches. A query about a source that is not watched finds nothing.
pub struct Cache {
    watches: Vec<Watch>,
    pub(crate) informers: Vec<Informer>,
}

impl Cache {
    /// An empty cache over `namespaces`, or over all namespaces if none is given.
    pub fn new(watches: Vec<Watch>, namespaces: &[String]) -> Self {
        let mut scopes: Vec<Option<Arc<str>>> = namespaces.iter().map(|name| Some(name.as_str().into())).collect();
        scopes.sort();
        scopes.dedup();
        if scopes.is_empty() {
            scopes.push(None);
        }
        let mut informers = Vec::new();
        for (store, &Watch { source, need, is_namespaced, .. }) in watches.iter().enumerate() {
            let scopes = if is_namespaced { scopes.as_slice() } else { &[None] };
            informers.extend(scopes.iter().cloned().map(|namespace| Informer {
                source,
                namespace,
                need,
                is_namespaced,
                waiting: None,
                is_lost: false,
                version: 0,
                lists_begun: 0,
                last_list: 0,
                listed_version: 0,
                absent: false,
                store,
            }));
        }
        informers.iter_mut().for_each(Informer::await_list);
        Self { watches, informers }
    }

    /// The object with this UID.
    pub fn get<T: Projection>(&self, uid: &str) -> Option<&Cached<T>> {
        self.store()?.get(uid)
    }

    /// The object with this name.
    pub fn named<T: Projection>(&self, namespace: &str, name: &str) -> Option<&Cached<T>> {
        self.store()?.named(namespace, name)
    }

    /// The objects that `owner` controls.
    pub fn controlled<T: Projection>(&self, owner: &Meta) -> Vec<Cached<T>> {
        self.find(&owner.namespace, &Key::Controller(owner.uid.clone()))
    }

    /// The objects that nothing controls.
    pub fn orphans<T: Projection>(&self, namespace: &str) -> Vec<Cached<T>> {
        self.find(namespace, &Key::Orphan)
    }

    /// The objects whose source's label holds the name of `other`, whoever controls them.
    pub fn labelled_for<T: Projection>(&self, other: &Meta) -> Vec<Cached<T>> {
        self.find(&other.namespace, &Key::Label(other.name.clone()))
    }

    /// The objects of one namespace.
    pub fn within<T: Projection>(&self, namespace: &str) -> impl Iterator<Item = &Cached<T>> + use<'_, T> {
        self.store().map(|store| store.within(namespace)).into_iter().flatten()
    }

    /// The objects whose names start with `prefix`.
    pub fn prefixed<T: Projection>(&self, namespace: &str, prefix: &str) -> Vec<Cached<T>> {
        self.store().map(|store| store.prefixed(namespace, prefix)).unwrap_or_default()
    }

    /// Whether the kind is watched, and the API server serves it.
    pub fn is_installed<T: Projection>(&self) -> bool {
        self.informers.iter().any(|informer| informer.source == T::SOURCE && !informer.absent)
    }

    /// Whether the objects of this kind that concern `namespace` are being watched.
    pub fn is_watching<T: Projection>(&self, namespace: &str) -> bool {
        self.informer_of(T::SOURCE, namespace).is_some_and(|informer| !self.informers[informer].absent)
    }

    /// Every object.
    pub fn all<T: Projection>(&self) -> impl Iterator<Item = &Cached<T>> {
        self.store().into_iter().flat_map(Store::all)
    }

    /// Adds an object as if its watch had delivered it, for tests of planners.
    pub fn insert<T: Projection>(&mut self, raw: RawObject) {
        if let Some(informer) = self.informer_of(T::SOURCE, &raw.metadata.namespace) {
            self.apply(informer, Change::Put(raw));
        }
    }

    fn find<T: Projection>(&self, namespace: &str, key: &Key) -> Vec<Cached<T>> {
        self.store().map(|store| store.find(namespace, key)).unwrap_or_default()
    }

    fn store<T: Projection>(&self) -> Option<&Store<T>> {
        self.watches.iter().find_map(|watch| (&*watch.store as &dyn Any).downcast_ref())
    }

    pub(crate) fn informer_of(&self, source: Source, namespace: &str) -> Option<usize> {
        self.informers.iter().position(|informer| informer.source == source && informer.covers(namespace))
    }

    /// Whether what is held of this namespace can be relied on.
    pub(crate) fn knows(&self, namespace: &str) -> bool {
        self.informers.iter().all(|informer| informer.waiting.is_none() || !informer.covers(namespace))
    }

    /// Whether every list is in or has failed, and some namespace is known. One that has been deleted, and its Roles
    /// with it, must not stop the work in the others.
    pub(crate) fn is_usable(&self) -> bool {
        let mut namespaced = self.informers.iter().filter(|informer| informer.is_namespaced);
        self.informers.iter().all(|informer| informer.waiting.is_none() || informer.is_lost)
            && namespaced.any(|informer| self.knows(informer.namespace.as_deref().unwrap_or_default()))
    }

    pub(crate) fn meta(&self, source: Source, namespace: &str, name: &str) -> Option<&Meta> {
        self.watches.iter().find(|watch| watch.source == source)?.store.meta(namespace, name)
    }

    pub(crate) fn sizes(&self) -> impl Iterator<Item = (Source, usize)> {
        self.watches.iter().map(|watch| (watch.source, watch.store.len()))
    }

    /// Gives the metadata, from before and after, of the one object that changed.
    pub(crate) fn apply(&mut self, number: usize, change: Change) -> Vec<Meta> {
        let Some(informer) = self.informers.get_mut(number) else { return Vec::new() };
        let store = &mut self.watches[informer.store].store;
        match change {
            Change::Put(raw) => {
                informer.version = raw.metadata.version();
                return store.put(raw);
            }
            Change::Removed(raw) => {
                informer.version = raw.metadata.version();
                return store.remove(&raw);
            }
            Change::ListBegun => {
                informer.lists_begun += 1;
                informer.listed_version = 0;
                store.begin_list(number);
            }
            Change::Listed(raw) => {
                informer.listed_version = informer.listed_version.max(raw.metadata.version());
                store.stage(number, raw);
            }
            Change::ListEnded => {
                store.end_list(number, informer.namespace.as_deref());
                (informer.version, informer.last_list, informer.waiting) =
                    (informer.listed_version, informer.lists_begun, None);
                informer.absent = false;
            }
            Change::Absent => informer.absent = true,
            Change::Lost(reason) => (informer.waiting, informer.is_lost) = (Some(reason), true),
        }
        Vec::new()
    }
}
