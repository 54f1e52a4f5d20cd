//! Whether a cluster may be taken away now. Every delete and every suspension of a cluster is allowed here first.
//!
//! How many may go is decided before this: by `replicas` in a scale-down, and by the pacing in a repair.

use jiff::Timestamp;
use ray_api::serving::Serving;
use reconcile_kit::conditions::after;

use crate::assess::{Assessment, Phase};

/// Kueue suspends and resumes the clusters that have this label.
const KUEUE_QUEUE: &str = "kueue.x-k8s.io/queue-name";
/// How far ahead the clock of a former leader may have been.
const CLOCK_SKEW_SECONDS: i64 = 60;

/// Why a cluster is to go.
#[derive(Clone, Copy)]
pub(crate) enum Disruption<'a> {
    /// It is beyond `replicas`, or is draining because it was.
    ScaleDown { serving: Option<&'a Serving>, now: Timestamp },
    /// It is to be deleted and replaced.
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

pub(crate) fn permission(assessed: &Assessment, disruption: Disruption<'_>) -> Permission {
    let cluster = &assessed.cluster.object;
    match disruption {
        Disruption::ScaleDown { serving, now } => for_scale_down(assessed, serving, now),
        // A stall that was stored before this process began may have ended since.
        Disruption::Repair if assessed.server.stall.is_some() && assessed.server.scrape.is_none() => Permission::Denied,
        // A repair does not drain: the cluster is presumed unable to finish its requests.
        Disruption::Repair if assessed.broken().is_some() => Permission::Granted,
        Disruption::Repair => Permission::Denied,
        Disruption::GiveWay if cluster.on_hold || cluster.labels.contains_key(KUEUE_QUEUE) => Permission::Denied,
        // It has never served, and has loaded nothing that would be lost.
        Disruption::GiveWay if matches!(assessed.phase, Phase::Unscheduled(..)) => Permission::Granted,
        Disruption::GiveWay => Permission::Denied,
    }
}

fn for_scale_down(assessed: &Assessment, serving: Option<&Serving>, now: Timestamp) -> Permission {
    let seconds = serving.map_or(0, |serving| serving.drain_seconds);
    let Some(deadline) = drain_deadline(assessed, seconds, now) else {
        return if seconds > 0 && may_have_requests(assessed) { Permission::DrainFirst } else { Permission::Granted };
    };
    let is_idle = assessed.server.scrape.as_ref().is_some_and(|scrape| scrape.is_drained());
    if is_idle || assessed.cluster.head().is_none() || deadline <= now {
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
