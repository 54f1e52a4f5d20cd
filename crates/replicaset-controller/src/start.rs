//! What holds up a cluster that is starting: a model that loads, a lack of room, or a fault of its revision.

use jiff::Timestamp;
use ray_api::conditions::REPLICA_FAILURE;
use ray_api::pod::Cause;
use ray_api::repair::Repair;
use ray_api::rollout::{AWAITING_SCHEDULER, IMAGE_PULL, INSUFFICIENT_RESOURCES, QUOTA_EXCEEDED, UNSCHEDULABLE};
use reconcile_kit::conditions::{self, after};
use reconcile_kit::{Held, Plan, summarise};

use crate::census::Member;
use crate::health::{engine_patience, evidence};
use crate::observed::{Pod, Set};

const PULL_TROUBLE: [&str; 4] = ["ErrImagePull", IMAGE_PULL, "InvalidImageName", "ErrImageNeverPull"];
/// Unlike a crash, these cannot come of missing workers.
const CREATE_TROUBLE: [&str; 2] = ["CreateContainerConfigError", "CreateContainerError"];
/// A pod with one of these has been tried on no node.
const UNTRIED: [&str; 2] = ["SchedulingGated", "SchedulerError"];
const OVER_QUOTA: &str = "exceeded quota";

/// For the `ClustersLoading` condition.
pub(crate) fn loading<S>(members: &[&Member], repair: &Repair, now: Timestamp, plan: &mut Plan<S>) -> Option<Cause> {
    let sound = || members.iter().filter(|member| !member.loops);
    let is_probing = |member: &Member| member.live_pods().any(|pod| pod.state.loading && !member.keeps_restarting(pod));
    let names = summarise(sound().filter(|member| is_probing(member)).map(|member| member.name()));
    if !names.is_empty() {
        return Some(Cause::new("WithinStartupProbe", format!("a container is within its startup probe in {names}")));
    }
    let mut waiting = Vec::new();
    for member in sound().filter(|member| !member.live_pods().any(|pod| member.keeps_restarting(pod))) {
        // A head's own readiness probe, or an init container that fetches the weights, keeps its pod unready meanwhile.
        let is_ordinary = member.readiness.as_ref().is_err_and(Cause::is_routine) && member.is_starting();
        let scheduled = member.live_pods().map(|pod| pod.state.scheduled.unwrap_or(pod.meta.created)).max();
        let since =
            member.awaits_engine.or(scheduled.filter(|_| member.lacks_engine && is_ordinary && member.is_scheduled()));
        if let Some(end) = since.map(|since| after(since, engine_patience(repair))).filter(|end| now < *end) {
            plan.wake_at(end);
            waiting.push(member.name());
        }
    }
    let message = format!("the engine has yet to answer in {}", summarise(waiting.iter().copied()));
    (!waiting.is_empty()).then(|| Cause::new("AwaitingEngine", message))
}

/// Why a cluster that has never been ready has not got all its pods onto nodes.
pub(crate) fn lack(member: &Member) -> Option<Cause> {
    if member.gave_way() {
        return member.readiness.as_ref().err().map(|cause| Cause::new(INSUFFICIENT_RESOURCES, &cause.message));
    }
    if !member.is_starting() {
        return None;
    }
    let refusals = troubles(member).filter(|(_, cause)| cause.reason == UNSCHEDULABLE);
    let refusal = refusals.min_by_key(|(pod, cause)| (is_shortage(&cause.message), &pod.meta.name));
    let lack = match refusal {
        Some((pod, cause)) => {
            let refusal = format!("pod {}: {}", pod.meta.name, cause.message);
            match unjudged(member) {
                _ if !is_shortage(&cause.message) => Cause::new(UNSCHEDULABLE, refusal),
                None => Cause::new(INSUFFICIENT_RESOURCES, refusal),
                Some(doubt) => Cause::new(doubt.reason, format!("{}; and {refusal}", doubt.message)),
            }
        }
        None => over_quota(member)?,
    };
    // Room would be wasted on a cluster that cannot start anyway.
    Some(match pod_with(&PULL_TROUBLE, member).or_else(|| pod_with(&CREATE_TROUBLE, member)) {
        Some(pod) => Cause::new(UNSCHEDULABLE, format!("{}; and {}", lack.message, evidence(pod))),
        None => lack,
    })
}

