//! Brings the names in the status into line with what has happened to the clusters and their traffic.

use ray_api::service::ServingCluster;
use reconcile_kit::Event;

use super::draft::Draft;
use super::incremental;
use super::snapshot::Snapshot;

pub(super) fn update(snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) {
    if draft.is_rolling_back() {
        // Its edit is kept unobserved, so that it is applied after the rollback. KubeRay would have observed it.
        draft.status.observed_generation = draft.status.observed_generation.min(snapshot.meta.generation - 1);
    }
    forget_lost_active(snapshot, draft);
    if has_taken_over(snapshot, draft) {
        draft.status.active = draft.drop_pending();
    } else if draft.is_rolling_back() && incremental::is_rolled_back(snapshot, draft) {
        draft.drop_pending();
    }
}

fn forget_lost_active(snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) {
    let name = &snapshot.stored.active.name;
    if name.is_empty() || snapshot.cluster(name).is_some() {
        return;
    }
    draft.status.active = ServingCluster::default();
    if draft.is_rolling_back() {
        draft.plan.events.push(Event::warning("RollbackImpossible", format!("RayCluster {name} has been deleted")));
        draft.end_rollback();
    }
}

/// Whether the pending cluster has got the traffic, by an earlier reconcile or from another operator.
fn has_taken_over(snapshot: &Snapshot<'_>, draft: &Draft<'_>) -> bool {
    let (active, pending) = (&draft.status.active, &draft.status.pending.name);
    if snapshot.cluster(pending).is_none() {
        return false;
    }
    if snapshot.is_selected(pending) {
        return true;
    }
    if active.name.is_empty() {
        return snapshot.weight(pending) > 0;
    }
    // The last step of an incremental upgrade is to take the old cluster's capacity.
    let has_steps_left = snapshot.incremental_options().is_some() && active.target_capacity != Some(0);
    snapshot.weight(pending) == 100 && !has_steps_left && !draft.is_rolling_back()
}
