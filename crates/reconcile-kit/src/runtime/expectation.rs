//! Writes that the cache does not show yet. Planning before it does would create or delete twice.

use std::sync::Arc;

use jiff::Timestamp;

use crate::conditions::after;
use crate::{Cache, Meta, Source, Uid};

/// A watch normally shows a write within milliseconds. One that is this late is replaced by a fresh list.
const OVERDUE_SECONDS: i64 = 30;

#[derive(Debug)]
pub(super) enum Awaited {
    /// The source has caught up with this resourceVersion.
    Version(u64),
    /// The object is terminating or gone.
    Deleted(Arc<str>, Uid),
    /// The object is no longer at this resourceVersion.
    Changed(Arc<str>, u64),
}

impl Awaited {
    pub(super) fn deleted(meta: &Meta) -> Self {
        Self::Deleted(meta.name.clone(), meta.uid.clone())
    }

    pub(super) fn changed(meta: &Meta) -> Self {
        Self::Changed(meta.name.clone(), meta.version)
    }
}

#[derive(Debug)]
struct Expectation {
    informer: usize,
    awaited: Awaited,
    /// Any list begun later shows the write.
    lists_begun: u64,
    overdue: Timestamp,
}

/// What one object's next reconcile waits for. Time alone never ends the wait.
#[derive(Debug, Default)]
pub(super) struct Expectations(Vec<Expectation>);

impl Expectations {
    /// Does nothing for a source that is not watched.
    pub(super) fn add(&mut self, cache: &Cache, source: Source, namespace: &str, awaited: Awaited, now: Timestamp) {
        if let Some(informer) = cache.informer_of(source, namespace) {
            let lists_begun = cache.informers[informer].lists_begun;
            self.0.push(Expectation { informer, awaited, lists_begun, overdue: after(now, OVERDUE_SECONDS) });
        }
    }

    /// Drops those that the cache shows.
    pub(super) fn review(&mut self, cache: &Cache, namespace: &str) {
        self.0.retain(|expectation| {
            let informer = &cache.informers[expectation.informer];
            let cached = |name| cache.meta(informer.source, namespace, name);
            let shown = match &expectation.awaited {
                Awaited::Version(version) => informer.version >= *version,
                Awaited::Deleted(name, uid) => {
                    cached(name).is_none_or(|meta| meta.uid != *uid || meta.is_terminating())
                }
                Awaited::Changed(name, version) => cached(name).is_none_or(|meta| meta.version != *version),
            };
            !shown && informer.last_list <= expectation.lists_begun
        });
        if self.0.is_empty() {
            self.0 = Vec::new();
        }
    }

    /// The informers that need a fresh list. Each is named again only after another wait.
    pub(super) fn overdue(&mut self, cache: &Cache, now: Timestamp) -> Vec<usize> {
        let mut informers = Vec::new();
        for expectation in self.0.iter_mut().filter(|expectation| expectation.overdue <= now) {
            expectation.overdue = after(now, OVERDUE_SECONDS);
            if cache.informers[expectation.informer].lists_begun == expectation.lists_begun {
                informers.push(expectation.informer);
            }
        }
        informers
    }

    pub(super) fn are_pending(&self) -> bool {
        !self.0.is_empty()
    }
}
