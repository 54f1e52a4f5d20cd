//! The controllers, the API server and the nodes, taking turns in a random order.

use std::collections::BTreeMap;

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use reconcile_kit::conditions::after;
use reconcile_kit::runtime::{Error, Verb};

use crate::api::{Api, Change};
use crate::bounds::Judge;
use crate::calls::{Calls, Heads};
use crate::jobs::Jobs;
use crate::mischief;
use crate::nodes::Nodes;
use crate::object::Kind;
use crate::platform::Platform;
use crate::process::{Call, Mutant, Process};
use crate::queue::{self, Queue};
use crate::rollouts::RolloutJudge;
use crate::servers::Network;
use crate::services::Services;
use crate::story::{Setting, Story};
use crate::trace::describe;
use crate::user;

/// Far more than a seed takes. More means that the controllers never rest.
pub const MAX_STEPS: u64 = 100_000;

/// Model servers are polled for this long after anything has happened. That is beyond every time-out about them.
const POLLING_SECONDS: i64 = 45;

/// How often each thing has happened.
pub type Tally = BTreeMap<&'static str, u64>;

pub struct World {
    pub rng: Rng,
    pub api: Api,
    pub nodes: Nodes,
    pub platform: Platform,
    pub queue: Queue,
    pub jobs: Jobs,
    pub services: Services,
    /// The calls to Ray that are on their way.
    pub calls: Calls,
    pub network: Network,
    /// When the model servers are next polled, and until when that goes on.
    next_poll: Timestamp,
    polls_until: Timestamp,
    processes: Vec<Process>,
    judge: Judge,
    pub rollouts: RolloutJudge,
    pub setting: Setting,
    /// One request in this many meets a fault.
    pub fault_odds: Option<u32>,
    /// How much of the API's log has been passed on.
    published: usize,
    steps: u64,
    pub tally: Tally,
    pub trace: Option<Vec<String>>,
}

#[derive(Clone, Copy)]
enum Move {
    Deliver(usize, usize),
    Work(usize),
    Serve(usize),
    Poll,
    Admit,
    Ray,
    Schedule,
    Kubelet,
    Collect,
}

impl World {
    pub fn new(seed: u64, setting: Setting, traced: bool) -> Self {
        let mut api = Api::default();
        api.now = after(Timestamp::UNIX_EPOCH, 86_400);
        let controllers = if setting.story.has_fleet() { 3 } else { 2 };
        Self {
            processes: (0..controllers).map(|which| Process::start(which, api.now, setting)).collect(),
            jobs: Jobs::new(setting),
            services: Services::new(setting),
            calls: Calls::default(),
            fault_odds: None,
            rng: Rng::with_seed(seed),
            api,
            nodes: Nodes::default(),
            platform: Platform::default(),
            queue: Queue::default(),
            network: Network::default(),
            next_poll: Timestamp::MIN,
            polls_until: Timestamp::MIN,
            judge: Judge::default(),
            rollouts: RolloutJudge::default(),
            setting,
            published: 0,
            steps: 0,
            tally: Tally::from([("seeds", 1)]),
            trace: traced.then(Vec::new),
        }
    }

    /// Starts from the objects that another world has left.
    pub fn resume_from(&mut self, api: Api) -> Result<(), String> {
        self.api = api;
        self.published = self.api.log.len();
        for object in Kind::ALL.into_iter().flat_map(|kind| self.api.all(kind)).cloned().collect::<Vec<_>>() {
            let change = Change { before: None, after: object, is_removal: false };
            self.judge.note(&self.api, &change);
            self.rollouts.note(&self.api, &change);
            if self.trace.is_some() {
                self.say("earlier", &describe(&change));
            }
        }
        self.advance(Some(10), MAX_STEPS)
    }

    /// Whether no timer is due within so many seconds.
    pub fn is_quiet_for(&self, seconds: i64) -> bool {
        self.timers().all(|timer| timer <= self.api.now || timer > after(self.api.now, seconds))
    }

