//! The way from a controller to the heads that it calls. It loses and delays requests and answers, and makes answers up.

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use reconcile_kit::conditions::after;
use reconcile_kit::runtime::Outgoing;
use reconcile_kit::{Call, Response};

/// What a proxy, or a stranger at a pod's former address, may answer.
const LIES: [(u16, &str); 5] = [
    (404, r#"{"kind": "Status", "message": "pods not found"}"#),
    (500, r#"{"status": "FAILED"}"#),
    (200, "<html>"),
    (200, "{}"),
    (307, ""),
];

/// What answers the calls.
pub trait Heads {
    /// A number that tells each start of the head in this pod from every other. None if it does not answer.
    fn process(&self, pod: &str, now: Timestamp) -> Option<u32>;
    /// Only for a head that has a process.
    fn answer(&mut self, call: &Call, now: Timestamp, rng: &mut Rng) -> Response;
}

#[derive(Default)]
pub struct Calls {
    exchanges: Vec<Exchange>,
    /// One call in this many meets a fault.
    pub fault_odds: Option<u32>,
    pub down_until: Timestamp,
    pub lies: u64,
    /// The pods that a crashed caller's write has reached only after a delay.
    pub late_writes: Vec<String>,
}

struct Exchange {
    call: Outgoing,
    due: Timestamp,
    times_out: Timestamp,
    stage: Stage,
    is_awaited: bool,
}

enum Stage {
    /// A connection lasts only as long as the head's process.
    ToHead {
        process: u32,
    },
    Back(Result<Response, String>),
}

impl Calls {
    pub fn timer(&self) -> Option<Timestamp> {
        self.exchanges.iter().map(|exchange| exchange.due).min()
    }

    pub fn send(&mut self, call: Outgoing, heads: &dyn Heads, now: Timestamp, rng: &mut Rng) {
        let times_out = after(now, call.call.timeout_seconds.into());
        let (stage, due) = match heads.process(&call.call.pod, now) {
            _ if now < self.down_until || self.strikes(rng) => (Stage::Back(Err("lost".into())), times_out),
            Some(process) => (Stage::ToHead { process }, self.arrival(now, times_out, rng)),
            None => (Stage::Back(Err("refused".into())), now),
        };
        self.exchanges.push(Exchange { call, due, times_out, stage, is_awaited: true });
    }

    pub fn has_write_in_flight(&self) -> bool {
        self.exchanges.iter().any(|exchange| !exchange.call.call.body.is_empty())
    }

    /// For when the caller has crashed. Its requests may still arrive.
    pub fn drop_answers(&mut self) {
        self.exchanges.iter_mut().for_each(|exchange| exchange.is_awaited = false);
    }

    /// Delivers the request or the answer that is due first.
    pub fn step(
        &mut self,
        heads: &mut dyn Heads,
        now: Timestamp,
        rng: &mut Rng,
    ) -> Option<(Outgoing, Result<Response, String>)> {
        let first = self.exchanges.iter().position(|exchange| Some(exchange.due) == self.timer())?;
        let mut exchange = self.exchanges.remove(first);
        let process = match exchange.stage {
            Stage::Back(result) => return exchange.is_awaited.then_some((exchange.call, result)),
            Stage::ToHead { process } => process,
        };
        let call = &exchange.call.call;
        let sent_at = after(exchange.times_out, -i64::from(call.timeout_seconds));
        if !exchange.is_awaited && !call.body.is_empty() && after(sent_at, 1) < now {
            self.late_writes.push(call.pod.to_string());
        }
        let is_same_head = heads.process(&call.pod, now) == Some(process);
        let mut result = if is_same_head { Ok(heads.answer(call, now, rng)) } else { Err("reset".into()) };
        exchange.due = self.arrival(now, exchange.times_out, rng);
        if self.strikes(rng) {
            (result, exchange.due) = (Err("lost".into()), exchange.times_out);
        } else if self.strikes(rng) {
            let (status, body) = rng.choice(LIES).unwrap();
            result = Ok(Response { status, body: body.into() });
            self.lies += 1;
        }
        self.exchanges.push(Exchange { stage: Stage::Back(result), ..exchange });
        None
    }

    fn strikes(&self, rng: &mut Rng) -> bool {
        self.fault_odds.is_some_and(|odds| rng.u32(..odds) == 0)
    }

    fn arrival(&self, now: Timestamp, latest: Timestamp, rng: &mut Rng) -> Timestamp {
        let delay = if self.strikes(rng) { rng.i64(0..10_000) } else { 0 };
        (now + SignedDuration::from_millis(delay)).min(latest)
    }
}
