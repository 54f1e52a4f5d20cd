//! What the cache keeps of fleets and ReplicaSets.

use ray_api::annotations::{CurrentFor, MadeRoomFor};
use ray_api::conditions::REPLICA_FAILURE;
use ray_api::disruption::ReplacementLimits;
use ray_api::fleet::{FleetCondition, FleetSpec, FleetStatus, PROGRESSING, TIMED_OUT};
use ray_api::ready::Severity;
use ray_api::replica_set::{CLUSTERS_READY, FullStatus, ReplicaSetSpec, TERMINATION_STUCK};
use ray_api::{RayClusterFleet, RayClusterReplicaSet, StringMap, keys, selector};
use reconcile_kit::{Kind, Projection, RawObject, Source, conditions};

use crate::compat;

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

    /// Whether the installed CRD is AIBrix's, which drops our fields. Ours always fills in `spec.repair`.
    pub(crate) fn has_foreign_crd(&self) -> bool {
        self.spec.as_ref().is_ok_and(|spec| spec.repair.is_none())
    }

    /// The revision number in one of its annotations.
    pub(crate) fn revision_in(&self, key: &str) -> i64 {
        self.annotations.get(key).and_then(|number| number.parse::<i32>().ok()).unwrap_or(0).into()
    }

    /// The condition of this type in the stored status.
    pub(crate) fn stored_condition(&self, kind: &str) -> Option<&FleetCondition> {
        self.status.conditions.iter().find(|condition| condition.kind == kind)
    }

    /// Whether the stored status says that this ReplicaSet has missed the progress deadline.
    pub(crate) fn has_timed_out(&self, replica_set: &str) -> bool {
        let progressing = self.stored_condition(PROGRESSING);
        progressing.is_some_and(|it| it.reason == TIMED_OUT) && self.is_progressing_about(replica_set)
    }

    /// Whether the stored `Progressing` condition describes the rollout of this ReplicaSet.
    pub(crate) fn is_progressing_about(&self, replica_set: &str) -> bool {
        match self.status.progressing_replica_set.as_str() {
            "" => compat::progressing_message_names(&self.status, replica_set),
            name => name == replica_set,
        }
    }
}

/// A RayClusterReplicaSet.
#[derive(Debug)]
pub struct ReplicaSet {
    pub(crate) labels: StringMap,
    pub(crate) annotations: StringMap,
    /// The spec, or an empty one if it cannot be read.
    pub(crate) spec: ReplicaSetSpec,
    /// Why the spec cannot be read.
    pub(crate) spec_error: Option<String>,
    pub(crate) status: FullStatus,
    /// The clusters that it is to keep: `spec.replicas`, or none while it is being deleted.
    pub(crate) desired: i32,
    /// Its draining and deleted clusters that still count against the surge.
    pub(crate) terminating: i32,
    /// Whether its status was written for its present spec.
    pub(crate) is_observed: bool,
}

impl Projection for ReplicaSet {
    const SOURCE: Source = Kind::of::<RayClusterReplicaSet>().all();

    fn project(raw: RawObject) -> Self {
        let (spec, spec_error) = match raw.spec::<ReplicaSetSpec>() {
            Ok(spec) => (spec, None),
            Err(error) => (ReplicaSetSpec::default(), Some(error)),
        };
        let mut status = raw.status::<FullStatus>();
        // These are large, and no decision here needs them.
        status.base.repair.clusters.clear();
        status.base.serving = Default::default();
        status.last_failure = None;
        let metadata = raw.metadata;
        Self {
            desired: if metadata.deletion_timestamp.is_some() { 0 } else { spec.replicas().max(0) },
            terminating: compat::terminating_clusters(&status),
            is_observed: status.observed_generation >= metadata.generation,
            labels: metadata.labels,
            annotations: metadata.annotations,
            spec,
            spec_error,
            status,
        }
    }
}

impl ReplicaSet {
    /// The value of an annotation, unless it is missing or malformed.
    pub(crate) fn annotation<T: std::str::FromStr>(&self, key: &str) -> Option<T> {
        self.annotations.get(key)?.parse().ok()
    }

    /// Whether it reports a refused write, or clusters that are unready for another reason than an ordinary start.
    pub(crate) fn has_trouble(&self) -> bool {
        let unready = conditions::find(&self.status.conditions, CLUSTERS_READY).filter(|ready| ready.status != "True");
        unready.is_some_and(|unready| Severity::of_reason(&unready.reason) == Severity::Trouble)
            || conditions::holds(&self.status.conditions, REPLICA_FAILURE)
    }

    pub(crate) fn revision(&self) -> i64 {
        self.annotation(keys::REVISION).unwrap_or(0)
    }

    pub(crate) fn current_for(&self) -> Option<CurrentFor> {
        self.annotation(keys::CURRENT_FOR)
    }

    pub(crate) fn made_room_for(&self) -> Option<MadeRoomFor> {
        self.annotation(keys::MADE_ROOM_FOR)
    }

    pub(crate) fn replacement_limits(&self) -> ReplacementLimits {
        let ReplacementLimits { max_surge, max_unavailable } = self.spec.replacement_limits.unwrap_or_default();
        ReplacementLimits { max_surge: max_surge.max(0), max_unavailable: max_unavailable.max(0) }
    }

    /// The clusters that it is to keep, and that are not available.
    pub(crate) fn unavailable(&self) -> i32 {
        self.desired - self.status.available_replicas
    }

    /// Whether pods remain of deleted clusters that no longer count, as on a dead node.
    pub(crate) fn has_stuck_pods(&self) -> bool {
        conditions::holds(&self.status.conditions, TERMINATION_STUCK)
    }

    /// Whether it has no pod left, and wants none. Until then it is the only record that those pods count.
    pub(crate) fn is_fully_scaled_down(&self) -> bool {
        let has_no_cluster = self.desired == 0 && self.status.replicas == 0 && self.terminating == 0;
        has_no_cluster && self.is_observed && !self.has_stuck_pods()
    }
}
