//! Counting a cluster's restarts and failed pods, to tell whether it keeps crashing.

use ray_api::pod::Role;
use ray_api::repair::Health;
use reconcile_kit::{Cached, conditions};

use super::model_server::ModelServer;
use crate::model::{ClusterState, Pod, RESTART_LIMIT, crashes_since};

/// The highest restart counts of the head and of the workers.
fn present_crashes(cluster: &ClusterState) -> (i32, i32) {
    let most = |is_head: bool| {
        let pods = cluster.live_pods().filter(|pod| (pod.role == Role::Head) == is_head);
        pods.map(|pod| pod.state.crashes).max().unwrap_or(0)
    };
    (most(true), most(false))
}

/// From now on, only further restarts count.
pub(super) fn excuse_restarts(cluster: &ClusterState, record: &mut Health) {
    let (head, workers) = present_crashes(cluster);
    (record.head_restarts, record.restarts) = (Some(head), Some(workers));
}

/// A pod that has been replaced takes its excused restarts with it.
pub(super) fn forget_lost_restarts(cluster: &ClusterState, record: &mut Health) {
    let (head, workers) = present_crashes(cluster);
    record.head_restarts = record.head_restarts.or(record.restarts).map(|excused| excused.min(head));
    record.restarts = record.restarts.map(|excused| excused.min(workers));
}

/// A head may crash for want of its workers, which says nothing about its revision. So restarts count only since the
/// cluster last lacked a node, lost a pod or got a new one.
pub(super) fn count_first_start(cluster: &ClusterState, record: &mut Health, is_unscheduled: bool) {
    if is_unscheduled {
        record.endings = 0;
    }
    if present_crashes(cluster) == (0, 0) {
        // An ordinary start stores nothing.
        (record.head_restarts, record.restarts, record.newest_pod) = (None, None, None);
        return;
    }
    let newest_pod = cluster.live_pods().map(|pod| conditions::time(pod.meta.created)).max();
    let has_a_new_pod = record.newest_pod.is_some() && newest_pod > record.newest_pod;
    if is_unscheduled || has_a_new_pod || cluster.disrupted_pod().is_some() {
        excuse_restarts(cluster, record);
    }
    forget_lost_restarts(cluster, record);
    record.newest_pod = newest_pod;
}

/// Counts one failure whenever a pod has ended that is newer than the last one counted.
pub(super) fn count_failed_pods(cluster: &ClusterState, record: &mut Health) {
    // A cluster that has served needs a repair even if its pods end by eviction. Its revision is not blamed for that.
    let has_failed = |pod: &&Cached<Pod>| pod.state.ended && (record.ready.is_some() || !pod.state.disrupted);
    let newest = cluster.live_pods().filter(has_failed).map(|pod| conditions::time(pod.meta.created)).max();
    if newest > record.last_ended {
        record.last_ended = newest;
        record.endings = record.endings.saturating_add(1);
    }
}

/// Whether a pod is not yet up. A head with no probe of its own is ready while its model server loads.
pub(super) fn is_down(pod: &Pod, server: &ModelServer) -> bool {
    let is_loading = server.not_answering.is_some() && !server.is_check_rejected() && !server.is_untried;
    !pod.state.is_ready() || pod.role == Role::Head && is_loading
}

/// The pod of a starting cluster that has crashed most often, if that is too often. None while a pod is being evicted.
pub(crate) fn crashing_pod<'a>(
    cluster: &'a ClusterState,
    server: &ModelServer,
    record: &Health,
) -> Option<&'a Cached<Pod>> {
    if cluster.disrupted_pod().is_some() {
        return None;
    }
    let crashing =
        cluster.live_pods().filter(|pod| crashes_since(record, pod) >= RESTART_LIMIT && is_down(pod, server));
    crashing.max_by_key(|pod| (crashes_since(record, pod), pod.role == Role::Head))
}
