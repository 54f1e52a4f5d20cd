//! Whether a node autoscaler is bringing up a node for a cluster. It says so only in an event on the pod.

use k8s_openapi::api::core::v1::Event;
use reconcile_kit::conditions::after;
use reconcile_kit::{Kind, Lookup, Lookups, Query};

use super::lookup_seconds;
use crate::model::ClusterState;
use crate::snapshot::Snapshot;

/// The reasons of the cluster autoscaler's event, and of Karpenter's.
const REASONS: [&str; 2] = ["TriggeredScaleUp", "Nominated"];
/// The cluster autoscaler gives up on a node after this long, by default.
const PROVISIONING_SECONDS: i64 = 900;

pub(crate) enum NodeOnItsWay {
    /// With the pod's name and the autoscaler's message.
    Yes(String),
    No,
    Unknown,
}

pub(crate) fn node_on_its_way(snapshot: &Snapshot<'_>, cluster: &ClusterState, lookups: &mut Lookups) -> NodeOnItsWay {
    let waiting: Vec<_> = cluster.live_pods().filter(|pod| pod.state.node.is_empty()).collect();
    if waiting.is_empty() {
        return NodeOnItsWay::No;
    }
    let (mut events, mut is_known) = (Vec::new(), true);
    for reason in REASONS {
        let fields = format!("involvedObject.kind=Pod,reason={reason}");
        let query = Query { kind: Kind::of::<Event>(), is_namespaced: true, fields, only_metadata: false };
        match lookups.list::<Event>(query, lookup_seconds(snapshot)) {
            Lookup::Found(found) => events.extend(found),
            Lookup::Forbidden => {}
            Lookup::Unknown => is_known = false,
        }
    }
    events.retain(|event| waiting.iter().any(|pod| event.involved_object.name.as_deref() == Some(&pod.meta.name)));

    // An autoscaler that cannot get a node tries again and again, so the time runs from its first attempt.
    let first = events.iter().filter_map(|event| Some((event.metadata.creation_timestamp.as_ref()?.0, event)));
    match first.min_by_key(|(created, _)| *created) {
        Some((created, event)) if snapshot.now < after(created, PROVISIONING_SECONDS) => {
            let pod = event.involved_object.name.as_deref().unwrap_or_default();
            NodeOnItsWay::Yes(format!("pod {pod}: {}", event.message.as_deref().unwrap_or_default()))
        }
        _ if is_known => NodeOnItsWay::No,
        _ => NodeOnItsWay::Unknown,
    }
}
