//! The daemon's loops. They share one thread: the API server is the limit long before a core is.

use std::cell::Cell;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use jiff::Timestamp;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep};

use super::conflicting_operator::ConflictingOperatorCheck;
use super::fenced_client::FencedClient;
use super::lease::{Elector, MARGIN};
use super::metrics::Metrics;
use super::routes::{Question, Questions};
use super::{Identity, informer};
use crate::Controller;
use crate::runtime::Runtime;

/// How long requests in flight get to finish at shutdown.
const GRACE: Duration = Duration::from_secs(5);
/// Timers are in wall-clock time, which can jump, so the loop looks at least this often.
const LONGEST_SLEEP: Duration = Duration::from_secs(5);

pub(super) struct Manager<'a, C> {
    pub(super) identity: &'a Identity,
    pub(super) runtime: &'a Runtime<C>,
    pub(super) fenced: &'a FencedClient,
    pub(super) metrics: &'a Metrics,
    pub(super) elector: Option<Elector<'a>>,
    pub(super) conflict_check: Option<ConflictingOperatorCheck<'a>>,
    pub(super) dry_run: bool,
    pub(super) concurrency: usize,
    /// Signals that the queue or the cache has changed.
    pub(super) changed: Notify,
    /// For each informer, the signal to start again with a list.
    pub(super) relists: Vec<watch::Sender<()>>,
    pub(super) stopping: Cell<bool>,
}

impl<C: Controller> Manager<'_, C> {
    /// Works until `stop` resolves.
    pub(super) async fn run(&self, questions: Questions, stop: impl Future<Output = ()>, observe: impl AsyncFn()) {
        let working = async {
            if let Some(elector) = &self.elector {
                elector.peek().await;
            }
            tokio::select! {
                biased;
                () = self.watch() => {}
                () = self.lead(observe) => {}
                () = self.fenced.recorder.run(self.fenced) => {}
            }
        };
        let stopping = async {
            stop.await;
            tracing::info!("stopping");
            self.stopping.set(true);
            self.changed.notify_one();
            if self.metrics.leader.get() == 1 {
                sleep(GRACE).await;
                if self.runtime.is_reconciling() {
                    self.elector.iter().for_each(Elector::interrupt);
                }
            }
        };
        tokio::select! {
            biased;
            () = stopping => {}
            () = self.answer(questions) => {}
            () = working => {}
        }
        if let Some(elector) = &self.elector {
            elector.release().await;
        }
    }

    async fn watch(&self) {
        let informers = self.runtime.informers().into_iter().zip(&self.relists).enumerate();
        let informers = informers.map(|(number, (spec, relist))| async move {
            let mut relist = relist.subscribe();
            let need = self.runtime.cache().informers[number].need;
            let deliver = |change| {
                self.runtime.ingest(number, change, Timestamp::now());
                self.changed.notify_one();
            };
            loop {
                // Biased, so that an old list cannot end once a fresh one has been asked for.
                tokio::select! {
                    biased;
                    _ = relist.changed() => {}
                    () = informer::run(&self.fenced.client.kube, &spec, need, self.identity.install, deliver) => {}
                }
            }
        });
        informers.collect::<FuturesUnordered<_>>().collect::<()>().await;
    }

    /// Returns once the work has wound down for shutdown.
    async fn lead(&self, observe: impl AsyncFn()) {
        let work = async || {
            let observing = async {
                observe().await;
                std::future::pending().await
            };
            tokio::select! {
                () = self.work() => {}
                () = observing => {}
            }
        };
        if self.dry_run {
            return self.dry_run_loop().await;
        }
        let Some(elector) = &self.elector else {
            self.until_eligible().await;
            return work().await;
        };
        loop {
            if elector.acquire(async || self.until_eligible().await).await {
                self.runtime.reset_and_relist();
            }
            tracing::info!(lease = format!("{}/{}", elector.namespace, elector.name), "leading");
            tokio::select! {
                biased;
                () = elector.hold() => tracing::warn!("lost the lease; standing by"),
                () = self.until_conflict(true) => elector.interrupt(),
                () = work() => return,
            }
            self.metrics.leader.set(0);
            if self.conflict_check.as_ref().is_some_and(|check| check.finding.borrow().is_some()) {
                // The other operator may be waiting for this very Lease.
                sleep(MARGIN).await;
                elector.release().await;
            }
        }
    }

    async fn until_conflict(&self, present: bool) {
        match &self.conflict_check {
            Some(conflict_check) => conflict_check.until(present).await,
            None if present => std::future::pending().await,
            None => {}
        }
    }

    async fn until_eligible(&self) {
        self.until_unblocked().await;
        self.until_conflict(false).await;
    }

    async fn until_unblocked(&self) {
        let mut told = None;
        loop {
            if self.runtime.can_work() {
                let Some(blocker) = self.runtime.controller().startup_blocker(&self.runtime.cache()) else { return };
                if told.as_ref() != Some(&blocker) {
                    tracing::warn!("{blocker}");
                    told = Some(blocker);
                }
            }
            self.changed.notified().await;
        }
    }

    async fn work(&self) {
        self.metrics.leader.set(1);
        let mut reconciles = FuturesUnordered::new();
        while !self.stopping.get() {
            for informer in self.runtime.take_relists() {
                self.relists[informer].send_replace(());
            }
            let now = Timestamp::now();
            while reconciles.len() < self.concurrency
                && let Some((uid, since)) = self.runtime.take(now)
            {
                reconciles.push(async move {
                    let begun = Instant::now();
                    let outcome = self.runtime.reconcile(uid, self.fenced).await;
                    let waited = now.duration_since(since).as_secs_f64();
                    self.metrics.count_reconcile(outcome, waited, begun.elapsed().as_secs_f64());
                });
            }
            tokio::select! {
                biased;
                Some(()) = reconciles.next() => tokio::task::consume_budget().await,
                () = self.changed.notified() => {}
                () = self.until_next_timer(now) => {}
            }
        }
        reconciles.collect::<()>().await;
        while self.fenced.recorder.pending() > 0 {
            sleep(Duration::from_millis(10)).await;
        }
    }

    /// A timer that was due at `now` could not be taken, and must wait for news or a free place.
    pub(super) async fn until_next_timer(&self, now: Timestamp) {
        let timer = self.runtime.next_timer().filter(|timer| *timer > now);
        sleep(timer.map_or(LONGEST_SLEEP, |timer| timer.duration_since(now).unsigned_abs().min(LONGEST_SLEEP))).await;
    }

    async fn answer(&self, mut questions: Questions) {
        while let Some((question, reply)) = questions.recv().await {
            let answer = match question {
                Question::Live => Ok("ok\n".into()),
                Question::Ready => self.readiness(),
                Question::Metrics => {
                    self.metrics.ready.set(self.readiness().is_ok().into());
                    self.metrics.render(self.runtime).map_err(|error| error.to_string())
                }
            };
            // The asker may have hung up.
            let _ = reply.send(answer);
        }
        // Nothing is served.
        std::future::pending().await
    }

    fn readiness(&self) -> Result<String, String> {
        let mut reasons = self.runtime.waiting_for();
        reasons.extend(self.runtime.controller().startup_blocker(&self.runtime.cache()));
        reasons.extend(self.elector.as_ref().and_then(|elector| elector.state.borrow().trouble.clone()));
        reasons.extend(self.conflict_check.as_ref().and_then(|conflict_check| conflict_check.finding.borrow().clone()));
        if reasons.is_empty() { Ok("ok\n".into()) } else { Err(reasons.into_iter().map(|line| line + "\n").collect()) }
    }
}
