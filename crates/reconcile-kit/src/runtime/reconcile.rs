//! One reconcile of one object.

use futures::future::join_all;
use jiff::Timestamp;

use super::executor::{Effect, Executor};
use super::queue::RECHECK_SECONDS;
use super::{ApiClient, Error, MAX_IN_FLIGHT, Outcome, Request, Runtime, Verb};
use crate::conditions::after;
use crate::{Action, Context, Controller, Event, Failure, Plan, Projection, Step, Uid, summarise};

/// While other objects wait, a reconcile yields after this long and goes to the back of the queue.
const TURN_SECONDS: i64 = 1;
/// But not before this many writes, so that a small object is finished in one turn however slow the API server is.
const TURN_WRITES: usize = 8;
/// After this many refusals in one step, the cause is unlikely to lie in the single objects.
const MAX_REFUSALS: usize = 32;
/// A reconcile that changed something leaves the status to the next, which sees the result, but not for longer than
/// this.
const LEAVE_STATUS_SECONDS: i64 = 2;

/// What has come of a plan's steps.
#[derive(Default)]
struct Progress {
    failures: Vec<Failure>,
    writes: usize,
    /// The plan rested on something that is no longer true.
    stale: bool,
    yielded: bool,
}

impl<C: Controller> Runtime<C> {
    /// Reconciles the object that [`Self::take`] gave.
    pub async fn reconcile(&self, uid: Uid, client: &impl ApiClient) -> Outcome {
        let object = self.cache().get::<C::Primary>(&uid).cloned();
        let state = self.states.borrow_mut().remove(&uid).unwrap_or_default();
        let Some(object) = object else {
            let mut queue = self.queue.borrow_mut();
            queue.finish(uid.clone(), None, client.now());
            queue.forget(&uid);
            return Outcome::Success;
        };
        let executor = Executor { runtime: self, client, object, state: state.into() };
        let (outcome, wake) = executor.run().await;
        self.states.borrow_mut().insert(uid.clone(), executor.state.into_inner());
        self.queue.borrow_mut().finish(uid, wake, client.now());
        outcome
    }
}

