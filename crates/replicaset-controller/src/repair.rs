//! Replaces broken clusters, at a pace that an outage or a crash loop cannot turn against the fleet.
//!
//! A cluster is first condemned in the status, and deleted by a later pass. The counts and times that set the pace are
//! stored in that same write, so no crash can lose them.

use std::collections::BTreeSet;

use jiff::Timestamp;
use ray_api::conditions::REPLICA_FAILURE;
use ray_api::pod::Cause;
use ray_api::ready::urgency;
use ray_api::repair::{Policy, RUN_SECONDS, Repair, RepairStatus};
use reconcile_kit::conditions::{self, after};
use reconcile_kit::{Action, Cache, Event, Object, Plan, Reasons, Step, length};

use crate::census::Member;
use crate::health::{self, Verdict};
use crate::observed::{Pod, Set};

/// A ReplicaSet replaces a tenth of its clusters at a time. It goes on when they are ready, or after this long.
const WAVE_SECONDS: i64 = 120;
/// In this time, repairs begin in at most a twentieth of all ReplicaSets, or in three.
const TURN_SECONDS: i64 = 60;
/// The wait before a broken replacement is replaced in turn. It doubles each time, as a kubelet's does.
const FIRST_BACKOFF_SECONDS: i64 = 10;
const LONGEST_BACKOFF_SECONDS: i64 = 900;

/// What repair has found.
#[derive(Default)]
pub(crate) struct Findings {
    pub(crate) record: RepairStatus,
    /// The broken clusters, by their position among the members.
    broken: Vec<Broken>,
    /// Why none is being replaced, if so.
    delay: String,
}

struct Broken {
    position: usize,
    since: Timestamp,
    cause: Cause,
}

impl Findings {
    /// Examines each cluster. One that is about to be replaced does not count as ready.
    pub(crate) fn new<S>(
        set: &Set,
        members: &mut [Member],
        repair: &Repair,
        now: Timestamp,
        plan: &mut Plan<S>,
    ) -> Self {
        let stored = &set.status.repair;
        let record = RepairStatus { clusters: Default::default(), next_time: None, ..stored.clone() };
        let mut findings = Self { record, ..Self::default() };
        for (position, member) in members.iter_mut().enumerate() {
            let uid = &*member.cluster.meta.uid;
            let mut health = stored.clusters.get(uid).cloned().unwrap_or_default();
            let verdict = health::examine(member, &mut health, repair, now);
            member.loops = health.endings >= health::LOOP_RESTARTS;
            // Each new pod looks like an ordinary start.
            if member.loops && member.readiness.as_ref().is_err_and(|cause| urgency(cause) > 0) {
                let message = format!("its pods keep ending; {}", health.evidence);
                member.readiness = Err(Cause::new("CrashLoopBackOff", message));
            }
            match verdict {
                Verdict::Sound(until) => {
                    (health.broken, health.condemned) = (false, false);
                    until.into_iter().for_each(|time| plan.wake_at(time));
                }
                Verdict::Broken(since, cause) => {
                    if !std::mem::replace(&mut health.broken, true) {
                        plan.events.push(Event::warning("ClusterBroken", describe(member, &cause)));
                    }
                    health.condemned &= repair.policy == Policy::Replace;
                    if repair.policy == Policy::Replace && member.readiness.is_ok() {
                        member.readiness = Err(cause.clone());
                    }
                    findings.broken.push(Broken { position, since, cause });
                }
            }
            if health != Default::default() {
                findings.record.clusters.insert(uid.into(), health);
            }
        }
        findings
    }

