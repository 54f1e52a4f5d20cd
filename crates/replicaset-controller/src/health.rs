//! Whether one cluster is broken.

use jiff::{SignedDuration, Timestamp};
use ray_api::pod::{Cause, Phase, Role};
use ray_api::ready::{HEAD_NOT_FOUND, Needs, TERMINATING, WORKERS_MISSING};
use ray_api::repair::{Health, OnPodRestart, Repair};
use reconcile_kit::conditions::{self, after};
use reconcile_kit::hash::Fingerprint;
use reconcile_kit::{Held, count};

use crate::census::Member;
use crate::observed::Pod;
use crate::start;

/// After this many restarts without the cluster turning ready, a container is looping and no longer loading.
pub(crate) const LOOP_RESTARTS: i32 = 3;
/// How long a replaced pod may take to get its image and run its init containers, unless `startupSeconds` says.
const PENDING_SECONDS: i32 = 1800;
/// How long an engine may take to answer once Ray is up, unless `startupSeconds` says.
const ENGINE_SECONDS: i32 = 3600;
/// Evidence is stored for each troubled cluster, and all of it must fit one object.
const MAX_EVIDENCE: usize = 400;

pub(crate) enum Verdict {
    /// Not broken. Time alone may change that, at the given moment.
    Sound(Option<Timestamp>),
    /// Broken since the given moment.
    Broken(Timestamp, Cause),
}

/// Brings `health` up to date with what the cluster is like now.
pub(crate) fn examine(member: &Member, health: &mut Health, repair: &Repair, now: Timestamp) -> Verdict {
    let cluster = &member.cluster;
    let size = member.pods_needed().map_or(health.size, count);
    // A whole suspension may have come and gone between two passes.
    let resumed = health.ready != Some(cluster.meta.generation)
        && cluster.provisioned == Some(false)
        && member.readiness.is_err();
    if cluster.suspended || health.ready.is_some() && (resumed || size > health.size) {
        *health = Health::default();
    }
    let Some(needs) = member.needs.as_ref().filter(|_| !cluster.suspended && !cluster.on_hold) else {
        *health = Health { ready: health.ready, size: health.size, ..Health::default() };
        return Verdict::Sound(None);
    };
    if repair.on_pod_restart == OnPodRestart::Ignore || size != health.size {
        health.pods.clear();
    }
    if !health.pods.is_empty() && health.pods != digest(member) {
        return Verdict::Broken(health.since.get_or_insert(conditions::time(now)).0, restart(member));
    }
    if let Some(stall) = &member.stall {
        return Verdict::Broken(health.since.get_or_insert(conditions::time(now)).0, stall.clone());
    }
    if member.readiness.is_ok() {
        let pods = std::mem::take(&mut health.pods);
        *health = Health { ready: health.ready.or(Some(cluster.meta.generation)), size, pods, ..Health::default() };
        // A surplus pod is about to go, which must not look like a loss.
        let settled = cluster.minimum.is_some() || Some(member.live_pods().count()) == member.pods_needed();
        if repair.on_pod_restart == OnPodRestart::Replace && settled {
            health.pods = digest(member);
        }
        return Verdict::Sound(None);
    }
    let last_ended =
        member.pods.iter().filter(|pod| pod.state.ended).map(|pod| conditions::time(pod.meta.created)).max();
    if last_ended > health.last_ended {
        (health.last_ended, health.endings) = (last_ended, health.endings.saturating_add(1));
    }
    if health.ready.is_some() {
        after_a_loss(member, needs, health, repair, now)
    } else {
        first_start(member, health, repair, now)
    }
}

