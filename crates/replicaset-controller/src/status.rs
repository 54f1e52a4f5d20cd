//! A ReplicaSet's status.

use jiff::Timestamp;
use ray_api::conditions::{INVALID_SPEC, REPLICA_FAILURE};
use ray_api::pod::Cause;
use ray_api::ready::{TERMINATING, urgency};
use ray_api::repair::{self, CLUSTERS_BROKEN, REPAIR_DISABLED};
use ray_api::replica_set::{self, CLUSTERS_READY, ReplicaSetSpec, ReplicaSetStatus};
use ray_api::rollout::{CLUSTERS_FAILING, CLUSTERS_UNPLACED};
use ray_api::serving::{CLUSTERS_DRAINING, ServingStatus};
use reconcile_kit::conditions::{self, Editor, after};
use reconcile_kit::{Event, Failure, Object, Plan, count, length, summarise};

use crate::census::{Census, Member};
use crate::observed::Set;
use crate::repair::Findings;
use crate::{drain, labels, start};

/// The steps of an ordinary start are not reported one by one until it has taken this long.
const QUIET_SECONDS: i64 = 30;

/// After this many replacements have broken in turn, the fault is their revision's.
const FAILING_RELAPSES: i32 = 2;

/// What a pass has found.
pub(crate) struct Review<'a> {
    pub(crate) census: &'a Census,
    /// The fleet spends availability as soon as it sees this generation, so what is about to go cannot count.
    pub(crate) staying: Vec<&'a Member>,
    pub(crate) findings: Option<Findings>,
    pub(crate) engines: ServingStatus,
    pub(crate) refusal: Option<Cause>,
}

pub(crate) fn report(
    set: &Object<Set>,
    Review { census, staying, findings, engines, refusal }: Review<'_>,
    now: Timestamp,
    mut plan: Plan<ReplicaSetStatus>,
) -> Plan<ReplicaSetStatus> {
    let (stored, fallback) = (&set.status, ReplicaSetSpec::default());
    let spec = set.spec.as_ref().unwrap_or(&fallback);
    // No old cluster may go for one that gets no traffic.
    let gets_traffic = |member: &&&Member| match (&spec.serving, member.head()) {
        (Some(serving), Some(head)) if refusal.is_none() => labels::are_on(&serving.labels, head),
        _ => true,
    };
    let ready = staying.iter().filter(gets_traffic).filter_map(|member| member.available_at(spec.min_ready_seconds));
    let ready: Vec<_> = ready.collect();
    let (unplaced, lack) = start::unplaced(set, &staying, length(spec.replicas()).saturating_sub(census.count()));
    ready.iter().filter(|time| **time > now).for_each(|time| plan.wake_at(*time));
    let has_labels = |member: &&Member| {
        spec.template.metadata.labels.iter().all(|(key, value)| member.cluster.labels.get(key) == Some(value))
    };
    let mut status = ReplicaSetStatus {
        observed_generation: set.meta.generation,
        replicas: count(census.members.len()),
        fully_labeled_replicas: count(census.members.iter().filter(has_labels).count()),
        ready_replicas: count(ready.len()),
        available_replicas: count(ready.iter().filter(|time| **time <= now).count()),
        terminating_replicas: count(census.terminating.len()),
        unplaced_replicas: count(unplaced),
        serving: engines,
        conditions: stored.conditions.clone(),
        repair: repair::RepairStatus { next_time: None, ..stored.repair.clone() },
    };

    let terminating = (!census.terminating.is_empty()).then(|| {
        let names = summarise(census.terminating.iter().map(|name| &**name));
        Cause::new(TERMINATING, replica_set::terminating_message(census.terminating.len(), &names))
    });
    let shortfall = (status.ready_replicas < spec.replicas()).then(|| {
        let waiting = terminating.clone().filter(|_| status.replicas < spec.replicas());
        let starting =
            || Cause::new("Starting", format!("{} of {} clusters are ready", status.ready_replicas, spec.replicas()));
        most_pressing(&staying, now, &mut plan).or(waiting).unwrap_or_else(starting)
    });
    let broken = findings.as_ref().zip(spec.repair).and_then(|(findings, repair)| {
        // The evidence stays in view until the replacement is ready.
        let (record, since) = (&findings.record, conditions::holding(&stored.conditions, CLUSTERS_BROKEN));
        let replaced = since.is_some_and(|since| record.last_time.as_ref() >= Some(&since.last_transition_time));
        let last = (replaced && shortfall.is_some()).then(|| Cause::new(&record.last_reason, &record.last_message));
        findings.summary(&census.members, &repair).or(last)
    });
    let relapses = findings.as_ref().map_or(0, |findings| findings.record.relapses_at(now));
    let failing = broken.clone().filter(|_| relapses >= FAILING_RELAPSES).or_else(|| start::failing(&staying));
    let loading = start::loading(&staying, &spec.repair.unwrap_or_default(), now, &mut plan);
    let lacks_our_fields = set.spec.is_ok() && spec.repair.is_none();

    let mut editor = Editor::new(&mut status.conditions, set.meta.generation, now);
    match refusal.as_ref().or(shortfall.as_ref()) {
        Some(cause) => editor.set(CLUSTERS_READY, false, &cause.reason, &cause.message),
        None => editor.set(CLUSTERS_READY, true, replica_set::ALL_READY, ""),
    }
    for (kind, cause) in [
        (INVALID_SPEC, refusal),
        (CLUSTERS_BROKEN, broken),
        (REPAIR_DISABLED, lacks_our_fields.then(repair::disabled::<ray_api::RayClusterReplicaSet>)),
        (replica_set::CLUSTERS_LOADING, loading),
        (CLUSTERS_UNPLACED, lack),
        (CLUSTERS_FAILING, failing),
        (CLUSTERS_DRAINING, drain::summary(spec, census)),
        (replica_set::CLUSTERS_TERMINATING, terminating),
        (replica_set::TERMINATION_STUCK, stuck(census)),
    ] {
        editor.flag(kind, cause.as_ref().map(Cause::parts));
    }
    for kind in [INVALID_SPEC, replica_set::TERMINATION_STUCK] {
        plan.events.extend(
            conditions::news(&status.conditions, &stored.conditions, kind).map(|note| Event::warning(kind, note)),
        );
    }
    // A fleet reports these itself.
    if set.meta.controller.is_none() && stored.observed_generation != set.meta.generation {
        let found = ray_api::warnings::template(&spec.template);
        plan.events.extend(found.iter().map(|warning| Event::warning(warning.reason, warning.to_string())));
    }
    if let Some(findings) = findings {
        status.repair = findings.record;
    }
    if lacks_our_fields {
        // The API server would drop them, with a warning.
        (status.terminating_replicas, status.unplaced_replicas, status.repair) = Default::default();
    }
    Plan { status: Some(status), ..plan }
}

