//! A ReplicaSet's status, and the events that go with it.

mod deadline;
mod kstatus;
mod last_failure;
mod model_servers;
mod starting;

use jiff::Timestamp;
use ray_api::conditions::{Cause, INVALID_SPEC, RECONCILING, REPLICA_FAILURE};
use ray_api::disruption::{CLUSTERS_OUTGOING, REPLACE_FIRST_DISABLED};
use ray_api::kueue::CLUSTERS_OUTSIDE_QUEUE;
use ray_api::ready::Severity;
use ray_api::repair::{CLUSTERS_BROKEN, NODE_SUSPECTED, REPAIR_DISABLED, RepairStatus};
use ray_api::replica_set::{
    ALL_READY, CLUSTERS_LOADING, CLUSTERS_READY, CLUSTERS_TERMINATING, FullStatus, ReplicaSetSpec, ReplicaSetStatus,
    TERMINATION_STUCK,
};
use ray_api::rollout::{CLUSTERS_FAILING, CLUSTERS_UNPLACED, DEADLINE_PAUSED, RolloutReport};
use ray_api::serving::{CLUSTERS_DRAINING, ENGINE_NOT_ANSWERING, METRICS_UNREADABLE, TOKEN_CHECK_UNUSABLE};
use ray_api::warnings;
use reconcile_kit::conditions::{self, Editor, after};
use reconcile_kit::{Event, Failure, Object, Plan, count};

use crate::assess::Assessment;
use crate::model::ReplicaSet;
use crate::repair::{self, RepairPlan, suspects};
use crate::snapshot::Snapshot;
use crate::unplaced::Unplaced;
use crate::{disruption, drain, kueue_labels, stuck, traffic};

/// The steps of an ordinary start are not reported one by one until it has taken this long.
const QUIET_SECONDS: i64 = 30;
/// After this many replacements have broken in a row, the fault is their revision's.
const FAILED_REPLACEMENTS_LIMIT: i32 = 2;

