//! One RayCluster with its pods.

use ray_api::kueue::QUEUE_NAME;
use ray_api::pod::Role;
use ray_api::ready::Needs;
use ray_api::repair::Health;
use reconcile_kit::{Cache, Cached};

use super::kueue::Workload;
use super::objects::{Cluster, Pod, ReplicaSet};

/// After this many restarts without its cluster turning ready, a container is crash-looping and no longer loading.
pub(crate) const RESTART_LIMIT: i32 = 3;

/// A cluster whose pods are not being deleted with it yet.
#[derive(Clone)]
pub(crate) struct ClusterState {
    pub(crate) object: Cached<Cluster>,
    /// Its head and workers, terminating ones included.
    pub(crate) pods: Vec<Cached<Pod>>,
    /// What its ReplicaSet's status records of it.
    pub(crate) stored_health: Health,
    /// Kueue's newest record of it.
    pub(crate) workload: Option<Cached<Workload>>,
}

impl ClusterState {
    pub(super) fn new(set: &ReplicaSet, object: Cached<Cluster>, pods: Vec<Cached<Pod>>, cache: &Cache) -> Self {
        let stored_health = set.status.repair.clusters.get(&*object.meta.uid).cloned().unwrap_or_default();
        let workload = cache.controlled::<Workload>(&object.meta).into_iter().max_by_key(|it| it.meta.created);
        Self { object, pods, stored_health, workload }
    }

    pub(crate) fn name(&self) -> &str {
        &self.object.meta.name
    }

    pub(crate) fn uid(&self) -> &str {
        &self.object.meta.uid
    }

    /// Kueue can be set to manage clusters that have no label.
    pub(crate) fn is_managed_by_kueue(&self) -> bool {
        self.object.labels.contains_key(QUEUE_NAME) || self.workload.is_some()
    }

    /// The pods that a repair is restarting, terminating ones included. See `repair/restart.rs`.
    pub(crate) fn pods_to_restart(&self) -> impl Iterator<Item = &Cached<Pod>> {
        let up_to = self.stored_health.restart_up_to.as_ref();
        self.pods.iter().filter(move |pod| up_to.is_some_and(|time| pod.meta.created <= time.0))
    }

    /// Always false under AIBrix's CRD, which drops `status.repair`.
    pub(crate) fn has_been_ready(&self) -> bool {
        self.stored_health.ready.is_some()
    }

    /// The workers that it needs now, or why its spec cannot be read.
    pub(crate) fn needs(&self) -> Result<&Needs, &str> {
        let desired = self.object.desired_workers.as_ref().map_err(String::as_str)?;
        let has_been_up = self.object.provisioned.unwrap_or(self.has_been_ready());
        match &self.object.autoscaler_minimum {
            Some(minimum) if has_been_up => Ok(minimum),
            _ => Ok(desired),
        }
    }

    /// The head and the workers that it needs. None if its spec cannot be read.
    pub(crate) fn pods_needed(&self) -> Option<usize> {
        Some(self.needs().ok()?.groups().map(|(_, needed)| needed).fold(1, usize::saturating_add))
    }

    pub(crate) fn head(&self) -> Option<&Cached<Pod>> {
        head_of(&self.pods)
    }

    /// The pods that are not being deleted.
    pub(crate) fn live_pods(&self) -> impl Iterator<Item = &Cached<Pod>> {
        self.pods.iter().filter(|pod| !pod.meta.is_terminating())
    }

    pub(crate) fn has_all_pods(&self) -> bool {
        let Ok(needs) = self.needs() else { return false };
        let workers_of = |group| self.live_pods().filter(|pod| pod.role.is_worker_of(group)).count();
        self.head().is_some() && needs.groups().all(|(group, needed)| workers_of(group) >= needed)
    }

    /// Whether every pod that it needs has a node.
    pub(crate) fn is_scheduled(&self) -> bool {
        let scheduled = self.live_pods().filter(|pod| !pod.state.node.is_empty()).count();
        self.pods_needed().is_some_and(|needed| scheduled >= needed)
    }

    /// A pod that is being evicted, preempted or deleted. One that its operator deletes after it has crashed is not.
    pub(crate) fn disrupted_pod(&self) -> Option<&Cached<Pod>> {
        let last_crashed = self.stored_health.last_ended.as_ref().map(|created| created.0);
        let has_crashed = |pod: &Cached<Pod>| pod.state.ended && Some(pod.meta.created) <= last_crashed;
        let is_deleted = |pod: &Cached<Pod>| pod.meta.is_terminating() && !pod.state.node.is_empty();
        self.pods.iter().find(|pod| pod.state.disrupted || is_deleted(pod) && !has_crashed(pod))
    }

    /// The pods that have ended by themselves.
    pub(crate) fn crashed_pods(&self) -> impl Iterator<Item = &Cached<Pod>> {
        self.live_pods().filter(|pod| pod.state.ended && !pod.state.disrupted)
    }

    /// Whether one of the pod's containers is crash-looping. Restarts from while a new cluster lacked a pod or a node
    /// do not count, as a head may crash for want of its workers.
    pub(crate) fn is_crash_looping(&self, pod: &Pod) -> bool {
        let crashes = if self.has_been_ready() { pod.state.crashes } else { crashes_since(&self.stored_health, pod) };
        crashes >= RESTART_LIMIT
    }
}

/// A pod's restarts beyond those that its cluster's record excuses.
pub(crate) fn crashes_since(record: &Health, pod: &Pod) -> i32 {
    let excused = if pod.role == Role::Head { record.head_restarts.or(record.restarts) } else { record.restarts };
    pod.state.crashes.saturating_sub(excused.unwrap_or(0))
}

/// The oldest head that is not being deleted.
pub(crate) fn head_of(pods: &[Cached<Pod>]) -> Option<&Cached<Pod>> {
    let heads = pods.iter().filter(|pod| pod.role == Role::Head && !pod.meta.is_terminating());
    heads.min_by_key(|head| (head.meta.created, &head.meta.name))
}
