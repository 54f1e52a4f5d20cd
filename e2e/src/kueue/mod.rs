//! A queue of Kueue for one scenario: the real Kueue, or a stand-in that needs no other project's files.

mod real;
mod stand_in;

use serde_json::{Value, json};

use crate::{ControlPlane, Object, Scenario, manifest};

/// The label that puts a cluster in a queue.
pub const QUEUE_LABEL: &str = "kueue.x-k8s.io/queue-name";
/// The name of the scenario's LocalQueue.
pub const QUEUE: &str = "gpus";
/// The label that gives a cluster a priority.
pub const PRIORITY_LABEL: &str = "kueue.x-k8s.io/priority-class";
/// A priority that preempts clusters with none.
pub const URGENT: &str = "urgent";

/// Which Kueue a scenario runs against.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kueue {
    /// The one that `RAYFLEET_KUEUE` names.
    Real,
    /// It admits and preempts RayClusters, and words its Workloads' conditions as the real one does.
    StandIn,
}

/// The queue [`QUEUE`]. Its quota is counted in clusters of [`manifest::fleet`], which have two CPUs each.
pub struct Queue(Option<stand_in::StandIn>);

impl Kueue {
    /// A scenario with the three controllers, and a queue with quota for so many clusters.
    pub fn start(self, clusters: usize) -> (Scenario, Queue) {
        let mut s = Scenario::on(if self == Self::Real { real::plane() } else { ControlPlane::shared() });
        s.apply(&manifest::object(crate::kind::LOCAL_QUEUE, QUEUE, json!({"spec": {"clusterQueue": s.namespace()}})));
        let queue = Queue((self == Self::StandIn).then(|| stand_in::StandIn::start(&s)));
        queue.set_quota(&s, clusters);
        s.run_all(|launch| launch);
        (s, queue)
    }
}

impl Queue {
    /// Changes the quota.
    pub fn set_quota(&self, s: &Scenario, clusters: usize) {
        match &self.0 {
            Some(stand_in) => stand_in.set_quota(clusters),
            None => real::set_quota(s, clusters),
        }
    }
}

/// A copy of a manifest, with the queue's label on the object itself.
pub fn queued(object: &Value) -> Value {
    object.with("/metadata/labels", json!({QUEUE_LABEL: QUEUE}))
}
