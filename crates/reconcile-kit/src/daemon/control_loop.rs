//! One controller's watches and reconciles.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::time::Duration;

use futures::StreamExt;
use futures::future::LocalBoxFuture;
use futures::stream::FuturesUnordered;
use jiff::Timestamp;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep};

use super::caller::Caller;
use super::fenced_client::FencedClient;
use super::metrics::{Metrics, Readings};
use super::{Identity, informer};
use crate::Controller;
use crate::runtime::Runtime;

/// Timers are in wall-clock time, which can jump, so the loop looks at least this often.
const LONGEST_SLEEP: Duration = Duration::from_secs(5);

/// What the controllers of one process share.
pub(super) struct Shared<'a> {
    pub(super) identity: &'a Identity,
    pub(super) fenced: &'a FencedClient,
    pub(super) caller: Caller<'a>,
    pub(super) metrics: &'a Metrics,
    pub(super) dry_run: bool,
    pub(super) concurrency: usize,
    pub(super) stopping: Cell<bool>,
}

/// A [`ControlLoop`] for any kind.
pub(super) trait AnyLoop {
    /// Fills the cache, and never returns.
    fn watch(&self) -> LocalBoxFuture<'_, ()>;
    /// Returns once the controller has no reason not to start.
    fn until_unblocked(&self) -> LocalBoxFuture<'_, ()>;
    /// Reconciles, or logs what it would do. Returns at shutdown, once the reconciles in progress have ended.
    fn work(&self) -> LocalBoxFuture<'_, ()>;
    /// Has it look at [`Shared::stopping`].
    fn notify(&self);
    fn is_reconciling(&self) -> bool;
    fn reset_and_relist(&self);
    /// Why it is not ready.
    fn waiting_for(&self) -> BTreeSet<String>;
    fn add_readings(&self, readings: &mut Readings);
}

pub(super) struct ControlLoop<'a, C> {
    pub(super) shared: &'a Shared<'a>,
    pub(super) runtime: Runtime<C>,
    /// Signals that the queue or the cache has changed.
    pub(super) changed: Notify,
    /// For each informer, the signal to start again with a list.
    relists: Vec<watch::Sender<()>>,
}

impl<C: Controller> AnyLoop for ControlLoop<'_, C> {
    fn watch(&self) -> LocalBoxFuture<'_, ()> {
        Box::pin(self.run_informers())
    }

    fn until_unblocked(&self) -> LocalBoxFuture<'_, ()> {
        Box::pin(self.wait_out_blocker())
    }

    fn work(&self) -> LocalBoxFuture<'_, ()> {
        if self.shared.dry_run { Box::pin(self.dry_run_loop()) } else { Box::pin(self.reconcile_loop()) }
    }

    fn notify(&self) {
        self.changed.notify_one();
    }

    fn is_reconciling(&self) -> bool {
        self.runtime.is_reconciling()
    }

    fn reset_and_relist(&self) {
        self.runtime.reset_and_relist();
    }

    fn waiting_for(&self) -> BTreeSet<String> {
        let mut reasons = self.runtime.waiting_for();
        reasons.extend(self.runtime.controller().startup_blocker(&self.runtime.cache()));
        reasons
    }

    fn add_readings(&self, readings: &mut Readings) {
        self.shared.metrics.read(&self.runtime, readings);
    }
}

impl<'a, C: Controller> ControlLoop<'a, C> {
    pub(super) fn new(shared: &'a Shared<'a>, controller: C, namespaces: &[String]) -> Self {
        let runtime = Runtime::new(controller, namespaces);
        let relists = runtime.informers().iter().map(|_| Default::default()).collect();
        Self { shared, runtime, changed: Notify::new(), relists }
    }

    async fn run_informers(&self) {
        let Shared { fenced, identity, .. } = self.shared;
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
                    () = informer::run(&fenced.client.kube, &spec, need, identity.install, deliver) => {}
                }
            }
        });
        informers.collect::<FuturesUnordered<_>>().collect::<()>().await;
    }

    async fn wait_out_blocker(&self) {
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

    async fn reconcile_loop(&self) {
        let Shared { fenced, caller, metrics, concurrency, stopping, .. } = self.shared;
        let (mut reconciles, mut calls) = (FuturesUnordered::new(), FuturesUnordered::new());
        // Those that were in flight when an earlier term ended will never be answered.
        self.runtime.forget_calls(Timestamp::now());
        while !stopping.get() {
            for informer in self.runtime.take_relists() {
                self.relists[informer].send_replace(());
            }
            let now = Timestamp::now();
            while reconciles.len() < *concurrency
                && let Some((uid, since)) = self.runtime.take(now)
            {
                reconciles.push(async move {
                    let begun = Instant::now();
                    let outcome = self.runtime.reconcile(uid, *fenced).await;
                    let waited = now.duration_since(since).as_secs_f64();
                    metrics.count_reconcile(outcome, waited, begun.elapsed().as_secs_f64());
                });
            }
            for outgoing in self.runtime.take_calls() {
                // Boxed, so that a controller that makes no calls does not pay for their size.
                calls.push(Box::pin(async move {
                    let result = caller.send(&outgoing.namespace, &outgoing.call).await;
                    self.runtime.end_call(&outgoing, result, Timestamp::now());
                }));
            }
            tokio::select! {
                biased;
                Some(()) = calls.next() => tokio::task::consume_budget().await,
                Some(()) = reconciles.next() => tokio::task::consume_budget().await,
                () = self.changed.notified() => {}
                () = self.until_next_timer(now) => {}
            }
        }
        reconciles.collect::<()>().await;
    }

    /// A timer that was due at `now` could not be taken, and must wait for news or a free place.
    pub(super) async fn until_next_timer(&self, now: Timestamp) {
        let timer = self.runtime.next_timer().filter(|timer| *timer > now);
        sleep(timer.map_or(LONGEST_SLEEP, |timer| timer.duration_since(now).unsigned_abs().min(LONGEST_SLEEP))).await;
    }
}
