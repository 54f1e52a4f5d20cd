//! Runs a controller's passes: observe, plan, apply. It reaches the world only through a [`Port`].

mod dry_run;
mod expectation;
mod memory;
mod pass;
mod perform;
mod port;
mod queue;
#[cfg(test)]
mod tests;

use std::cell::{Ref, RefCell};
use std::collections::{BTreeSet, HashMap};

use jiff::Timestamp;
use memory::Memory;
pub use port::{Error, Port, Request, Verb};
use queue::Queue;

use crate::{Cache, Change, Context, Controller, Meta, Projection, Source, Uid, Watch};

/// The most requests in flight. On two cores the API server gains nothing from more.
pub const MAX_IN_FLIGHT: usize = 64;

/// How a pass ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// All that was planned is done.
    Success,
    /// The cache is behind. Another pass follows once it has caught up.
    Waiting,
    /// A request failed, and will be tried again.
    Error,
}

/// What one list and watch must deliver.
#[derive(Clone, Debug)]
pub struct FeedSpec {
    /// The objects.
    pub source: Source,
    /// Their namespace, or None for all.
    pub namespace: Option<String>,
    /// Whether it counts as empty while its kind is not installed.
    pub optional: bool,
}

/// A controller with its cache, its queue and what it remembers of each object.
pub struct Engine<C> {
    controller: C,
    cache: RefCell<Cache>,
    queue: RefCell<Queue>,
    memories: RefCell<HashMap<Uid, Memory>>,
    relists: RefCell<BTreeSet<usize>>,
}

impl<C: Controller> Engine<C> {
    /// An engine over `namespaces`, or over all if none is given.
    pub fn new(controller: C, namespaces: &[String]) -> Self {
        let watches = std::iter::once(Watch::of::<C::Primary>()).chain(controller.watches()).collect();
        let cache = Cache::new(watches, namespaces).into();
        Self { controller, cache, queue: RefCell::default(), memories: RefCell::default(), relists: RefCell::default() }
    }

    /// The controller.
    pub fn controller(&self) -> &C {
        &self.controller
    }

    /// The cache. It must not be held across an await.
    pub fn cache(&self) -> Ref<'_, Cache> {
        self.cache.borrow()
    }

    /// The feeds to run. Their positions are the numbers that [`Self::ingest`] takes.
    pub fn feeds(&self) -> Vec<FeedSpec> {
        let cache = self.cache();
        let specs = cache.feeds.iter().map(|feed| FeedSpec {
            source: feed.source,
            namespace: feed.namespace.as_deref().map(Into::into),
            optional: feed.optional,
        });
        specs.collect()
    }

    /// Takes in what a feed delivered, and queues the objects that it concerns.
    pub fn ingest(&self, feed: usize, change: Change, now: Timestamp) {
        let listed = matches!(change, Change::ListEnded);
        let changed = self.cache.borrow_mut().apply(feed, change);
        let (cache, mut queue) = (self.cache(), self.queue.borrow_mut());
        let Some(source) = cache.feeds.get(feed).map(|feed| feed.source) else { return };
        if listed {
            // A list does not say what vanished.
            self.memories.borrow_mut().retain(|uid, _| cache.get::<C::Primary>(uid).is_some());
            queue.retain_timers(|uid| cache.get::<C::Primary>(uid).is_some());
            cache.all::<C::Primary>().for_each(|object| queue.add(object.meta.uid.clone(), now));
        }
        for meta in changed {
            if source == C::Primary::SOURCE {
                queue.add(meta.uid, now);
            } else {
                let owner = meta.controller.clone().filter(|owner| cache.get::<C::Primary>(owner).is_some());
                let others = self.controller.concerned(source, &meta, &cache);
                owner.into_iter().chain(others).for_each(|uid| queue.add(uid, now));
            }
        }
    }

    /// Queues an object for a reason that the cache does not show.
    pub fn wake(&self, uid: Uid, now: Timestamp) {
        self.queue.borrow_mut().add(uid, now);
    }

    /// Whether passes can run, in some namespace at least.
    pub fn can_work(&self) -> bool {
        self.cache().is_usable()
    }

    /// Why passes cannot run everywhere. Empty once every feed has listed.
    pub fn waiting_for(&self) -> BTreeSet<String> {
        self.cache().feeds.iter().filter_map(|feed| feed.waiting.clone()).collect()
    }

    /// The next object that needs a pass, and since when. [`Self::pass`] must follow.
    pub fn take(&self, now: Timestamp) -> Option<(Uid, Timestamp)> {
        if !self.can_work() {
            return None;
        }
        self.queue.borrow_mut().take(now)
    }

    /// Reconciles the object that [`Self::take`] gave.
    pub async fn pass(&self, uid: Uid, port: &impl Port) -> Outcome {
        let object = self.cache().get::<C::Primary>(&uid).cloned();
        let memory = self.memories.borrow_mut().remove(&uid);
        let (outcome, wake) = match object {
            Some(object) => {
                let pass = pass::Pass { engine: self, port, object, memory: memory.unwrap_or_default().into() };
                let ending = pass.run().await;
                self.memories.borrow_mut().insert(uid.clone(), pass.memory.into_inner());
                ending
            }
            None => {
                self.queue.borrow_mut().release(&uid);
                (Outcome::Success, None)
            }
        };
        self.queue.borrow_mut().finish(uid, wake, port.now());
        outcome
    }

    /// In place of [`Self::pass`]: plans, and does nothing. Gives the object, and each verb with what it would apply to.
    pub fn dry_run(&self, uid: Uid, now: Timestamp) -> Option<(Meta, Vec<(&'static str, String)>)> {
        let cache = self.cache();
        let planned = cache.get::<C::Primary>(&uid).map(|object| {
            let mut context = Context { now, ..Context::default() };
            // The same names each time, so that a repeated plan reads the same.
            context.names.begin_pass(&Meta { version: 0, ..object.meta.clone() });
            (object.meta.clone(), self.controller.plan(object, &cache, &mut context))
        });
        self.queue.borrow_mut().finish(uid, planned.as_ref().and_then(|(_, plan)| plan.wake), now);
        planned.map(|(meta, plan)| (meta, dry_run::describe(&plan)))
    }

    /// When [`Self::take`] will next have something, if nothing happens before.
    pub fn next_timer(&self) -> Option<Timestamp> {
        self.queue.borrow().next_timer()
    }

    /// The objects that are queued, in a pass, or have a status yet to write.
    pub fn depth(&self) -> usize {
        let queue = self.queue.borrow();
        queue.waiting() + queue.running() + queue.held()
    }

    /// The feeds that must begin a fresh list, before they deliver anything else.
    pub fn take_relists(&self) -> BTreeSet<usize> {
        self.relists.take()
    }

    /// Forgets all passes, finished or not, and distrusts the cache until it has been listed again. For when another
    /// process may have been writing.
    pub fn start_afresh(&self) {
        self.queue.take();
        self.memories.take();
        let mut cache = self.cache.borrow_mut();
        cache.feeds.iter_mut().for_each(crate::cache::Feed::await_list);
        self.relists.replace((0..cache.feeds.len()).collect());
    }
}
