//! Whether one cluster is broken.
//!
//! A cluster that is neither suspended nor on hold, by the annotation `rayfleet.dev/hold`, is broken when:
//!
//! - under `onPodRestart: Replace`, a pod has restarted or been replaced since it was ready;
//! - under `disruption.policy: ReplaceFirst`, it has been ready, and lacks a pod that was evicted or deleted;
//! - its model server has stalled, or has been up and has now been failing for `graceSeconds`;
//! - it has been ready, and has now had a faulty or missing pod for `graceSeconds`;
//! - it has been ready, its head has restarted, and the model server has not answered again within `startupSeconds`, or
//!   an hour, and then `graceSeconds`;
//! - a repair has deleted its pods to restart them, and the old head is stuck;
//! - it has never been ready, its revision has served, and it has been crash-looping for `graceSeconds`; or
//! - it has never been ready, `startupSeconds` is set, and that long has passed since its pods were scheduled.
//!
//! The times and counts that this needs are kept in the ReplicaSet's `status.repair`, as one [`Health`] for each
//! cluster. Its field names are stored, and so are short: `ready` is the generation at which it was first ready, `pods`
//! a digest of its pods, `endings` a count of failed pods, and `since` the start of whichever deadline is running.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use ray_api::conditions::Cause;
use ray_api::pod::{Phase, Role, describe_stuck};
use ray_api::ready::{Needs, Readiness};
use ray_api::repair::{Health, OnPodRestart, Policy, Repair, STARTUP_TIMEOUT};
use ray_api::replica_set::TERMINATION_STUCK;
use reconcile_kit::conditions::{self, after};
use reconcile_kit::hash::Fingerprint;
use reconcile_kit::{Cached, count};

use super::crash_loop;
use super::evidence::{self, evidence};
use super::model_server::ModelServer;
use super::pod_health::PodEvaluator;
use crate::model::{ClusterState, Pod, RESTART_LIMIT, stuck_at};

/// How long a replaced pod may take to get its image and run its init containers, unless `startupSeconds` says.
const PENDING_SECONDS: i32 = 1800;
/// How long a model server may take to answer once Ray is up, unless `startupSeconds` says.
const MODEL_SERVER_SECONDS: i32 = 3600;

pub(super) struct Inputs<'a> {
    pub(super) cluster: &'a ClusterState,
    /// Of its pods and its model server together.
    pub(super) readiness: &'a Readiness,
    pub(super) server: &'a ModelServer,
    pub(super) is_unscheduled: bool,
    pub(super) revision_has_served: bool,
    pub(super) replaces_first: bool,
}

pub(crate) struct HealthAssessment {
    /// What to store for the next reconcile.
    pub(crate) record: Health,
    pub(crate) broken: Option<Broken>,
    /// Whether it is broken, and that has not been reported yet.
    pub(crate) is_newly_broken: bool,
    /// When time alone may break it.
    pub(crate) recheck_at: Option<Timestamp>,
}

pub(crate) struct Broken {
    pub(crate) since: Timestamp,
    pub(crate) cause: Cause,
}

enum Verdict {
    Healthy { recheck_at: Option<Timestamp> },
    Broken(Broken),
}

const HEALTHY: Verdict = Verdict::Healthy { recheck_at: None };

impl Verdict {
    /// Broken if either is, and otherwise due for the sooner recheck.
    fn or(self, other: Self) -> Self {
        match (self, other) {
            (Self::Broken(broken), _) | (_, Self::Broken(broken)) => Self::Broken(broken),
            (Self::Healthy { recheck_at: first }, Self::Healthy { recheck_at: second }) => {
                Self::Healthy { recheck_at: first.into_iter().chain(second).min() }
            }
        }
    }
}

impl HealthAssessment {
    pub(super) fn pods_keep_failing(&self) -> bool {
        self.record.endings >= RESTART_LIMIT
    }
}

pub(super) fn assess(inputs: &Inputs<'_>, repair: &Repair, now: Timestamp) -> HealthAssessment {
    let mut record = inputs.cluster.stored_health.clone();
    let (broken, recheck_at) = match check(inputs, &mut record, repair, now) {
        Verdict::Healthy { recheck_at } => (None, recheck_at),
        Verdict::Broken(broken) => (Some(broken), None),
    };
    let is_newly_broken = broken.is_some() && !record.broken;
    record.broken = broken.is_some();
    // A cluster that heals before it is deleted is spared.
    record.condemned &= record.broken && repair.policy == Policy::Replace;
    HealthAssessment { record, broken, is_newly_broken, recheck_at }
}

