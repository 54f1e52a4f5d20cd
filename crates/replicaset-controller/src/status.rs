//! A ReplicaSet's status.

use jiff::Timestamp;
use ray_api::conditions::{INVALID_SPEC, REPLICA_FAILURE};
use ray_api::pod::Cause;
use ray_api::ready::{TERMINATING, urgency};
use ray_api::repair::{self, CLUSTERS_BROKEN, REPAIR_DISABLED};
use ray_api::replica_set::{self, CLUSTERS_READY, ReplicaSetSpec, ReplicaSetStatus};
use reconcile_kit::conditions::{self, Editor, after};
use reconcile_kit::{Event, Failure, Object, Plan, count, summarise};

use crate::census::{Census, Member};
use crate::health::LOOP_RESTARTS;
use crate::observed::Set;
use crate::repair::Findings;

/// The steps of an ordinary start are not reported one by one until it has taken this long.
const QUIET_SECONDS: i64 = 30;

pub(crate) fn report(
    set: &Object<Set>,
    census: &Census,
    leaving: &[usize],
    findings: Option<Findings>,
    refusal: Option<Cause>,
    now: Timestamp,
    mut plan: Plan<ReplicaSetStatus>,
) -> Plan<ReplicaSetStatus> {
    let (stored, fallback) = (&set.status, ReplicaSetSpec::default());
    let spec = set.spec.as_ref().unwrap_or(&fallback);
    // The fleet spends availability as soon as it sees this generation, so what is about to go cannot count.
    let staying: Vec<_> =
        census.members.iter().enumerate().filter(|(at, _)| !leaving.contains(at)).map(|(_, member)| member).collect();
    let ready: Vec<_> = staying.iter().filter_map(|member| member.available_at(spec.min_ready_seconds)).collect();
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
        (replica_set::CLUSTERS_LOADING, loading(&staying)),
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
    if let Some(findings) = findings {
        status.repair = findings.record;
    }
    if lacks_our_fields {
        // The API server would drop them, with a warning.
        (status.terminating_replicas, status.repair) = Default::default();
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

fn loading(members: &[&Member]) -> Option<Cause> {
    let is_loading = |member: &&&Member| {
        let mut live = member.pods.iter().filter(|pod| !pod.meta.is_terminating());
        !member.loops && live.any(|pod| pod.state.loading && pod.state.most_restarts < LOOP_RESTARTS)
    };
    let names = summarise(members.iter().filter(is_loading).map(|member| member.name()));
    (!names.is_empty())
        .then(|| Cause::new("WithinStartupProbe", format!("a container is within its startup probe in {names}")))
}

fn stuck(census: &Census) -> Option<Cause> {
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
