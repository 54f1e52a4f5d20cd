//! What stands in for a field that a status lacks. That is so under AIBrix's CRDs, which drop our fields, and in a
//! status that an earlier release wrote.

use ray_api::conditions::Cause;
use ray_api::fleet::{FleetStatus, PROGRESSING};
use ray_api::footprint::Footprint;
use ray_api::replica_set::{CLUSTERS_LOADING, CLUSTERS_TERMINATING, ReplicaSetStatus, terminating_in};
use ray_api::rollout::Wait;
use ray_api::serving::CLUSTERS_DRAINING;
use reconcile_kit::conditions::holding;

use crate::model::{Fleet, ReplicaSet};

/// A ReplicaSet's `status.terminatingReplicas`, also if it was dropped. It may have been just before our CRD was
/// applied.
pub(crate) fn terminating_clusters(status: &ReplicaSetStatus) -> i32 {
    let condition = holding(&status.conditions, CLUSTERS_TERMINATING);
    condition.map_or(0, |condition| terminating_in(&condition.message)).max(status.terminating_replicas)
}

/// In place of a fleet's `status.progressingReplicaSet`. The message has the ReplicaSet's name in quotes.
pub(crate) fn progressing_message_names(status: &FleetStatus, replica_set: &str) -> bool {
    let quoted = format!("{replica_set:?}");
    status.conditions.iter().any(|condition| condition.kind == PROGRESSING && condition.message.contains(&quoted))
}

/// Whether the API server might drop a fleet's `status.selector`, so that every reconcile would write it again. A spec
/// that cannot be read does not show whose CRD is installed.
pub(crate) fn may_drop_selector(fleet: &Fleet) -> bool {
    fleet.has_foreign_crd() || fleet.spec.is_err()
}

/// Whether a ReplicaSet that lacks available clusters has nothing in `status.rollout`.
pub(crate) fn lacks_report(set: &ReplicaSet) -> bool {
    set.status.rollout.last_progress_time.is_none()
}

/// In place of a ReplicaSet's `DeadlinePaused`.
pub(crate) fn loading(set: &ReplicaSet) -> Option<Cause> {
    let loading = holding(&set.status.conditions, CLUSTERS_LOADING)?;
    if lacks_report(set) { Some(Wait::Loading.because(&loading.message)) } else { None }
}

/// In place of a fleet's own `DeadlinePaused`, in a status from before `progressingReplicaSet`.
pub(crate) fn deadline_was_paused(fleet: &Fleet) -> bool {
    let has = |kind| fleet.stored_condition(kind).is_some();
    let is_from_earlier_release = fleet.status.progressing_replica_set.is_empty() && !fleet.has_foreign_crd();
    is_from_earlier_release && (has(CLUSTERS_LOADING) || has(CLUSTERS_DRAINING))
}

/// In place of `status.rollout.lastProgressTime`.
pub(crate) fn counts_show_progress(before: &FleetStatus, now: &FleetStatus) -> bool {
    let old = |status: &FleetStatus| status.replicas.saturating_sub(status.updated_replicas);
    now.updated_replicas > before.updated_replicas
        || now.ready_replicas > before.ready_replicas
        || now.available_replicas > before.available_replicas
        || old(now) < old(before)
}

/// In place of `status.rollout.room`.
pub(crate) fn fits_in_place_of(incoming: &ReplicaSet, victim: &ReplicaSet) -> bool {
    let footprints = Footprint::of(&incoming.spec.template).zip(Footprint::of(&victim.spec.template));
    victim.status.unplaced_replicas == 0 && footprints.is_some_and(|(incoming, victim)| incoming.is_within(&victim))
}