/// Also brings `record` up to date.
fn check(inputs: &Inputs<'_>, record: &mut Health, repair: &Repair, now: Timestamp) -> Verdict {
    let (cluster, object) = (inputs.cluster, &inputs.cluster.object);
    let size = cluster.pods_needed().map_or(record.size, count);
    if starts_afresh(inputs, record, size) {
        *record = Health::default();
    }
    let needs = match cluster.needs() {
        Ok(needs) if !object.suspended && !object.on_hold => needs,
        _ => {
            *record = Health { ready: record.ready, size: record.size, ..Health::default() };
            return HEALTHY;
        }
    };
    if let Some(verdict) = check_restart(cluster, record, now) {
        return verdict;
    }

    if repair.on_pod_restart == OnPodRestart::Ignore || size != record.size {
        record.pods.clear();
    }
    let has_restarted = !record.pods.is_empty() && record.pods != pods_digest(cluster);
    if has_restarted || inputs.readiness.is_err() {
        record.disrupted |= has_lost_a_pod(cluster, record, has_restarted);
    }
    let fault = if has_restarted { Some(describe_restart(cluster)) } else { lost_pod_cause(inputs, record) };
    let fault = fault.or_else(|| inputs.server.stall.clone());
    if let Some(cause) = fault {
        // A restart, a lost pod and a stall have no grace period.
        return Verdict::Broken(Broken { since: record.since.get_or_insert(conditions::time(now)).0, cause });
    }

    if inputs.readiness.is_ok() {
        record_ready(cluster, record, size, repair);
        return HEALTHY;
    }
    crash_loop::count_failed_pods(cluster, record);
    if record.ready.is_some() {
        check_degraded(inputs, needs, record, repair, now)
    } else {
        check_first_start(inputs, record, repair, now)
    }
}

/// Once a repair has deleted all the cluster's pods to restart them, this resets `record` to that of a new cluster. It
/// gives a verdict only while those pods terminate, when no other check applies.
fn check_restart(cluster: &ClusterState, record: &mut Health, now: Timestamp) -> Option<Verdict> {
    if record.restart_up_to.is_none() || cluster.pods_to_restart().any(|pod| !pod.meta.is_terminating()) {
        return None;
    }
    let next_stuck_at = cluster.pods_to_restart().map(stuck_at).filter(|time| now < *time).min();
    let restart_up_to = if next_stuck_at.is_some() { record.restart_up_to.take() } else { None };
    *record = Health { restart_up_to, last_restart: record.last_restart.take(), ..Health::default() };
    // Once the old pods have gone, the checks of a first start apply.
    next_stuck_at.map(|time| Verdict::Healthy { recheck_at: Some(time) })
}

/// A restart cannot end while the old head is stuck, as its operator starts no other beside it.
fn check_stuck_head(cluster: &ClusterState, record: &Health, now: Timestamp) -> Verdict {
    let stuck_head = cluster.pods.iter().find(|pod| pod.role == Role::Head && stuck_at(pod) <= now);
    match stuck_head {
        Some(head) if record.last_restart.is_some() => {
            let message = format!("head {}", describe_stuck(&head.meta.name, &head.state.node));
            Verdict::Broken(Broken { since: stuck_at(head), cause: Cause::new(TERMINATION_STUCK, message) })
        }
        _ => HEALTHY,
    }
}

/// A cluster that is suspended, resumed or enlarged is treated like a new one, as it must load again.
fn starts_afresh(inputs: &Inputs<'_>, record: &Health, size: i32) -> bool {
    let object = &inputs.cluster.object;
    let Some(generation_when_ready) = record.ready else { return object.suspended };
    // A whole suspension may have come and gone between two reconciles.
    let was_resumed = generation_when_ready != object.meta.generation
        && object.provisioned == Some(false)
        && inputs.readiness.is_err();
    object.suspended || was_resumed || size > record.size
}

