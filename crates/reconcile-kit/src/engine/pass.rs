//! One pass over one object.

use std::cell::RefCell;

use futures::future::join_all;
use jiff::Timestamp;

use super::memory::Memory;
use super::perform::Effect;
use super::{Engine, Error, MAX_IN_FLIGHT, Outcome, Port};
use crate::conditions::after;
use crate::{Action, Context, Controller, Event, Failure, Held, Plan, Projection, Step, summarise};

/// While other objects wait, a pass gives way after this long and goes to the back of the queue.
const TURN_SECONDS: i64 = 1;
/// But not before this many writes, so that a small object is finished in one turn however slow the API server is.
const TURN_WRITES: usize = 8;
/// After this many refusals in one step, the cause is unlikely to lie in the single objects.
const MAX_REFUSALS: usize = 32;
/// A pass that changed something leaves the status to the next, which sees the result, but not for longer than this.
const DEFER_SECONDS: i64 = 2;

pub(super) struct Pass<'a, C: Controller, P> {
    pub(super) engine: &'a Engine<C>,
    pub(super) port: &'a P,
    pub(super) object: Held<C::Primary>,
    pub(super) memory: RefCell<Memory>,
}

/// What has come of a plan's steps.
#[derive(Default)]
struct Progress {
    failures: Vec<Failure>,
    writes: usize,
    /// The plan rested on something that is no longer true.
    stale: bool,
    gave_way: bool,
}

