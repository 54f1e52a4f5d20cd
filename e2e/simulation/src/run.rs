//! One seed: a fleet is created, disturbed, left in peace and then judged.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use reconcile_kit::conditions::after;
use reconcile_kit::runtime::{Error, Verb};

use crate::api::{Api, Change};
use crate::bounds::Judge;
use crate::nodes::Nodes;
use crate::object::{Document, Kind};
use crate::process::{Call, Mutant, Process};
use crate::trace::describe;
use crate::{at_rest, mischief, user};

/// A hundred times what a seed takes. More means that the controllers never rest.
const MAX_STEPS: u64 = 100_000;

/// How often each thing has happened.
pub type Tally = BTreeMap<&'static str, u64>;

pub struct Outcome {
    pub violation: Option<String>,
    pub tally: Tally,
    pub trace: Vec<String>,
}

struct World {
    rng: Rng,
    api: Api,
    nodes: Nodes,
    processes: [Process; 3],
    judge: Judge,
    mutant: Option<Mutant>,
    /// One request in this many meets a fault.
    fault_odds: Option<u32>,
    /// How much of the API's log has been passed on.
    published: usize,
    steps: u64,
    tally: Tally,
    trace: Option<Vec<String>>,
}

#[derive(Clone, Copy)]
enum Move {
    Deliver(usize, usize),
    Work(usize),
    Serve(usize),
    Kubelet,
    Collect,
}

pub fn run(seed: u64, mutant: Option<Mutant>, traced: bool) -> Outcome {
    let mut world = World::new(seed, mutant, traced);
    world.fault_odds = world.rng.choice([None, Some(8), Some(25), Some(80)]).flatten();
    let outcome = catch_unwind(AssertUnwindSafe(|| world.story())).unwrap_or_else(|_| Err("a panic".into()));
    world.tally.insert("slow-termination", world.nodes.slow_terminations);
    Outcome { violation: outcome.err(), tally: world.tally, trace: world.trace.unwrap_or_default() }
}

impl World {
    fn new(seed: u64, mutant: Option<Mutant>, traced: bool) -> Self {
        let mut api = Api::default();
        api.now = after(Timestamp::UNIX_EPOCH, 86_400);
        Self {
            processes: [0, 1, 2].map(|which| Process::start(which, api.now, mutant)),
            fault_odds: None,
            rng: Rng::with_seed(seed),
            api,
            nodes: Nodes::default(),
            judge: Judge::default(),
            mutant,
            published: 0,
            steps: 0,
            tally: Tally::from([("seeds", 1)]),
            trace: traced.then(Vec::new),
        }
    }

    /// Starts from a fleet that has come up undisturbed. That is the same for each spec, and so is kept.
    fn start_with_running(&mut self, spec: Rc<Document>) -> Result<(), String> {
        thread_local!(static KEPT: RefCell<HashMap<String, Api>> = RefCell::default());
        if !KEPT.with_borrow(|kept| kept.contains_key(&spec.text)) {
            let mut earlier = Self::new(0, None, false);
            user::apply(&mut earlier.api, spec.clone());
            earlier.publish("user", None)?;
            earlier.advance(Some(30), MAX_STEPS)?;
            KEPT.with_borrow_mut(|kept| kept.insert(spec.text.clone(), earlier.api));
        }
        self.api = KEPT.with_borrow(|kept| kept[&spec.text].clone());
        self.published = self.api.log.len();
        for object in Kind::ALL.into_iter().flat_map(|kind| self.api.all(kind)).cloned().collect::<Vec<_>>() {
            let change = Change { before: None, after: object, is_removal: false };
            self.judge.note(&self.api, &change);
            if self.trace.is_some() {
                self.say("earlier", &describe(&change));
            }
        }
        self.advance(Some(10), MAX_STEPS)
    }

    fn story(&mut self) -> Result<(), String> {
        let spec = user::any_spec(&mut self.rng);
        if self.rng.u8(..5) == 0 {
            user::apply(&mut self.api, spec);
            self.publish("user", Some("create"))?;
        } else {
            self.start_with_running(spec)?;
        }
        for _ in 0..self.rng.usize(1..=6) {
            match self.rng.u8(..10) {
                0..5 => {
                    let what = user::act(&mut self.api, &mut self.rng);
                    self.publish("user", what)?;
                }
                5..7 => {
                    let what = mischief::strike(&mut self.api, &mut self.rng);
                    self.publish("fault", what)?;
                }
                _ => self.disturb_a_watch(),
            }
            // Often the next thing comes in the midst of the answer to this one.
            let (seconds, steps) = (self.rng.choice([1, 5, 30, 100]), self.rng.choice([0, 5, 20, 60, MAX_STEPS]));
            self.advance(seconds, steps.unwrap())?;
        }
        self.advance(Some(100), MAX_STEPS)?;

        self.fault_odds = None;
        self.say("the faults stop", "");
        loop {
            while let Some(what) = user::relent(&mut self.api) {
                self.publish("user", Some(what))?;
            }
            self.advance(None, MAX_STEPS)?;
            let Some(what) = user::relent(&mut self.api).or_else(|| mischief::clear_up(&mut self.api)) else { break };
            self.publish("user", Some(what))?;
        }
        let count = |what| self.tally.get(what).copied().unwrap_or(0);
        at_rest::check(&self.api, count("crash-loop") > 0 || count("pod-loss") >= 3)?;

        let (writes, which) = (self.tally.get("writes").copied(), self.rng.usize(..3));
        self.api.now = after(self.api.now, 86_400);
        self.restart(which);
        self.advance(None, MAX_STEPS)?;
        if self.tally.get("writes").copied() == writes {
            Ok(())
        } else {
            Err("a restart at rest led to a write".into())
        }
    }