fn record_ready(cluster: &ClusterState, record: &mut Health, size: i32, repair: &Repair) {
    let ready = record.ready.or(Some(cluster.object.meta.generation));
    let (pods, last_restart) = (std::mem::take(&mut record.pods), record.last_restart.take());
    *record = Health { ready, size, pods, last_restart, ..Health::default() };
    // A surplus pod is about to go, which must not look like a loss.
    let is_autoscaled = cluster.object.autoscaler_minimum.is_some();
    let has_no_surplus = is_autoscaled || Some(cluster.live_pods().count()) == cluster.pods_needed();
    if repair.on_pod_restart == OnPodRestart::Replace && has_no_surplus {
        record.pods = pods_digest(cluster);
    }
}

/// Whether a pod has been evicted or deleted, rather than failing by itself.
fn has_lost_a_pod(cluster: &ClusterState, record: &Health, has_restarted: bool) -> bool {
    if cluster.disrupted_pod().is_some() {
        return true;
    }
    // A pod can go between two reconciles. In a cluster that had them all, its place shows that.
    let has_crashed = record.endings > 0 || cluster.crashed_pods().next().is_some();
    let has_a_new_pod = cluster.live_pods().any(|pod| pod.state.phase == Phase::Pending);
    let was_replaced = has_restarted && cluster.pods.iter().all(|pod| pod.state.most_restarts == 0);
    record.ready.is_some() && !has_crashed && (!cluster.has_all_pods() || has_a_new_pod || was_replaced)
}

/// The loss of a pod that no budget could refuse. Under Ray's autoscaler, workers come and go.
fn lost_pod_cause(inputs: &Inputs<'_>, record: &Health) -> Option<Cause> {
    let cluster = inputs.cluster;
    let is_down = record.ready.is_some() && record.disrupted && inputs.readiness.is_err();
    if !inputs.replaces_first || !is_down || cluster.object.autoscaler_minimum.is_some() {
        return None;
    }
    // Once another pod runs in its place, the model is loading again, and a new cluster would be no quicker.
    if cluster.has_all_pods() && cluster.live_pods().all(|pod| pod.state.phase == Phase::Running) {
        return None;
    }
    let detail = cluster.disrupted_pod().map_or("a pod has been evicted or deleted".into(), evidence);
    Some(Cause::new("PodLost", format!("{detail}; disruption.policy is ReplaceFirst")))
}

fn check_first_start(inputs: &Inputs<'_>, record: &mut Health, repair: &Repair, now: Timestamp) -> Verdict {
    crash_loop::count_first_start(inputs.cluster, record, inputs.is_unscheduled);
    if let Some(ended) = inputs.cluster.crashed_pods().next() {
        record.evidence = evidence::shortened(&evidence(ended));
    }
    check_crash_loop(inputs, record, repair, now)
        .or(check_startup_time(inputs, record, repair, now))
        .or(check_stuck_head(inputs.cluster, record, now))
}

/// Until a revision has served, a crash loop is put down to its template, which a replacement would have too.
fn check_crash_loop(inputs: &Inputs<'_>, record: &mut Health, repair: &Repair, now: Timestamp) -> Verdict {
    let message = match crash_loop::crashing_pod(inputs.cluster, inputs.server, record) {
        Some(pod) => Some(format!("it keeps crashing as it starts; {}", evidence(pod))),
        None if record.endings >= RESTART_LIMIT => Some(format!("its pods keep failing; {}", record.evidence)),
        None => None,
    };
    let crash_loop =
        if inputs.revision_has_served { message.map(|it| Cause::new("CrashLoopBackOff", it)) } else { None };
    // A server that has been up can fail before the whole cluster is first seen ready.
    let Some(cause) = crash_loop.or_else(|| inputs.server.confirmed_failure()) else {
        record.crash_looping_since = None;
        return HEALTHY;
    };
    check_deadline(&mut record.crash_looping_since, repair.grace_seconds, cause, now)
}