fn most_pressing(members: &[&Member], now: Timestamp, plan: &mut Plan<ReplicaSetStatus>) -> Option<Cause> {
    let mut causes = Vec::new();
    for (member, cause) in members.iter().filter_map(|member| Some((member, member.readiness.as_ref().err()?))) {
        let quiet_until = after(member.cluster.meta.created, QUIET_SECONDS);
        if urgency(cause) > 0 && now < quiet_until {
            plan.wake_at(quiet_until);
        } else {
            causes.push((member, cause));
        }
    }
    let (member, cause) =
        causes.into_iter().min_by_key(|(member, cause)| (urgency(cause), member.cluster.meta.created))?;
    Some(Cause::new(&cause.reason, format!("cluster {}: {}", member.name(), cause.message)))
}

pub(crate) fn stuck(census: &Census) -> Option<Cause> {
    let (_, pod) = census.stuck.first()?;
    let names = summarise(census.stuck.iter().map(|(name, _)| &**name));
    let message = format!(
        "the pods of {names} are long past their deletion deadline; look at pod {} and its node {}",
        pod.meta.name, pod.state.node
    );
    Some(Cause::new("PodsPastDeadline", message))
}

pub(crate) fn conclude(
    set: &Object<Set>,
    mut status: ReplicaSetStatus,
    failures: &[Failure],
    now: Timestamp,
) -> Option<ReplicaSetStatus> {
    let failure = failures.first().map(|failure| (failure.reasons.condition, failure.message.as_str()));
    let is_short = !conditions::holds(&status.conditions, CLUSTERS_READY);
    let mut editor = Editor::new(&mut status.conditions, set.meta.generation, now);
    editor.flag(REPLICA_FAILURE, failure);
    if let Some((reason, message)) = failure.filter(|_| is_short) {
        editor.set(CLUSTERS_READY, false, reason, message);
    }
    (status != set.status).then_some(status)
}

/// Whether it says only that the clusters are starting, for the first time or with another step to name.
pub(crate) fn is_interim(set: &Object<Set>, status: &ReplicaSetStatus) -> bool {
    let stored = &set.status;
    let is_starting = |status: &ReplicaSetStatus| {
        let ready = conditions::find(&status.conditions, CLUSTERS_READY);
        ready.is_some_and(|ready| ready.status != "True" && urgency(&ready.into()) > 0)
    };
    let rest = |status: &ReplicaSetStatus| {
        let mut rest = status.clone();
        rest.conditions.retain(|condition| condition.type_ != CLUSTERS_READY);
        rest
    };
    // A rollout waits for each of its ReplicaSets to report, and its deadline for word that they are loading.
    let is_first = (stored.observed_generation, set.meta.generation, set.revision.max(1)) == (0, 1, 1)
        && (status.ready_replicas, &status.repair) == (0, &stored.repair)
        && rest(status).conditions.is_empty();
    is_starting(status) && (is_first || is_starting(stored) && rest(stored) == rest(status))
}
