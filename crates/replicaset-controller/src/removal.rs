//! Whether a cluster may be taken away now. Every delete and every suspension of a cluster is allowed here first.
//!
//! How many may go is decided before this: by `replicas` in a scale-down, by `replacementLimits` for outgoing clusters,
//! and by the pacing in a repair.

use jiff::Timestamp;
use ray_api::pod::Phase as PodPhase;
use reconcile_kit::conditions::after;

use crate::assess::{Assessment, Phase};

/// How far ahead the clock of a former leader may have been.
const CLOCK_SKEW_SECONDS: i64 = 60;

/// Why a cluster is to go.
#[derive(Clone, Copy)]
pub(crate) enum Removal {
    /// It is outgoing or beyond `replicas`, or is draining because it was.
    Graceful { drain_seconds: i32, is_outgoing: bool, now: Timestamp },
    /// It is to be deleted and replaced, or to have all its pods restarted.
    Repair,
    /// It is to be suspended, so that another can be scheduled.
    GiveWay,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Permission {
    Granted,
    /// It may have requests in flight, and has not begun to drain.
    DrainFirst,
    /// It is draining, and may go when its requests have ended, or at this time.
    DrainingUntil(Timestamp),
    Denied,
}

pub(crate) fn permission(assessed: &Assessment, removal: Removal) -> Permission {
    let cluster = &assessed.cluster.object;
    match removal {
        Removal::Graceful { drain_seconds, is_outgoing, now } => {
            for_graceful_removal(assessed, drain_seconds, is_outgoing, now)
        }
        // A stall that was stored before this process began may have ended since.
        Removal::Repair if assessed.server.stall.is_some() && assessed.server.scrape.is_none() => Permission::Denied,
        // A repair does not drain: the cluster is presumed unable to finish its requests.
        Removal::Repair if assessed.broken().is_some() => Permission::Granted,
        Removal::Repair => Permission::Denied,
        Removal::GiveWay if cluster.on_hold || assessed.cluster.is_managed_by_kueue() => Permission::Denied,
        // It has never served, and has loaded nothing that would be lost.
        Removal::GiveWay if matches!(assessed.phase, Phase::Unscheduled(..)) => Permission::Granted,
        Removal::GiveWay => Permission::Denied,
    }
}

fn for_graceful_removal(assessed: &Assessment, seconds: i32, is_outgoing: bool, now: Timestamp) -> Permission {
    let Some(deadline) = drain_deadline(assessed, seconds, now) else {
        return if seconds > 0 && may_have_requests(assessed) { Permission::DrainFirst } else { Permission::Granted };
    };
    let is_idle = assessed.server.scrape.as_ref().is_some_and(|scrape| scrape.is_drained());
    // A pod that stands in for a lost one finishes no request, and may take a node that the cluster's replacement needs.
    let has_a_new_pod = assessed.cluster.live_pods().any(|pod| pod.state.phase == PodPhase::Pending);
    let is_in_the_way = is_outgoing && has_a_new_pod && !assessed.is_ready();
    if is_idle || is_in_the_way || assessed.cluster.head().is_none() || deadline <= now {
        return Permission::Granted;
    }
    Permission::DrainingUntil(deadline)
}

/// None for a cluster that is not draining. Also None if its drain is dated in the future, so that it begins again.
pub(crate) fn drain_deadline(assessed: &Assessment, drain_seconds: i32, now: Timestamp) -> Option<Timestamp> {
    let cluster = &assessed.cluster.object;
    let since = cluster.draining_since?;
    let is_in_the_future = since > after(now.max(cluster.meta.created), CLOCK_SKEW_SECONDS);
    if is_in_the_future { None } else { Some(after(since, drain_seconds.into())) }
}

fn may_have_requests(assessed: &Assessment) -> bool {
    // An unready cluster may still be serving, as a readiness probe can fail from sheer load.
    let health = assessed.health_record();
    let may_be_serving = assessed.is_ready() || health.ready.is_some() && !health.broken;
    may_be_serving && assessed.server.awaited_since.is_none() && assessed.cluster.head().is_some()
}
