//! Reading the messages of Kubernetes' scheduler, quotas and admission, and of Kueue, which say these things in no other way.
//!
//! Other schedulers word theirs differently, so "not understood" is always a possible answer.

use std::collections::BTreeSet;

use ray_api::conditions::Cause;
use ray_api::footprint::{Amounts, PODS};
use ray_api::quantity::Amount;

const CORDONED: &str = "were unschedulable";
const NOT_SELECTED: &str = "node affinity/selector";
/// Reasons for rejecting a node that do not depend on the pods that it runs.
const UNSUITABLE: [&str; 4] = [CORDONED, NOT_SELECTED, "untolerated taint", "had taint"];
/// Reasons that are about no node: a volume or a device claim is missing.
const MISSING_CLAIM: [&str; 3] =
    ["unbound immediate PersistentVolumeClaims", "persistentvolumeclaim \"", "not created yet"];
/// Reasons that depend on the pods that a node runs, apart from resources.
const OCCUPIED: [&str; 2] = ["free ports", "cannot allocate all claims"];

/// What a scheduler's message says about room.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Diagnosis {
    /// No node would take the pod even if it were empty.
    NoNodeSuits,
    NotUnderstood,
    /// Some node lacks room. It may still be too small.
    NodesAreFull,
}

pub(crate) fn diagnose(message: &str) -> Diagnosis {
    let (fit, preemption) = message.split_once("preemption:").unwrap_or((message, ""));
    if mentions(fit, &MISSING_CLAIM) {
        return Diagnosis::NoNodeSuits;
    }
    let lacks_resources = |text: &str| text.contains("Insufficient") || text.contains("Too many pods");
    // From Kubernetes 1.34, preemption is "not helpful" on a node that is too small.
    let are_too_small =
        preemption.contains("not helpful") && !preemption.contains("victims") && !lacks_resources(preemption);
    if mentions(fit, &OCCUPIED) || lacks_resources(fit) && !are_too_small {
        return Diagnosis::NodesAreFull;
    }
    let is_final = |reason: &&str| mentions(reason, &UNSUITABLE) || lacks_resources(reason);
    match reasons(message) {
        Some(reasons) if reasons.iter().all(is_final) => Diagnosis::NoNodeSuits,
        _ => Diagnosis::NotUnderstood,
    }
}

/// All that keeps a pod off the nodes that would otherwise suit it.
pub(crate) struct Shortage {
    /// The resources of which some node has too little. Each of these nodes has enough of every other.
    pub(crate) scarce: BTreeSet<String>,
    /// Whether its node selector and node affinity have ruled out no node.
    pub(crate) selects_every_node: bool,
}

/// None unless every reason in the message is understood, and none of them hides a node's resources.
pub(crate) fn shortage(message: &str) -> Option<Shortage> {
    let mut scarce = BTreeSet::new();
    for reason in reasons(message)? {
        if let Some((_, resource)) = reason.split_once("Insufficient ") {
            scarce.insert(resource.to_owned());
        } else if reason.contains("Too many pods") {
            scarce.insert(PODS.to_owned());
        } else if !mentions(reason, &UNSUITABLE) {
            return None;
        }
    }
    Some(Shortage { scarce, selects_every_node: !message.contains(NOT_SELECTED) })
}

pub(crate) fn mentions_cordoned_nodes(message: &str) -> bool {
    message.contains(CORDONED)
}

/// The list in "0/3 nodes are available: 1 Insufficient cpu, 2 node(s) were unschedulable. preemption: …".
fn reasons(message: &str) -> Option<Vec<&str>> {
    let (_, rest) = message.split_once(" nodes are available: ")?;
    let list = rest.split_once(". ").map_or(rest, |(list, _)| list);
    Some(list.trim_end_matches('.').split(", ").collect())
}

fn mentions(text: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| text.contains(phrase))
}

/// Whether the API server refused a write because of a ResourceQuota.
pub(crate) fn is_quota_refusal(message: &str) -> bool {
    message.contains("exceeded quota")
}

/// Whether Kueue says that a Workload would fit if others used less, and it is not about to preempt them.
pub(crate) fn waits_for_quota_in_use(message: &str) -> bool {
    message.contains("insufficient unused quota") && !message.contains("Pending the preemption")
}

/// Whether a create has failed for no fault of the object, as when etcd or a webhook is down.
pub(crate) fn is_server_error(failure: &Cause) -> bool {
    let refusals = ["forbidden", "is invalid", "denied", "cannot be handled", "too large"];
    let is_refusal = mentions(&failure.message, &refusals) || is_quota_refusal(&failure.message);
    failure.reason.starts_with("FailedCreate") && !is_refusal
}

/// The numbers of a quota's refusal, for each resource that would have been exceeded.
pub(crate) struct QuotaRefusal {
    pub(crate) requested: Amounts,
    pub(crate) used: Amounts,
    pub(crate) limited: Amounts,
}

/// Reads "exceeded quota: gpus, requested: pods=1, used: pods=2, limited: pods=2".
pub(crate) fn quota_refusal(message: &str) -> Option<QuotaRefusal> {
    let (_, numbers) = message.split_once("exceeded quota")?;
    let list = |label: &str| -> Option<Amounts> {
        let list = numbers.split_once(label)?.1.split([' ', ';']).next()?;
        let entry = |entry: &str| {
            let (name, amount) = entry.split_once('=')?;
            Some((name.to_owned(), Amount::parse(amount)?))
        };
        list.trim_end_matches(',').split(',').map(entry).collect()
    };
    Some(QuotaRefusal { requested: list(" requested: ")?, used: list(" used: ")?, limited: list(" limited: ")? })
}
