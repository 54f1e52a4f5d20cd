//! Adopting the clusters that a ReplicaSet's selector matches, and releasing those that it no longer does.

use ray_api::replica_set::{FullStatus, ReplicaSetSpec};
use ray_api::selector;
use reconcile_kit::{Cache, Context, NewObject, Object, Plan, Target};

use crate::model::{Cluster, ReplicaSet};
use crate::scale;
use crate::snapshot::Snapshot;

/// The clusters that have no owner, and that the ReplicaSet selects.
pub(crate) fn orphans(set: &Object<ReplicaSet>, cache: &Cache) -> Vec<Target> {
    let mut orphans = cache.orphans::<Cluster>(&set.meta.namespace);
    orphans.retain(|orphan| set.selects(orphan) && !orphan.meta.is_terminating());
    orphans.iter().map(|orphan| Target::from(&**orphan)).collect()
}

pub(crate) fn release_unselected(
    snapshot: &Snapshot<'_>,
    spec: &ReplicaSetSpec,
    context: &mut Context,
    plan: &mut Plan<FullStatus>,
) {
    let clusters = snapshot.owned.active.iter().map(|cluster| &cluster.object);
    // Our finalizer is removed first, as nobody would remove it afterwards.
    let is_due = |cluster: &Cluster| !snapshot.set.selects(cluster) && !cluster.finalizers.has_ours();
    let unselected: Vec<_> = clusters.filter(|cluster| is_due(cluster)).cloned().collect();
    if unselected.is_empty() {
        return;
    }
    // The replacement is created as a dry run first, to see whether a webhook would change its labels too.
    let replacement =
        NewObject { name: scale::unused_name(snapshot, context), ..scale::unnamed_cluster(snapshot.set, spec, &[]) };
    plan.release(&unselected, replacement, selector::keys(&spec.selector));
}
