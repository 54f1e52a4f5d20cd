//! Ends the deadlock in which starting clusters each hold part of what one of them needs.
//!
//! The eldest keeps its pods. The others are suspended, and resumed one at a time as each is scheduled. Every ReplicaSet
//! of a fleet comes to the same decision, and acts on its own clusters.

use std::cmp::Reverse;

use jiff::Timestamp;
use ray_api::keys;
use ray_api::rollout::{AWAITING_SCHEDULER, INSUFFICIENT_RESOURCES, QUOTA_EXCEEDED};
use reconcile_kit::conditions::after;
use reconcile_kit::{Action, Cache, Event, Object, Plan, Reasons, Step, summarise};
use serde_json::json;

use crate::census::{Census, Member, siblings};
use crate::observed::Set;
use crate::start::lack;

/// The other ReplicaSets' pods do not wake this one.
const POLL_SECONDS: i64 = 2;
/// Kueue suspends and resumes the clusters that have this label.
const KUEUE_QUEUE: &str = "kueue.x-k8s.io/queue-name";

/// `own` are this ReplicaSet's clusters that stay.
pub(crate) fn plan<S>(
    set: &Object<Set>,
    seconds: Option<i32>,
    own: &[&Member],
    cache: &Cache,
    now: Timestamp,
    plan: &mut Plan<S>,
) {
    let marked = own.iter().copied().filter(|member| member.cluster.gave_way_to.is_some());
    // Someone else has resumed these, or giving way has been switched off.
    let mut resumed: Vec<_> = marked.filter(|member| seconds.is_none() || !member.gave_way()).collect();
    let mut yielding = (Vec::new(), String::new());
    if let Some(seconds) = seconds.filter(|_| own.iter().any(|member| member.gave_way() || is_blocked(member))) {
        plan.wake_at(after(now, POLL_SECONDS));
        let others: Vec<_> =
            siblings(set, cache).iter().map(|it| (it.revision, Census::take(it, cache, now))).collect();
        let theirs =
            others.iter().flat_map(|(revision, census)| census.members.iter().map(|member| (*revision, member)));
        let mut all: Vec<_> = own.iter().map(|member| (set.revision, *member)).chain(theirs).collect();
        // An older revision may be the one that can never fit, and that the newer corrects.
        all.sort_by_key(|(revision, member)| (Reverse(*revision), member.cluster.meta.created, member.name()));
        let all: Vec<_> = all.into_iter().map(|(_, member)| member).collect();
        let mine = |member: &Member| own.iter().copied().find(|own| own.cluster.meta.uid == member.cluster.meta.uid);
        let first_in_line = all.iter().find(|member| member.gave_way());
        let blocked: Vec<_> = all.iter().copied().filter(|member| is_blocked(member)).collect();
        let holders: Vec<_> = blocked.iter().copied().filter(|member| holds_something(member)).collect();
        let newest_pod = holders.iter().flat_map(|member| member.live_pods()).map(|pod| pod.meta.created).max();
        let is_deadlock = holders.len() > 1 && newest_pod.is_some_and(|time| after(time, seconds.into()) <= now);

        if let Some(next) = first_in_line.filter(|next| next.pods.is_empty() && !all.iter().any(|it| awaits_nodes(it)))
        {
            resumed.extend(mine(next));
        } else if let Some(elder) =
            holders.first().or(blocked.first()).filter(|_| is_deadlock || first_in_line.is_some())
        {
            let younger =
                blocked.iter().filter(|member| member.name() != elder.name()).filter_map(|member| mine(member));
            yielding = (younger.collect(), elder.name().into());
        }
    }
    let note = format!("as each held part of what a cluster needs; {} is scheduled first", yielding.1);
    plan.push(suspend(&yielding.0, Some(&yielding.1), ("GaveWay", "Suspended", &note)));
    plan.push(suspend(&resumed, None, ("Resumed", "Resumed", "which had given way")));
}

fn is_blocked(member: &Member) -> bool {
    waits_for(member, &[INSUFFICIENT_RESOURCES, QUOTA_EXCEEDED])
}

fn waits_for(member: &Member, reasons: &[&str]) -> bool {
    let cluster = &member.cluster;
    !(cluster.suspended || cluster.on_hold || cluster.labels.contains_key(KUEUE_QUEUE))
        && lack(member).is_some_and(|lack| reasons.contains(&lack.reason.as_str()))
}

/// A pod takes up quota whether or not it has a node.
fn holds_something(member: &Member) -> bool {
    let is_quota = lack(member).is_some_and(|lack| lack.reason == QUOTA_EXCEEDED);
    member.live_pods().any(|pod| is_quota || !pod.state.node.is_empty())
}

/// Whether it is blocked, or too new to tell.
fn awaits_nodes(member: &Member) -> bool {
    let is_undecided = member.readiness.as_ref().is_err_and(|cause| ray_api::ready::urgency(cause) > 0);
    is_blocked(member)
        || waits_for(member, &[AWAITING_SCHEDULER])
        || member.is_starting() && is_undecided && !member.is_scheduled()
}

fn suspend(members: &[&Member], elder: Option<&str>, (reason, verb, why): (&'static str, &str, &str)) -> Step {
    let patch =
        json!({"metadata": {"annotations": {keys::GAVE_WAY_TO: elder}}, "spec": {"suspend": elder.map(|_| true)}});
    let patches = members.iter().map(|member| Action::merge(&member.cluster, patch.clone()));
    let names = summarise(members.iter().map(|member| member.name()));
    let event = Event::normal(reason, format!("{verb} RayCluster {names}, {why}"));
    Step::new(Reasons::new("", "FailedToGiveWay"), patches).scoped(reason).announced(event)
}