/// Only the `staying` clusters count as ready: the fleet spends availability as soon as it sees this generation.
pub(crate) fn report(
    snapshot: &Snapshot<'_>,
    staying: &[&Assessment],
    unplaced: Unplaced,
    repair: Option<RepairPlan>,
    validation_error: Option<Cause>,
    plan: &mut Plan<FullStatus>,
) -> FullStatus {
    let (set, now, fallback) = (snapshot.set, snapshot.now, ReplicaSetSpec::default());
    let spec = set.spec.as_ref().unwrap_or(&fallback);
    let available_times = available_times(staying, spec, validation_error.is_none());
    let mut status = ReplicaSetStatus {
        observed_generation: set.meta.generation,
        replicas: count(snapshot.active.len()),
        fully_labeled_replicas: count(snapshot.active.iter().filter(|it| has_template_labels(it, spec)).count()),
        ready_replicas: count(available_times.len()),
        available_replicas: count(available_times.iter().filter(|time| **time <= now).count()),
        terminating_replicas: count(snapshot.owned.terminating.len()),
        unplaced_replicas: count(unplaced.count),
        serving: snapshot.serving_status(),
        conditions: set.status.conditions.clone(),
        repair: RepairStatus { next_time: None, ..set.status.repair.clone() },
    };

    let terminating = starting::terminating(snapshot);
    let mut unready = None;
    if status.ready_replicas < spec.replicas() {
        let waits_for_old_pods = if status.replicas < spec.replicas() { terminating.clone() } else { None };
        let waits_for_old_pods = waits_for_old_pods.or(snapshot.surge_limit.as_ref().map(|limit| limit.cause.clone()));
        let starting = format!("{} of {} clusters are ready", status.ready_replicas, spec.replicas());
        unready = most_severe(staying, now, plan).or(waits_for_old_pods).or(Some(Cause::new("Starting", starting)));
    }
    let broken = repair.as_ref().and_then(|repair| broken(snapshot, repair, unready.is_some()));
    let failed_replacements = repair.as_ref().map_or(0, |repair| repair.record.failed_replacements_at(now));
    let failing = match &broken {
        Some(broken) if failed_replacements >= FAILED_REPLACEMENTS_LIMIT => Some(broken.clone()),
        _ => starting::failing(staying),
    };
    let deadline = deadline::of(snapshot, spec, staying, &unplaced, failing.is_some());
    let mut rollout = RolloutReport {
        last_progress_time: deadline.last_progress.map(conditions::time),
        restorable_replicas: count(snapshot.draining.iter().filter(|it| drain::can_be_restored(snapshot, it)).count()),
        is_known_to_fit: deadline.can_fit && unplaced.count > 0,
        room: unplaced.room,
    };
    let has_foreign_crd = set.has_foreign_crd();

    let mut editor = Editor::new(&mut status.conditions, set.meta.generation, now);
    match validation_error.as_ref().or(unready.as_ref()) {
        Some(cause) => editor.set(CLUSTERS_READY, false, &cause.reason, &cause.message),
        None => editor.set(CLUSTERS_READY, true, ALL_READY, ""),
    }
    for (kind, cause) in [
        (INVALID_SPEC, validation_error),
        (CLUSTERS_BROKEN, broken),
        (NODE_SUSPECTED, repair.as_ref().and_then(|repair| suspects::cause(&repair.record))),
        (METRICS_UNREADABLE, model_servers::metrics_unreadable(snapshot)),
        (TOKEN_CHECK_UNUSABLE, model_servers::token_check_unusable(snapshot)),
        (REPAIR_DISABLED, has_foreign_crd.then(ray_api::repair::disabled::<ray_api::RayClusterReplicaSet>)),
        (CLUSTERS_LOADING, starting::loading(staying, &spec.repair.unwrap_or_default(), now, plan)),
        (CLUSTERS_UNPLACED, unplaced.cause),
        (CLUSTERS_OUTSIDE_QUEUE, kueue_labels::outside_queue(snapshot, staying)),
        (CLUSTERS_FAILING, failing),
        (DEADLINE_PAUSED, deadline.paused),
        (CLUSTERS_DRAINING, drain::cause(spec, &snapshot.draining, now)),
        (CLUSTERS_OUTGOING, snapshot.outgoing.cause()),
        (REPLACE_FIRST_DISABLED, disruption::why_disabled(set, snapshot.cache)),
        (CLUSTERS_TERMINATING, terminating),
        (TERMINATION_STUCK, stuck::cause(&snapshot.owned.stuck)),
    ] {
        editor.flag(kind, cause.as_ref().map(Cause::parts));
    }
    if let Some(repair) = repair {
        status.repair = repair.record;
    }
    status.repair.stuck_clusters = snapshot.owned.stuck.iter().map(|cluster| cluster.name.to_string()).collect();
    if has_foreign_crd {
        // The API server would drop these fields, with a warning.
        status =
            ReplicaSetStatus { terminating_replicas: 0, unplaced_replicas: 0, repair: Default::default(), ..status };
        rollout = RolloutReport::default();
    }

    plan.events.extend(events(snapshot, spec, &status));
    let health_rechecks = snapshot.active.iter().filter_map(|it| it.health.as_ref()?.recheck_at);
    let server_rechecks = snapshot.active.iter().filter_map(|it| it.server.recheck_at);
    let turning_available = available_times.into_iter().filter(|time| *time > now);
    let suspicion_ends = status.repair.suspects_at(now).map(|(_, suspect)| suspect.until.0);
    let rechecks =
        health_rechecks.chain(server_rechecks).chain(snapshot.owned.recheck_at).chain(snapshot.outgoing.recheck_at);
    for time in rechecks.chain(turning_available).chain(suspicion_ends) {
        plan.wake_at(time);
    }
    let last_failure = if has_foreign_crd { None } else { last_failure::of(snapshot) };
    FullStatus { base: status, rollout, disruption: snapshot.outgoing.record.clone(), last_failure }
}

/// When each ready cluster is available. One whose head lacks the serving labels is left out, so that the fleet gives
/// up no old cluster for one that gets no traffic.
fn available_times(clusters: &[&Assessment], spec: &ReplicaSetSpec, spec_is_valid: bool) -> Vec<Timestamp> {
    let gets_traffic = |assessed: &Assessment| !spec_is_valid || traffic::gets_traffic(assessed, spec);
    clusters.iter().filter(|it| gets_traffic(it)).filter_map(|it| it.available_at(spec.min_ready_seconds)).collect()
}

fn has_template_labels(assessed: &Assessment, spec: &ReplicaSetSpec) -> bool {
    spec.template.metadata.labels.iter().all(|(key, value)| assessed.cluster.object.labels.get(key) == Some(value))
}

/// The most severe cause for which a cluster is unready, and among equals that of the oldest which has been tried.
fn most_severe(clusters: &[&Assessment], now: Timestamp, plan: &mut Plan<FullStatus>) -> Option<Cause> {
    let mut causes = Vec::new();
    for assessed in clusters {
        let Some(cause) = assessed.why_unready() else { continue };
        let quiet_until = after(assessed.cluster.object.meta.created, QUIET_SECONDS);
        let is_ordinary_start = Severity::of(cause) != Severity::Trouble && !assessed.cluster.has_been_ready();
        if is_ordinary_start && now < quiet_until {
            plan.wake_at(quiet_until);
        } else {
            causes.push((assessed, cause));
        }
    }
    let (assessed, cause) = causes
        .into_iter()
        .min_by_key(|(it, cause)| (Severity::of(cause), it.is_untried_by_kueue(), it.cluster.object.meta.created))?;
    Some(assessed.about(&cause.reason, &cause.message))
}

