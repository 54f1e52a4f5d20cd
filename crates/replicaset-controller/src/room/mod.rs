//! Whether scaling another ReplicaSet down by one would make room for a cluster that has none.
//!
//! The fleet deletes a serving cluster on the strength of this, so the answer is yes only where it can be shown: each
//! pod without a node must fit on a node that the deleted cluster leaves, and each quota must admit the pods that it
//! has refused. So must Kueue. Every check here gives, as its error, why that cannot be shown.

mod autoscaler;
mod nodes;
mod packing;
mod queue;
mod quota;

use ray_api::footprint::Footprint;
use ray_api::rollout::Room;
use reconcile_kit::{Lookups, Object, length};

pub(crate) use self::autoscaler::{NodeOnItsWay, node_on_its_way};
use self::nodes::NodeCheck;
use self::packing::Demand;
use crate::model::{ClusterState, OwnedClusters, ReplicaSet, siblings};
use crate::scale;
use crate::snapshot::Snapshot;

/// The cluster that needs the room.
pub(crate) struct Need<'a> {
    /// None if a quota has refused the RayCluster itself.
    pub(crate) cluster: Option<&'a ClusterState>,
    /// Whether it waits for Kueue.
    pub(crate) is_queued: bool,
    /// The API server's message, if a quota refuses it or its pods.
    pub(crate) quota_refusal: Option<&'a str>,
}

/// How often a lookup is repeated, in seconds. The fleet acts after `giveWaySeconds`, on what was read by then.
pub(crate) fn lookup_seconds(snapshot: &Snapshot<'_>) -> i64 {
    let wait = snapshot.set.spec.as_ref().ok().and_then(|spec| spec.give_way_seconds).unwrap_or(i32::MAX);
    i64::from(wait / 4).clamp(2, 15)
}

pub(crate) fn judge(
    snapshot: &Snapshot<'_>,
    need: &Need<'_>,
    other: &Object<ReplicaSet>,
    lookups: &mut Lookups,
) -> Room {
    match check(snapshot, need, other, lookups) {
        Ok(()) => Room { is_enough: true, ..not_enough(other, "") },
        Err(why) => not_enough(other, &why),
    }
}

pub(crate) fn not_enough(other: &Object<ReplicaSet>, why: &str) -> Room {
    Room {
        replica_set: other.meta.name.to_string(),
        state: Room::state_of(other.meta.generation, &other.status),
        is_enough: false,
        message: why.into(),
    }
}

fn check(
    snapshot: &Snapshot<'_>,
    need: &Need<'_>,
    other: &Object<ReplicaSet>,
    lookups: &mut Lookups,
) -> Result<(), String> {
    let footprint = |set: &ReplicaSet| Footprint::of(&set.spec.as_ref().ok()?.template);
    let (Some(new), Some(old), Ok(spec)) = (footprint(snapshot.set), footprint(other), &other.spec) else {
        return Err("a template cannot be read".into());
    };
    if queues(snapshot.set) != queues(other) {
        return Err("the new cluster is in another queue".into());
    }
    let demands = Demand::of(&new, need.cluster)?;
    let mut nodes = NodeCheck::new(lookups, lookup_seconds(snapshot), need.cluster);

    let other = Snapshot::new(other, snapshot.cache, snapshot.scrapes, snapshot.now);
    let candidates = scale::next_to_go(&other, spec);
    if candidates.is_empty() || other.active.len() != length(spec.replicas()) {
        return Err("its clusters are still being created or deleted".into());
    }
    for candidate in candidates {
        let leaving = &candidate.cluster;
        if let Some(refusal) = need.quota_refusal {
            quota::admits(refusal, &new, need.cluster, &old, leaving)?;
        }
        if need.is_queued
            && let Some(waiting) = need.cluster
        {
            queue::admits(waiting, leaving, snapshot.cache)?;
        }
        let places = packing::places_left_by(leaving, &old);
        packing::fit(&demands, places.clone(), leaving.name())?;
        no_other_is_waiting(snapshot, leaving)?;

        // Nodes are read last, as that costs requests.
        let (mut open, mut why_closed) = (Vec::new(), None);
        for place in places {
            match nodes.check(&place) {
                Ok(()) => open.push(place),
                Err(why) => why_closed = Some(why),
            }
        }
        if let Some(why) = why_closed {
            packing::fit(&demands, open, leaving.name()).map_err(|_| why)?;
        }
    }
    Ok(())
}

/// Another old cluster that lacks a pod or a node could take the room first.
fn no_other_is_waiting(snapshot: &Snapshot<'_>, leaving: &ClusterState) -> Result<(), String> {
    for set in siblings(snapshot.set, snapshot.cache) {
        for cluster in OwnedClusters::of(&set, snapshot.cache, snapshot.now).active {
            if cluster.uid() != leaving.uid() && !cluster.object.suspended && !cluster.is_scheduled() {
                return Err(format!("cluster {} is waiting for room too, and may take it", cluster.name()));
            }
        }
    }
    Ok(())
}

/// The labels that put a cluster in a queue of Kueue, Volcano, KAI or YuniKorn, each of which has a quota of its own.
fn queues(set: &ReplicaSet) -> Vec<(&String, &String)> {
    let labels = set.spec.iter().flat_map(|spec| &spec.template.metadata.labels);
    labels.filter(|(key, _)| key.contains("queue")).collect()
}
