//! The clusters that have no room, and what could be done about that.

use ray_api::conditions::{Cause, REPLICA_FAILURE};
use ray_api::replica_set::FullStatus;
use ray_api::rollout::{Room, UnplacedReason};
use reconcile_kit::conditions::{self, after};
use reconcile_kit::{Lookups, Plan};

use crate::assess::{Assessment, SchedulingBlocker, is_quota_refusal};
use crate::model::siblings;
use crate::room::{self, Need, NodeOnItsWay};
use crate::snapshot::Snapshot;

#[derive(Default)]
pub(crate) struct Unplaced {
    pub(crate) count: usize,
    /// For the `ClustersUnplaced` condition.
    pub(crate) cause: Option<Cause>,
    /// For each other ReplicaSet of the fleet that has clusters.
    pub(crate) room: Vec<Room>,
    /// Whether it has been shown that room is all that they lack.
    pub(crate) would_fit: bool,
}

pub(crate) fn assess(
    snapshot: &Snapshot<'_>,
    clusters: &[&Assessment],
    lookups: &mut Lookups,
    plan: &mut Plan<FullStatus>,
) -> Unplaced {
    let set = snapshot.set;
    let blocked: Vec<_> = clusters.iter().filter_map(|it| Some((*it, it.scheduling_blocker()?))).collect();
    // Clusters that have not been created count if a quota has refused them.
    let missing = snapshot.wanted().saturating_sub(snapshot.owned.count());
    let failure = conditions::holding(&set.status.conditions, REPLICA_FAILURE);
    let refusal = failure.filter(|failure| missing > 0 && is_quota_refusal(&failure.message));
    let count = blocked.len() + if refusal.is_some() { missing } else { 0 };

    // They share a template, so the one of which most is known speaks for all.
    let best_known = blocked.into_iter().min_by_key(|(assessed, blocker)| {
        let fits_no_node = blocker.reason == UnplacedReason::Unschedulable;
        let is_untried = blocker.reason == UnplacedReason::AwaitingScheduler || assessed.is_untried_by_kueue();
        (!fits_no_node, assessed.is_queued(), assessed.gave_way(), is_untried, assessed.cluster.object.meta.created)
    });
    let (cluster, mut blocker) = match (best_known, refusal) {
        (Some((assessed, blocker)), _) => (Some(assessed), blocker),
        (None, Some(refusal)) => (None, SchedulingBlocker::new(UnplacedReason::QuotaExceeded, &refusal.message)),
        (None, None) => return Unplaced::default(),
    };
    let room = look_for_room(snapshot, cluster, &mut blocker, lookups, plan);
    let cause = match cluster {
        Some(assessed) => assessed.about(blocker.reason.as_str(), &blocker.message),
        None => Cause::new(blocker.reason.as_str(), blocker.message),
    };
    let would_fit = blocker.reason == UnplacedReason::AwaitingNode || room.iter().any(|room| room.is_enough);
    Unplaced { count, cause: Some(cause), room, would_fit }
}

/// Also corrects the blocker, which so far rests on the scheduler's wording alone.
fn look_for_room(
    snapshot: &Snapshot<'_>,
    cluster: Option<&Assessment>,
    blocker: &mut SchedulingBlocker,
    lookups: &mut Lookups,
    plan: &mut Plan<FullStatus>,
) -> Vec<Room> {
    let mut others = siblings(snapshot.set, snapshot.cache);
    // Without a rollout or an outgoing cluster, nothing is deleted or rolled back for lack of room.
    if others.is_empty() && snapshot.outgoing.record.outgoing.is_empty() {
        return Vec::new();
    }
    // Neither the other ReplicaSets' pods, nor nodes, nor events wake this one.
    plan.wake_at(after(snapshot.now, room::lookup_seconds(snapshot)));
    others.retain(|other| other.spec.as_ref().is_ok_and(|spec| spec.replicas() > 0));
    let none_because = |why: &str| others.iter().map(|other| room::not_enough(other, why)).collect();

    if cluster.is_some_and(Assessment::gave_way) {
        return none_because("the new cluster has given way to another");
    }
    let cluster = cluster.map(|assessed| &assessed.cluster);
    match cluster.map_or(NodeOnItsWay::No, |cluster| room::node_on_its_way(snapshot, cluster, lookups)) {
        NodeOnItsWay::Yes(message) => *blocker = SchedulingBlocker::new(UnplacedReason::AwaitingNode, message),
        NodeOnItsWay::Unknown => return none_because("the node autoscaler's events could not be read yet"),
        NodeOnItsWay::No => {}
    }
    let is_queued = blocker.reason.is_in_queue();
    if !is_queued && !blocker.reason.more_room_would_help() && blocker.reason != UnplacedReason::Unknown {
        return Vec::new();
    }
    let is_quota = blocker.reason == UnplacedReason::QuotaExceeded;
    let need = Need { cluster, is_queued, quota_refusal: if is_quota { Some(&blocker.message) } else { None } };
    let room: Vec<_> = others.iter().map(|other| room::judge(snapshot, &need, other, lookups)).collect();
    if !is_quota && !is_queued && room.iter().any(|room| room.is_enough) {
        blocker.reason = UnplacedReason::InsufficientResources;
    }
    room
}