    /// Runs for so long, or until nothing more will happen, and for at most so many steps.
    fn advance(&mut self, seconds: Option<i64>, steps: u64) -> Result<(), String> {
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
            if self.processes.iter().all(Process::is_idle) {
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
        held.chain(self.processes.iter().filter_map(Process::timer)).chain(self.nodes.timer())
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
        moves.extend(self.nodes.has_garbage.then_some(Move::Collect));
    }

    fn make(&mut self, chosen: Move) -> Result<(), String> {
        match chosen {
            Move::Deliver(which, feed) => self.processes[which].deliver(feed, self.rng.usize(1..6), &self.api),
            Move::Work(which) => self.processes[which].work(self.api.now),
            Move::Serve(which) => self.serve(which)?,
            Move::Kubelet => {
                self.nodes.run_a_pod(&mut self.api);
                self.publish("kubelet", None)?;
            }
            Move::Collect => {
                self.nodes.collect(&mut self.api);
                self.publish("collector", None)?;
            }
        }
        Ok(())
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
        if self.mutant == Some(Mutant::UidCheck) && request.verb == Verb::Delete {
            request.body = String::from_utf8_lossy(&request.body).replace("preconditions", "ignored").into();
        }
        let injected = |code| Err(Error { code, reason: String::new(), message: "injected".into() });
        let mut result = if fault == Some("refusal") { injected(500) } else { self.api.serve(&request) };
        if self.mutant == Some(Mutant::Expectations) && request.verb == Verb::Create {
            result = result.map(|answer| answer.replace("resourceVersion", "ignored"));
        }
        *self.tally.entry(if request.verb.is_read() { "reads" } else { "writes" }).or_default() += 1;
        self.publish(name, None)?;
        if self.trace.is_some() && (result.is_err() || fault.is_some() || request.verb.is_read()) {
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
            let counted = [("ReplacingCluster", "repair"), ("RolloutFailed", "rollback")];
            counted
                .iter()
                .filter(|(reason, _)| *reason == event.reason)
                .for_each(|(_, what)| *self.tally.entry(what).or_default() += 1);
        }
        Ok(())
    }

    fn restart(&mut self, which: usize) {
        self.processes[which] = Process::start(which, self.api.now, self.mutant);
        self.say(self.processes[which].name, "restarts");
    }

    fn disturb_a_watch(&mut self) {
        let process = &mut self.processes[self.rng.choice([0, 1, 1, 2]).unwrap()];
        let (name, position) = (process.name, self.rng.usize(..process.feeds.len().min(3)));
        let feed = &mut process.feeds[position];
        // The longest is beyond every time-out and grace.
        let (kind, seconds) = (feed.kind, self.rng.choice([0, 3, 40, 150]).unwrap());
        match seconds {
            0 => feed.relist(),
            _ => feed.held_until = after(self.api.now, seconds),
        }
        *self.tally.entry(if seconds == 0 { "relist" } else { "lag" }).or_default() += 1;
        self.say(name, &format!("has its watch of {kind:?} held for {seconds} s, or relisted if that is 0"));
    }

    /// Passes new changes on to the watches, and judges those of a controller.
    fn publish(&mut self, by: &str, what: Option<&'static str>) -> Result<(), String> {
        if let Some(what) = what {
            *self.tally.entry(what).or_default() += 1;
            self.say(by, what);
        }
        while let Some(change) = self.api.log.get(self.published).cloned() {
            self.published += 1;
            if self.trace.is_some() {
                self.say(by, &describe(&change));
            }
            if self.processes.iter().any(|process| process.name == by) {
                self.judge.check(&self.api, &change)?;
            }
            self.judge.note(&self.api, &change);
            self.nodes.note(&change, self.api.now, &mut self.rng);
            self.processes.iter_mut().for_each(|process| process.note(&change));
        }
        Ok(())
    }

    fn say(&mut self, by: &str, what: &str) {
        if let Some(trace) = &mut self.trace {
            trace.push(format!("{} {by:<10} {what}", self.api.now.strftime("%H:%M:%S%.3f")));
        }
    }
}
