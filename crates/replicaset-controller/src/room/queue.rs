//! Whether Kueue would give the quota of a deleted cluster to the cluster that waits for it.

use reconcile_kit::{Cache, Cached};

use crate::assess::waits_for_quota_in_use;
use crate::model::{Admission, Cluster, ClusterState, LocalQueue, Workload};

/// That `waiting` asks for no more than `leaving` has is checked by `packing.rs`.
pub(super) fn admits(waiting: &ClusterState, leaving: &ClusterState, cache: &Cache) -> Result<(), String> {
    let Some(workload) = &waiting.workload else { return Err("the new cluster's Workload cannot be read".into()) };
    // Kueue tries an untried Workload again only once quota comes free, so waiting for its word would never end.
    let lacks_only_quota = matches!(&workload.admission, Admission::Pending(why) if waits_for_quota_in_use(why));
    if !lacks_only_quota && !workload.has_no_pending_reason() {
        return Err("Kueue does not say that quota in use is all that the new cluster waits for".into());
    }
    let Some(cluster_queue) = cluster_queue_of(workload, cache) else {
        return Err(format!("the LocalQueue {:?} cannot be read", workload.queue));
    };
    let admission = leaving.workload.as_ref().map(|workload| &workload.admission);
    if !matches!(admission, Some(Admission::Admitted { cluster_queue: theirs }) if **theirs == *cluster_queue) {
        return Err(format!("cluster {} holds no quota of the ClusterQueue {cluster_queue}", leaving.name()));
    }

    for other in cache.all::<Workload>() {
        if is_ahead(other, workload)
            && cluster_queue_of(other, cache) == Some(cluster_queue)
            && !is_of_same_replica_set(other, waiting, cache)
        {
            // The message names nothing from another tenant's namespace.
            let is_neighbour = other.meta.namespace == workload.meta.namespace;
            let name = if is_neighbour { &other.meta.name } else { "in another namespace" };
            return Err(format!(
                "a Workload ({name}) is ahead in the ClusterQueue {cluster_queue}, and may get the quota"
            ));
        }
    }
    Ok(())
}

fn cluster_queue_of<'a>(workload: &Cached<Workload>, cache: &'a Cache) -> Option<&'a str> {
    Some(&cache.named::<LocalQueue>(&workload.meta.namespace, &workload.queue)?.cluster_queue)
}

/// Kueue takes higher priorities first, and then the older. An eviction can send a Workload to the back.
fn is_ahead(other: &Cached<Workload>, own: &Cached<Workload>) -> bool {
    let queued_at = own.eviction.as_ref().map_or(own.meta.created, |eviction| eviction.time);
    let comes_first =
        other.priority > own.priority || other.priority == own.priority && other.meta.created <= queued_at;
    matches!(other.admission, Admission::Pending(_)) && comes_first
}

/// It does not matter which of the new clusters gets the quota.
fn is_of_same_replica_set(other: &Cached<Workload>, waiting: &ClusterState, cache: &Cache) -> bool {
    let cluster = other.meta.controller.as_ref().and_then(|owner| cache.get::<Cluster>(owner));
    cluster.is_some_and(|cluster| cluster.meta.controller == waiting.object.meta.controller)
}