fn check_startup_time(inputs: &Inputs<'_>, record: &mut Health, repair: &Repair, now: Timestamp) -> Verdict {
    let cluster = inputs.cluster;
    let clock_is_running = cluster.is_scheduled() || record.since.is_some();
    let seconds = match repair.startup_seconds {
        // A replacement would get the same token check, and be rejected too.
        Some(seconds) if clock_is_running && !inputs.server.is_check_rejected() => seconds,
        _ => {
            record.since = None;
            return HEALTHY;
        }
    };
    let unready = cluster.live_pods().filter(|pod| !pod.state.is_ready());
    let detail = match (unready.max_by_key(|pod| pod.state.last_exit.is_some()), &inputs.server.not_answering) {
        (Some(pod), _) => evidence(pod),
        (None, Some(silence)) if inputs.server.awaited_since.is_some() => silence.message.clone(),
        (None, _) => "a pod is missing".into(),
    };
    let cause = Cause::new(STARTUP_TIMEOUT, format!("not ready {seconds} s after its pods were scheduled; {detail}"));
    check_deadline(&mut record.since, seconds, cause, now)
}

/// For a cluster that has been ready, and no longer is.
fn check_degraded(inputs: &Inputs<'_>, needs: &Needs, record: &mut Health, repair: &Repair, now: Timestamp) -> Verdict {
    let (cluster, server) = (inputs.cluster, inputs.server);
    if record.restarts.is_none() {
        crash_loop::excuse_restarts(cluster, record);
    }
    crash_loop::forget_lost_restarts(cluster, record);
    let pending_timeout = repair.startup_seconds.unwrap_or(PENDING_SECONDS).into();
    let pods = PodEvaluator { now, record: &record.clone(), server, pending_timeout };
    let server_deadline = server.awaited_since.map(|since| after(since, model_server_timeout(repair)));
    let server_is_late = server_deadline.is_some_and(|deadline| deadline <= now) && !server.is_check_rejected();
    let server_fault = if server_is_late { server.not_answering.clone() } else { server.confirmed_failure() };

    let Some(fault) = pods.first_fault(cluster, needs).or(server_fault) else {
        // All that is unready is on its way back up.
        record.since = None;
        record.evidence.clear();
        let deadlines = cluster.live_pods().filter_map(|pod| pods.pending_deadline(pod)).chain(server_deadline);
        return Verdict::Healthy { recheck_at: deadlines.filter(|deadline| *deadline > now).min() };
    };
    let message = evidence::remember(&mut record.evidence, fault.message);
    check_deadline(&mut record.since, repair.grace_seconds, Cause::new(fault.reason, message), now)
}

/// Starts a deadline of `seconds` unless it is running. The cluster is broken once it has passed.
fn check_deadline(since: &mut Option<Time>, seconds: i32, cause: Cause, now: Timestamp) -> Verdict {
    // Times are stored in whole seconds, and a grace period must not come out short.
    let next_second = now.checked_add(SignedDuration::from_nanos(999_999_999)).unwrap_or(now);
    let end = after(since.get_or_insert(conditions::time(next_second)).0, seconds.into());
    if now < end { Verdict::Healthy { recheck_at: Some(end) } } else { Verdict::Broken(Broken { since: end, cause }) }
}

fn describe_restart(cluster: &ClusterState) -> Cause {
    let changed = essential_pods(cluster).filter(|pod| pod.meta.is_terminating() || pod.state.ray_restarts > 0);
    let detail = match changed.max_by_key(|pod| (pod.meta.is_terminating(), pod.state.ray_restarts)) {
        Some(pod) => evidence::of_restart(pod),
        None => "a pod has been lost or replaced".into(),
    };
    Cause::new("PodRestarted", format!("{detail}; onPodRestart is Replace"))
}

/// This is stored. A change to what goes into it would mark every cluster as broken, under
/// `onPodRestart: Replace`.
fn pods_digest(cluster: &ClusterState) -> String {
    let pods = essential_pods(cluster).filter(|pod| !pod.meta.is_terminating());
    Fingerprint::of(pods.map(|pod| format!("{}/{}", pod.meta.uid, pod.state.ray_restarts)).collect()).hex()
}

/// The pods that `onPodRestart` is about. Under Ray's autoscaler, workers come and go.
fn essential_pods(cluster: &ClusterState) -> impl Iterator<Item = &Cached<Pod>> {
    cluster.pods.iter().filter(|pod| cluster.object.autoscaler_minimum.is_none() || pod.role == Role::Head)
}

/// The seconds for which a model server is waited for.
pub(crate) fn model_server_timeout(repair: &Repair) -> i64 {
    repair.startup_seconds.unwrap_or(MODEL_SERVER_SECONDS).into()
}
