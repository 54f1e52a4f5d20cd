//! Records events in the background, so that they never hold up or fail a reconcile.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use prometheus::IntCounter;
use serde_json::json;
use tokio::sync::Notify;

use super::throttle::Throttle;
use crate::runtime::{ApiClient, Request, Verb};
use crate::{Event, Kind, Meta, Uid};

/// Beyond this backlog events are dropped.
const BACKLOG: usize = 4096;
/// Routine events beyond this burst and rate are dropped. There are five for each new fleet, beside eleven other
/// writes.
const ROUTINE_BURST: u32 = 100;
const ROUTINE_PER_SECOND: f64 = 2.0;
/// Leaves most of the requests in flight to real work.
const WRITERS: usize = 4;
/// A lasting failure is recorded again after this long, well within the hour for which events are kept.
const REPEAT_AFTER: Duration = Duration::from_secs(600);
/// The API server's limit.
const MAX_NOTE: usize = 1024;

pub(super) struct Recorder {
    reporter: &'static str,
    instance: String,
    backlog: RefCell<VecDeque<Request>>,
    arrived: Notify,
    writing: Cell<usize>,
    warned: RefCell<HashMap<(Uid, Event), Instant>>,
    last_stamp: Cell<i128>,
    routine: Throttle,
    dropped: IntCounter,
}

impl Recorder {
    pub(super) fn new(reporter: &'static str, instance: String, dropped: IntCounter) -> Self {
        let (backlog, arrived, writing, warned, last_stamp) = Default::default();
        let routine = Throttle::new(ROUTINE_PER_SECOND, ROUTINE_BURST);
        Self { reporter, instance, backlog, arrived, writing, warned, last_stamp, routine, dropped }
    }

    pub(super) fn record(&self, kind: Kind, object: &Meta, event: Event) {
        if self.backlog.borrow().len() >= BACKLOG || event.routine && !self.routine.try_admit(Instant::now().into()) {
            return self.dropped.inc();
        }
        if event.warning && self.is_repeat(&object.uid, &event) {
            return;
        }
        let now = Timestamp::now();
        self.last_stamp.set(now.as_nanosecond().max(self.last_stamp.get() + 1));
        let stem = object.name[..object.name.floor_char_boundary(200)].trim_end_matches(['.', '-']);
        let name = format!("{stem}.{:x}", self.last_stamp.get());
        let body = json!({
            "apiVersion": "events.k8s.io/v1",
            "kind": "Event",
            "metadata": {"name": name},
            "eventTime": MicroTime(now),
            "type": if event.warning { "Warning" } else { "Normal" },
            "reason": event.reason,
            "action": "Reconcile",
            "note": event.note[..event.note.floor_char_boundary(MAX_NOTE)],
            "regarding": {
                "apiVersion": kind.api_version, "kind": kind.name,
                "namespace": object.namespace, "name": object.name, "uid": object.uid,
            },
            "reportingController": self.reporter,
            "reportingInstance": self.instance,
        });
        let (kind, namespace) = (Kind::of::<k8s_openapi::api::events::v1::Event>(), object.namespace.to_string());
        let body = body.to_string().into_bytes();
        self.backlog.borrow_mut().push_back(Request { verb: Verb::Create, kind, namespace, name, body });
        self.arrived.notify_one();
    }

    fn is_repeat(&self, uid: &Uid, event: &Event) -> bool {
        let mut warned = self.warned.borrow_mut();
        if warned.len() >= BACKLOG {
            warned.clear();
        }
        let key = (uid.clone(), event.clone());
        let repeat = warned.get(&key).is_some_and(|last| last.elapsed() < REPEAT_AFTER);
        if !repeat {
            warned.insert(key, Instant::now());
        }
        repeat
    }

    /// The events that are not yet written.
    pub(super) fn pending(&self) -> usize {
        self.backlog.borrow().len() + self.writing.get()
    }

    /// Writes events for ever.
    pub(super) async fn run(&self, port: &impl ApiClient) {
        let writer = || async {
            loop {
                let Some(request) = self.backlog.borrow_mut().pop_front() else {
                    self.arrived.notified().await;
                    continue;
                };
                self.writing.update(|count| count + 1);
                if let Err(error) = port.send(request).await {
                    tracing::debug!(error = error.loggable(), "an event was lost");
                }
                self.writing.update(|count| count - 1);
            }
        };
        futures::future::join_all([(); WRITERS].map(|()| writer())).await;
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Pod;

    use super::*;

    #[test]
    fn a_flood_of_routine_events_is_thinned_out_and_costs_no_other_event() {
        let dropped = IntCounter::new("dropped", "help").unwrap();
        let recorder = Recorder::new("test", String::new(), dropped.clone());
        let record = |event| recorder.record(Kind::of::<Pod>(), &Meta::default(), event);
        (0..1000).for_each(|_| record(Event { routine: true, ..Event::normal("Created", "") }));
        let routine = recorder.pending();
        assert!((100..500).contains(&routine), "{routine}");
        record(Event::normal("Deleted", ""));
        record(Event::warning("Broken", ""));
        assert_eq!((recorder.pending(), dropped.get()), (routine + 2, 1000 - routine as u64));
    }
}
