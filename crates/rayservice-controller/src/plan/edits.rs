//! What an edit of `rayClusterConfig` does to the clusters.
//!
//! Only an edit changes a cluster, and `status.observedGeneration` says whether there is one. So a change of operator, or
//! of how configs are compared, changes nothing.

use ray_api::keys::OPERATOR_VERSION;
use ray_api::service::{KUBERAY_HASH_ANNOTATIONS, RECORDED_CLUSTER_CONFIG, Upgrade};
use ray_kit::origin::UPDATE_CLUSTER;
use reconcile_kit::{Action, Cached, Reasons, Step};
use serde_json::{Map, Value, json};

use super::draft::{Draft, newest};
use super::new_cluster;
use super::snapshot::Snapshot;
use crate::cluster_config;
use crate::model::Cluster;

/// A patch of our annotations gets no event.
pub(super) const ANNOTATE_CLUSTER: Reasons = Reasons { done: "", ..UPDATE_CLUSTER };

/// How an edit is carried out.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Response {
    /// The pending cluster can take it.
    KeepPending,
    /// The active one can, so any upgrade is off.
    KeepActive,
    /// An incremental upgrade has to be undone first.
    RollBack,
    NewCluster,
    /// The strategy allows no new cluster, or the spec is refused.
    Leave,
}

pub(super) fn apply(snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) {
    if draft.has_new_edit() {
        return respond(snapshot, draft);
    }
    if snapshot.checked.is_err() {
        return;
    }
    let name = newest(&draft.status);
    match snapshot.cluster(name) {
        Some(cluster) => record(cluster, snapshot, draft),
        None if name.is_empty() => new_cluster::choose_name(snapshot, draft),
        None => {}
    }
}

/// The newest cluster, if it lacks an edit because the strategy allows no new one.
pub(super) fn left_behind<'a>(snapshot: &Snapshot<'a>, draft: &Draft<'_>) -> Option<&'a Cached<Cluster>> {
    let cluster = snapshot.cluster(newest(&draft.status))?;
    let is_left =
        snapshot.checked.is_ok() && snapshot.upgrade == Upgrade::None && !snapshot.can_update_in_place(cluster);
    if is_left { Some(cluster) } else { None }
}

/// With no edit, the newest cluster stands for the config, whatever its own spec and its record say.
fn record(cluster: &Cached<Cluster>, snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) {
    if snapshot.is_recorded_on(cluster) || left_behind(snapshot, draft).is_some() {
        return;
    }
    let Ok(checked) = &snapshot.checked else { return };
    let annotations = json!({RECORDED_CLUSTER_CONFIG: checked.spec.ray_cluster_config.text()});
    let patch = Action::merge(cluster, json!({"metadata": {"annotations": annotations}}));
    draft.plan.push(Step::new(ANNOTATE_CLUSTER, [patch]));
}

fn respond(snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) {
    let (active, pending) = (snapshot.cluster(&draft.status.active.name), snapshot.cluster(&draft.status.pending.name));
    let response = choose(active, pending, snapshot, draft);
    match response {
        Response::KeepPending => draft.end_rollback(),
        Response::KeepActive | Response::NewCluster => _ = draft.drop_pending(),
        Response::RollBack => draft.roll_back("the config no longer matches the pending cluster"),
        Response::Leave => {}
    }

    let config = snapshot.config();
    let steps_before = draft.plan.steps.len();
    if let Some(active) = active {
        let takes_edit =
            matches!(response, Response::KeepActive | Response::RollBack) && snapshot.can_update_in_place(active);
        update(active, &config, takes_edit, draft);
    }
    if let Some(pending) = snapshot.cluster(&draft.status.pending.name) {
        update(pending, &config, response == Response::KeepPending, draft);
    }
    let are_clusters_up_to_date = draft.plan.steps.len() == steps_before;
    if !are_clusters_up_to_date || response == Response::RollBack || snapshot.checked.is_err() {
        return;
    }
    if response == Response::NewCluster {
        new_cluster::choose_name(snapshot, draft);
    }
    draft.observe_generation();
}

fn choose(
    active: Option<&Cached<Cluster>>,
    pending: Option<&Cached<Cluster>>,
    snapshot: &Snapshot<'_>,
    draft: &Draft<'_>,
) -> Response {
    if snapshot.checked.is_err() {
        return Response::Leave;
    }
    // Both can be updated when the removal of a group is reverted. The active one is then the closer, as it has that group.
    let groups_if_updatable = |cluster: Option<&Cached<Cluster>>| {
        let cluster = cluster.filter(|cluster| snapshot.can_update_in_place(cluster))?;
        Some(cluster_config::groups(&cluster.config()).len())
    };
    let (of_active, of_pending) = (groups_if_updatable(active), groups_if_updatable(pending));
    if of_pending.is_some() && of_pending >= of_active {
        return Response::KeepPending;
    }
    if snapshot.incremental_options().is_some() && active.is_some() && pending.is_some() {
        return Response::RollBack;
    }
    if of_active.is_some() {
        return Response::KeepActive;
    }
    // A first cluster that is still in its queue has nothing to lose, and Kueue edits the config as it admits it.
    let is_queued = |cluster: &Cached<Cluster>| cluster.has_never_served && cluster.live_spec()["suspend"] == true;
    if snapshot.upgrade == Upgrade::None && snapshot.cluster(newest(&draft.status)).is_some_and(|it| !is_queued(it)) {
        return Response::Leave;
    }
    // A pending cluster that does not exist gets another name too, as a create with the former config may yet arrive.
    Response::NewCluster
}

/// Patches a cluster and its record together. One that does not take the whole edit still takes a change of `suspend`,
/// by which Kueue gives and takes its quota.
fn update(cluster: &Cached<Cluster>, config: &Value, takes_edit: bool, draft: &mut Draft<'_>) {
    let before = cluster.config();
    if !before.is_object() || !config.is_object() {
        return;
    }
    let after = if takes_edit { config.clone() } else { cluster_config::with_suspension_of(&before, config) };
    if before == after {
        return;
    }
    let mut annotations = Map::from_iter([(RECORDED_CLUSTER_CONFIG.into(), after.to_string().into())]);
    if cluster_config::changes_kuberays_hash(&before, &after) {
        // With a stale hash KubeRay would replace the cluster. With none, it adopts it.
        annotations.extend(KUBERAY_HASH_ANNOTATIONS.map(|key| (key.into(), Value::Null)));
        annotations.insert(OPERATOR_VERSION.into(), ray_kit::OPERATOR.into());
    }
    let spec = cluster_config::patch(&before, &after, &cluster.live_spec(), config);
    let reasons = if spec.is_empty() { ANNOTATE_CLUSTER } else { UPDATE_CLUSTER };
    let patch = Action::merge(cluster, json!({"metadata": {"annotations": annotations}, "spec": spec}));
    draft.plan.push(Step::new(reasons, [patch]).scoped(&*cluster.meta.name));
}