/// One pod's shortage says nothing of the others, which may fit no node at all. Gives what is still unknown.
fn unjudged(member: &Member) -> Option<Cause> {
    let is_untried = |cause: &Cause| cause.is_routine() || UNTRIED.contains(&cause.reason.as_str());
    let untried = troubles(member).filter(|(pod, cause)| pod.state.node.is_empty() && is_untried(cause));
    if let Some(name) = untried.map(|(pod, _)| &pod.meta.name).min() {
        let message = format!("no scheduler has judged pod {name} (check its schedulerName and schedulingGates)");
        return Some(Cause::new(AWAITING_SCHEDULER, message));
    }
    if member.has_all_pods() {
        return None;
    }
    let why = member.cluster.complaint.as_ref().map(|it| format!(": {}", it.message)).unwrap_or_default();
    over_quota(member).or_else(|| Some(Cause::new(AWAITING_SCHEDULER, format!("not all its pods exist{why}"))))
}

fn over_quota(member: &Member) -> Option<Cause> {
    let complaint = member.cluster.complaint.as_ref().filter(|complaint| complaint.message.contains(OVER_QUOTA))?;
    Some(Cause::new(QUOTA_EXCEEDED, &complaint.message))
}

/// The count and the cause for the `ClustersUnplaced` condition. `missing` clusters have not been created.
pub(crate) fn unplaced(set: &Set, members: &[&Member], missing: usize) -> (usize, Option<Cause>) {
    let lacks: Vec<_> = members.iter().filter_map(|member| Some((member, lack(member)?))).collect();
    let refusal = conditions::holding(&set.status.conditions, REPLICA_FAILURE);
    let refusal = refusal.filter(|refusal| missing > 0 && refusal.message.contains(OVER_QUOTA));
    // They share a template, so one that has been judged whole speaks for all.
    let worst = lacks.iter().min_by_key(|(member, lack)| {
        (lack.reason != UNSCHEDULABLE, member.gave_way(), lack.reason == AWAITING_SCHEDULER)
    });
    let cause =
        worst.map(|(member, lack)| Cause::new(&lack.reason, format!("cluster {}: {}", member.name(), lack.message)));
    let count = lacks.len().saturating_add(refusal.map_or(0, |_| missing));
    (count, cause.or_else(|| refusal.map(|refusal| Cause::new(QUOTA_EXCEEDED, &refusal.message))))
}

/// For the `ClustersFailing` condition. A head may crash for want of its workers, so an unplaced cluster's crashes do
/// not count.
pub(crate) fn failing(members: &[&Member]) -> Option<Cause> {
    let starting = || members.iter().filter(|member| member.is_starting() && !member.cluster.on_hold);
    let cause = |reason, member: &Member, what: &str| Cause::new(reason, format!("cluster {}: {what}", member.name()));
    let crashing = starting().filter(|member| lack(member).is_none()).find_map(|member| {
        let restarted = member.live_pods().filter(|pod| member.keeps_restarting(pod));
        let what = match restarted.into_iter().find(|pod| !pod.state.is_ready()) {
            Some(pod) => evidence(pod),
            None => member.readiness.as_ref().err().filter(|_| member.loops)?.message.clone(),
        };
        Some(cause("CrashLoopBackOff", member, &what))
    });
    let pulling = |member: &&Member| Some(cause(IMAGE_PULL, member, &evidence(pod_with(&PULL_TROUBLE, member)?)));
    crashing.or_else(|| starting().find_map(pulling))
}

fn troubles(member: &Member) -> impl Iterator<Item = (&Held<Pod>, &Cause)> {
    member.live_pods().filter_map(|pod| Some((pod, &**pod.state.readiness.as_ref().err()?)))
}

fn pod_with<'a>(reasons: &[&str], member: &'a Member) -> Option<&'a Held<Pod>> {
    troubles(member).find(|(_, cause)| reasons.contains(&cause.reason.as_str())).map(|(pod, _)| pod)
}

/// The scheduler tests a node's resources only once its labels and taints fit. It calls preemption "not helpful" on a
/// node that would be too small even if it were empty.
fn is_shortage(message: &str) -> bool {
    let (fit, preemption) = message.split_once("preemption:").unwrap_or((message, ""));
    let is_full = |text: &str| text.contains("Insufficient") || text.contains("Too many pods");
    is_full(fit) && (!preemption.contains("not helpful") || preemption.contains("victims") || is_full(preemption))
}