impl<C: Controller, P: Port> Pass<'_, C, P> {
    /// Gives the outcome, and when to run again if nothing happens.
    pub(super) async fn run(&self) -> (Outcome, Option<Timestamp>) {
        let (outcome, wake) = self.attempt().await.unwrap_or_else(|error| {
            self.log("the pass failed", &error);
            let retry_at = self.memory.borrow_mut().back_off(self.object.meta.generation, self.port.now()).retry_at;
            (Outcome::Error, Some(retry_at))
        });
        // What is expected usually queues the object as it arrives. A stranger's object with a child's name does not.
        let look_again = self.memory.borrow().expectations.are_pending().then(|| after(self.port.now(), 1));
        (outcome, wake.into_iter().chain(look_again).min())
    }

    async fn attempt(&self) -> Result<(Outcome, Option<Timestamp>), Error> {
        let meta = &self.object.meta;
        // An edit may be the fix, so it is tried at once.
        self.memory.borrow_mut().setback.take_if(|setback| setback.generation != meta.generation);
        self.resolve_doubts().await?;
        if !self.cache_has_caught_up() {
            return Ok((Outcome::Waiting, None));
        }
        let started = self.port.now();
        let Plan { steps, status, events, wake, children } = self.plan(started)?;
        self.engine.queue.borrow_mut().rest(&meta.uid, children, started);
        let progress = self.apply(&steps, started).await;

        if progress.writes > 0 {
            self.memory.borrow_mut().acted = Some(meta.generation);
        }

        let now = self.port.now();
        let mut outcome = if progress.stale { Outcome::Waiting } else { Outcome::Success };
        let mut again = (progress.gave_way || progress.stale).then_some(now);
        if !progress.failures.is_empty() {
            let mut memory = self.memory.borrow_mut();
            let setback = memory.back_off(meta.generation, now);
            setback.failures.clone_from(&progress.failures);
            (outcome, again) = (Outcome::Error, again.or(Some(setback.retry_at)));
        }
        if self.defers_status(&progress, now) {
            again = Some(now);
        } else if !progress.stale {
            let controller = &self.engine.controller;
            let status = status.and_then(|status| controller.conclude(&self.object, status, &progress.failures, now));
            let is_uneventful = events.is_empty() && progress.failures.is_empty();
            let is_interim = is_uneventful && status.as_ref().is_some_and(|it| controller.is_interim(&self.object, it));
            if let Some(due) = self.hold_status(is_interim, now) {
                again = again.or(Some(due));
            } else {
                match self.write_status(status).await? {
                    Effect::Done => events.into_iter().for_each(|event| self.record(event)),
                    Effect::Stale => (outcome, again) = (Outcome::Waiting, Some(now)),
                    Effect::Nothing => {}
                }
            }
        }
        if outcome == Outcome::Success {
            self.memory.borrow_mut().setback = None;
        }
        Ok((outcome, wake.into_iter().chain(again).min()))
    }

    fn cache_has_caught_up(&self) -> bool {
        let (cache, meta) = (self.engine.cache(), &self.object.meta);
        // Resolving doubts takes time, in which the object may have changed. That has queued it again.
        let current = cache.get::<C::Primary>(&meta.uid).is_some_and(|held| held.meta.version == meta.version);
        let expectations = &mut self.memory.borrow_mut().expectations;
        expectations.review(&cache, &meta.namespace);
        self.engine.relists.borrow_mut().extend(expectations.overdue(&cache, self.port.now()));
        current && cache.knows(&meta.namespace) && !expectations.are_pending()
    }

    fn plan(&self, now: Timestamp) -> Result<Plan<C::Status>, Error> {
        let entropy = self.port.entropy().map_err(Error::unanswered)?;
        let mut memory = self.memory.borrow_mut();
        let has_acted = memory.acted == Some(self.object.meta.generation);
        let mut context = Context { now, names: std::mem::take(&mut memory.names), entropy, has_acted };
        context.names.begin_pass(&self.object.meta);
        let plan = self.engine.controller.plan(&self.object, &self.engine.cache(), &mut context);
        memory.names = context.names;
        Ok(plan)
    }

    async fn apply(&self, steps: &[Step], started: Timestamp) -> Progress {
        let mut progress = Progress::default();
        let held = |step: &Step| self.memory.borrow().holding_back(step, started);
        for (position, step) in steps.iter().enumerate() {
            // There is nothing to confirm for steps that will not run.
            let later = steps[position + 1..].iter();
            if step.actions == [Action::ConfirmOwner] && !runs_any(later, |step| held(step).is_some()) {
                continue;
            }
            let failure = match held(step) {
                Some(failure) => Some(failure),
                None => self.run_step(step, started, &mut progress).await,
            };
            let blocked = failure.is_some() && step.required;
            progress.failures.extend(failure);
            if blocked || progress.stale || progress.gave_way {
                break;
            }
        }
        progress
    }

    /// Sends one request, then two, then four, so that a quota's refusal costs one request and success soon runs at
    /// speed. Gives the first failure.
    async fn run_step(&self, step: &Step, started: Timestamp, progress: &mut Progress) -> Option<Failure> {
        let (mut done, mut failed) = (Vec::new(), Vec::new());
        let (mut rest, mut size) = (step.actions.as_slice(), 1);
        while !rest.is_empty() && !ends_step(&failed) && !progress.stale {
            let (waiting, running) = {
                let queue = self.engine.queue.borrow();
                (queue.waiting(), queue.running())
            };
            progress.gave_way =
                progress.writes >= TURN_WRITES && waiting > 0 && self.port.now() > after(started, TURN_SECONDS);
            if progress.gave_way {
                break;
            }
            let share = (MAX_IN_FLIGHT / running.max(1)).max(1);
            let batch;
            (batch, rest) = rest.split_at(batch_length(rest, size.min(share)));
            size = (size * 2).min(MAX_IN_FLIGHT);
            for (action, result) in batch.iter().zip(join_all(batch.iter().map(|action| self.perform(action))).await) {
                match result {
                    Ok(Effect::Done) => {
                        done.push(action);
                        progress.writes += 1;
                    }
                    Ok(Effect::Stale) => progress.stale = true,
                    Ok(Effect::Nothing) => {}
                    Err(error) => failed.push((action, error)),
                }
            }
        }
        self.announce(step, &done);
        let (action, error) = failed.first()?;
        let what = format!("cannot {} {}", action.verbs().0, self.describe(&[action]));
        self.log(&what, error);
        let message = format!("{what}: {}", error.message);
        self.record(Event::warning(step.reasons.failed, &message));
        Some(Failure { reasons: step.reasons, scope: step.scope.clone(), message })
    }

    /// One event and one log line for a whole step.
    fn announce(&self, step: &Step, done: &[&Action]) {
        let Some(first) = done.first() else { return };
        let (meta, summary) = (&self.object.meta, format!("{} {}", first.verbs().1, self.describe(done)));
        // A cause can quote a container's last words, which do not belong in the log.
        let reason = step.event.as_ref().map(|event| event.reason);
        tracing::info!(namespace = &*meta.namespace, name = &*meta.name, reason, "{summary}");
        let note = if step.cause.is_empty() { summary } else { format!("{summary}: {}", step.cause) };
        let plain = || (!step.reasons.done.is_empty()).then(|| Event::normal(step.reasons.done, note));
        if let Some(event) = step.event.clone().or_else(plain) {
            let only_creates = done.iter().all(|action| matches!(action, Action::Create(_) | Action::Ensure(_)));
            self.record(Event { routine: only_creates && !event.warning, ..event });
        }
    }

    fn describe(&self, actions: &[&Action]) -> String {
        let subjects: Vec<_> = actions.iter().flat_map(|action| action.subjects()).collect();
        match subjects.first() {
            Some((source, _)) => format!("{} {}", source.kind.name, summarise(subjects.iter().map(|(_, name)| *name))),
            None => format!("{} {}", C::Primary::SOURCE.kind.name, self.object.meta.name),
        }
    }

    fn defers_status(&self, progress: &Progress, now: Timestamp) -> bool {
        let mut memory = self.memory.borrow_mut();
        let since = memory.deferred.take().unwrap_or(now);
        let awaits = progress.writes > 0 && memory.expectations.are_pending();
        // A pass that gave way has not tried its later steps, and so cannot tell whether they still fail.
        let unsure = progress.gave_way && memory.setback.is_some();
        let defers = progress.failures.is_empty() && (unsure || awaits && now < after(since, DEFER_SECONDS));
        memory.deferred = defers.then_some(since);
        defers
    }

    /// Until when the status waits, if it does.
    fn hold_status(&self, is_interim: bool, now: Timestamp) -> Option<Timestamp> {
        let (mut queue, uid) = (self.engine.queue.borrow_mut(), &self.object.meta.uid);
        let due = if is_interim { queue.hold(uid, now) } else { None };
        if due.is_none() {
            queue.release(uid);
        }
        due
    }

    fn record(&self, event: Event) {
        self.port.record(C::Primary::SOURCE.kind, &self.object.meta, event);
    }

    fn log(&self, what: &str, error: &Error) {
        let meta = &self.object.meta;
        tracing::warn!(
            namespace = &*meta.namespace,
            name = &*meta.name,
            error = error.loggable(),
            "{what}; will retry"
        );
    }
}

/// Reads and writes never share a batch, so a write can rely on the reads that come before it in its step.
fn batch_length(actions: &[Action], limit: usize) -> usize {
    let starts_with_read = actions.first().is_some_and(Action::is_read);
    actions.iter().take(limit).take_while(|action| action.is_read() == starts_with_read).count()
}

/// A webhook or a policy may refuse to let one object be changed or deleted, which says nothing about its siblings.
/// Any other failure would probably be theirs too.
fn ends_step(failed: &[(&Action, Error)]) -> bool {
    let concerns_one_object = |(action, error): &(&Action, Error)| action.has_target() && error.is_refusal();
    failed.len() >= MAX_REFUSALS || !failed.iter().all(concerns_one_object)
}

fn runs_any<'a>(steps: impl Iterator<Item = &'a Step>, is_held: impl Fn(&Step) -> bool) -> bool {
    steps.take_while(|step| !(step.required && is_held(step))).any(|step| !is_held(step))
}
