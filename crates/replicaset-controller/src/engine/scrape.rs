//! Scrapes the engines beside the passes, which only look at the readings.

use std::collections::{HashMap, HashSet};
use std::io::ErrorKind;
use std::net::SocketAddr;
use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use http_body_util::BodyExt;
use hyper::{Request, StatusCode, header};
use hyper_util::rt::TokioIo;
use jiff::Timestamp;
use ray_api::pod::Phase;
use reconcile_kit::engine::Engine;
use reconcile_kit::{Cache, Uid};
use tokio::net::TcpStream;
use tokio::time::{Instant, MissedTickBehavior, interval, timeout};

use super::metrics::Parser;
use super::{Load, Reading};
use crate::SetController;
use crate::census::head_of;
use crate::observed::{Cluster, Pod, Set};

const TICK: Duration = Duration::from_secs(1);
/// A cluster that is starting or draining is scraped at every tick, and any other this often.
const STEADY: Duration = Duration::from_secs(5);
const DEADLINE: Duration = Duration::from_secs(3);
/// A hundred times what one engine exports.
const MAX_BYTES: usize = 8 << 20;
const MAX_IN_FLIGHT: usize = 128;

struct Errand {
    set: Uid,
    cluster: Uid,
    address: SocketAddr,
    /// What its reading starts from.
    blank: Reading,
    stall_seconds: Option<i32>,
    is_draining: bool,
    is_withdrawn: bool,
    is_stalled: bool,
}

/// Runs for as long as this process leads, and wakes a ReplicaSet when a reading may change its plan.
pub(crate) async fn run(engine: &Engine<SetController>, wake: &dyn Fn(Uid)) {
    let readings = &engine.controller().readings;
    readings.borrow_mut().clear();
    let (mut scrapes, mut busy, mut begun) = (FuturesUnordered::new(), HashSet::new(), HashMap::<Uid, Instant>::new());
    let mut due = Vec::new();
    let mut ticks = interval(TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            Some((errand, at, outcome)) = scrapes.next() => {
                let errand: Errand = errand;
                busy.remove(&errand.cluster);
                if note(&mut readings.borrow_mut(), &errand, at, outcome) {
                    wake(errand.set);
                }
            }
            tick = ticks.tick() => {
                due = errands(&engine.cache());
                let present: HashSet<_> = due.iter().map(|errand| errand.cluster.clone()).collect();
                let mut readings = readings.borrow_mut();
                readings.retain(|uid, _| present.contains(uid));
                begun.retain(|uid, _| present.contains(uid));
                due.retain(|errand| {
                    let known = readings.get(&errand.cluster).filter(|known| known.target == errand.blank.target);
                    let can_wait = !errand.is_draining && known.is_some_and(|known| known.has_answered);
                    let is_recent = begun.get(&errand.cluster).is_some_and(|last| tick < *last + STEADY - TICK / 2);
                    !(busy.contains(&errand.cluster) || can_wait && is_recent)
                });
                // The longest wait comes last, and goes first.
                due.sort_by_key(|errand| std::cmp::Reverse(begun.get(&errand.cluster).copied()));
            }
        }
        while scrapes.len() < MAX_IN_FLIGHT
            && let Some(errand) = due.pop()
        {
            busy.insert(errand.cluster.clone());
            begun.insert(errand.cluster.clone(), Instant::now());
            scrapes.push(async move {
                let (at, outcome) = (Timestamp::now(), scrape(errand.address).await);
                (errand, at, outcome)
            });
        }
    }
}

fn errands(cache: &Cache) -> Vec<Errand> {
    let mut errands = Vec::new();
    for set in cache.all::<Set>() {
        let Some(serving) = set.spec.as_ref().ok().and_then(|spec| spec.serving.as_ref()) else { continue };
        let Some(port) = serving.metrics_port.and_then(|port| u16::try_from(port).ok()) else { continue };
        for cluster in cache.controlled::<Cluster>(&set.meta).iter().filter(|cluster| !cluster.meta.is_terminating()) {
            let pods = cache.controlled::<Pod>(&cluster.meta);
            // The address of a pod that has ended may be another's by now.
            let Some(head) = head_of(&pods).filter(|head| head.state.phase == Phase::Running) else { continue };
            let Ok(ip) = head.state.ip.parse() else { continue };
            let is_draining = cluster.draining_since.is_some();
            let record = set.status.serving.engines.get(&*cluster.meta.uid);
            errands.push(Errand {
                set: set.meta.uid.clone(),
                cluster: cluster.meta.uid.clone(),
                address: SocketAddr::new(ip, port),
                blank: Reading::new(head, port.into()),
                stall_seconds: serving.stall_seconds,
                is_draining,
                is_withdrawn: is_draining && serving.labels.keys().all(|key| head.label(key).is_none()),
                is_stalled: record.is_some_and(|record| record.stalled_at.is_some()),
            });
        }
    }
    errands
}

/// Gives whether a plan could now come out differently.
fn note(readings: &mut super::Readings, errand: &Errand, at: Timestamp, outcome: Result<Load, String>) -> bool {
    let gist = |reading: &Reading| {
        let is_stalled = errand.stall_seconds.is_some_and(|seconds| reading.is_stalled(seconds));
        (reading.has_answered, reading.trouble.clone(), reading.is_drained(), is_stalled)
    };
    let former = readings.remove(&errand.cluster).filter(|former| former.target == errand.blank.target);
    let mut reading = former.unwrap_or_else(|| errand.blank.clone());
    let before = gist(&reading);
    reading.note(at, outcome, errand.is_withdrawn);
    let has_changed = gist(&reading) != before;
    readings.insert(errand.cluster.clone(), reading);
    has_changed || errand.is_stalled
}

/// One request to one address, so no name is looked up, no proxy is used and no redirect is followed. The errors go
/// into a condition, and so hold nothing of the answer.
async fn scrape(address: SocketAddr) -> Result<Load, String> {
    let late = |_| Err(format!("no answer within {} s", DEADLINE.as_secs()));
    timeout(DEADLINE, exchange(address)).await.unwrap_or_else(late)
}

async fn exchange(address: SocketAddr) -> Result<Load, String> {
    let stream = TcpStream::connect(address).await.map_err(|error| match error.kind() {
        ErrorKind::ConnectionRefused => "nothing listens there".into(),
        kind => kind.to_string(),
    })?;
    let garbled = |_| String::from("its answer broke off, or is not HTTP");
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await.map_err(garbled)?;
    let mut read = pin!(async {
        let request = Request::get("/metrics").header(header::HOST, address.to_string());
        let request = request.header(header::ACCEPT, "text/plain").header(header::CONNECTION, "close");
        let request = request.body(String::new()).map_err(|error| error.to_string())?;
        let (head, mut body) = sender.send_request(request).await.map_err(garbled)?.into_parts();
        if head.status != StatusCode::OK {
            return Err(format!("/metrics gives the status {}", head.status.as_u16()));
        }
        let (mut parser, mut size) = (Parser::default(), 0);
        while let Some(frame) = body.frame().await {
            let bytes = frame.map_err(garbled)?.into_data().unwrap_or_default();
            size += bytes.len();
            if size > MAX_BYTES {
                return Err(format!("/metrics is over {} MiB", MAX_BYTES >> 20));
            }
            parser.feed(&bytes);
        }
        Ok(parser.finish())
    });
    tokio::select! {
        outcome = &mut read => outcome,
        // The reader is told how the connection ended.
        _ = connection => read.await,
    }
}
