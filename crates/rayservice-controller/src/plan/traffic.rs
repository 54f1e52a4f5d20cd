//! Decides which cluster the traffic goes to.

use reconcile_kit::{Cached, Step};

use super::draft::Draft;
use super::gateway::{self, Backend};
use super::health::{Clusters, Health, Serve};
use super::snapshot::Snapshot;
use super::{incremental, services};
use crate::model::{Cluster, Service};

pub(super) fn converge(clusters: &Clusters<'_>, snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) {
    gateway::converge_gateway(snapshot, draft);
    incremental::update_status(clusters, snapshot, draft);
    if let (Some(active), Some(pending)) = (&clusters.active, &clusters.pending)
        && let Some(pending_weight) = incremental::advance(active, pending, snapshot, draft)
    {
        services::point_at(active.cluster, snapshot, draft);
        let backends = [
            Backend { cluster: active.cluster, weight: 100 - pending_weight },
            Backend { cluster: pending.cluster, weight: pending_weight },
        ];
        return gateway::converge_route(&backends, snapshot, draft);
    }

    if clusters.pending.as_ref().is_some_and(|pending| may_be_in_mid_switch(pending, snapshot)) {
        return;
    }
    let successor = clusters.pending.as_ref().filter(|pending| may_take_over(pending, snapshot, draft));
    if successor.is_some() {
        // An edit that the cache does not show yet may have made it the wrong cluster.
        draft.plan.push(Step::confirm_owner());
    }
    if let Some(target) = successor.or(clusters.active.as_ref()) {
        give_all_to(target.cluster, snapshot, draft);
    }
}

/// After a restart, the head Service may show a switch that has begun. Ray's answer decides which way it ends.
fn may_be_in_mid_switch(pending: &Health<'_>, snapshot: &Snapshot<'_>) -> bool {
    let services = snapshot.owned::<Service>();
    pending.serve == Serve::Unknown && services.iter().any(|service| service.selects(&pending.cluster.meta.name))
}

fn may_take_over(pending: &Health<'_>, snapshot: &Snapshot<'_>, draft: &Draft<'_>) -> bool {
    // After an incremental upgrade has been cut short, what Ray has shown running may be a part of its replicas, or none.
    let is_large_enough = match snapshot.stored.pending.target_capacity {
        None | Some(100) => true,
        Some(0) => false,
        Some(_) => draft.status.active.name.is_empty(),
    };
    if !is_large_enough {
        return false;
    }
    // With a refused spec, no cluster is known to serve what the user wants.
    snapshot.checked.is_ok() && !draft.has_new_edit() && pending.serve == Serve::Serving
}

fn give_all_to(cluster: &Cached<Cluster>, snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) {
    services::point_at(cluster, snapshot, draft);
    gateway::converge_route(&[Backend { cluster, weight: 100 }], snapshot, draft);
}
