//! Ends the deadlock in which starting clusters each hold part of the room that one of them needs.
//!
//! The oldest cluster of the newest revision keeps its pods. The others give way: they are suspended, and resumed one
//! at a time as each is scheduled. Every ReplicaSet of a fleet comes to the same decision, and acts on its own
//! clusters.

use std::cmp::Reverse;

use jiff::Timestamp;
use ray_api::keys;
use ray_api::ready::Severity;
use ray_api::replica_set::FullStatus;
use ray_api::rollout::UnplacedReason;
use reconcile_kit::conditions::after;
use reconcile_kit::{Action, Event, Plan, Reasons, Step, summarise};
use serde_json::{Value, json};

use crate::assess::{Assessment, Phase, assess};
use crate::model::{OwnedClusters, siblings};
use crate::removal::{Permission, Removal, permission};
use crate::snapshot::Snapshot;

/// The other ReplicaSets' pods do not wake this one.
const POLL_SECONDS: i64 = 2;

/// What the fleet's ReplicaSets do between them.
enum Decision<'a> {
    Wait,
    Resume(&'a Assessment),
    /// Every other cluster that lacks room is suspended.
    GiveWayTo(&'a Assessment),
}

/// `seconds` is `spec.giveWaySeconds`, and `own` are this ReplicaSet's clusters that stay.
pub(crate) fn resolve(snapshot: &Snapshot<'_>, seconds: Option<i32>, own: &[&Assessment], plan: &mut Plan<FullStatus>) {
    // Someone else has resumed these, or giving way has been switched off.
    let annotated = own.iter().copied().filter(|it| it.cluster.object.gave_way_to.is_some());
    let mut to_resume: Vec<_> = annotated.filter(|it| seconds.is_none() || !it.gave_way()).collect();

    if let Some(seconds) = seconds
        && own.iter().any(|it| it.gave_way() || lacks_room(it))
    {
        plan.wake_at(after(snapshot.now, POLL_SECONDS));
        let others = clusters_of_siblings(snapshot);
        let queue = in_order_of_priority(snapshot.set.revision, own, &others);
        match decide(&queue, seconds, snapshot.now) {
            Decision::Wait => {}
            Decision::Resume(next) => to_resume.extend(own.iter().find(|it| it.name() == next.name())),
            Decision::GiveWayTo(first) => {
                let mut to_suspend = own.to_vec();
                to_suspend.retain(|it| lacks_room(it) && it.name() != first.name());
                plan.push(suspend(&to_suspend, first.name()));
            }
        }
    }
    plan.push(resume(&to_resume));
}

/// Each cluster with its ReplicaSet's revision. Only their pods matter here.
fn clusters_of_siblings(snapshot: &Snapshot<'_>) -> Vec<(i64, Assessment)> {
    let mut clusters = Vec::new();
    for set in siblings(snapshot.set, snapshot.cache) {
        for cluster in OwnedClusters::of(&set, snapshot.cache, snapshot.now).active {
            clusters.push((set.revision, assess(&cluster, None, None, snapshot.now)));
        }
    }
    clusters
}

/// The newest revision comes first: an older one may be the one that can never fit, and that the newer corrects.
fn in_order_of_priority<'a>(
    own_revision: i64,
    own: &[&'a Assessment],
    others: &'a [(i64, Assessment)],
) -> Vec<&'a Assessment> {
    let mut all: Vec<_> = own.iter().map(|it| (own_revision, *it)).collect();
    all.extend(others.iter().map(|(revision, it)| (*revision, it)));
    all.sort_by_key(|(revision, it)| (Reverse(*revision), it.cluster.object.meta.created, it.name()));
    all.into_iter().map(|(_, it)| it).collect()
}

fn decide<'a>(queue: &[&'a Assessment], seconds: i32, now: Timestamp) -> Decision<'a> {
    let next_to_resume = queue.iter().find(|it| it.gave_way());
    if let Some(next) = next_to_resume
        && next.cluster.pods.is_empty()
        && !queue.iter().any(|it| may_be_waiting_for_nodes(it))
    {
        return Decision::Resume(next);
    }
    let blocked: Vec<_> = queue.iter().copied().filter(|it| lacks_room(it)).collect();
    let partially_scheduled: Vec<_> = blocked.iter().copied().filter(|it| holds_room(it)).collect();
    let newest_pod = partially_scheduled.iter().flat_map(|it| it.cluster.live_pods()).map(|pod| pod.meta.created).max();
    let has_lasted = newest_pod.is_some_and(|created| after(created, seconds.into()) <= now);
    let is_deadlock = partially_scheduled.len() > 1 && has_lasted;
    // While some have given way, a newly blocked cluster joins the queue at once.
    match partially_scheduled.first().or(blocked.first()) {
        Some(first) if is_deadlock || next_to_resume.is_some() => Decision::GiveWayTo(first),
        _ => Decision::Wait,
    }
}

/// Why a cluster has no nodes, if it is one that we may suspend.
fn unscheduled_reason(assessed: &Assessment) -> Option<UnplacedReason> {
    let Phase::Unscheduled(_, blocker) = &assessed.phase else { return None };
    if permission(assessed, Removal::GiveWay) == Permission::Granted { Some(blocker.reason) } else { None }
}

fn lacks_room(assessed: &Assessment) -> bool {
    // Giving way loses nothing, so it is worth a try where the scheduler's words are not understood.
    unscheduled_reason(assessed)
        .is_some_and(|reason| reason.more_room_would_help() || reason == UnplacedReason::Unknown)
}

/// A pod takes up quota whether or not it has a node.
fn holds_room(assessed: &Assessment) -> bool {
    let lacks_quota = unscheduled_reason(assessed) == Some(UnplacedReason::QuotaExceeded);
    assessed.cluster.live_pods().any(|pod| lacks_quota || !pod.state.node.is_empty())
}

/// Whether it lacks room, or is too new to tell.
fn may_be_waiting_for_nodes(assessed: &Assessment) -> bool {
    let has_no_trouble_yet = assessed.why_unready().is_some_and(|cause| Severity::of(cause) != Severity::Trouble);
    let is_too_new = assessed.is_coming_up() && has_no_trouble_yet && !assessed.cluster.is_scheduled();
    lacks_room(assessed) || unscheduled_reason(assessed) == Some(UnplacedReason::AwaitingScheduler) || is_too_new
}

fn suspend(clusters: &[&Assessment], first: &str) -> Step {
    let patch = json!({"metadata": {"annotations": {keys::GAVE_WAY_TO: first}}, "spec": {"suspend": true}});
    let why = format!("as each held part of what a cluster needs; {first} is scheduled first");
    patch_all(clusters, &patch, Event::normal("GaveWay", format!("Suspended RayCluster {}, {why}", names(clusters))))
}

fn resume(clusters: &[&Assessment]) -> Step {
    let patch = json!({"metadata": {"annotations": {keys::GAVE_WAY_TO: null}}, "spec": {"suspend": null}});
    let note = format!("Resumed RayCluster {}, which had given way", names(clusters));
    patch_all(clusters, &patch, Event::normal("Resumed", note))
}

fn patch_all(clusters: &[&Assessment], patch: &Value, event: Event) -> Step {
    let patches = clusters.iter().map(|it| Action::merge(&it.cluster.object, patch.clone()));
    Step::new(Reasons::new("", "FailedToGiveWay"), patches).scoped(event.reason).announced(event)
}

fn names(clusters: &[&Assessment]) -> String {
    summarise(clusters.iter().map(|it| it.name()))
}