    /// Whether no watch is held up, and no call is.
    pub fn is_caught_up(&self) -> bool {
        let mut feeds = self.processes.iter().flat_map(|process| &process.feeds);
        feeds.all(|feed| feed.held_until <= self.api.now) && self.calls.down_until <= self.api.now
    }

    /// Runs for so long, or until nothing more will happen, and for at most so many steps.
    pub fn advance(&mut self, seconds: Option<i64>, steps: u64) -> Result<(), String> {
        let (end, mut moves) = (seconds.map(|seconds| after(self.api.now, seconds)), Vec::new());
        for _ in 0..steps {
            self.steps += 1;
            if self.steps >= MAX_STEPS {
                return Err("the controllers do not come to rest".into());
            }
            self.possible(&mut moves);
            if let Some(chosen) = self.rng.choice(&moves) {
                self.api.now += SignedDuration::from_millis(self.rng.i64(0..5));
                self.make(*chosen)?;
                continue;
            }
            let next = self.timers().filter(|timer| *timer > self.api.now).min();
            self.api.now = next.into_iter().chain(end).min().unwrap_or(self.api.now).max(self.api.now);
            // A timer that is due may yet tell them something.
            if self.setting.story.has_fleet() && self.processes.iter().all(Process::is_idle) {
                self.judge.all_know(&self.api, self.api.now - SignedDuration::from_millis(1));
            }
            if next != Some(self.api.now) {
                break;
            }
        }
        Ok(())
    }

    fn timers(&self) -> impl Iterator<Item = Timestamp> {
        let held = self.processes.iter().flat_map(|process| &process.feeds).map(|feed| feed.held_until);
        let others = [self.nodes.timer(), self.poll_timer(), self.ray_timer()].into_iter().flatten();
        held.chain(self.processes.iter().filter_map(Process::timer)).chain(others)
    }

    fn poll_timer(&self) -> Option<Timestamp> {
        if self.next_poll < self.polls_until { Some(self.next_poll) } else { None }
    }

    fn ray_timer(&self) -> Option<Timestamp> {
        [self.calls.timer(), self.jobs.timer(), self.services.timer()].into_iter().flatten().min()
    }

    /// Keeps the polls going, from now or from the end of an outage.
    fn keep_polling(&mut self) {
        if self.api.named(Kind::Fleet, user::NAME).is_some_and(|fleet| user::has_model_server(fleet)) {
            self.next_poll = self.next_poll.max(self.api.now);
            self.polls_until = after(self.api.now.max(self.network.down_until), POLLING_SECONDS);
        }
    }

    fn possible(&self, moves: &mut Vec<Move>) {
        let now = self.api.now;
        moves.clear();
        for (which, process) in self.processes.iter().enumerate() {
            let flowing =
                process.feeds.iter().enumerate().filter(|(_, feed)| feed.has_news() && feed.held_until <= now);
            moves.extend(flowing.map(|(feed, _)| Move::Deliver(which, feed)));
            moves.extend(process.can_work(now).then_some(Move::Work(which)));
            moves.extend((!process.wire.calls.borrow().is_empty()).then_some(Move::Serve(which)));
        }
        moves.extend(self.nodes.timer().is_some_and(|due| due <= now).then_some(Move::Kubelet));
        moves.extend(self.poll_timer().is_some_and(|due| due <= now).then_some(Move::Poll));
        moves.extend(self.ray_timer().is_some_and(|due| due <= now).then_some(Move::Ray));
        moves.extend(self.queue.has_work.then_some(Move::Admit));
        moves.extend(self.platform.has_work.then_some(Move::Schedule));
        moves.extend(self.nodes.has_garbage.then_some(Move::Collect));
    }

