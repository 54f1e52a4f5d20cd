//! What a rollout does about a lack of capacity, a canary and a failure.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::conditions::Cause;
use crate::replica_set::ReplicaSetStatus;
use crate::{StringMap, is_default, keys};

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
    /// More room would not help.
    Unschedulable,
    /// A later version of replicaset-controller has given a reason that this one does not know.
    Unknown,
}

impl UnplacedReason {
    /// The condition's reason.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::InsufficientResources => INSUFFICIENT_RESOURCES,
            Self::QuotaExceeded => QUOTA_EXCEEDED,
            Self::AwaitingScheduler => AWAITING_SCHEDULER,
            Self::Unschedulable => UNSCHEDULABLE,
            Self::Unknown => "Unknown",
        }
    }

    fn parse(reason: &str) -> Self {
        let known = [Self::InsufficientResources, Self::QuotaExceeded, Self::AwaitingScheduler, Self::Unschedulable];
        known.into_iter().find(|known| known.as_str() == reason).unwrap_or(Self::Unknown)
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
/// Condition on ReplicaSets: starting clusters are unschedulable, or refused by a quota.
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
