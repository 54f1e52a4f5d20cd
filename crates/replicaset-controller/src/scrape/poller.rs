//! The loop that scrapes and checks every model server. Reconciles only read what it has found.

use std::cell::RefCell;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use jiff::Timestamp;
use reconcile_kit::Controller;
use reconcile_kit::daemon::Handle;
use reconcile_kit::runtime::Runtime;
use tokio::time::{MissedTickBehavior, interval};

use super::api_keys;
use super::request::{self, HttpClient};
use super::schedule::Scrapes;
use super::target::Target;
use super::token_check::CheckOutcome;

const TICK: Duration = Duration::from_secs(1);
/// Scrapes and token checks each have this limit, so that checks that hang hold up no scrape.
const MAX_IN_FLIGHT: usize = 128;

/// Runs for as long as this process leads, and wakes a ReplicaSet when an answer may change its plan.
pub(crate) async fn run(runtime: &Runtime<impl Controller>, states: &RefCell<Scrapes>, daemon: &Handle<'_>) {
    states.take();
    let client = &request::client();
    let (mut scrapes, mut checks) = (FuturesUnordered::new(), FuturesUnordered::new());
    let (mut to_scrape, mut to_check) = (Vec::new().into_iter(), Vec::new().into_iter());
    let mut ticks = interval(TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            Some((target, at, outcome)) = scrapes.next() => {
                if states.borrow_mut().end_scrape(&target, at, outcome) {
                    daemon.wake(target.replica_set);
                }
            }
            Some((target, outcome)) = checks.next() => {
                if states.borrow_mut().end_check(&target, Timestamp::now(), outcome) {
                    daemon.wake(target.replica_set);
                }
            }
            _ = ticks.tick() => {
                let due = states.borrow_mut().due(&runtime.cache(), Timestamp::now());
                (to_scrape, to_check) = (due.scrapes.into_iter(), due.checks.into_iter());
            }
        }
        for target in to_scrape.by_ref().take(MAX_IN_FLIGHT - scrapes.len()) {
            let at = Timestamp::now();
            let asks_if_paused = states.borrow_mut().begin_scrape(&target, at);
            scrapes.push(async move {
                let outcome = request::scrape(client, target.address, asks_if_paused).await;
                (target, at, outcome)
            });
        }
        for target in to_check.by_ref().take(MAX_IN_FLIGHT - checks.len()) {
            states.borrow_mut().begin_check(&target);
            checks.push(async move {
                let outcome = check(client, daemon, &target).await;
                (target, outcome)
            });
        }
    }
}

async fn check(client: &HttpClient, daemon: &Handle<'_>, target: &Target) -> CheckOutcome {
    let settings = target.token_check.clone().unwrap_or_default();
    let mut authorization = None;
    if let Some(secret) = &settings.api_key_secret_ref {
        match api_keys::authorization(daemon, &target.namespace, secret).await {
            Ok(header) => authorization = Some(header),
            Err(why) => return CheckOutcome::Rejected(why),
        }
    }
    let mut address = target.address;
    if let Some(port) = settings.port.and_then(|port| u16::try_from(port).ok()) {
        address.set_port(port);
    }
    request::ask_for_token(client, address, &settings, authorization).await
}
