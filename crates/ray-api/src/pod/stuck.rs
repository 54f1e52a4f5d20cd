//! Pods that have been deleted and never go, as on a dead node.

use jiff::{SignedDuration, Timestamp};

/// A pod this far past its deletion deadline is on a dead node, and may never go.
pub const STUCK_SECONDS: i64 = 60;

/// When a deleted pod with this deadline counts as stuck, if it is still there.
pub fn stuck_at(deadline: Timestamp) -> Timestamp {
    deadline.checked_add(SignedDuration::from_secs(STUCK_SECONDS)).unwrap_or(Timestamp::MAX)
}

/// Which node keeps such a pod, and what its user can do about it.
pub fn describe_stuck(pod: &str, node: &str) -> String {
    format!(
        "pod {pod} is long past its deletion deadline on node {node}. It goes when that node is back, is deleted or \
         gets the taint node.kubernetes.io/out-of-service. If the node is down for certain, you can also run \
         `kubectl delete pod {pod} --force`"
    )
}
