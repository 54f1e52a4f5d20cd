//! The daemon's loops. They share one thread: the API server is the limit long before a core is.

use std::cell::Cell;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use jiff::Timestamp;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep};

use super::gateway::Gateway;
use super::lease::Elector;
use super::metrics::Metrics;
use super::rival::Lookout;
use super::routes::{Question, Questions};
use super::{Identity, feed};
use crate::Controller;
use crate::engine::Engine;

/// How long requests in flight get to finish at shutdown.
const GRACE: Duration = Duration::from_secs(5);
/// Timers are in wall-clock time, which can jump, so the loop looks at least this often.
const LONGEST_SLEEP: Duration = Duration::from_secs(5);

pub(super) struct Shell<'a, C> {
    pub(super) identity: &'a Identity,
    pub(super) engine: &'a Engine<C>,
    pub(super) gateway: &'a Gateway,
    pub(super) metrics: &'a Metrics,
    pub(super) elector: Option<Elector<'a>>,
    pub(super) lookout: Option<Lookout<'a>>,
    pub(super) dry_run: bool,
    pub(super) concurrency: usize,
    /// Signals that the queue or the cache has changed.
    pub(super) news: Notify,
    /// For each feed, the signal to start again with a list.
    pub(super) relists: Vec<watch::Sender<()>>,
    pub(super) stopping: Cell<bool>,
}

impl<C: Controller> Shell<'_, C> {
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
                () = self.gateway.recorder.run(self.gateway) => {}
            }
        };
        let stopping = async {
            stop.await;
            tracing::info!("stopping");
            self.stopping.set(true);
            self.news.notify_one();
            if self.metrics.leader.get() == 1 {
                sleep(GRACE).await;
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
        let feeds = self.engine.feeds().into_iter().zip(&self.relists).enumerate();
        let feeds = feeds.map(|(number, (spec, relist))| async move {
            let mut relist = relist.subscribe();
            let deliver = |change| {
                self.engine.ingest(number, change, Timestamp::now());
                self.news.notify_one();
            };
            loop {
                // Biased, so that an old list cannot end once a fresh one has been asked for.
                tokio::select! {
                    biased;
                    _ = relist.changed() => {}
                    () = feed::run(&self.gateway.client.kube, &spec, self.identity.install, deliver) => {}
                }
            }
        });
        feeds.collect::<FuturesUnordered<_>>().collect::<()>().await;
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
            return self.look_on().await;
        }
        let Some(elector) = &self.elector else {
            self.until_eligible().await;
            return work().await;
        };
        loop {
            if elector.acquire(async || self.until_eligible().await).await {
                self.engine.start_afresh();
            }
            tracing::info!(lease = format!("{}/{}", elector.namespace, elector.name), "leading");
            tokio::select! {
                biased;
                () = elector.hold() => tracing::warn!("lost the lease; standing by"),
                () = self.until_rival(true) => {}
                () = work() => return,
            }
            self.metrics.leader.set(0);
            elector.release().await;
        }
    }

    async fn until_rival(&self, present: bool) {
        match &self.lookout {
            Some(lookout) => lookout.until(present).await,
            None if present => std::future::pending().await,
            None => {}
        }
    }

    async fn until_eligible(&self) {
        self.until_unobstructed().await;
        self.until_rival(false).await;
    }

    async fn until_unobstructed(&self) {
        let mut told = None;
        loop {
            if self.engine.can_work() {
                let Some(obstacle) = self.engine.controller().obstacle(&self.engine.cache()) else { return };
                if told.as_ref() != Some(&obstacle) {
                    tracing::warn!("{obstacle}");
                    told = Some(obstacle);
                }
            }
            self.news.notified().await;
        }
    }

    async fn work(&self) {
        self.metrics.leader.set(1);
        let mut passes = FuturesUnordered::new();
        while !self.stopping.get() {
            for feed in self.engine.take_relists() {
                self.relists[feed].send_replace(());
            }
            let now = Timestamp::now();
            while passes.len() < self.concurrency
                && let Some((uid, since)) = self.engine.take(now)
            {
                passes.push(async move {
                    let begun = Instant::now();
                    let outcome = self.engine.pass(uid, self.gateway).await;
                    let waited = now.duration_since(since).as_secs_f64();
                    self.metrics.count_pass(outcome, waited, begun.elapsed().as_secs_f64());
                });
            }
            tokio::select! {
                biased;
                Some(()) = passes.next() => tokio::task::consume_budget().await,
                () = self.news.notified() => {}
                () = self.until_next_timer(now) => {}
            }
        }
        passes.collect::<()>().await;
        while self.gateway.recorder.pending() > 0 {
            sleep(Duration::from_millis(10)).await;
        }
    }

    /// A timer that was due at `now` could not be taken, and must wait for news or a free place.
    pub(super) async fn until_next_timer(&self, now: Timestamp) {
        let timer = self.engine.next_timer().filter(|timer| *timer > now);
        sleep(timer.map_or(LONGEST_SLEEP, |timer| timer.duration_since(now).unsigned_abs().min(LONGEST_SLEEP))).await;
    }

    async fn answer(&self, mut questions: Questions) {
        while let Some((question, reply)) = questions.recv().await {
            let answer = match question {
                Question::Live => Ok("ok\n".into()),
                Question::Ready => self.readiness(),
                Question::Metrics => {
                    self.metrics.ready.set(self.readiness().is_ok().into());
                    self.metrics.render(self.engine).map_err(|error| error.to_string())
                }
            };
            // The asker may have hung up.
            let _ = reply.send(answer);
        }
        // Nothing is served.
        std::future::pending().await
    }

    fn readiness(&self) -> Result<String, String> {
        let mut reasons = self.engine.waiting_for();
        reasons.extend(self.engine.controller().obstacle(&self.engine.cache()));
        reasons.extend(self.elector.as_ref().and_then(|elector| elector.state.borrow().trouble.clone()));
        reasons.extend(self.lookout.as_ref().and_then(|lookout| lookout.finding.borrow().clone()));
        if reasons.is_empty() { Ok("ok\n".into()) } else { Err(reasons.into_iter().map(|line| line + "\n").collect()) }
    }
}
