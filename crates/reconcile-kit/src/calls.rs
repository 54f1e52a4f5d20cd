//! HTTP calls to pods.
//!
//! A plan asks for a call, and reads the last answer to it. The runtime sends the call once the plan's steps have been
//! carried out, and outside the reconcile, so a server that hangs holds up nothing. The answer brings another plan.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;

use http::Method;
use jiff::Timestamp;

use crate::conditions::after;

/// One HTTP request to a pod in the namespace of the object being reconciled.
#[derive(Clone, PartialEq, Eq)]
pub struct Call {
    /// The pod's name, for a call through the API server.
    pub pod: Arc<str>,
    /// Its address and port, for a direct call.
    pub address: SocketAddr,
    /// The method.
    pub method: Method,
    /// The path, already escaped.
    pub path: String,
    /// JSON, or nothing.
    pub body: String,
    /// The token to send.
    pub token: Option<Token>,
    /// How long the whole exchange may take.
    pub timeout_seconds: u32,
}

/// A bearer token that is kept in a Secret. No plan sees its value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Token {
    /// The header that carries it.
    pub header: &'static str,
    /// The Secret's name.
    pub secret: String,
    /// The key within that.
    pub key: &'static str,
}

/// The body can hold a user's environment, which must not reach a log.
impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} on pod {}", self.method, self.path, self.pod)
    }
}

/// What a server has answered, with any status.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Response {
    /// The HTTP status.
    pub status: u16,
    /// The body.
    pub body: Arc<str>,
}

/// How a call has ended.
#[derive(Clone, Debug)]
pub struct Answer {
    /// When it was sent. The response describes some moment since.
    pub sent_at: Timestamp,
    /// When it ended.
    pub ended_at: Timestamp,
    /// The response, or why there is none. The call may have taken effect all the same.
    pub result: Result<Response, String>,
    /// How often in a row the call has run out of time, up to and including this.
    pub time_outs: u32,
    /// When the first was sent of the calls that have all had a response, up to and including this.
    pub responding_since: Option<Timestamp>,
}

/// The calls of one object's plans, and their answers. A call is forgotten when a plan does not mention it.
#[derive(Debug, Default)]
pub struct Calls {
    entries: Vec<Entry>,
    now: Timestamp,
    next_due: Option<Timestamp>,
}

#[derive(Debug)]
struct Entry {
    call: Call,
    answer: Option<Answer>,
    /// When it was sent, while it is in flight.
    sent_at: Option<Timestamp>,
    is_mentioned: bool,
    is_due: bool,
}

impl Calls {
    /// The last answer, unless that is more than `max_age` seconds old. Nothing is sent for this.
    pub fn last_answer(&mut self, call: &Call, max_age: i64) -> Option<Answer> {
        let now = self.now;
        let answer = self.mention(call).answer.as_ref()?;
        if now <= after(answer.ended_at, max_age) { Some(answer.clone()) } else { None }
    }

    /// Has the call sent, unless it is in flight or was answered in the last `seconds`. The object is then planned
    /// again when that time is up.
    pub fn send_every(&mut self, call: &Call, seconds: i64) {
        let now = self.now;
        let entry = self.mention(call);
        if entry.sent_at.is_some() {
            return;
        }
        match entry.answer.as_ref().map(|answer| after(answer.ended_at, seconds)) {
            Some(due) if now < due => self.next_due = Some(self.next_due.map_or(due, |sooner| sooner.min(due))),
            _ => entry.is_due = true,
        }
    }

    /// Whether a request with another body is on its way to the same place. It could arrive after this one, and undo it.
    pub fn has_rival_in_flight(&self, call: &Call) -> bool {
        let mut in_flight = self.entries.iter().filter(|entry| entry.sent_at.is_some()).map(|entry| &entry.call);
        in_flight.any(|other| {
            (other.address, &other.method, &other.path) == (call.address, &call.method, &call.path)
                && other.body != call.body
        })
    }

    /// Call before each plan.
    pub(crate) fn begin_plan(&mut self, now: Timestamp) {
        (self.now, self.next_due) = (now, None);
        self.entries.iter_mut().for_each(|entry| (entry.is_mentioned, entry.is_due) = (false, false));
    }

    /// Call after each plan. Gives when it will want its next call sent.
    pub(crate) fn end_plan(&mut self) -> Option<Timestamp> {
        self.entries.retain(|entry| entry.is_mentioned || entry.sent_at.is_some());
        self.next_due
    }

    /// The calls that the last plan wants sent. They are in flight until [`Self::end`].
    pub(crate) fn take_due(&mut self, now: Timestamp) -> Vec<Call> {
        let mut due = Vec::new();
        for entry in self.entries.iter_mut().filter(|entry| entry.is_due) {
            (entry.is_due, entry.sent_at) = (false, Some(now));
            due.push(entry.call.clone());
        }
        due
    }

    pub(crate) fn end(&mut self, call: &Call, result: Result<Response, String>, now: Timestamp) {
        if let Some(entry) = self.entries.iter_mut().find(|entry| entry.call == *call)
            && let Some(sent_at) = entry.sent_at.take()
        {
            let has_timed_out = result.is_err() && after(sent_at, call.timeout_seconds.into()) <= now;
            let earlier = entry.answer.as_ref().map_or(0, |answer| answer.time_outs);
            let time_outs = if has_timed_out { earlier.saturating_add(1) } else { 0 };
            let since = entry.answer.as_ref().and_then(|answer| answer.responding_since).unwrap_or(sent_at);
            let responding_since = result.is_ok().then_some(since);
            entry.answer = Some(Answer { sent_at, ended_at: now, result, time_outs, responding_since });
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    fn mention(&mut self, call: &Call) -> &mut Entry {
        let position = self.entries.iter().position(|entry| entry.call == *call).unwrap_or_else(|| {
            self.entries.reserve_exact(1);
            self.entries.push(Entry {
                call: call.clone(),
                answer: None,
                sent_at: None,
                is_mentioned: true,
                is_due: false,
            });
            self.entries.len() - 1
        });
        self.entries[position].is_mentioned = true;
        &mut self.entries[position]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::at;

    #[test]
    fn a_call_is_in_flight_once_is_repeated_on_time_and_is_forgotten_when_no_plan_mentions_it() {
        let call = Call {
            pod: "p".into(),
            address: ([127, 0, 0, 1], 1).into(),
            method: Method::GET,
            path: "/".into(),
            body: String::new(),
            token: None,
            timeout_seconds: 1,
        };
        let plan = |calls: &mut Calls, second| {
            calls.begin_plan(at(second));
            calls.send_every(&call, 3);
            let has_answer = calls.last_answer(&call, 10).is_some();
            (has_answer, calls.end_plan(), calls.take_due(at(second)).len())
        };
        let mut calls = Calls::default();
        assert_eq!([0, 5].map(|second| plan(&mut calls, second)), [(false, None, 1), (false, None, 0)]);
        let rival = Call { body: "{}".into(), ..call.clone() };
        assert!(calls.has_rival_in_flight(&rival) && !calls.has_rival_in_flight(&call));
        calls.end(&call, Err("refused".into()), at(6));
        assert!(!calls.has_rival_in_flight(&rival));
        let later = [7, 9, 17].map(|second| plan(&mut calls, second));
        assert_eq!(later, [(true, Some(at(9)), 0), (true, None, 1), (false, None, 0)]);
        calls.end(&call, Err("refused".into()), at(18));
        calls.begin_plan(at(18));
        calls.end_plan();
        assert!(calls.is_empty());
    }
}
