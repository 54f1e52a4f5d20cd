//! What a rollout does about a lack of capacity, a canary and a failure.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::conditions::Cause;
use crate::replica_set::{ReplicaSetStatus, TERMINATION_STUCK};
use crate::{StringMap, is_default, keys, kueue};

/// What a rollout does beyond its strategy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Rollout {
    /// Wait reports a new cluster that has no room. ReplaceInPlace retires one old cluster for it.
    #[schemars(extend("x-default" = "Wait"))]
    pub when_no_capacity: WhenNoCapacity,
    /// How long a new cluster may be unschedulable, or refused by a quota, before that is acted on.
    #[schemars(range(min = 0), extend("x-default" = 60))]
    pub capacity_wait_seconds: i32,
    /// A rollout stops at this many new clusters until it is promoted. Default: it does not stop.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub canary_replicas: Option<i32>,
    /// Halt reports a revision that fails. Rollback also restores the last good one.
    #[schemars(extend("x-default" = "Halt"))]
    pub on_failure: OnFailure,
}

impl Default for Rollout {
    fn default() -> Self {
        Self {
            when_no_capacity: WhenNoCapacity::Wait,
            capacity_wait_seconds: 60,
            canary_replicas: None,
            on_failure: OnFailure::Halt,
        }
    }
}

/// What is done for a new cluster that has no room.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum WhenNoCapacity {
    /// It is reported.
    Wait,
    /// One old cluster is retired.
    ReplaceInPlace,
}

/// What is done about a revision that fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OnFailure {
    /// It is reported, and left as it is.
    Halt,
    /// It is scaled away, and the last good one is restored.
    Rollback,
}

/// What a fleet remembers of its rollouts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RolloutStatus {
    /// The ReplicaSet that last had all the fleet's clusters, and all of them available.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub last_good: String,
    /// Why the present template is not being rolled out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<RolloutFailure>,
}

/// A revision that has been given up.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RolloutFailure {
    /// Its ReplicaSet.
    pub replica_set: String,
    /// The cause, as one word.
    pub reason: String,
    /// The cause, for people.
    pub message: String,
    /// How many of its clusters stay. Absent in a rollback, which keeps only the last good revision.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kept: Option<i32>,
    /// The fleet's annotation rayfleet.dev/retry at the time.
    #[serde(skip_serializing_if = "is_default")]
    pub retry: String,
}

impl RolloutFailure {
    /// Whether a fleet with these annotations has since been told to try again.
    pub fn is_retried(&self, annotations: &StringMap) -> bool {
        annotations.get(keys::RETRY).is_some_and(|token| *token != self.retry)
    }
}

/// What a ReplicaSet tells its fleet, beside its counts and conditions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RolloutReport {
    /// While it lacks available clusters: when one last turned ready, or the oldest that is not got its last node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_progress_time: Option<Time>,
    /// Draining clusters that are ready, and that a scale-up would put back in service.
    #[serde(skip_serializing_if = "is_default")]
    pub restorable_replicas: i32,
    /// While a cluster has no room: whether another has been scheduled, or room is known to be all that it lacks.
    #[serde(skip_serializing_if = "is_default")]
    pub is_known_to_fit: bool,
    /// While a cluster has no room: whether it would fit in the place of another ReplicaSet's.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub room: Vec<Room>,
}

/// Whether scaling another ReplicaSet down by one would make room for a cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Room {
    /// The other ReplicaSet.
    pub replica_set: String,
    /// That ReplicaSet's state when this was worked out. In another state, a scale-down might take another cluster.
    pub state: String,
    /// Whether it is known to make room.
    pub is_enough: bool,
    /// If not, why.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
}

impl Room {
    /// The value of `state` for a ReplicaSet as it is now.
    pub fn state_of(generation: i64, status: &ReplicaSetStatus) -> String {
        let ReplicaSetStatus { replicas, available_replicas, unplaced_replicas, repair, .. } = status;
        let last_repair = repair.last_time.as_ref().map_or(0, |time| time.0.as_second());
        format!("{generation}/{replicas}/{available_replicas}/{unplaced_replicas}/{last_repair}")
    }
}

/// What a rollout waits for, when that is not its new revision. It is the reason of [`DEADLINE_PAUSED`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Wait {
    /// A model is loading.
    Loading,
    /// Deleted clusters are draining, or their pods are stopping.
    OldPodsTerminating,
    /// Under Recreate, those pods are long past their deletion deadline.
    TerminationStuck,
    /// A pod has been evicted, preempted or deleted.
    PodEvicted,
    /// Nodes or a quota are full, or a cluster waits in a queue.
    WaitingForCapacity,
    /// A cluster is suspended by its user.
    Suspended,
    /// The new revision has all that it may have until more of the old clusters are available.
    OldClustersUnavailable,
    /// The API server fails to create a cluster or a pod, without having refused it.
    ApiServerError,
}