/// For the `ClustersBroken` condition. After a repair it keeps the evidence in view until the replacement is ready.
fn broken(snapshot: &Snapshot<'_>, repair: &RepairPlan, lacks_ready_clusters: bool) -> Option<Cause> {
    if let Some(cause) = repair.cause(&snapshot.active) {
        return Some(cause);
    }
    let stored = conditions::holding(&snapshot.set.status.conditions, CLUSTERS_BROKEN)?;
    let was_replaced = repair.record.last_time.as_ref() >= Some(&stored.last_transition_time);
    if !was_replaced || !lacks_ready_clusters {
        return None;
    }
    Some(Cause::new(&repair.record.last_reason, &repair.record.last_message))
}

fn events(snapshot: &Snapshot<'_>, spec: &ReplicaSetSpec, status: &ReplicaSetStatus) -> Vec<Event> {
    let (set, mut events) = (snapshot.set, Vec::new());
    for assessed in snapshot.active.iter().chain(&snapshot.draining) {
        if let Some(silence) = &assessed.server.found_silent {
            events.push(Event::warning(ENGINE_NOT_ANSWERING, format!("{silence}; check serving.metricsPort")));
        }
        if let Some(health) = &assessed.health
            && let Some(broken) = &health.broken
            && health.is_newly_broken
        {
            events.push(Event::warning("ClusterBroken", repair::describe(assessed, broken)));
        }
    }
    for kind in [INVALID_SPEC, TERMINATION_STUCK, NODE_SUSPECTED, METRICS_UNREADABLE, TOKEN_CHECK_UNUSABLE] {
        if let Some(message) = conditions::news(&status.conditions, &set.status.conditions, kind) {
            events.push(Event::warning(kind, message));
        }
    }
    // A fleet reports these itself.
    if set.meta.controller.is_none() && set.status.observed_generation != set.meta.generation {
        let found = warnings::template(&spec.template);
        events.extend(found.iter().map(|warning| Event::warning(warning.reason, warning.to_string())));
    }
    events
}

/// Adds the writes that failed to the planned status. None if the ReplicaSet has that status already.
pub(crate) fn finalize(
    set: &Object<ReplicaSet>,
    mut status: FullStatus,
    failures: &[Failure],
    now: Timestamp,
) -> Option<FullStatus> {
    if failures.iter().any(stuck::is_failed_confirmation) {
        status = set.status.clone();
    }
    let failure = failures.first().map(|failure| (failure.reasons.condition, failure.message.as_str()));
    let lacks_ready_clusters = !conditions::holds(&status.conditions, CLUSTERS_READY);
    let mut editor = Editor::new(&mut status.base.conditions, set.meta.generation, now);
    editor.flag(REPLICA_FAILURE, failure);
    if lacks_ready_clusters && let Some((reason, message)) = failure {
        editor.set(CLUSTERS_READY, false, reason, message);
    }
    kstatus::update(set, &mut status, now);
    if status == set.status { None } else { Some(status) }
}

/// Whether the status says only that the clusters are starting, so that its write can wait.
pub(crate) fn can_be_deferred(set: &Object<ReplicaSet>, status: &FullStatus) -> bool {
    let stored = &set.status;
    if !is_starting(status) {
        return false;
    }
    // A later revision's first status cannot wait: the rollout waits for it, and the fleet's deadline runs until
    // `DeadlinePaused` is set.
    let is_first_status_of_fleet = stored.observed_generation == 0 && set.meta.generation == 1 && set.revision <= 1;
    let has_news = status.ready_replicas > 0
        || status.repair != stored.repair
        || status.conditions.iter().any(|condition| ![CLUSTERS_READY, RECONCILING].contains(&&*condition.type_));
    if is_first_status_of_fleet && !has_news {
        return true;
    }
    is_starting(stored) && without_start_details(stored) == without_start_details(status)
}

fn is_starting(status: &ReplicaSetStatus) -> bool {
    let ready = conditions::find(&status.conditions, CLUSTERS_READY);
    ready.is_some_and(|ready| ready.status != "True" && Severity::of_reason(&ready.reason) != Severity::Trouble)
}

fn without_start_details(status: &FullStatus) -> FullStatus {
    let mut rest = status.clone();
    rest.base.conditions.retain(|condition| condition.type_ != CLUSTERS_READY);
    kstatus::forget_message(&mut rest);
    rest.rollout.last_progress_time = None;
    rest
}
