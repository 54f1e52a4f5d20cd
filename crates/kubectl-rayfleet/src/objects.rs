//! All the objects that belong to one fleet, as one read of the API server shows them.

use std::collections::BTreeMap;

use anyhow::Result;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use ray_api::pod::{PodSpecView, PodState, PodStatusView, Role};
use ray_api::replica_set::{ContainerFailure, FullStatus, ReplicaSetSpec, TERMINATION_STUCK};
use ray_api::{RayCluster, RayClusterFleet, RayClusterReplicaSet, keys, names};
use serde::Deserialize;

use crate::api::{self, Api, controls, name, revision};

/// So many clusters' names fit a request.
const NAMES_AT_ONCE: usize = 25;

pub(crate) struct Objects {
    /// The newest revision comes first.
    pub(crate) replica_sets: Vec<ReplicaSet>,
    clusters: Vec<RayCluster>,
    pods: Vec<Pod>,
    /// The pods that have outlived their cluster, by its name.
    leftover_pods: BTreeMap<String, Vec<Pod>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct ReplicaSet {
    pub(crate) metadata: ObjectMeta,
    pub(crate) spec: ReplicaSetSpec,
    pub(crate) status: FullStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Pod {
    pub(crate) metadata: ObjectMeta,
    pub(crate) spec: PodSpecView,
    pub(crate) status: PodStatusView,
}

#[derive(Deserialize)]
struct OnlyMetadata {
    metadata: ObjectMeta,
}

impl Objects {
    pub(crate) async fn of(fleet: &RayClusterFleet, api: &Api) -> Result<Self> {
        let selector = api::selector(fleet);
        let mut replica_sets = api.list::<RayClusterReplicaSet, ReplicaSet>(&selector).await?;
        replica_sets.retain(|set| controls(&fleet.metadata, &set.metadata));
        replica_sets.sort_by_key(|set| std::cmp::Reverse(revision(&set.metadata)));
        let mut clusters = api.list::<RayCluster, RayCluster>(&selector).await?;
        clusters.retain(|cluster| replica_sets.iter().any(|set| controls(&set.metadata, &cluster.metadata)));
        let mut pods = Vec::new();
        for some in clusters.chunks(NAMES_AT_ONCE) {
            let some: Vec<_> = some.iter().map(|cluster| name(&cluster.metadata)).collect();
            pods.extend(api.list::<core::Pod, Pod>(&format!("{} in ({})", keys::CLUSTER, some.join(","))).await?);
        }
        let has_deleted_clusters = |set: &ReplicaSet| set.status.terminating_replicas > 0 || set.has_stuck_clusters();
        let leftover_pods = if replica_sets.iter().any(has_deleted_clusters) {
            leftover_pods(fleet, api).await?
        } else {
            BTreeMap::new()
        };
        Ok(Self { replica_sets, clusters, pods, leftover_pods })
    }

    /// The names and the pods of the clusters that have gone, and still count.
    pub(crate) fn deleted_clusters_of(&self, set: &ReplicaSet) -> impl Iterator<Item = (&String, &Vec<Pod>)> {
        let prefix = names::cluster_prefix(name(&set.metadata));
        self.leftover_pods.iter().filter(move |(cluster, _)| names::is_cluster_of(&prefix, cluster))
    }

    pub(crate) fn clusters_of<'a>(&'a self, set: &'a ReplicaSet) -> impl Iterator<Item = &'a RayCluster> {
        self.clusters.iter().filter(|cluster| controls(&set.metadata, &cluster.metadata))
    }

    pub(crate) fn pods_of<'a>(&'a self, cluster: &'a RayCluster) -> impl Iterator<Item = &'a Pod> {
        self.pods.iter().filter(|pod| controls(&cluster.metadata, &pod.metadata))
    }
}

/// The fleet's pods that have outlived their cluster, by its name.
async fn leftover_pods(fleet: &RayClusterFleet, api: &Api) -> Result<BTreeMap<String, Vec<Pod>>> {
    let of_fleet = format!("{}={}", keys::FLEET_NAME, names::fleet_label(name(&fleet.metadata)));
    let pods = api.list::<core::Pod, Pod>(&of_fleet).await?;
    // Not only the fleet's: a cluster that was relabelled to take it out of the fleet still owns its pods.
    let clusters = api.list::<RayCluster, OnlyMetadata>("").await?;
    let mut by_cluster = BTreeMap::<_, Vec<_>>::new();
    for pod in pods {
        let Some(cluster) = pod.metadata.labels.as_ref().and_then(|it| it.get(keys::CLUSTER)) else { continue };
        if !clusters.iter().any(|it| controls(&it.metadata, &pod.metadata)) {
            by_cluster.entry(cluster.clone()).or_default().push(pod);
        }
    }
    Ok(by_cluster)
}

impl ReplicaSet {
    fn has_stuck_clusters(&self) -> bool {
        self.status.conditions.iter().any(|it| it.type_ == TERMINATION_STUCK && it.status == "True")
    }

    /// Whether its fleet has given it up.
    pub(crate) fn has_failed(&self, fleet: &RayClusterFleet) -> bool {
        let failure = fleet.status.as_ref().and_then(|status| status.rollout.failure.as_ref());
        failure.is_some_and(|failure| failure.replica_set == name(&self.metadata))
    }

    /// The last container to stop, while that may still explain something.
    pub(crate) fn recent_failure(&self, fleet: &RayClusterFleet) -> Option<&ContainerFailure> {
        let is_short = self.status.ready_replicas < self.spec.replicas();
        let was_just_repaired = self.status.repair.is_in_run(jiff::Timestamp::now());
        if self.has_failed(fleet) || is_short || was_just_repaired { self.status.last_failure.as_ref() } else { None }
    }
}

impl Pod {
    pub(crate) fn role(&self) -> Role {
        Role::of(&self.metadata.labels.clone().unwrap_or_default())
    }

    pub(crate) fn state(&self) -> PodState {
        PodState::new(&self.spec, &self.status)
    }
}

/// Which container stopped, how and when, in one line.
pub(crate) fn describe_failure(ContainerFailure { pod, node, exit, .. }: &ContainerFailure) -> String {
    let (container, code) = (&exit.container, exit.exit_code);
    let mut text = format!("container {container} of pod {pod} on node {node} exited with code {code}");
    if !exit.reason.is_empty() {
        text += &format!(" ({})", exit.reason);
    }
    if let Some(time) = &exit.finished_at {
        text += &format!(" at {:.0}", time.0);
    }
    if let Some(advice) = exit.advice() {
        text += &format!("; {advice}");
    }
    crate::output::plain(&text)
}
