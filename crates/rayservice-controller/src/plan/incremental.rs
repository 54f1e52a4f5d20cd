//! The steps of an incremental upgrade. A rollback takes the same steps, with the two clusters' parts swapped.
//!
//! With a surge of 50 and a step of 25, the old and the new cluster go through these:
//!
//! ```text
//! capacity   100/0   100/50                   50/50   50/100                   0/100
//! traffic    100/0            75/25   50/50                    25/75   0/100
//! ```
//!
//! A capacity is stored in the status, and then sent to Ray. A weight is written to the HTTPRoute, and then copied to
//! the status.

use ray_api::service::{IncrementalOptions, ServingCluster};
use reconcile_kit::Event;
use reconcile_kit::conditions::{after, time};

use super::draft::Draft;
use super::gateway;
use super::health::{Clusters, ConfigState, Health, Serve, has_ready_head};
use super::snapshot::Snapshot;

/// How long a gateway gets to stop sending a cluster the traffic that it has lost, before its replicas go.
const GATEWAY_SECONDS: i64 = 5;

/// Gives each cluster a capacity if it needs one and has none, and copies the weights.
pub(super) fn update_status(clusters: &Clusters<'_>, snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) {
    if snapshot.incremental_options().is_none() && snapshot.checked.is_ok() {
        return clear_status(clusters, snapshot, draft);
    }
    let (active, pending) = (&mut draft.status.active, &mut draft.status.pending);
    if snapshot.checked.is_err() && active.target_capacity.is_none() {
        return;
    }
    let is_shared = clusters.active.is_some() && clusters.pending.is_some();
    let first_capacity = if active.name.is_empty() { 100 } else { 0 };
    for (cluster, capacity) in [(active, 100), (pending, first_capacity)] {
        if cluster.name.is_empty() {
            continue;
        }
        if !is_shared || cluster.target_capacity.is_none() {
            cluster.target_capacity = Some(capacity);
        }
        let weight = snapshot.route.map(|route| route.weight(&cluster.name));
        if let Some(weight) = weight.filter(|weight| *weight != cluster.traffic_routed_percent) {
            cluster.traffic_routed_percent = weight;
            cluster.last_traffic_migrated_time = Some(time(snapshot.now));
        }
    }
}

/// For any other strategy. It may have been chosen in mid-upgrade, so the active cluster first gets its capacity back.
fn clear_status(clusters: &Clusters<'_>, snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) {
    let has_full_capacity = draft.status.pending.name.is_empty()
        && !draft.has_new_edit()
        && snapshot.stored.active.target_capacity == Some(100)
        && clusters.active.as_ref().is_some_and(|active| active.config == ConfigState::Applied);
    let (active, pending) = (&mut draft.status.active, &mut draft.status.pending);
    if has_full_capacity {
        active.target_capacity = None;
    } else if active.target_capacity.is_some() {
        active.target_capacity = Some(100);
    }
    pending.target_capacity = None;
    for cluster in [active, pending] {
        (cluster.traffic_routed_percent, cluster.last_traffic_migrated_time) = (None, None);
    }
}

/// Whether the active cluster has everything back, and the pending one has nothing left to wind down.
pub(super) fn is_rolled_back(snapshot: &Snapshot<'_>, draft: &Draft<'_>) -> bool {
    let (active, pending) = (&draft.status.active, &draft.status.pending);
    let is_wound_down = capacity(pending) == 0
        || snapshot.cluster(&pending.name).is_none_or(|cluster| !has_ready_head(cluster, snapshot));
    active.target_capacity == Some(100) && snapshot.weight(&pending.name) == 0 && is_wound_down
}

/// One cluster's part in a step.
struct Side<'a> {
    health: &'a Health<'a>,
    status: ServingCluster,
    weight: i32,
}

