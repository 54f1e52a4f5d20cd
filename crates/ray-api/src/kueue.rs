//! What fleets share with Kueue, the job queue that suspends and resumes RayClusters to keep them within a quota.

use crate::StringMap;

/// Label on a cluster: the LocalQueue in which it waits.
pub const QUEUE_NAME: &str = "kueue.x-k8s.io/queue-name";
/// The labels that go from a fleet to its ReplicaSets, and from those to new clusters. Kueue's other labels name one
/// Workload, and would be wrong on a second cluster.
pub const LABELS: [&str; 3] = [QUEUE_NAME, "kueue.x-k8s.io/priority-class", "kueue.x-k8s.io/max-exec-time-seconds"];
/// The `spec.managedBy` of a cluster that runs on another Kubernetes cluster.
pub const MULTIKUEUE: &str = "kueue.x-k8s.io/multikueue";

/// The reason for a cluster that Kueue has yet to admit.
pub const QUEUED: &str = "Queued";
/// The reason for a cluster that Kueue has suspended, to give its quota to another workload.
pub const PREEMPTED: &str = "Preempted";
/// The reason for a cluster that Kueue has suspended for any other cause, such as a start that took too long.
pub const EVICTED: &str = "EvictedByKueue";
/// The reason for a cluster under MultiKueue.
pub const MULTIKUEUE_UNSUPPORTED: &str = "MultiKueueUnsupported";
/// Condition on ReplicaSets and fleets: running clusters are not counted by the queue that the label names.
pub const CLUSTERS_OUTSIDE_QUEUE: &str = "ClustersOutsideQueue";

/// Those of these labels that are among [`LABELS`].
pub fn labels_in(labels: &StringMap) -> StringMap {
    let kueues = labels.iter().filter(|(key, _)| LABELS.contains(&key.as_str()));
    kueues.map(|(key, value)| (key.clone(), value.clone())).collect()
}
