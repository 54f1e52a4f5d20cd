//! What the cache keeps of each kind.

use ray_api::fleet::{FleetSpec, FleetStatus};
use ray_api::replica_set::{CLUSTERS_TERMINATING, ReplicaSetSpec, ReplicaSetStatus};
use ray_api::{RayClusterFleet, RayClusterReplicaSet, StringMap, keys, selector};
use reconcile_kit::{Kind, Object, Projection, RawObject, Source, conditions};

/// A RayClusterFleet.
#[derive(Debug)]
pub struct Fleet {
    pub(crate) labels: StringMap,
    pub(crate) annotations: StringMap,
    /// The spec, or why it cannot be read.
    pub(crate) spec: Result<FleetSpec, String>,
    pub(crate) status: FleetStatus,
}

impl Projection for Fleet {
    const SOURCE: Source = Kind::of::<RayClusterFleet>().all();

    fn project(raw: RawObject) -> Self {
        Self {
            spec: raw.spec(),
            status: raw.status(),
            labels: raw.metadata.labels,
            annotations: raw.metadata.annotations,
        }
    }
}

impl Fleet {
    pub(crate) fn selects(&self, labels: &StringMap) -> bool {
        self.spec.as_ref().is_ok_and(|spec| selector::matches(&spec.selector, labels))
    }

    /// Whether the installed CRD is another's. Ours fills in `spec.repair`.
    pub(crate) fn lacks_our_fields(&self) -> bool {
        self.spec.as_ref().is_ok_and(|spec| spec.repair.is_none())
    }
}

/// A RayClusterReplicaSet.
#[derive(Debug)]
pub struct Set {
    pub(crate) labels: StringMap,
    pub(crate) annotations: StringMap,
    /// The spec, or an empty one if it cannot be read.
    pub(crate) spec: ReplicaSetSpec,
    /// Why it cannot be read.
    pub(crate) unreadable: Option<String>,
    pub(crate) status: ReplicaSetStatus,
}

impl Projection for Set {
    const SOURCE: Source = Kind::of::<RayClusterReplicaSet>().all();

    fn project(raw: RawObject) -> Self {
        let (spec, mut status) = (raw.spec::<ReplicaSetSpec>(), raw.status::<ReplicaSetStatus>());
        status.repair.clusters.clear();
        status.serving.engines.clear();
        let (labels, annotations, unreadable) =
            (raw.metadata.labels, raw.metadata.annotations, spec.as_ref().err().cloned());
        Self { labels, annotations, spec: spec.unwrap_or_default(), unreadable, status }
    }
}

impl Set {
    /// The value of an annotation that holds a number.
    pub(crate) fn number<N: std::str::FromStr>(&self, key: &str) -> Option<N> {
        self.annotations.get(key)?.parse().ok()
    }

    pub(crate) fn revision(&self) -> i64 {
        self.number(keys::REVISION).unwrap_or(0)
    }

    /// Its deleted clusters that still count. Under a CRD with no field for them, the condition's message says.
    pub(crate) fn terminating(&self) -> i32 {
        let condition = conditions::holding(&self.status.conditions, CLUSTERS_TERMINATING);
        let told = condition.map_or(0, |condition| ray_api::replica_set::terminating_in(&condition.message));
        self.status.terminating_replicas.max(told)
    }
}

/// The clusters that a ReplicaSet is to keep. One that is being deleted keeps none.
pub(crate) fn size(set: &Object<Set>) -> i32 {
    if set.meta.is_terminating() { 0 } else { set.spec.replicas().max(0) }
}

/// Whether its status was written for its present spec.
pub(crate) fn is_observed(set: &Object<Set>) -> bool {
    set.status.observed_generation >= set.meta.generation
}