    fn make(&mut self, chosen: Move) -> Result<(), String> {
        match chosen {
            Move::Deliver(which, feed) => {
                self.processes[which].deliver(feed, self.rng.usize(1..6), &self.api);
                self.keep_polling();
            }
            Move::Poll => {
                self.processes.iter_mut().for_each(|process| process.poll_servers(&self.api, &self.network));
                self.next_poll = after(self.api.now, 1);
            }
            Move::Work(which) => self.processes[which].work(self.api.now),
            Move::Serve(which) => self.serve(which)?,
            Move::Admit => {
                self.queue.step(&mut self.api);
                self.publish("kueue", None)?;
            }
            Move::Ray => self.move_ray()?,
            Move::Schedule => {
                self.platform.schedule(&mut self.api, &mut self.rng);
                self.publish("scheduler", None)?;
            }
            Move::Kubelet => {
                self.nodes.run_a_pod(&mut self.api);
                self.publish("kubelet", None)?;
            }
            Move::Collect => {
                self.nodes.collect(&mut self.api);
                self.publish("collector", None)?;
            }
        }
        for call in self.processes[0].take_calls() {
            let heads: &dyn Heads =
                if self.setting.story == Story::Jobs { &self.jobs.ray } else { &self.services.serve };
            self.calls.send(call, heads, self.api.now, &mut self.rng);
        }
        Ok(())
    }

    /// Moves a call on, or else a submitter or the gateway.
    fn move_ray(&mut self) -> Result<(), String> {
        let (now, has_jobs) = (self.api.now, self.setting.story == Story::Jobs);
        if self.calls.timer().is_some_and(|due| due <= now) {
            let heads: &mut dyn Heads = if has_jobs { &mut self.jobs.ray } else { &mut self.services.serve };
            if let Some((call, result)) = self.calls.step(heads, now, &mut self.rng) {
                if self.trace.is_some() {
                    self.say("ray", &format!("{:?}: {result:?}", call.call));
                }
                self.processes[0].end_call(&call, result, now);
            }
        } else if has_jobs {
            self.jobs.step(&mut self.api, &mut self.rng);
        } else {
            self.services.program_gateway(&mut self.api);
        }
        for pod in self.calls.late_writes.drain(..) {
            self.services.note_late_write(&pod);
            *self.tally.entry("late-write").or_default() += 1;
        }
        self.publish("ray", None)?;
        if has_jobs { self.jobs.check_runs() } else { self.services.check_serving(&self.api) }
    }

    fn serve(&mut self, which: usize) -> Result<(), String> {
        let (name, wire) = (self.processes[which].name, self.processes[which].wire.clone());
        let position = self.rng.usize(..wire.calls.borrow().len());
        let Call { mut request, answer } = wire.calls.borrow_mut().remove(position);
        let is_faulty = self.fault_odds.is_some_and(|odds| self.rng.u32(..odds) == 0);
        let fault = self.rng.choice(["time-out", "refusal", "crash", "conflict"]).filter(|_| is_faulty);
        let target = Kind::of(request.kind).and_then(|kind| self.api.named(kind, &request.name)).cloned();
        if let Some(target) = target.filter(|_| fault == Some("conflict")) {
            mischief::get_in_first(&mut self.api, &target);
            self.publish("fault", None)?;
        }
        if self.setting.mutant == Some(Mutant::UidCheck) && request.verb == Verb::Delete {
            request.body = String::from_utf8_lossy(&request.body).replace("preconditions", "ignored").into();
        }
        if self.setting.story == Story::Queue && request.verb == Verb::Create && request.kind.name == "RayCluster" {
            request.body = queue::suspended(&request.body);
        }
        let injected = |code| Err(Error { code, reason: String::new(), message: "injected".into() });
        let mut result =
            if fault == Some("refusal") { injected(500) } else { self.platform.serve(&mut self.api, &request) };
        if self.setting.mutant == Some(Mutant::Expectations) && request.verb == Verb::Create {
            result = result.map(|answer| answer.replace("resourceVersion", "ignored"));
        }
        *self.tally.entry(if request.verb.is_read() { "reads" } else { "writes" }).or_default() += 1;
        self.publish(name, None)?;
        if self.trace.is_some() && (result.is_err() || fault.is_some() || request.verb == Verb::Get) {
            let (code, fault) = (result.as_ref().map_or_else(|error| error.code, |_| 200), fault.unwrap_or_default());
            self.say(name, &format!("{:?} {} {}: {code} {fault}", request.verb, request.kind.name, request.name));
        }
        fault.inspect(|fault| *self.tally.entry(fault).or_default() += 1);
        match fault {
            Some("crash") => self.restart(which),
            Some("time-out") => answer.set(Some(injected(504).map(String::into_bytes))),
            _ => answer.set(Some(result.map(String::into_bytes))),
        }
        self.processes[which].resume(self.api.now);
        for event in wire.events.take() {
            let counted = [
                ("ReplacingCluster", "repair"),
                ("RestartingCluster", "restart"),
                ("RolloutFailed", "rollback"),
                ("GaveWay", "give-way"),
            ];
            counted
                .iter()
                .filter(|(reason, _)| *reason == event.reason)
                .for_each(|(_, what)| *self.tally.entry(what).or_default() += 1);
        }
        Ok(())
    }

