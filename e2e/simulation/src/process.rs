//! A controller's runtime, with its watches and requests in the simulation's hands.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use clap::ValueEnum;
use jiff::Timestamp;
use rayjob_controller::JobController;
use rayservice_controller::ServiceController;
use reconcile_kit::runtime::{ApiClient, Error, Outgoing, Request, Runtime};
use reconcile_kit::{Change, Controller, Event, Meta, Response};
use replicaset_controller::ReplicaSetController;

use crate::api::{self, Api};
use crate::object::{Kind, Object};
use crate::servers::Network;
use crate::story::{Setting, Story};

/// A safeguard that is taken away at a controller's boundary, so that its own code needs no switch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Mutant {
    /// The answer to a create has no version, so no reconcile waits for the cache to show it
    Expectations,
    /// Deletes lose their preconditions
    UidCheck,
    /// replicaset-controller sees a deleted cluster or pod as gone
    TerminatingCount,
    /// A head that has restarted keeps its session's name
    Sessions,
    /// Serve says that an application runs while it still loads
    Readiness,
}

type Answer = Rc<Cell<Option<Result<Vec<u8>, Error>>>>;

/// A request on its way.
pub struct Call {
    pub request: Request,
    pub answer: Answer,
}

#[derive(Default)]
pub struct Wire {
    now: Cell<Timestamp>,
    pub calls: RefCell<Vec<Call>>,
    pub events: RefCell<Vec<Event>>,
}

impl ApiClient for Wire {
    fn now(&self) -> Timestamp {
        self.now.get()
    }

    fn entropy(&self) -> Result<[u8; 32], String> {
        Ok([0; 32])
    }

    async fn send(&self, request: Request) -> Result<Vec<u8>, Error> {
        let answer = Answer::default();
        self.calls.borrow_mut().push(Call { request, answer: answer.clone() });
        std::future::poll_fn(|_| answer.take().map_or(Poll::Pending, Poll::Ready)).await
    }

    fn record(&self, _: reconcile_kit::Kind, _: &Meta, event: Event) {
        self.events.borrow_mut().push(event);
    }
}

/// One list and watch.
pub struct Feed {
    number: usize,
    pub kind: Kind,
    label: Option<&'static str>,
    state: State,
    /// What has happened since its list.
    backlog: VecDeque<api::Change>,
    pub held_until: Timestamp,
}

enum State {
    ToList,
    Listed(Vec<Rc<Object>>),
    Watching,
}

impl Feed {
    pub fn has_news(&self) -> bool {
        !matches!(self.state, State::Watching) || !self.backlog.is_empty()
    }

    /// Drops the events that it has yet to deliver. A new connection is not held up.
    pub fn relist(&mut self) {
        (self.state, self.held_until) = (State::ToList, Timestamp::MIN);
    }

    fn shows(&self, object: &Object) -> bool {
        object.kind == self.kind && self.label.is_none_or(|key| object.meta.labels.contains_key(key))
    }
}

type Pass = Pin<Box<dyn Future<Output = ()>>>;

/// A runtime, whatever it controls.
trait AnyRuntime {
    fn ingest(&self, feed: usize, change: Change, now: Timestamp);
    fn begin(self: Rc<Self>, wire: Rc<Wire>) -> Option<Pass>;
    fn relists(&self) -> Vec<usize>;
    fn timer(&self) -> Option<Timestamp>;
    fn take_calls(&self) -> Vec<Outgoing>;
    fn end_call(&self, call: &Outgoing, result: Result<Response, String>, now: Timestamp);
}

impl<C: Controller> AnyRuntime for Runtime<C> {
    fn ingest(&self, feed: usize, change: Change, now: Timestamp) {
        Runtime::ingest(self, feed, change, now);
    }

    fn begin(self: Rc<Self>, wire: Rc<Wire>) -> Option<Pass> {
        let (uid, _) = self.take(wire.now())?;
        Some(Box::pin(async move { _ = self.reconcile(uid, &*wire).await }))
    }

    fn relists(&self) -> Vec<usize> {
        self.take_relists().into_iter().collect()
    }

    fn timer(&self) -> Option<Timestamp> {
        self.next_timer()
    }

    fn take_calls(&self) -> Vec<Outgoing> {
        Runtime::take_calls(self)
    }

    fn end_call(&self, call: &Outgoing, result: Result<Response, String>, now: Timestamp) {
        Runtime::end_call(self, call, result, now);
    }
}

pub struct Process {
    pub name: &'static str,
    runtime: Rc<dyn AnyRuntime>,
    pub wire: Rc<Wire>,
    pub feeds: Vec<Feed>,
    passes: Vec<Pass>,
    /// Whether its queue may have changed since it last worked.
    has_news: bool,
    hides_deleted: bool,
    /// The same runtime, if it is the one that watches model servers.
    scraper: Option<Rc<Runtime<ReplicaSetController>>>,
}

fn runtime<C: Controller>(controller: C) -> Rc<Runtime<C>> {
    Rc::new(Runtime::new(controller, &[]))
}

impl Process {
    pub fn start(which: usize, now: Timestamp, Setting { story, mutant }: Setting) -> Self {
        let settings = raycluster_controller::settings::Settings {
            resync_seconds: 0,
            jobs_are_served: true,
            services_are_served: true,
            ..Default::default()
        };
        match which {
            0 if story == Story::Jobs => Self::new("rayjob", runtime(JobController::default()), story, now),
            0 if story == Story::Services => Self::new("rayservice", runtime(ServiceController::default()), story, now),
            0 => Self::new("fleet", runtime(fleet_controller::FleetController::default()), story, now),
            1 if story.has_fleet() => {
                let runtime = runtime(ReplicaSetController::default());
                let hides_deleted = mutant == Some(Mutant::TerminatingCount);
                Self { hides_deleted, scraper: Some(runtime.clone()), ..Self::new("replicaset", runtime, story, now) }
            }
            _ => Self::new("raycluster", runtime(raycluster_controller::ClusterController::new(settings)), story, now),
        }
    }

