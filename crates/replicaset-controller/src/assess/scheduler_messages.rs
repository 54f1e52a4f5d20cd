//! Reading the messages of Kubernetes' scheduler and of its quotas, which say these things in no other way.

/// Whether the API server refused a write because of a ResourceQuota.
pub(crate) fn is_quota_refusal(message: &str) -> bool {
    message.contains("exceeded quota")
}

/// Whether an unschedulable pod would fit if a node had more room.
///
/// The scheduler tests a node's resources only once its labels and taints fit. It calls preemption "not helpful" on a
/// node that would be too small even if it were empty.
pub(super) fn is_lack_of_room(message: &str) -> bool {
    let (fit, preemption) = message.split_once("preemption:").unwrap_or((message, ""));
    let is_full = |text: &str| text.contains("Insufficient") || text.contains("Too many pods");
    is_full(fit) && (!preemption.contains("not helpful") || preemption.contains("victims") || is_full(preemption))
}