    /// Deletes the clusters that are condemned, and condemns those whose time has come. `leaving` go anyway.
    pub(crate) fn replace<S>(
        &mut self,
        set: &Object<Set>,
        (members, leaving): (&[Member], &BTreeSet<usize>),
        cache: &Cache,
        now: Timestamp,
        plan: &mut Plan<S>,
    ) {
        let uid = |broken: &Broken| &*members[broken.position].cluster.meta.uid;
        let record = &mut self.record;
        let (condemned, mut waiting): (Vec<_>, Vec<_>) = (self.broken.iter())
            .filter(|broken| !leaving.contains(&broken.position))
            .partition(|broken| record.clusters.get(uid(broken)).is_some_and(|health| health.condemned));
        for Broken { position, cause, .. } in condemned {
            let cluster = &members[*position].cluster;
            let actions =
                [Pod::confirm(&cluster.meta.name, &set.meta, cache), Action::DeleteInForeground((&**cluster).into())];
            plan.push(Step::new(Reasons::new("ReplacingCluster", "FailedDelete"), actions).because(&cause.message));
        }

        // Ending a run that is over would be a write with nothing broken.
        if waiting.is_empty() {
            return;
        }
        let last = record.last_time.as_ref().map_or(Timestamp::MIN, |time| time.0);
        if !record.is_in_run(now) {
            (record.run_start_time, record.relapses) = (None, 0);
        }
        let (run_start, backoff) = (record.run_start_time.clone(), backoff(record.relapses));
        let is_relapse = |broken: &Broken| {
            let created = members[broken.position].cluster.meta.created;
            run_start.as_ref().is_some_and(|start| created >= start.0) && broken.since < after(created, RUN_SECONDS)
        };
        let due = |broken: &Broken| after(broken.since, if is_relapse(broken) { backoff } else { 0 });
        waiting.sort_by_key(|broken| due(broken));
        let Some(first) = waiting.first() else { return };

        let replicas = length(set.spec.as_ref().map_or(0, |spec| spec.replicas()));
        let proven = record.clusters.values().filter(|health| health.ready.is_some() && !health.condemned).count();
        let wave_end = after(last, WAVE_SECONDS);
        let unfinished = if now < wave_end { replicas.saturating_sub(proven) } else { 0 };
        let room = replicas.div_ceil(10).saturating_sub(unfinished);
        let next = if room == 0 { due(first).max(wave_end) } else { due(first) };
        record.next_time = Some(conditions::time(next));
        if now < next {
            let why = if next == due(first) { "as its predecessor broke too" } else { "as few are replaced at a time" };
            self.delay = format!("; it is not replaced before {next}, {why}");
            return plan.wake_at(next);
        }
        // Once the time is stored, other ReplicaSets can see this one in the queue.
        if set.status.repair.next_time != record.next_time {
            return;
        }
        if !is_turn(set, cache, now) {
            self.delay = "; it waits its turn, as clusters of many ReplicaSets are broken".into();
            return plan.wake_at(after(now, 5));
        }
        let wave: Vec<_> = waiting.into_iter().filter(|broken| due(broken) <= now).take(room).collect();
        for broken in &wave {
            record.clusters.entry(uid(broken).into()).or_default().condemned = true;
            let count = record.counts.entry(conditions::valid_reason(&broken.cause.reason)).or_default();
            *count = count.saturating_add(1);
            record.last_reason.clone_from(&broken.cause.reason);
            record.last_message = conditions::valid_message(&describe(&members[broken.position], &broken.cause));
        }
        // In a large fleet, unrelated failures can keep a run going for ever.
        record.relapses =
            record.relapses.saturating_add(if wave.iter().any(|broken| is_relapse(broken)) { 1 } else { -1 }).max(0);
        record.run_start_time.get_or_insert(conditions::time(now));
        (record.last_time, record.next_time) = (Some(conditions::time(now)), None);
    }

    /// For the `ClustersBroken` condition.
    pub(crate) fn summary(&self, members: &[Member], repair: &Repair) -> Option<Cause> {
        let first = self.broken.iter().min_by_key(|broken| broken.since)?;
        let others = match self.broken.len() - 1 {
            0 => String::new(),
            more => format!("; {more} more are broken"),
        };
        let delay = if repair.policy == Policy::None { "; it is kept, as repair.policy is None" } else { &self.delay };
        Some(Cause::new(
            &first.cause.reason,
            format!("{}{delay}{others}", describe(&members[first.position], &first.cause)),
        ))
    }
}

fn describe(member: &Member, cause: &Cause) -> String {
    format!("cluster {} is broken: {}", member.name(), cause.message)
}

fn backoff(relapses: i32) -> i64 {
    (FIRST_BACKOFF_SECONDS << relapses.clamp(0, 16)).min(LONGEST_BACKOFF_SECONDS)
}

/// An outage breaks the only cluster of a thousand fleets as readily as many of one. The queue is in the order of the
/// ReplicaSets' versions: one watch delivers them all, so a pass sees everyone ahead of it, even if they run at once.
fn is_turn(set: &Object<Set>, cache: &Cache, now: Timestamp) -> bool {
    let (mut active, mut before) = (1_usize, 0);
    for other in cache.all::<Set>().filter(|other| other.meta.uid != set.meta.uid && !other.meta.is_terminating()) {
        let has_begun = other.status.repair.last_time.as_ref().is_some_and(|last| now < after(last.0, TURN_SECONDS));
        // One whose requests fail must not hold up the rest.
        let is_ahead = other.meta.version < set.meta.version
            && other.status.repair.next_time.as_ref().is_some_and(|next| next.0 <= now)
            && !conditions::holds(&other.status.conditions, REPLICA_FAILURE);
        active += usize::from(other.status.replicas > 0);
        before += usize::from(has_begun || is_ahead);
    }
    before < (active / 20).max(3)
}