impl Wait {
    /// The condition's reason.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Loading => "Loading",
            Self::OldPodsTerminating => "OldPodsTerminating",
            Self::TerminationStuck => TERMINATION_STUCK,
            Self::PodEvicted => "PodEvicted",
            Self::WaitingForCapacity => WAITING_FOR_CAPACITY,
            Self::Suspended => "Suspended",
            Self::OldClustersUnavailable => "OldClustersUnavailable",
            Self::ApiServerError => "ApiServerError",
        }
    }

    /// The condition's cause.
    pub fn because(self, message: impl Into<String>) -> Cause {
        Cause::new(self.as_str(), message)
    }

    /// Whether a wait with this reason has a time limit of its own.
    pub fn ends_unaided(reason: &str) -> bool {
        [Self::Loading, Self::OldPodsTerminating].iter().any(|wait| wait.as_str() == reason)
    }
}

/// What a ReplicaSet reports to its fleet in the condition [`CLUSTERS_UNPLACED`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unplaced {
    /// Why its clusters have no nodes.
    pub reason: UnplacedReason,
    /// Since when some have had none.
    pub since: Timestamp,
    /// The condition's own reason and message, for people.
    pub cause: Cause,
}

impl Unplaced {
    /// None unless the condition is True.
    pub fn reported_in(status: &ReplicaSetStatus) -> Option<Self> {
        let condition = status.conditions.iter().find(|it| it.type_ == CLUSTERS_UNPLACED && it.status == "True")?;
        let reason = UnplacedReason::parse(&condition.reason);
        Some(Self { reason, since: condition.last_transition_time.0, cause: condition.into() })
    }
}

/// Why a starting cluster cannot get all its pods onto nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum UnplacedReason {
    /// The scheduler has tried every pod, and the nodes that would suit are full.
    InsufficientResources,
    /// A quota is full.
    QuotaExceeded,
    /// Nodes are full for one pod, and the scheduler has not tried another.
    AwaitingScheduler,
    /// A node autoscaler is bringing up a node for it.
    AwaitingNode,
    /// More room would not help.
    Unschedulable,
    /// Nothing shows whether more room would help. It also stands for any reason of a later version.
    Unknown,
    /// Kueue has yet to admit it.
    Queued,
    /// Kueue has given its quota to another workload.
    Preempted,
    /// Kueue has taken its quota away for another cause.
    EvictedByKueue,
}

impl UnplacedReason {
    /// The condition's reason.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::InsufficientResources => INSUFFICIENT_RESOURCES,
            Self::QuotaExceeded => QUOTA_EXCEEDED,
            Self::AwaitingScheduler => AWAITING_SCHEDULER,
            Self::AwaitingNode => "AwaitingNode",
            Self::Unschedulable => UNSCHEDULABLE,
            Self::Unknown => "Unknown",
            Self::Queued => kueue::QUEUED,
            Self::Preempted => kueue::PREEMPTED,
            Self::EvictedByKueue => kueue::EVICTED,
        }
    }

    fn parse(reason: &str) -> Self {
        let known = [
            Self::InsufficientResources,
            Self::QuotaExceeded,
            Self::AwaitingScheduler,
            Self::AwaitingNode,
            Self::Unschedulable,
            Self::Queued,
            Self::Preempted,
            Self::EvictedByKueue,
        ];
        known.into_iter().find(|known| known.as_str() == reason).unwrap_or(Self::Unknown)
    }

    /// Whether the cluster waits for Kueue to admit it.
    pub fn is_in_queue(self) -> bool {
        matches!(self, Self::Queued | Self::Preempted | Self::EvictedByKueue)
    }

    /// Whether it is known that deleting or suspending another cluster could let this one start.
    pub fn more_room_would_help(self) -> bool {
        matches!(self, Self::InsufficientResources | Self::QuotaExceeded)
    }
}

pub(crate) const CANARY_PROBLEM: &str =
    "needs old and new clusters side by side, which Recreate forbids; remove it, or use RollingUpdate";

/// Condition on fleets: a new cluster has had no room for `capacityWaitSeconds`. The message gives the way out.
pub const WAITING_FOR_CAPACITY: &str = "WaitingForCapacity";
/// Condition on fleets, and a reason of `Progressing`: the canary is up, and the rollout waits to be promoted.
pub const AWAITING_PROMOTION: &str = "AwaitingPromotion";
/// Condition on fleets, and a reason of `Progressing`: the present template has been given up.
pub const ROLLOUT_FAILED: &str = "RolloutFailed";
/// Condition on ReplicaSets and fleets: the progress deadline does not run. The reason is a [`Wait`].
pub const DEADLINE_PAUSED: &str = "DeadlinePaused";
/// Condition on ReplicaSets: starting clusters are unschedulable, refused by a quota, or queued.
pub const CLUSTERS_UNPLACED: &str = "ClustersUnplaced";
/// Its reason when nodes are full.
pub const INSUFFICIENT_RESOURCES: &str = "InsufficientResources";
/// Its reason when a quota is.
pub const QUOTA_EXCEEDED: &str = "QuotaExceeded";
/// Its reason when nodes are full for one pod, and no scheduler has said whether room is all that another lacks.
pub const AWAITING_SCHEDULER: &str = "AwaitingScheduler";
/// Its reason when more room would not help.
pub const UNSCHEDULABLE: &str = "Unschedulable";
/// Condition on ReplicaSets: a cluster keeps crashing or breaking, or cannot get its image.
pub const CLUSTERS_FAILING: &str = "ClustersFailing";
/// Its reason for the last of these, which may yet pass.
pub const IMAGE_PULL: &str = "ImagePullBackOff";