    pub fn restart(&mut self, which: usize) {
        self.processes[which] = Process::start(which, self.api.now, self.setting);
        if which == 0 {
            self.calls.drop_answers();
        }
        self.say(self.processes[which].name, "restarts");
    }

    /// Gives the seconds for which it lags.
    pub fn disturb_a_watch(&mut self) -> i64 {
        let (processes, watches): (&[usize], _) = match self.setting.story {
            Story::Rollouts => (&[0, 1, 1, 2], 3),
            Story::Maintenance | Story::Queue => (&[0, 1, 1, 2], 5),
            Story::Jobs | Story::Services => (&[0, 0, 0, 1], usize::MAX),
        };
        let process = &mut self.processes[*self.rng.choice(processes).unwrap()];
        let watches = process.feeds.len().min(watches);
        let (name, position) = (process.name, self.rng.usize(..watches));
        let feed = &mut process.feeds[position];
        // The longest is beyond every time-out and grace, which for a service are short.
        let lags = if self.setting.story == Story::Services { [0, 3, 8, 20] } else { [0, 3, 40, 150] };
        let (kind, seconds) = (feed.kind, self.rng.choice(lags).unwrap());
        match seconds {
            0 => feed.relist(),
            _ => feed.held_until = after(self.api.now, seconds),
        }
        *self.tally.entry(if seconds == 0 { "relist" } else { "lag" }).or_default() += 1;
        self.say(name, &format!("has its watch of {kind:?} held for {seconds} s, or relisted if that is 0"));
        seconds
    }

    /// Passes new changes on to the watches, and judges those of a controller.
    pub fn publish(&mut self, by: &str, what: Option<&'static str>) -> Result<(), String> {
        if let Some(what) = what {
            *self.tally.entry(what).or_default() += 1;
            self.say(by, what);
            self.keep_polling();
        }
        if ["admin", "platform"].contains(&by) {
            self.platform.update_nodes(&mut self.api);
        }
        while let Some(change) = self.api.log.get(self.published).cloned() {
            self.published += 1;
            if self.trace.is_some() {
                self.say(by, &describe(&change));
            }
            match self.setting.story {
                Story::Jobs => self.jobs.note(&self.api, &change)?,
                Story::Services => self.services.note(&self.api, by, &change, &mut self.rng)?,
                Story::Rollouts | Story::Maintenance | Story::Queue => self.judge_fleet(by, &change)?,
            }
            self.platform.note(&change);
            self.nodes.note(&change, self.api.now, &mut self.rng);
            self.processes.iter_mut().for_each(|process| process.note(&change));
        }
        Ok(())
    }

    fn judge_fleet(&mut self, by: &str, change: &Change) -> Result<(), String> {
        if self.processes.iter().any(|process| process.name == by) {
            self.rollouts.check(&self.api, change, &self.judge)?;
            self.judge.check(&self.api, change)?;
        }
        if change.makes_room() {
            *self.tally.entry("replace-in-place").or_default() += 1;
        }
        self.rollouts.note(&self.api, change);
        self.queue.note(change);
        self.judge.note(&self.api, change);
        Ok(())
    }

    pub fn say(&mut self, by: &str, what: &str) {
        if let Some(trace) = &mut self.trace {
            trace.push(format!("{} {by:<10} {what}", self.api.now.strftime("%H:%M:%S%.3f")));
        }
    }
}
