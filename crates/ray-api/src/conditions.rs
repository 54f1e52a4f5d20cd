//! Condition types that all three kinds have.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

/// The API server refused a write to a child. The message is its own.
pub const REPLICA_FAILURE: &str = "ReplicaFailure";
/// The object is refused, and what it runs is left alone unless it is suspended. The message names the field and the fix.
pub const INVALID_SPEC: &str = "InvalidSpec";
/// For tools that follow kstatus: the object has yet to reach its spec. A RayCluster says so by `Ready` instead.
pub const RECONCILING: &str = "Reconciling";
/// For the same tools: it will not reach it unaided.
pub const STALLED: &str = "Stalled";

/// The reason and the message of a condition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cause {
    /// One word. For a pod, it is the most specific that the scheduler or kubelet gave.
    pub reason: String,
    /// The same, for people.
    pub message: String,
}

impl Cause {
    /// Whether this is an ordinary step of starting, rather than trouble.
    pub fn is_routine(&self) -> bool {
        let routine = ["Unknown", "Pending", "ContainerCreating", "PodInitializing", "ContainersNotReady", "Starting"];
        routine.contains(&self.reason.as_str())
    }

    /// A cause with this reason and message.
    pub fn new(reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self { reason: reason.into(), message: message.into() }
    }

    /// The reason and the message.
    pub fn parts(&self) -> (&str, &str) {
        (&self.reason, &self.message)
    }
}

impl From<&Condition> for Cause {
    fn from(condition: &Condition) -> Self {
        Self::new(&condition.reason, &condition.message)
    }
}
