//! Looks after Serve on the active and the pending cluster, and says whether each serves.

use jiff::Timestamp;
use ray_api::service::ServingCluster;
use ray_kit::cluster::{self, ClusterService};
use ray_kit::dashboard::Dashboard;
use ray_kit::serve::{self, Listing};
use reconcile_kit::{Answer, Cached, Event, Object};

use super::draft::Draft;
use super::head_label;
use super::serve_config::{self, Delivery};
use super::snapshot::Snapshot;
use crate::model::{Cluster, Pod};

/// Those of the two that exist.
pub(super) struct Clusters<'a> {
    pub(super) active: Option<Health<'a>>,
    pub(super) pending: Option<Health<'a>>,
}

/// How one cluster is doing.
pub(super) struct Health<'a> {
    pub(super) cluster: &'a Cached<Cluster>,
    pub(super) serve: Serve,
    pub(super) config: ConfigState,
    /// Its ready pods that have the serve label.
    pub(super) endpoints: usize,
    /// What is wrong with its pods, even if it serves.
    pub(super) trouble: Option<String>,
}

/// Whether Ray has the config and the capacity that a cluster is to have.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ConfigState {
    Applied,
    Awaited,
    /// Waiting would not help, as Ray cannot be asked or rejects it.
    Unavailable,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Serve {
    /// Its config has been seen running, and it has an endpoint.
    Serving,
    /// It is not, for this cause.
    Waiting(String),
    /// An answer or a write is on its way.
    Unknown,
}

/// What Ray has last said of its applications.
enum Reading {
    Listed {
        dashboard: Dashboard,
        listing: Listing,
        asked_at: Timestamp,
    },
    /// It cannot be asked, for this cause.
    Failed(String),
    Unknown,
}

pub(super) fn converge_both<'a>(snapshot: &Snapshot<'a>, draft: &mut Draft<'_>) -> Clusters<'a> {
    let (mut active, mut pending) = (draft.status.active.clone(), draft.status.pending.clone());
    let clusters =
        Clusters { active: converge(&mut active, snapshot, draft), pending: converge(&mut pending, snapshot, draft) };
    (draft.status.active, draft.status.pending) = (active, pending);
    clusters
}

/// `status` is the cluster's part of the service's status.
fn converge<'a>(status: &mut ServingCluster, snapshot: &Snapshot<'a>, draft: &mut Draft<'_>) -> Option<Health<'a>> {
    let Some(cluster) = snapshot.cluster(&status.name) else {
        status.ray_cluster_status = None;
        status.application_statuses.clear();
        return None;
    };
    status.ray_cluster_status.clone_from(&cluster.state.status);
    let pods = snapshot.cache.controlled::<Pod>(&cluster.meta);
    let head = cluster::head(&pods);
    let dashboard = find_dashboard(cluster, head.as_deref(), snapshot);
    let answer = dashboard.as_ref().ok().and_then(|dashboard| draft.poll(&dashboard.get_applications()));
    let is_label_right = head.is_none_or(|head| head_label::converge(cluster, &head, answer.as_ref(), snapshot, draft));
    let is_endpoint =
        |pod: &&Cached<Pod>| pod.has_serve_label && pod.ray.state.is_ready() && !pod.meta.is_terminating();
    let endpoints = pods.iter().filter(is_endpoint).count();

    let (config, serve) = match read(&cluster.meta.name, dashboard, answer) {
        Reading::Unknown => (ConfigState::Awaited, Serve::Unknown),
        Reading::Failed(why) => {
            status.application_statuses.clear();
            (ConfigState::Unavailable, Serve::Waiting(why))
        }
        Reading::Listed { dashboard, listing, asked_at } => {
            warn_of_new_failure(cluster, &listing, status, draft);
            status.application_statuses = listing.statuses();
            let ray = serve_config::Ray { cluster, dashboard: &dashboard, listing: &listing, asked_at };
            let delivery = serve_config::deliver(&ray, snapshot, draft);
            let config = match delivery {
                Delivery::Delivered => ConfigState::Applied,
                Delivery::OnItsWay | Delivery::Failed(_) => ConfigState::Awaited,
                Delivery::Rejected(_) => ConfigState::Unavailable,
            };
            (config, serve_state(cluster, delivery, &listing, endpoints, is_label_right))
        }
    };
    let trouble = cluster.state.trouble(&cluster.meta.name, &pods);
    // Waiting in a queue is no cause for a warning.
    if let Some(trouble) = &trouble
        && !cluster.state.spec().is_some_and(|spec| spec.suspend)
    {
        draft.plan.notices.push(Event::warning("RayClusterUnready", trouble));
    }
    Some(Health { cluster, serve, config, endpoints, trouble })
}

