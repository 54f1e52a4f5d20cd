//! What the cache keeps of a node: only the signs that its pods are to leave it.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{self as core, NodeSpec, Taint, Toleration};
use reconcile_kit::{Kind, Projection, RawObject, Source};

const UNSCHEDULABLE_TAINT: &str = "node.kubernetes.io/unschedulable";
/// What Karpenter, before and since its version 1, and the cluster autoscaler set in place of a cordon.
const REMOVAL_TAINTS: [&str; 3] =
    ["karpenter.sh/disruption", "karpenter.sh/disrupted", "ToBeDeletedByClusterAutoscaler"];
/// The notices of AWS's node termination handler and of GKE.
const TERMINATION_TAINTS: [&str; 2] =
    ["aws-node-termination-handler/spot-itn", "cloud.google.com/impending-node-termination"];
/// A fault of the control plane can put these on every node. They are left to repair, which is paced for that.
const HEALTH_TAINTS: [&str; 2] = ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"];
const NO_EXECUTE: &str = "NoExecute";

/// A Node.
#[derive(Debug)]
pub struct Node {
    /// Whether it is cordoned, or tainted for removal.
    pub(crate) is_cordoned: bool,
    /// When it was cordoned, if that is known. Kubernetes dates this one taint by itself.
    pub(crate) cordoned_at: Option<Timestamp>,
    /// Whether its cloud is about to stop it.
    pub(crate) has_termination_notice: bool,
    /// The taints that evict the pods that do not tolerate them.
    pub(crate) evicting_taints: Box<[Taint]>,
}

impl Projection for Node {
    const SOURCE: Source = Kind::of::<core::Node>().all();

    fn project(raw: RawObject) -> Self {
        let spec: NodeSpec = raw.spec().unwrap_or_default();
        let mut taints = spec.taints.unwrap_or_default();
        let has_any = |keys: &[&str]| taints.iter().any(|taint| keys.contains(&taint.key.as_str()));
        let is_cordoned = spec.unschedulable == Some(true) || has_any(&REMOVAL_TAINTS);
        let has_termination_notice = has_any(&TERMINATION_TAINTS);
        let cordon = taints.iter().find(|taint| taint.key == UNSCHEDULABLE_TAINT);
        let cordoned_at = cordon.and_then(|taint| Some(taint.time_added.as_ref()?.0));
        taints.retain(|taint| taint.effect == NO_EXECUTE && !HEALTH_TAINTS.contains(&taint.key.as_str()));
        Self { is_cordoned, cordoned_at, has_termination_notice, evicting_taints: taints.into() }
    }
}

impl Node {
    /// Whether any of its pods may have to leave it.
    pub(crate) fn may_lose_pods(&self) -> bool {
        self.is_cordoned || self.has_termination_notice || !self.evicting_taints.is_empty()
    }
}

/// Whether a toleration can match any of a node's `evicting_taints`. Most pods have none that can.
pub(super) fn concerns_eviction(toleration: &Toleration) -> bool {
    covers(&toleration.effect, NO_EXECUTE) && !HEALTH_TAINTS.contains(&toleration.key.as_deref().unwrap_or_default())
}

pub(crate) fn tolerates(toleration: &Toleration, taint: &Taint) -> bool {
    let takes_any_value = toleration.operator.as_deref().is_some_and(|operator| operator != "Equal");
    let has_same_value = toleration.value.as_deref().unwrap_or_default() == taint.value.as_deref().unwrap_or_default();
    covers(&toleration.key, &taint.key)
        && covers(&toleration.effect, &taint.effect)
        && (takes_any_value || has_same_value)
}

/// An empty field of a toleration matches anything.
fn covers(given: &Option<String>, actual: &str) -> bool {
    given.as_deref().is_none_or(|it| it.is_empty() || it == actual)
}
