//! Whether a cluster is to be replaced, and why.

use std::collections::BTreeSet;

use jiff::Timestamp;
use ray_api::disruption::OutgoingReason;
use reconcile_kit::Cache;
use reconcile_kit::conditions::after;

use crate::model::{ClusterState, Node, OwnedClusters, Pod, siblings, tolerates};
use crate::snapshot::Snapshot;

/// A sign that a cluster must go.
pub(super) struct Notice {
    pub(super) reason: OutgoingReason,
    /// Empty if no node waits for it.
    pub(super) node: String,
    pub(super) stops: Stop,
}

/// When a pod will be stopped, whatever we do.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Stop {
    Now,
    At(Timestamp),
    Never,
}

/// The most urgent notice. `since` stands in for the time of a taint that has none, and is when one was first seen.
pub(super) fn of(snapshot: &Snapshot<'_>, cluster: &ClusterState, since: Timestamp) -> Option<Notice> {
    let object = &cluster.object;
    if object.meta.is_terminating() {
        return Some(Notice { reason: OutgoingReason::Deleted, node: String::new(), stops: Stop::Now });
    }
    if object.on_hold || !snapshot.set.keeps(object) {
        return None;
    }
    let mut from_node = None;
    if snapshot.set.replaces_first() {
        let notices = cluster.live_pods().filter_map(|pod| from_node_of(pod, snapshot.cache, since));
        from_node = notices.min_by_key(|notice| (notice.reason, notice.stops));
    }
    match from_node {
        Some(notice) if notice.reason < OutgoingReason::Requested || !object.replace_requested => Some(notice),
        Some(notice) => Some(Notice { reason: OutgoingReason::Requested, ..notice }),
        None if object.replace_requested => {
            Some(Notice { reason: OutgoingReason::Requested, node: String::new(), stops: Stop::Never })
        }
        None => None,
    }
}

fn from_node_of(pod: &Pod, cache: &Cache, since: Timestamp) -> Option<Notice> {
    let node = node_of(pod, cache)?;
    let (reason, stops) = if node.has_termination_notice {
        (OutgoingReason::NodeTerminating, Stop::Now)
    } else if let Some(time) = eviction_by_taint(pod, node, since) {
        (OutgoingReason::NodeTainted, Stop::At(time))
    } else if node.is_cordoned && !ignores_cordon(pod, cache) {
        (OutgoingReason::NodeCordoned, Stop::Never)
    } else {
        return None;
    };
    Some(Notice { reason, node: pod.state.node.to_string(), stops })
}

/// When Kubernetes will delete the pod for a taint. It goes by the first toleration that matches.
fn eviction_by_taint(pod: &Pod, node: &Node, since: Timestamp) -> Option<Timestamp> {
    let times = node.evicting_taints.iter().filter_map(|taint| {
        let seconds = match pod.tolerations.iter().find(|toleration| tolerates(toleration, taint)) {
            Some(toleration) => toleration.toleration_seconds?,
            None => 0,
        };
        let added = taint.time_added.as_ref().map_or(since, |added| added.0);
        Some(after(added.max(pod.state.scheduled.unwrap_or(added)), seconds))
    });
    times.min()
}

/// Whether the pod was put on a node that was cordoned already, as when it tolerates every taint. Its replacement
/// could be put there too, and replacing would never end.
pub(super) fn ignores_cordon(pod: &Pod, cache: &Cache) -> bool {
    let cordoned_at = node_of(pod, cache).and_then(|node| node.cordoned_at);
    cordoned_at.is_some() && pod.state.scheduled > cordoned_at
}

/// Whether several of the fleet's nodes are cordoned, and more than half of them.
pub(super) fn most_nodes_are_cordoned(snapshot: &Snapshot<'_>) -> bool {
    let (cache, now) = (snapshot.cache, snapshot.now);
    let others: Vec<_> = siblings(snapshot.set, cache).iter().map(|set| OwnedClusters::of(set, cache, now)).collect();
    let (mut all, mut cordoned) = (BTreeSet::new(), BTreeSet::new());
    for owned in others.iter().chain([&snapshot.owned]) {
        for pod in owned.active.iter().chain(&owned.draining).flat_map(ClusterState::live_pods) {
            let Some(node) = node_of(pod, cache) else { continue };
            all.insert(&pod.state.node);
            if node.is_cordoned {
                cordoned.insert(&pod.state.node);
            }
        }
    }
    cordoned.len() > 1 && 2 * cordoned.len() > all.len()
}

fn node_of<'a>(pod: &Pod, cache: &'a Cache) -> Option<&'a Node> {
    cache.named::<Node>("", &pod.state.node).map(|node| &node.body)
}