/// `Ready` stays True while the old replicas answer, so a failed edit would otherwise be easy to miss.
fn warn_of_new_failure(cluster: &Cached<Cluster>, listing: &Listing, stored: &ServingCluster, draft: &mut Draft<'_>) {
    for (name, application) in listing.statuses() {
        let is_new = stored.application_statuses.get(&name).is_none_or(|former| former.status != application.status);
        if is_new && ["DEPLOY_FAILED", "UNHEALTHY"].contains(&application.status.as_str()) {
            let note =
                format!("RayCluster {}: {}", cluster.meta.name, serve::describe_application(&name, &application));
            draft.plan.events.push(Event::warning("ServeApplicationFailed", note));
        }
    }
}

fn serve_state(
    cluster: &Cached<Cluster>,
    delivery: Delivery,
    listing: &Listing,
    endpoints: usize,
    is_label_right: bool,
) -> Serve {
    let waiting = |why: &str| Serve::Waiting(format!("RayCluster {}: {why}", cluster.meta.name));
    match delivery {
        Delivery::Delivered => {}
        Delivery::OnItsWay => return Serve::Unknown,
        Delivery::Rejected(why) => return waiting(&format!("Ray rejects the Serve config: {why}")),
        Delivery::Failed(why) => return waiting(&why),
    }
    if let Err(why) = listing.check_running() {
        return waiting(&why);
    }
    // The mark comes off first, as a cluster that has it is deleted without delay.
    if cluster.has_never_served || endpoints == 0 && !is_label_right {
        return Serve::Unknown;
    }
    if endpoints == 0 {
        return waiting("the applications run, and no pod is ready to take their requests");
    }
    Serve::Serving
}

/// Ray is asked once the head is ready. The workers are not waited for, as they are unready until Serve runs.
fn find_dashboard(
    cluster: &Cached<Cluster>,
    head: Option<&Object<Pod>>,
    snapshot: &Snapshot<'_>,
) -> Result<Dashboard, String> {
    let name = &cluster.meta.name;
    if head.is_some() && has_ready_head(cluster, snapshot) {
        let service = ClusterService::of_head(&cluster.meta, snapshot.cache);
        return cluster.state.dashboard(name, head, service.as_deref());
    }
    if cluster.has_never_served {
        Err(cluster::starting(name))
    } else {
        Err(format!("the head of RayCluster {name} is not ready"))
    }
}

fn read(cluster: &str, dashboard: Result<Dashboard, String>, answer: Option<Answer>) -> Reading {
    let dashboard = match dashboard {
        Ok(dashboard) => dashboard,
        Err(why) => return Reading::Failed(why),
    };
    let Some(answer) = answer else { return Reading::Unknown };
    match answer.result.and_then(|response| serve::listing(&response)) {
        Ok(listing) => Reading::Listed { dashboard, listing, asked_at: answer.sent_at },
        // A dashboard is busy while it starts Serve.
        Err(_) if answer.time_outs == 1 => Reading::Unknown,
        Err(why) => Reading::Failed(format!("the dashboard of RayCluster {cluster} cannot be asked: {why}")),
    }
}

pub(super) fn has_ready_head(cluster: &Cached<Cluster>, snapshot: &Snapshot<'_>) -> bool {
    if snapshot.settings.gates.conditions {
        return cluster.has_ready_head;
    }
    cluster::head(&snapshot.cache.controlled::<Pod>(&cluster.meta)).is_some_and(|head| head.ray.state.is_ready())
}