/// Takes the next step that is due. Gives the weight for the pending cluster, or None if the two do not share the traffic.
pub(super) fn advance(
    active: &Health<'_>,
    pending: &Health<'_>,
    snapshot: &Snapshot<'_>,
    draft: &mut Draft<'_>,
) -> Option<i32> {
    // A route that has been deleted is made again as it was.
    let weight = draft.status.pending.traffic_routed_percent.unwrap_or(0).clamp(0, 100);
    let Some(options) = snapshot.incremental_options() else {
        // A refused spec leaves an upgrade where it is.
        return if snapshot.checked.is_err() && weight > 0 { Some(weight) } else { None };
    };
    let mut old = Side { health: active, status: draft.status.active.clone(), weight: 100 - weight };
    let mut new = Side { health: pending, status: draft.status.pending.clone(), weight };
    // What Ray and the timers say is about the stored values.
    let is_stored = |now: &ServingCluster, stored: &ServingCluster| {
        (now.target_capacity, now.traffic_routed_percent) == (stored.target_capacity, stored.traffic_routed_percent)
    };
    if is_stored(&old.status, &snapshot.stored.active) && is_stored(&new.status, &snapshot.stored.pending) {
        if draft.is_rolling_back() {
            step(&mut old, &mut new, options, snapshot, draft);
        } else if !draft.has_new_edit() {
            step(&mut new, &mut old, options, snapshot, draft);
        }
    }
    (draft.status.active, draft.status.pending) = (old.status, new.status);
    Some(new.weight)
}

fn step(
    growing: &mut Side<'_>,
    shrinking: &mut Side<'_>,
    options: &IncrementalOptions,
    snapshot: &Snapshot<'_>,
    draft: &mut Draft<'_>,
) {
    // A rollback does not wait for replicas, as the cluster that it leaves may be answering wrongly. It still sends
    // nothing to a cluster that has no pod to take it, or has yet to be given its capacity.
    let can_take_traffic = if draft.is_rolling_back() {
        let is_open = growing.health.endpoints > 0 && growing.health.config != ConfigState::Awaited;
        is_open || shrinking.health.endpoints == 0
    } else {
        growing.health.serve == Serve::Serving
    };
    let (growing_capacity, shrinking_capacity) = (capacity(&growing.status), capacity(&shrinking.status));
    if growing.weight < growing_capacity {
        if can_take_traffic && has_waited(options.interval_seconds.into(), growing, draft) {
            growing.weight = growing_capacity.min(growing.weight + options.step_size_percent);
            shrinking.weight = 100 - growing.weight;
        }
        return;
    }
    if !gateway::is_ready(snapshot) {
        return;
    }
    if growing_capacity + shrinking_capacity > 100 {
        if can_take_traffic && has_waited(GATEWAY_SECONDS, growing, draft) {
            set_capacity(
                shrinking,
                (shrinking_capacity - options.max_surge_percent).max(100 - growing_capacity),
                draft,
            );
        }
    } else if growing_capacity < 100 {
        // The surge holds only if Ray has both capacities. A cluster that cannot be asked is not waited for.
        let is_applied = draft.is_rolling_back() || growing.health.config == ConfigState::Applied;
        if is_applied && shrinking.health.config != ConfigState::Awaited {
            set_capacity(growing, (growing_capacity + options.max_surge_percent).min(100), draft);
        }
    }
}

/// Whether so many seconds have passed since the traffic last moved.
fn has_waited(seconds: i64, side: &Side<'_>, draft: &mut Draft<'_>) -> bool {
    side.status.last_traffic_migrated_time.as_ref().is_none_or(|moved_at| draft.has_come(after(moved_at.0, seconds)))
}

fn capacity(cluster: &ServingCluster) -> i32 {
    cluster.target_capacity.unwrap_or(0).clamp(0, 100)
}

fn set_capacity(side: &mut Side<'_>, capacity: i32, draft: &mut Draft<'_>) {
    side.status.target_capacity = Some(capacity);
    let note = format!("RayCluster {} is to run {capacity}% of its replicas", side.status.name);
    draft.plan.events.push(Event::normal("UpdatedServeTargetCapacity", note));
}
