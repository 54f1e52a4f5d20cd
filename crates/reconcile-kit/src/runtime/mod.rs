//! Runs a controller's reconciles: observe, plan, apply. It reaches the world only through an [`ApiClient`].

mod api_client;
mod calls;
mod dry_run;
mod executor;
mod expectation;
mod object_state;
mod queue;
mod reconcile;
#[cfg(test)]
mod tests;

use std::cell::{Ref, RefCell};
use std::collections::{BTreeSet, HashMap};

pub use api_client::{ApiClient, Error, Request, Verb};
pub use calls::Outgoing;
use jiff::Timestamp;
use object_state::ObjectState;
use queue::Queue;

use crate::cache::Need;
use crate::{Cache, Change, Context, Controller, Meta, Projection, Source, Uid, Watch};

/// The most requests in flight. On two cores the API server gains nothing from more.
pub const MAX_IN_FLIGHT: usize = 64;

/// How a reconcile ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// All that was planned is done.
    Success,
    /// The cache is behind. Another reconcile follows once it has caught up.
    Waiting,
    /// A request failed, and will be tried again.
    Error,
}

/// What one list and watch must deliver.
#[derive(Clone, Debug)]
pub struct InformerSpec {
    /// The objects.
    pub source: Source,
    /// Their namespace, or None for all.
    pub namespace: Option<String>,
    /// Whether it counts as empty while its kind is not installed.
    pub optional: bool,
}

/// A controller with its cache, its queue and what it remembers of each object.
pub struct Runtime<C> {
    controller: C,
    cache: RefCell<Cache>,
    queue: RefCell<Queue>,
    /// Boxed, as up to half of a map's slots are empty.
    states: RefCell<HashMap<Uid, Box<ObjectState>>>,
    relists: RefCell<BTreeSet<usize>>,
    calls: RefCell<calls::AllCalls>,
}

impl<C: Controller> Runtime<C> {
    /// A runtime over `namespaces`, or over all if none is given.
    pub fn new(controller: C, namespaces: &[String]) -> Self {
        let watches = std::iter::once(Watch::of::<C::Primary>()).chain(controller.watches()).collect();
        let cache = Cache::new(watches, namespaces).into();
        let (queue, states, relists, calls) = Default::default();
        Self { controller, cache, queue, states, relists, calls }
    }

    /// The controller.
    pub fn controller(&self) -> &C {
        &self.controller
    }