impl<C: Controller, P: ApiClient> Executor<'_, C, P> {
    /// Gives the outcome, and when to run again if nothing happens.
    async fn run(&self) -> (Outcome, Option<Timestamp>) {
        let (outcome, wake) = self.attempt().await.unwrap_or_else(|error| {
            self.log("the reconcile failed", &error);
            let retry_at = self.state.borrow_mut().back_off(self.object.meta.generation, self.client.now()).retry_at;
            (Outcome::Error, Some(retry_at))
        });
        // What is expected usually queues the object as it arrives. A stranger's object with a child's name does not.
        let look_again =
            self.state.borrow().expectations.are_pending().then(|| after(self.client.now(), RECHECK_SECONDS));
        (outcome, wake.into_iter().chain(look_again).min())
    }

    async fn attempt(&self) -> Result<(Outcome, Option<Timestamp>), Error> {
        let meta = &self.object.meta;
        // An edit may be the fix, so it is tried at once.
        self.state.borrow_mut().backoff.take_if(|backoff| backoff.generation != meta.generation);
        self.look_up_ambiguous_writes().await?;
        if !self.cache_has_caught_up() {
            return Ok((Outcome::Waiting, None));
        }
        let started = self.client.now();
        let Plan { steps, status, events, notices, wake, children, waits_for_status } = self.plan(started)?;
        self.runtime.queue.borrow_mut().space_out(&meta.uid, children, started);
        let progress = self.apply(&steps, started).await;

        if progress.writes > 0 {
            self.state.borrow_mut().acted = Some(meta.generation);
        }

        self.record_new(notices);

        let now = self.client.now();
        let mut outcome = if progress.stale { Outcome::Waiting } else { Outcome::Success };
        let mut again = (progress.yielded || progress.stale).then_some(now);
        if !progress.failures.is_empty() {
            let mut state = self.state.borrow_mut();
            let backoff = state.back_off(meta.generation, now);
            backoff.failures.clone_from(&progress.failures);
            (outcome, again) = (Outcome::Error, again.or(Some(backoff.retry_at)));
        }
        if self.leaves_status_to_next(&progress, now) {
            again = Some(now);
        } else if !progress.stale {
            let controller = &self.runtime.controller;
            let status =
                status.and_then(|status| controller.finalize_status(&self.object, status, &progress.failures, now));
            let is_uneventful = events.is_empty() && progress.failures.is_empty() && !waits_for_status;
            let can_be_deferred =
                is_uneventful && status.as_ref().is_some_and(|it| controller.status_can_be_deferred(&self.object, it));
            if let Some(due) = self.defer_status(can_be_deferred, now) {
                again = again.or(Some(due));
            } else {
                match self.write_status(status).await.inspect_err(|error| self.report_refused_status(error, &events))? {
                    Effect::Done => events.into_iter().for_each(|event| self.record(event)),
                    Effect::Stale => (outcome, again) = (Outcome::Waiting, Some(now)),
                    Effect::Nothing => {}
                }
            }
        }
        // A plan that rested on something untrue must not act on a pod either.
        if !progress.stale && outcome != Outcome::Waiting {
            self.runtime.calls.borrow_mut().release(meta, now);
        }
        if self.refresh_lookups().await {
            again = Some(now);
        }
        if outcome == Outcome::Success {
            self.state.borrow_mut().backoff = None;
        }
        Ok((outcome, wake.into_iter().chain(again).min()))
    }

    fn cache_has_caught_up(&self) -> bool {
        let (cache, meta) = (self.runtime.cache(), &self.object.meta);
        // Looking up ambiguous writes takes time, in which the object may have changed. That has queued it again.
        let current = cache.get::<C::Primary>(&meta.uid).is_some_and(|held| held.meta.version == meta.version);
        let expectations = &mut self.state.borrow_mut().expectations;
        expectations.review(&cache, &meta.namespace);
        self.runtime.relists.borrow_mut().extend(expectations.overdue(&cache, self.client.now()));
        current && cache.knows(&meta.namespace) && !expectations.are_pending()
    }

    fn plan(&self, now: Timestamp) -> Result<Plan<C::Status>, Error> {
        let entropy = self.client.entropy().map_err(Error::unanswered)?;
        let mut state = self.state.borrow_mut();
        let has_acted = state.acted == Some(self.object.meta.generation);
        let (names, lookups) = (std::mem::take(&mut state.names), std::mem::take(&mut state.lookups));
        let (meta, mut all_calls) = (&self.object.meta, self.runtime.calls.borrow_mut());
        let calls = all_calls.by_object.remove(&meta.uid).unwrap_or_default();
        let mut context = Context { now, names, entropy, has_acted, lookups, calls };
        context.names.begin_reconcile(meta);
        context.calls.begin_plan(now);
        let mut plan = self.runtime.controller.plan(&self.object, &self.runtime.cache(), &mut context);
        if let Some(next_call) = context.calls.end_plan() {
            plan.wake_at(next_call);
        }
        if !context.calls.is_empty() {
            all_calls.by_object.insert(meta.uid.clone(), context.calls);
        }
        (state.names, state.lookups) = (context.names, context.lookups);
        Ok(plan)
    }

    fn record_new(&self, notices: Vec<Event>) {
        let mut state = self.state.borrow_mut();
        notices.iter().filter(|notice| !state.notices.contains(notice)).for_each(|notice| self.record(notice.clone()));
        state.notices = notices;
    }

    /// Fetches what the plan has looked up, unless the last answer will still do. Gives whether it fetched anything.
    async fn refresh_lookups(&self) -> bool {
        let due = self.state.borrow_mut().lookups.take_due(self.client.now());
        for query in &due {
            let verb = Verb::Select { fields: query.fields.clone(), only_metadata: query.only_metadata };
            let namespace = if query.is_namespaced { self.object.meta.namespace.to_string() } else { String::new() };
            let request = Request { verb, kind: query.kind, namespace, name: String::new(), body: Vec::new() };
            let answer = self.client.send(request).await;
            self.state.borrow_mut().lookups.store(query.clone(), answer, self.client.now());
        }
        !due.is_empty()
    }

    /// An object that is nearly as large as etcd allows has no room for a status, so events have to say what it would.
    fn report_refused_status(&self, error: &Error, events: &[Event]) {
        let is_too_large = error.code == 413 || error.message.contains("too large");
        if is_too_large {
            let note = format!("cannot write the status: {}; make the object smaller", error.message);
            self.record(Event::warning("StatusTooLarge", note));
            events.iter().filter(|event| event.warning).for_each(|event| self.record(event.clone()));
        }
    }

    async fn apply(&self, steps: &[Step], started: Timestamp) -> Progress {
        let mut progress = Progress::default();
        let backing_off = |step: &Step| self.state.borrow().failure_during_backoff(step, started);
        for (position, step) in steps.iter().enumerate() {
            // There is nothing to confirm for steps that will not run.
            let later = steps[position + 1..].iter();
            if step.actions == [Action::ConfirmOwner] && !runs_any(later, |step| backing_off(step).is_some()) {
                continue;
            }
            let failure = match backing_off(step) {
                Some(failure) => Some(failure),
                None => self.run_step(step, started, &mut progress).await,
            };
            let blocked = failure.is_some() && step.required;
            progress.failures.extend(failure);
            if blocked || progress.stale || progress.yielded {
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
                let queue = self.runtime.queue.borrow();
                (queue.waiting(), queue.running())
            };
            progress.yielded =
                progress.writes >= TURN_WRITES && waiting > 0 && self.client.now() > after(started, TURN_SECONDS);
            if progress.yielded {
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

    fn leaves_status_to_next(&self, progress: &Progress, now: Timestamp) -> bool {
        let mut state = self.state.borrow_mut();
        let since = state.status_left_since.take().unwrap_or(now);
        let awaits = progress.writes > 0 && state.expectations.are_pending();
        // A reconcile that yielded has not tried its later steps, and so cannot tell whether they still fail.
        let unsure = progress.yielded && state.backoff.is_some();
        let leaves = progress.failures.is_empty() && (unsure || awaits && now < after(since, LEAVE_STATUS_SECONDS));
        state.status_left_since = leaves.then_some(since);
        leaves
    }

    /// Until when the status waits, if it does.
    fn defer_status(&self, can_be_deferred: bool, now: Timestamp) -> Option<Timestamp> {
        let (mut queue, uid) = (self.runtime.queue.borrow_mut(), &self.object.meta.uid);
        let due = if can_be_deferred { queue.defer_status(uid, now) } else { None };
        if due.is_none() {
            queue.cancel_deferral(uid);
        }
        due
    }

    fn record(&self, event: Event) {
        self.client.record(C::Primary::SOURCE.kind, &self.object.meta, event);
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

/// Whether any of these steps will run: one that is backing off does not, nor does any after it if it is required.
fn runs_any<'a>(steps: impl Iterator<Item = &'a Step>, is_backing_off: impl Fn(&Step) -> bool) -> bool {
    steps.take_while(|step| !(step.required && is_backing_off(step))).any(|step| !is_backing_off(step))
}
