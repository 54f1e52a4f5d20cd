//! The loop that scrapes every model server. Reconciles only read what it has found.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::net::SocketAddr;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use jiff::Timestamp;
use ray_api::pod::Phase;
use reconcile_kit::runtime::Runtime;
use reconcile_kit::{Cache, Controller, Uid};
use tokio::time::{Instant, MissedTickBehavior, interval};

use super::parse::Load;
use super::request::{self, scrape};
use super::state::{Endpoint, ScrapeState, Scrapes};
use crate::model::{Cluster, Pod, ReplicaSet, head_of};

/// How often a cluster that is starting or draining is scraped.
const TICK: Duration = Duration::from_secs(1);
/// How often any other is.
const STEADY: Duration = Duration::from_secs(5);
const MAX_IN_FLIGHT: usize = 128;

struct ScrapeTarget {
    replica_set: Uid,
    cluster: Uid,
    address: SocketAddr,
    endpoint: Endpoint,
    stall_seconds: Option<i32>,
    is_draining: bool,
    /// Whether it is draining, and has lost its labels.
    is_out_of_service: bool,
    /// Whether the stored status records a stall.
    is_stalled: bool,
}

/// Runs for as long as this process leads, and wakes a ReplicaSet when a scrape may change its plan.
pub(crate) async fn run(runtime: &Runtime<impl Controller>, states: &RefCell<Scrapes>, wake: &dyn Fn(Uid)) {
    states.borrow_mut().clear();
    let client = &request::client();
    let mut requests = FuturesUnordered::new();
    let mut in_flight = HashSet::<Uid>::new();
    let mut last_begun = HashMap::<Uid, Instant>::new();
    let mut due = Vec::new();
    let mut ticks = interval(TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            Some((target, at, outcome)) = requests.next() => {
                let target: ScrapeTarget = target;
                in_flight.remove(&target.cluster);
                if record(&mut states.borrow_mut(), &target, at, outcome) {
                    wake(target.replica_set);
                }
            }
            tick = ticks.tick() => {
                due = targets(&runtime.cache());
                let present: HashSet<_> = due.iter().map(|target| target.cluster.clone()).collect();
                let mut states = states.borrow_mut();
                states.retain(|uid, _| present.contains(uid));
                last_begun.retain(|uid, _| present.contains(uid));
                due.retain(|target| {
                    let is_recent = last_begun.get(&target.cluster).is_some_and(|last| tick < *last + STEADY - TICK / 2);
                    !in_flight.contains(&target.cluster) && (is_urgent(target, &states) || !is_recent)
                });
                // The one that has waited longest comes last, and so is popped first.
                due.sort_by_key(|target| Reverse(last_begun.get(&target.cluster).copied()));
            }
        }
        while requests.len() < MAX_IN_FLIGHT
            && let Some(target) = due.pop()
        {
            in_flight.insert(target.cluster.clone());
            last_begun.insert(target.cluster.clone(), Instant::now());
            requests.push(async move {
                let (at, outcome) = (Timestamp::now(), scrape(client, target.address).await);
                (target, at, outcome)
            });
        }
    }
}

/// Whether a rollout is waiting for this server, to answer or to finish its requests.
fn is_urgent(target: &ScrapeTarget, states: &Scrapes) -> bool {
    let has_answered = |state: &ScrapeState| state.endpoint == target.endpoint && state.has_answered;
    target.is_draining || !states.get(&target.cluster).is_some_and(has_answered)
}

fn targets(cache: &Cache) -> Vec<ScrapeTarget> {
    let mut targets = Vec::new();
    for set in cache.all::<ReplicaSet>() {
        let Some(serving) = set.spec.as_ref().ok().and_then(|spec| spec.serving.as_ref()) else { continue };
        let Some(port) = serving.metrics_port.and_then(|port| u16::try_from(port).ok()) else { continue };
        for cluster in cache.controlled::<Cluster>(&set.meta).iter().filter(|cluster| !cluster.meta.is_terminating()) {
            let pods = cache.controlled::<Pod>(&cluster.meta);
            // The address of a pod that has ended may be another's by now.
            let Some(head) = head_of(&pods).filter(|head| head.state.phase == Phase::Running) else { continue };
            let Ok(ip) = head.state.ip.parse() else { continue };
            let is_draining = cluster.draining_since.is_some();
            let stored = set.status.serving.engines.get(&*cluster.meta.uid);
            targets.push(ScrapeTarget {
                replica_set: set.meta.uid.clone(),
                cluster: cluster.meta.uid.clone(),
                address: SocketAddr::new(ip, port),
                endpoint: Endpoint::new(head, port.into()),
                stall_seconds: serving.stall_seconds,
                is_draining,
                is_out_of_service: is_draining && serving.labels.keys().all(|key| head.label(key).is_none()),
                is_stalled: stored.is_some_and(|stored| stored.stalled_at.is_some()),
            });
        }
    }
    targets
}

/// Gives whether a reconcile could now come out differently.
fn record(states: &mut Scrapes, target: &ScrapeTarget, at: Timestamp, outcome: Result<Load, String>) -> bool {
    let summary = |state: &ScrapeState| {
        let is_stalled = target.stall_seconds.is_some_and(|seconds| state.is_stalled(seconds));
        (state.has_answered, state.last_error.clone(), state.is_drained(), is_stalled)
    };
    let state = states.entry(target.cluster.clone()).or_default();
    if state.endpoint != target.endpoint {
        *state = ScrapeState::new(target.endpoint.clone());
    }
    let before = summary(state);
    state.record(at, outcome, target.is_out_of_service);
    // Any new token ends a stall.
    summary(state) != before || target.is_stalled
}
