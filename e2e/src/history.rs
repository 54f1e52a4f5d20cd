//! A record of every change to some kinds, to check what must hold at each moment.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::ensure;
use parking_lot::{Condvar, Mutex};
use serde_json::Value;

use crate::barrier::is_probe;
use crate::kind::Kind;
use crate::runtime::Task;
use crate::watch::{Change, follow};
use crate::{Api, Object, eventually};

/// The changes since [`Api::record`].
pub struct History {
    api: Api,
    kinds: Vec<Kind>,
    shared: Arc<(Mutex<Record>, Condvar)>,
    _watches: Vec<Task>,
}

#[derive(Default)]
struct Record {
    lists: usize,
    start: Snapshot,
    now: Snapshot,
    changes: Vec<Entry>,
}

struct Entry {
    kind: Kind,
    object: Value,
    deleted: bool,
}

/// The recorded objects at one moment.
#[derive(Clone, Default)]
pub struct Snapshot(BTreeMap<String, (Kind, Value)>);

impl Snapshot {
    /// The objects of one kind.
    pub fn all(&self, kind: Kind) -> impl Iterator<Item = &Value> {
        self.0.values().filter(move |(of, _)| *of == kind).map(|(_, object)| object)
    }

    /// How many objects of a kind exist and are not terminating.
    pub fn live(&self, kind: Kind) -> usize {
        self.all(kind).filter(|object| !object.is_terminating()).count()
    }

    fn update(&mut self, entry: &Entry) {
        if entry.deleted {
            self.0.remove(entry.object.uid());
        } else {
            self.0.insert(entry.object.uid().to_owned(), (entry.kind, entry.object.clone()));
        }
    }
}

impl Record {
    fn note(&mut self, kind: Kind, change: Change) {
        let (object, deleted) = match change {
            Change::Written(object) => (object, false),
            Change::Deleted(object) => (object, true),
            Change::Listed(objects) => {
                self.lists += 1;
                self.now.0.retain(|_, (of, _)| *of != kind);
                for object in objects.into_iter().filter(|object| !is_probe(object.name())) {
                    let entry = Entry { kind, object, deleted: false };
                    self.start.update(&entry);
                    self.now.update(&entry);
                }
                return;
            }
        };
        if !is_probe(object.name()) {
            let entry = Entry { kind, object, deleted };
            self.now.update(&entry);
            self.changes.push(entry);
        }
    }
}

impl Api {
    /// Starts recording. Nothing should be changing, as each kind is listed separately.
    pub fn record(&self, kinds: &[Kind]) -> History {
        let shared = Arc::new((Mutex::new(Record::default()), Condvar::new()));
        let watch = |&kind: &Kind| {
            let shared = shared.clone();
            Task::spawn(follow(self.client.clone(), kind.path(Some(self.namespace())), move |change| {
                shared.0.lock().note(kind, change);
                shared.1.notify_all();
            }))
        };
        let watches = kinds.iter().map(watch).collect();
        let history = History { api: self.clone(), kinds: kinds.to_vec(), shared, _watches: watches };
        history.block("the watches to start", |record| record.lists >= kinds.len());
        history
    }
}

impl History {
    /// Returns as soon as a watch shows `holds`, without polling, so that a test can strike midway.
    #[track_caller]
    pub fn until(&self, what: &str, holds: impl Fn(&Snapshot) -> bool) {
        self.block(what, |record| holds(&record.now));
    }

    /// Calls `visit` with the starting state, then with the state after each change so far.
    pub fn replay(&self, mut visit: impl FnMut(&Snapshot)) {
        self.catch_up();
        let record = self.shared.0.lock();
        assert_eq!(record.lists, self.kinds.len(), "a watch expired, so the history has a gap");
        // Watches race each other, but one etcd numbers the writes of all kinds in order.
        let mut changes: Vec<_> = record.changes.iter().collect();
        changes.sort_by_key(|entry| entry.object.version().parse::<u64>().unwrap());
        let mut snapshot = record.start.clone();
        visit(&snapshot);
        for entry in changes {
            snapshot.update(entry);
            visit(&snapshot);
        }
    }

    /// Whether `holds` has been true at any moment so far.
    pub fn has_seen(&self, holds: impl Fn(&Snapshot) -> bool) -> bool {
        let mut has_seen = false;
        self.replay(|now| has_seen |= holds(now));
        has_seen
    }

    /// Whether no watch has expired.
    pub fn is_whole(&self) -> bool {
        self.catch_up();
        self.shared.0.lock().lists == self.kinds.len()
    }

    /// How many objects of a kind have existed, however briefly, short of any that came and went while a watch was down.
    pub fn ever(&self, kind: Kind) -> usize {
        self.catch_up();
        let record = self.shared.0.lock();
        let changed = record.changes.iter().filter(|entry| entry.kind == kind).map(|entry| &entry.object);
        record.start.all(kind).chain(changed).map(Object::uid).collect::<BTreeSet<_>>().len()
    }

    fn catch_up(&self) {
        eventually("the watches to catch up", || {
            for &kind in &self.kinds {
                let listed: BTreeSet<_> =
                    self.api.list(kind).iter().map(|object| object.version().to_owned()).collect();
                let record = self.shared.0.lock();
                let watched: BTreeSet<_> = record.now.all(kind).map(|object| object.version().to_owned()).collect();
                ensure!(listed == watched, "{kind} versions {watched:?} in place of {listed:?}");
            }
            Ok(())
        });
    }

    #[track_caller]
    fn block(&self, what: &str, holds: impl Fn(&Record) -> bool) {
        let (record, changed) = &*self.shared;
        let mut record = record.lock();
        changed.wait_while_for(&mut record, |record| !holds(record), self.api.patience);
        assert!(holds(&record), "waited {:?} for {what}", self.api.patience);
    }
}
