//! Deletes the clusters that the status no longer names.

use jiff::Timestamp;
use ray_api::service::{RETIRED_AT, RayServiceStatus};
use ray_kit::origin::{DELETE_CLUSTER, delete};
use reconcile_kit::conditions::after;
use reconcile_kit::{Action, Cached, Step};
use serde_json::json;

use super::draft::Draft;
use super::edits::ANNOTATE_CLUSTER;
use super::snapshot::Snapshot;
use crate::model::Cluster;

const DEFAULT_DELAY_SECONDS: i32 = 60;
/// Even with no delay, kube-proxy needs a moment to stop sending requests.
const MARGIN_SECONDS: i64 = 2;

pub(super) fn delete_when_due(snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) {
    let mut due = Vec::new();
    for cluster in snapshot.owned::<Cluster>() {
        let name = &*cluster.meta.name;
        let is_named = |status: &RayServiceStatus| status.active.name == name || status.pending.name == name;
        let is_in_use = snapshot.has_traffic(name) && !snapshot.has_timed_out();
        if is_named(snapshot.stored) || is_in_use || cluster.meta.is_terminating() {
            continue;
        }
        match cluster.retired_at {
            // One that has had no request may hold the GPUs that its successor needs.
            _ if cluster.has_never_served => due.push(cluster),
            None => mark_retired(&cluster, snapshot, draft),
            Some(retired_at) if draft.has_come(end_of_delay(retired_at, snapshot)) => due.push(cluster),
            Some(_) => {}
        }
    }
    draft.plan.push(Step::new(DELETE_CLUSTER, delete(&due)));
}

fn mark_retired(cluster: &Cached<Cluster>, snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) {
    let patch = Action::merge(cluster, json!({"metadata": {"annotations": {RETIRED_AT: snapshot.now}}}));
    draft.plan.push(Step::new(ANNOTATE_CLUSTER, [patch]).scoped(&*cluster.meta.name));
}

fn end_of_delay(retired_at: Timestamp, snapshot: &Snapshot<'_>) -> Timestamp {
    let given = snapshot.service.spec.as_ref().ok().and_then(|spec| spec.ray_cluster_deletion_delay_seconds);
    let delay = given.filter(|seconds| *seconds >= 0).unwrap_or(DEFAULT_DELAY_SECONDS);
    after(retired_at, i64::from(delay) + MARGIN_SECONDS)
}
