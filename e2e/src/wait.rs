//! Waiting for conditions. A time-out only bounds a failure, and reports what was last seen.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::kind::{CLUSTER, FLEET, Kind};
use crate::object::summaries;
use crate::{Api, Object};

// Enough for a starved machine, and short of the five minutes after which a resync would hide a missed event.
pub(crate) const PATIENCE: Duration = Duration::from_secs(90);
// Two cores may be starting several Ray nodes at once.
pub(crate) const PATIENCE_WITH_RAY: Duration = Duration::from_secs(600);
// Many times what a few round trips take on a busy machine, and short of the usual 30 s timers.
const PROMPT: Duration = Duration::from_secs(25);

/// Retries `check` until it succeeds.
#[track_caller]
pub fn eventually<T>(what: &str, check: impl FnMut() -> Result<T>) -> T {
    eventually_within(PATIENCE, what, check)
}

/// As [`eventually`], for what is slow by nature, such as starting Ray.
#[track_caller]
pub fn eventually_within<T>(limit: Duration, what: &str, mut check: impl FnMut() -> Result<T>) -> T {
    let start = Instant::now();
    loop {
        match check() {
            Ok(value) => return value,
            Err(seen) if start.elapsed() > limit => panic!("waited {limit:?} for {what}; last saw: {seen:#}"),
            // Long waits poll less, leaving the processor to what they wait for.
            Err(_) => thread::sleep((start.elapsed() / 4).clamp(Duration::from_millis(20), Duration::from_millis(500))),
        }
    }
}

/// Fails if `work` takes so long that a timer, not an event, must have brought it about.
#[track_caller]
pub fn promptly<T>(what: &str, work: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let value = work();
    assert!(start.elapsed() < PROMPT, "{what} took {:?}", start.elapsed());
    value
}

impl Api {
    /// Waits until an object exists and satisfies `holds`.
    #[track_caller]
    pub fn until(&self, kind: Kind, name: &str, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        eventually_within(self.patience, &format!("{kind} {name} to {what}"), || {
            let object = self.find(kind, name).context("no such object")?;
            ensure!(holds(&object), object.summary());
            Ok(object)
        })
    }

    /// Waits until the objects of a kind together satisfy `holds`.
    #[track_caller]
    pub fn until_all(&self, kind: Kind, what: &str, holds: impl Fn(&[Value]) -> bool) -> Vec<Value> {
        eventually_within(self.patience, &format!("{} to {what}", kind.plural), || {
            let objects = self.list(kind);
            ensure!(holds(&objects), "{} of them{}", objects.len(), summaries(&objects));
            Ok(objects)
        })
    }

    /// Waits until a condition has this status and reason, given as "False Unschedulable". Gives its message.
    #[track_caller]
    pub fn until_condition(&self, kind: Kind, name: &str, type_: &str, expected: &str) -> String {
        let object = self.until(kind, name, &format!("have {type_} {expected}"), |object| {
            let condition = object.condition(type_);
            format!("{} {}", condition.text("/status"), condition.text("/reason")) == expected
        });
        object.condition(type_).text("/message").into()
    }

    /// Waits for an event with this reason about an object, and gives its message.
    #[track_caller]
    pub fn until_event(&self, object: &Value, reason: &str) -> String {
        eventually_within(self.patience, &format!("the event {reason} about {}", object.name()), || {
            let events = self.events(object);
            let found =
                events.iter().find(|event| event["reason"] == reason).map(|event| event.text("/message").into());
            found.with_context(|| format!("{:?}", events.iter().map(|event| event.text("/reason")).collect::<Vec<_>>()))
        })
    }

    /// Waits until there are exactly `count` objects of a kind, terminating ones included.
    #[track_caller]
    pub fn until_count(&self, kind: Kind, count: usize) -> Vec<Value> {
        self.until_all(kind, &format!("number {count}"), |objects| objects.len() == count)
    }

    /// Waits until the status, for the present spec, shows exactly `replicas` and all of them ready.
    /// They are clusters for a fleet or ReplicaSet, and workers for a RayCluster.
    #[track_caller]
    pub fn until_ready(&self, kind: Kind, name: &str, replicas: i64) -> Value {
        self.until(kind, name, &format!("be ready with {replicas} replicas"), |object| {
            let all = |fields: &[&str]| fields.iter().all(|field| object.count(field) == replicas);
            let ready = if kind == CLUSTER {
                all(&["desiredWorkerReplicas", "readyWorkerReplicas"])
                    && object.is("HeadPodReady")
                    && object["status"]["state"] == "ready"
            } else {
                all(&["replicas", "readyReplicas", "availableReplicas"])
                    && object.count("terminatingReplicas") == 0
                    && (kind != FLEET || all(&["updatedReplicas"]))
            };
            ready && object.is_observed()
        })
    }
}
