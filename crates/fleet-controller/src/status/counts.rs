//! The counts in a fleet's status.

use ray_api::fleet::FleetStatus;
use ray_api::{keys, names};
use reconcile_kit::{Cached, Object};

use crate::compat;
use crate::model::{Fleet, ReplicaSet};

/// The stored status with the sums of the ReplicaSets' counts, and with no conditions.
pub(super) fn sum(fleet: &Object<Fleet>, replica_sets: &[Cached<ReplicaSet>]) -> FleetStatus {
    let sum = |count: fn(&Cached<ReplicaSet>) -> i32| replica_sets.iter().map(count).fold(0, i32::saturating_add);
    let available_replicas = sum(|set| set.status.available_replicas);
    let label = names::fleet_label(&fleet.meta.name);
    let heads = format!("{}={label},{}={}", keys::FLEET_NAME, keys::NODE_TYPE, keys::HEAD);
    let stored = &fleet.status;
    FleetStatus {
        observed_generation: fleet.meta.generation,
        replicas: sum(|set| set.status.replicas),
        ready_replicas: sum(|set| set.status.ready_replicas),
        available_replicas,
        unavailable_replicas: sum(|set| set.desired).saturating_sub(available_replicas).max(0),
        terminating_replicas: sum(|set| set.terminating),
        selector: if compat::may_drop_selector(fleet) { stored.selector.clone() } else { heads.clone() },
        scaling_target_selector: heads,
        updated_replicas: stored.updated_replicas,
        collision_count: stored.collision_count,
        rollout: stored.rollout.clone(),
        progressing_replica_set: stored.progressing_replica_set.clone(),
        restored: stored.restored.clone(),
        conditions: Vec::new(),
    }
}