fn first_start(member: &Member, health: &mut Health, repair: &Repair, now: Timestamp) -> Verdict {
    // A head may crash for want of its workers, which says nothing about its revision.
    if start::lack(member).is_some() {
        (health.restarts, health.endings) = (Some(most_restarts(member)).filter(|count| *count > 0), 0);
    }
    if let Some(ended) = member.pods.iter().find(|pod| pod.state.ended && !pod.meta.is_terminating()) {
        health.evidence = cut(&evidence(ended));
    }
    let Some(limit) = repair.startup_seconds.filter(|_| member.is_scheduled() || health.since.is_some()) else {
        health.since = None;
        return Verdict::Sound(None);
    };
    let unready =
        member.live_pods().filter(|pod| !pod.state.is_ready()).max_by_key(|pod| pod.state.last_exit.is_some());
    let silence = member.readiness.as_ref().err().filter(|_| member.awaits_engine.is_some());
    let detail = unready.map_or_else(|| silence.map_or("a pod is missing", |cause| &cause.message).into(), evidence);
    let cause = Cause::new("StartupTimeout", format!("not ready {limit} s after its pods were scheduled; {detail}"));
    run_clock(health, limit, cause, now)
}

fn after_a_loss(member: &Member, needs: &Needs, health: &mut Health, repair: &Repair, now: Timestamp) -> Verdict {
    let judge = Judge {
        now,
        pods_loop: health.endings >= LOOP_RESTARTS,
        restarts: *health.restarts.get_or_insert(most_restarts(member)),
        patience: repair.startup_seconds.unwrap_or(PENDING_SECONDS).into(),
    };
    let engine_end = member.awaits_engine.map(|since| after(since, engine_patience(repair)));
    let silence = member.readiness.clone().err().filter(|_| engine_end.is_some_and(|end| end <= now));
    let Some(mut cause) = judge.fault(member, needs).or(silence) else {
        health.since = None;
        health.evidence.clear();
        let pending = member.live_pods().filter(|pod| pod.state.phase == Phase::Pending);
        return Verdict::Sound(
            pending.map(|pod| after(pod.meta.created, judge.patience)).chain(engine_end).filter(|end| *end > now).min(),
        );
    };
    let has_exit = |evidence: &str| evidence.contains("exited with code");
    if health.evidence.is_empty() || has_exit(&cause.message) && !has_exit(&health.evidence) {
        health.evidence = cut(&cause.message);
    }
    if !cause.message.starts_with(&health.evidence) {
        cause.message = format!("{}; before that, {}", cause.message, health.evidence);
    }
    run_clock(health, repair.grace_seconds, cause, now)
}

fn run_clock(health: &mut Health, seconds: i32, cause: Cause, now: Timestamp) -> Verdict {
    // Times are stored in whole seconds, and a grace must not come out short.
    let next_second = now.checked_add(SignedDuration::from_nanos(999_999_999)).unwrap_or(now);
    let end = after(health.since.get_or_insert(conditions::time(next_second)).0, seconds.into());
    if now < end { Verdict::Sound(Some(end)) } else { Verdict::Broken(end, cause) }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    Ready,
    Starting,
    /// Running, past its startup, and failing its readiness probe.
    Unready,
    Faulty,
}

struct Judge {
    now: Timestamp,
    /// The highest restart count when the cluster stopped being ready.
    restarts: i32,
    /// Whether pods keep ending and being replaced, which leaves no restart count.
    pods_loop: bool,
    patience: i64,
}

impl Judge {
    /// What is wrong beyond pods that are on their way up.
    fn fault(&self, member: &Member, needs: &Needs) -> Option<Cause> {
        // The others cannot be ready while the model loads, or while there is no head to join.
        let explains =
            |pod: &Held<Pod>| self.standing(pod) == Standing::Starting && (pod.state.loading || pod.role == Role::Head);
        let tolerated = if member.pods.iter().any(explains) { Standing::Unready } else { Standing::Starting };
        let workers = needs.groups().map(|(group, needed)| (Role::Worker(group.into()), needed));
        std::iter::once((Role::Head, 1)).chain(workers).find_map(|(role, needed)| {
            let (good, bad): (Vec<_>, Vec<_>) =
                member.pods.iter().filter(|pod| pod.role == role).partition(|pod| self.standing(pod) <= tolerated);
            if good.len() >= needed {
                return None;
            }
            Some(match (bad.into_iter().max_by_key(|pod| self.standing(pod)), role) {
                (Some(pod), _) => Cause::new(self.reason(pod), evidence(pod)),
                (None, Role::Worker(group)) => {
                    Cause::new(WORKERS_MISSING, format!("a pod of group {group} is missing"))
                }
                (None, _) => Cause::new(HEAD_NOT_FOUND, "the head pod is missing"),
            })
        })
    }