    /// The cache. It must not be held across an await.
    pub fn cache(&self) -> Ref<'_, Cache> {
        self.cache.borrow()
    }

    /// The informers to run. Their positions are the numbers that [`Self::ingest`] takes.
    pub fn informers(&self) -> Vec<InformerSpec> {
        let cache = self.cache();
        let specs = cache.informers.iter().map(|informer| InformerSpec {
            source: informer.source,
            namespace: informer.namespace.as_deref().map(Into::into),
            optional: informer.need == Need::IfInstalled,
        });
        specs.collect()
    }

    /// Takes in what an informer delivered, and queues the objects that it concerns.
    pub fn ingest(&self, informer: usize, change: Change, now: Timestamp) {
        let listed = matches!(change, Change::ListEnded);
        let changed = self.cache.borrow_mut().apply(informer, change);
        let (cache, mut queue) = (self.cache(), self.queue.borrow_mut());
        let Some(source) = cache.informers.get(informer).map(|informer| informer.source) else { return };
        if listed {
            // A list does not say what vanished.
            self.states.borrow_mut().retain(|uid, _| cache.get::<C::Primary>(uid).is_some());
            self.calls.borrow_mut().by_object.retain(|uid, _| cache.get::<C::Primary>(uid).is_some());
            queue.retain(|uid| cache.get::<C::Primary>(uid).is_some());
            cache.all::<C::Primary>().for_each(|object| queue.add(object.meta.uid.clone(), now));
        }
        for meta in changed {
            if source != C::Primary::SOURCE {
                let others = self.controller.map_to_primaries(source, &meta, &cache);
                for uid in meta.controller.clone().into_iter().chain(others) {
                    let Some(object) = cache.get::<C::Primary>(&uid) else { continue };
                    if self.controller.is_urgent(object, source, &meta, &cache) {
                        queue.add_urgent(uid, now);
                    } else {
                        queue.add(uid, now);
                    }
                }
            } else if cache.get::<C::Primary>(&meta.uid).is_some() {
                queue.add(meta.uid, now);
            } else {
                self.states.borrow_mut().remove(&meta.uid);
                self.calls.borrow_mut().by_object.remove(&meta.uid);
                queue.forget(&meta.uid);
            }
        }
    }

    /// Queues an object for a reason that the cache does not show.
    pub fn wake(&self, uid: Uid, now: Timestamp) {
        self.queue.borrow_mut().add(uid, now);
    }

    /// The same, ahead of the objects that can wait.
    pub(crate) fn wake_urgently(&self, uid: Uid, now: Timestamp) {
        self.queue.borrow_mut().add_urgent(uid, now);
    }

    /// Whether reconciles can run, in some namespace at least.
    pub fn can_work(&self) -> bool {
        self.cache().is_usable()
    }

    /// Why reconciles cannot run everywhere. Empty once every informer has listed.
    pub fn waiting_for(&self) -> BTreeSet<String> {
        self.cache().informers.iter().filter_map(|informer| informer.waiting.clone()).collect()
    }

    /// The next object that needs a reconcile, and since when. [`Self::reconcile`] must follow.
    pub fn take(&self, now: Timestamp) -> Option<(Uid, Timestamp)> {
        if !self.can_work() {
            return None;
        }
        self.queue.borrow_mut().take(now)
    }

    /// In place of [`Self::reconcile`]: plans, and does nothing. Gives the object, and each verb with what it would
    /// apply to.
    pub fn dry_run(&self, uid: Uid, now: Timestamp) -> Option<(Meta, Vec<(&'static str, String)>)> {
        let cache = self.cache();
        let planned = cache.get::<C::Primary>(&uid).map(|object| {
            let mut context = Context { now, ..Context::default() };
            // The same names each time, so that a repeated plan reads the same.
            context.names.begin_reconcile(&Meta { version: 0, ..object.meta.clone() });
            let plan = self.controller.plan(object, &cache, &mut context);
            (object.meta.clone(), plan.wake, dry_run::describe(&plan, &context.calls.take_due(now)))
        });
        self.queue.borrow_mut().finish(uid, planned.as_ref().and_then(|(_, wake, _)| *wake), now);
        planned.map(|(meta, _, lines)| (meta, lines))
    }

    /// When [`Self::take`] will next have something, if nothing happens before.
    pub fn next_timer(&self) -> Option<Timestamp> {
        self.queue.borrow().next_timer()
    }

    /// The objects that are queued, in a reconcile, or have a status yet to write.
    pub fn depth(&self) -> usize {
        let queue = self.queue.borrow();
        queue.waiting() + queue.running() + queue.delayed()
    }

    /// Whether a reconcile has been taken and has not finished.
    pub(crate) fn is_reconciling(&self) -> bool {
        self.queue.borrow().running() > 0
    }

    /// The informers that must begin a fresh list, before they deliver anything else.
    pub fn take_relists(&self) -> BTreeSet<usize> {
        self.relists.take()
    }

    /// Forgets all reconciles, finished or not, and distrusts the cache until it has been listed again. For when
    /// another process may have been writing.
    pub fn reset_and_relist(&self) {
        self.queue.take();
        self.states.take();
        self.calls.take();
        let mut cache = self.cache.borrow_mut();
        cache.informers.iter_mut().for_each(crate::cache::Informer::await_list);
        self.relists.replace((0..cache.informers.len()).collect());
    }
}