    fn new(name: &'static str, runtime: Rc<Runtime<impl Controller>>, story: Story, now: Timestamp) -> Self {
        let is_in_story = |kind: &Kind| match kind {
            Kind::Budget | Kind::Node => story == Story::Maintenance,
            Kind::Workload | Kind::LocalQueue => story == Story::Queue,
            Kind::RayJob | Kind::Job => story == Story::Jobs,
            Kind::RayService | Kind::Gateway | Kind::Route => story == Story::Services,
            // Only a service's clusters have an autoscaler, which needs these.
            Kind::Account | Kind::Role | Kind::Binding => story == Story::Services,
            _ => true,
        };
        let mut feeds = Vec::new();
        for (number, spec) in runtime.informers().into_iter().enumerate() {
            let (label, backlog) = (spec.source.label, VecDeque::new());
            match Kind::of(spec.source.kind).filter(is_in_story) {
                Some(kind) => feeds.push(Feed { number, kind, label, state: State::ToList, backlog, held_until: now }),
                None => [Change::ListBegun, Change::ListEnded]
                    .into_iter()
                    .for_each(|it| runtime.as_ref().ingest(number, it, now)),
            }
        }
        let (wire, passes) = (Rc::default(), Vec::new());
        Self { name, runtime, wire, feeds, passes, has_news: false, hides_deleted: false, scraper: None }
    }

    /// One tick of replicaset-controller's poller. Every answer comes at once.
    pub fn poll_servers(&mut self, api: &Api, network: &Network) {
        let Some(runtime) = &self.scraper else { return };
        let (mut states, now) = (runtime.controller().scrapes.borrow_mut(), api.now);
        let due = states.due(&runtime.cache(), now);
        let mut with_news = Vec::new();
        for target in due.checks {
            states.begin_check(&target);
            if states.end_check(&target, now, network.check(api, &target)) {
                with_news.push(target.replica_set);
            }
        }
        for target in due.scrapes {
            states.begin_scrape(&target, now);
            if states.end_scrape(&target, now, network.scrape(api, &target)) {
                with_news.push(target.replica_set);
            }
        }
        self.has_news |= !with_news.is_empty();
        with_news.into_iter().for_each(|uid| runtime.wake(uid, now));
    }

    /// The calls to Ray that it has made since this was last asked.
    pub fn take_calls(&self) -> Vec<Outgoing> {
        self.runtime.take_calls()
    }

    pub fn end_call(&mut self, call: &Outgoing, result: Result<Response, String>, now: Timestamp) {
        self.runtime.end_call(call, result, now);
        self.has_news = true;
    }

    pub fn note(&mut self, change: &api::Change) {
        for feed in self.feeds.iter_mut().filter(|feed| feed.shows(&change.after)) {
            feed.backlog.push_back(change.clone());
        }
    }

    /// Moves one feed on, by at most so many events.
    pub fn deliver(&mut self, feed: usize, most: usize, api: &Api) {
        let feed = &mut self.feeds[feed];
        let (number, runtime) = (feed.number, &self.runtime);
        let ingest = |change| runtime.ingest(number, change, api.now);
        let is_hidden = |object: &Object| self.hides_deleted && object.is_deleted();
        match std::mem::replace(&mut feed.state, State::Watching) {
            State::ToList => {
                ingest(Change::ListBegun);
                feed.backlog.clear();
                feed.state = State::Listed(api.all(feed.kind).filter(|it| feed.shows(it)).cloned().collect());
            }
            State::Listed(objects) => {
                objects.iter().filter(|it| !is_hidden(it)).for_each(|object| ingest(Change::Listed(object.raw())));
                ingest(Change::ListEnded);
            }
            State::Watching => {
                for api::Change { after, is_removal, .. } in feed.backlog.drain(..most.min(feed.backlog.len())) {
                    ingest(if is_removal || is_hidden(&after) { Change::Removed } else { Change::Put }(after.raw()));
                }
            }
        }
        self.has_news = true;
    }

    pub fn timer(&self) -> Option<Timestamp> {
        self.runtime.timer()
    }

    pub fn can_work(&self, now: Timestamp) -> bool {
        // With a list outstanding the runtime takes nothing, and its timers wait.
        let is_listed = self.feeds.iter().all(|feed| matches!(feed.state, State::Watching));
        self.has_news || is_listed && self.timer().is_some_and(|timer| timer <= now)
    }

    pub fn is_idle(&self) -> bool {
        self.passes.is_empty() && !self.has_news && !self.feeds.iter().any(Feed::has_news)
    }

    /// Begins a reconcile for each object that is queued.
    pub fn work(&mut self, now: Timestamp) {
        self.wire.now.set(now);
        self.passes.extend(std::iter::from_fn(|| self.runtime.clone().begin(self.wire.clone())));
        self.has_news = false;
        self.resume(now);
    }

    /// Runs its passes until each needs an answer.
    pub fn resume(&mut self, now: Timestamp) {
        self.wire.now.set(now);
        let running = self.passes.len();
        self.passes.retain_mut(|pass| pass.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
        self.has_news |= self.passes.len() < running;
        for number in self.runtime.relists() {
            self.feeds.iter_mut().filter(|feed| feed.number == number).for_each(Feed::relist);
        }
    }
}