    fn standing(&self, pod: &Held<Pod>) -> Standing {
        match &pod.state.readiness {
            _ if pod.meta.is_terminating() => Standing::Faulty,
            Ok(_) => Standing::Ready,
            Err(cause) if !cause.is_routine() || self.is_looping(pod) => Standing::Faulty,
            Err(_) if pod.state.loading => Standing::Starting,
            Err(_) if pod.state.phase != Phase::Pending => Standing::Unready,
            Err(_) if self.now < after(pod.meta.created, self.patience) => Standing::Starting,
            Err(_) => Standing::Faulty,
        }
    }

    fn is_looping(&self, pod: &Held<Pod>) -> bool {
        self.pods_loop || pod.state.most_restarts.saturating_sub(self.restarts) >= LOOP_RESTARTS
    }

    fn reason<'a>(&self, pod: &'a Held<Pod>) -> &'a str {
        match &pod.state.readiness {
            Err(cause) if !cause.is_routine() => &cause.reason,
            _ if pod.meta.is_terminating() => TERMINATING,
            _ if self.is_looping(pod) => "CrashLoopBackOff",
            _ => "PodNotReady",
        }
    }
}

/// The pod, its node, what is wrong with it, and how its container last ended.
pub(crate) fn evidence(pod: &Held<Pod>) -> String {
    let state = &pod.state;
    let place = if state.node.is_empty() { String::new() } else { format!(" on node {}", state.node) };
    let what = match &state.readiness {
        Err(cause) if !(pod.meta.is_terminating() && cause.is_routine()) => {
            format!("{}: {}", cause.reason, cause.message)
        }
        _ if pod.meta.is_terminating() => "it is being deleted".into(),
        _ => "it has restarted".into(),
    };
    let exit = state.last_exit.as_ref().filter(|_| !what.contains("exited with code"));
    format!("pod {}{place}: {what}{}", pod.meta.name, exit.map(|exit| format!("; {exit}")).unwrap_or_default())
}

fn cut(evidence: &str) -> String {
    evidence[..evidence.floor_char_boundary(MAX_EVIDENCE)].into()
}

fn restart(member: &Member) -> Cause {
    let suspect = watched(member).max_by_key(|pod| (pod.meta.is_terminating(), pod.state.ray_restarts));
    let suspect = suspect.filter(|pod| pod.meta.is_terminating() || pod.state.ray_restarts > 0);
    let detail = suspect.map_or_else(|| "a pod has been lost or replaced".into(), evidence);
    Cause::new("PodRestarted", format!("{detail}; onPodRestart is Replace"))
}

/// This is stored. A change to what goes into it would break every cluster under `onPodRestart: Replace`.
fn digest(member: &Member) -> String {
    let pods = watched(member).filter(|pod| !pod.meta.is_terminating());
    Fingerprint::of(pods.map(|pod| format!("{}/{}", pod.meta.uid, pod.state.ray_restarts)).collect()).hex()
}

/// Under Ray's autoscaler, workers come and go.
fn watched(member: &Member) -> impl Iterator<Item = &Held<Pod>> {
    member.pods.iter().filter(|pod| member.cluster.minimum.is_none() || pod.role == Role::Head)
}

fn most_restarts(member: &Member) -> i32 {
    member.pods.iter().map(|pod| pod.state.most_restarts).max().unwrap_or(0)
}

pub(crate) fn engine_patience(repair: &Repair) -> i64 {
    repair.startup_seconds.unwrap_or(ENGINE_SECONDS).into()
}
