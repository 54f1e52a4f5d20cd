//! How fast broken clusters are replaced.
//!
//! An outage makes healthy clusters look broken, and a bad template breaks every replacement. So there are three
//! limits: a backoff for replacements that break too, a batch size within a ReplicaSet, and a rate across ReplicaSets.
//!
//! The backoff grows with `status.repair.relapses`, the consecutive failures of replacements. They are counted within
//! a window, which opens with a repair and closes after [`RUN_SECONDS`] without one.

use jiff::Timestamp;
use ray_api::conditions::REPLICA_FAILURE;
use ray_api::repair::{RUN_SECONDS, RepairStatus};
use reconcile_kit::conditions::{self, after};
use reconcile_kit::length;

use crate::assess::{Assessment, Broken};
use crate::model::ReplicaSet;
use crate::snapshot::Snapshot;

/// A ReplicaSet replaces a tenth of its clusters at a time. It goes on when they are ready, or after this long.
const BATCH_SECONDS: i64 = 120;
/// In this time, repairs begin in at most 5% of all ReplicaSets, or in 3 if that is more.
const RATE_LIMIT_SECONDS: i64 = 60;
/// The wait before a broken replacement is replaced in turn. It doubles each time, as a kubelet's does.
const FIRST_BACKOFF_SECONDS: i64 = 10;
const LONGEST_BACKOFF_SECONDS: i64 = 900;

/// A broken cluster that is not yet marked for replacement.
pub(super) struct Candidate<'a> {
    pub(super) assessed: &'a Assessment,
    pub(super) broken: &'a Broken,
    /// Whether it was created within the backoff window, and broke soon after.
    is_failed_replacement: bool,
    /// When its backoff, if it has one, ends.
    due: Timestamp,
}

pub(super) enum Pace<'a> {
    Wait {
        until: Timestamp,
        why: String,
    },
    /// `nextTime` must be stored first, so that the other ReplicaSets can see this one in the queue.
    JoinQueue,
    Replace(Vec<Candidate<'a>>),
}

/// Also closes a backoff window that has run out, and sets `record.next_time`.
pub(super) fn decide<'a>(
    snapshot: &Snapshot<'_>,
    record: &mut RepairStatus,
    unmarked: &[(&'a Assessment, &'a Broken)],
) -> Pace<'a> {
    let (set, now) = (snapshot.set, snapshot.now);
    if !record.is_in_run(now) {
        record.run_start_time = None;
        (record.relapses, record.disrupted_relapses) = (0, 0);
    }
    let mut candidates: Vec<_> =
        unmarked.iter().map(|(assessed, broken)| candidate(assessed, broken, record)).collect();
    candidates.sort_by_key(|candidate| candidate.due);
    let first_due = candidates.first().map_or(now, |candidate| candidate.due);

    let batch_end = after(record.last_time.as_ref().map_or(Timestamp::MIN, |time| time.0), BATCH_SECONDS);
    let batch_size = batch_size(set, record, now < batch_end);
    let next = if batch_size == 0 { first_due.max(batch_end) } else { first_due };
    record.next_time = Some(conditions::time(next));
    if now < next {
        let why = if next == first_due {
            "as the cluster that it replaced broke too"
        } else {
            "as few are replaced at a time"
        };
        return Pace::Wait { until: next, why: format!("it is not replaced before {next}, {why}") };
    }
    if set.status.repair.next_time != record.next_time {
        return Pace::JoinQueue;
    }
    if !is_within_global_rate_limit(snapshot) {
        let why = "it waits its turn, as clusters of many ReplicaSets are broken".into();
        return Pace::Wait { until: after(now, 5), why };
    }
    candidates.retain(|candidate| candidate.due <= now);
    candidates.truncate(batch_size);
    Pace::Replace(candidates)
}

pub(super) fn record_batch(record: &mut RepairStatus, batch: &[Candidate<'_>], now: Timestamp) {
    // The count also falls, as in a large fleet unrelated failures can keep the window open for ever.
    let failed: Vec<_> = batch.iter().filter(|candidate| candidate.is_failed_replacement).collect();
    record.relapses = record.relapses.saturating_add(if failed.is_empty() { -1 } else { 1 }).max(0);
    let is_disrupted = |it: &&Candidate<'_>| it.assessed.health.as_ref().is_some_and(|health| health.record.disrupted);
    if !failed.is_empty() && failed.iter().all(is_disrupted) {
        record.disrupted_relapses = record.disrupted_relapses.saturating_add(1);
    }
    record.disrupted_relapses = record.disrupted_relapses.min(record.relapses);
    record.run_start_time.get_or_insert(conditions::time(now));
    record.last_time = Some(conditions::time(now));
    record.next_time = None;
}

fn candidate<'a>(assessed: &'a Assessment, broken: &'a Broken, record: &RepairStatus) -> Candidate<'a> {
    // A cluster that was repaired by a restart is its own replacement.
    let last_restart = assessed.health_record().last_restart.as_ref();
    let created = last_restart.map_or(assessed.cluster.object.meta.created, |time| time.0);
    let is_replacement = record.run_start_time.as_ref().is_some_and(|window_start| created >= window_start.0);
    let is_failed_replacement = is_replacement && broken.since < after(created, RUN_SECONDS);
    let backoff = (FIRST_BACKOFF_SECONDS << record.relapses.clamp(0, 16)).min(LONGEST_BACKOFF_SECONDS);
    let due = if is_failed_replacement { after(broken.since, backoff) } else { broken.since };
    Candidate { assessed, broken, is_failed_replacement, due }
}

/// A tenth of the clusters. While the last batch is recent, its replacements that are not ready yet count against it.
fn batch_size(set: &ReplicaSet, record: &RepairStatus, last_batch_is_recent: bool) -> usize {
    let replicas = length(set.spec.as_ref().map_or(0, |spec| spec.replicas()));
    let have_been_ready = record.clusters.values().filter(|health| health.ready.is_some() && !health.condemned).count();
    let unfinished = if last_batch_is_recent { replicas.saturating_sub(have_been_ready) } else { 0 };
    replicas.div_ceil(10).saturating_sub(unfinished)
}

/// An outage breaks the only cluster of a thousand fleets as readily as many of one. The queue is in the order of the
/// ReplicaSets' resourceVersions: one watch delivers them all, so each sees everyone ahead of it, even if they are
/// reconciled at the same time.
fn is_within_global_rate_limit(snapshot: &Snapshot<'_>) -> bool {
    let (own, now) = (&snapshot.set.meta, snapshot.now);
    let (mut active, mut ahead) = (1_usize, 0);
    for other in snapshot.cache.all::<ReplicaSet>() {
        if other.meta.uid == own.uid || other.meta.is_terminating() {
            continue;
        }
        let repair = &other.status.repair;
        let has_just_repaired = repair.last_time.as_ref().is_some_and(|last| now < after(last.0, RATE_LIMIT_SECONDS));
        // One whose requests fail must not hold up the rest.
        let is_queued_earlier = other.meta.version < own.version
            && repair.next_time.as_ref().is_some_and(|next| next.0 <= now)
            && !conditions::holds(&other.status.conditions, REPLICA_FAILURE);
        active += usize::from(other.status.replicas > 0);
        ahead += usize::from(has_just_repaired || is_queued_earlier);
    }
    ahead < (active / 20).max(3)
}
