//! The daemon's loops. They share one thread: the API server is the limit long before a core is.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::join_all;
use tokio::time::sleep;

use super::conflicting_operator::ConflictingOperatorCheck;
use super::control_loop::{AnyLoop, Shared};
use super::lease::{Elector, MARGIN};
use super::metrics::Readings;
use super::routes::{Question, Questions};

/// How long requests in flight get to finish at shutdown.
const GRACE: Duration = Duration::from_secs(5);

pub(super) struct Manager<'a> {
    pub(super) shared: &'a Shared<'a>,
    /// One for each controller. Only the first can keep the process from starting its work.
    pub(super) loops: Vec<&'a dyn AnyLoop>,
    pub(super) elector: Option<Elector<'a>>,
    pub(super) conflict_check: Option<ConflictingOperatorCheck<'a>>,
}

impl Manager<'_> {
    /// Works until `stop` resolves.
    pub(super) async fn run(&self, questions: Questions, stop: impl Future<Output = ()>, observe: impl AsyncFn()) {
        let working = async {
            if let Some(elector) = &self.elector {
                elector.peek().await;
            }
            tokio::select! {
                biased;
                _ = join_all(self.loops.iter().map(|it| it.watch())) => {}
                () = self.lead(observe) => {}
                () = self.shared.fenced.recorder.run(self.shared.fenced) => {}
            }
        };
        let stopping = async {
            stop.await;
            tracing::info!("stopping");
            self.shared.stopping.set(true);
            self.loops.iter().for_each(|it| it.notify());
            if self.shared.metrics.leader.get() == 1 {
                sleep(GRACE).await;
                if self.loops.iter().any(|it| it.is_reconciling()) {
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
        if self.shared.dry_run {
            return self.work().await;
        }
        let Some(elector) = &self.elector else {
            self.until_eligible().await;
            return work().await;
        };
        loop {
            if elector.acquire(async || self.until_eligible().await).await {
                self.loops.iter().for_each(|it| it.reset_and_relist());
            }
            tracing::info!(lease = format!("{}/{}", elector.namespace, elector.name), "leading");
            tokio::select! {
                biased;
                () = elector.hold() => tracing::warn!("lost the lease; standing by"),
                () = self.until_conflict(true) => elector.interrupt(),
                () = work() => return,
            }
            self.shared.metrics.leader.set(0);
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
        if let Some(first) = self.loops.first() {
            first.until_unblocked().await;
        }
        self.until_conflict(false).await;
    }

    async fn work(&self) {
        self.shared.metrics.leader.set((!self.shared.dry_run).into());
        join_all(self.loops.iter().map(|it| it.work())).await;
        while self.shared.fenced.recorder.pending() > 0 {
            sleep(Duration::from_millis(10)).await;
        }
    }

    async fn answer(&self, mut questions: Questions) {
        while let Some((question, reply)) = questions.recv().await {
            let answer = match question {
                Question::Live => Ok("ok\n".into()),
                Question::Ready => self.readiness(),
                Question::Metrics => {
                    self.shared.metrics.ready.set(self.readiness().is_ok().into());
                    let mut readings = Readings::default();
                    self.loops.iter().for_each(|it| it.add_readings(&mut readings));
                    self.shared.metrics.render(readings).map_err(|error| error.to_string())
                }
            };
            // The asker may have hung up.
            let _ = reply.send(answer);
        }
        // Nothing is served.
        std::future::pending().await
    }

    fn readiness(&self) -> Result<String, String> {
        let mut reasons = self.loops.iter().flat_map(|it| it.waiting_for()).collect::<BTreeSet<_>>();
        reasons.extend(self.elector.as_ref().and_then(|elector| elector.state.borrow().trouble.clone()));
        reasons.extend(self.conflict_check.as_ref().and_then(ConflictingOperatorCheck::misconfiguration));
        if reasons.is_empty() { Ok("ok\n".into()) } else { Err(reasons.into_iter().map(|line| line + "\n").collect()) }
    }
}
