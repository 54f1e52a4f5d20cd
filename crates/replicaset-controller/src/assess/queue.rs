//! Why Kueue keeps a cluster suspended.
//!
//! The suspension alone makes a cluster queued. Its Workload only explains it, so a Workload that cannot be read, or that
//! is out of date, takes no cluster out of service.

use ray_api::kueue::QUEUE_NAME;
use ray_api::rollout::UnplacedReason;

use super::scheduling::SchedulingBlocker;
use crate::model::{Admission, ClusterState, Workload};

/// None unless the cluster is Kueue's, and is suspended.
pub(super) fn blocker(cluster: &ClusterState) -> Option<SchedulingBlocker> {
    let object = &cluster.object;
    if !object.suspended || object.gave_way_to.is_some() || object.is_remote || !cluster.is_managed_by_kueue() {
        return None;
    }
    let Some(workload) = &cluster.workload else {
        let queue = object.labels.get(QUEUE_NAME).map_or("", String::as_str);
        let message = format!(
            "it waits in Kueue's queue {queue:?}, and no Workload for it can be seen; if that lasts, check that its priority class exists"
        );
        return Some(SchedulingBlocker::new(UnplacedReason::Queued, message));
    };
    let waiting = describe_wait(&workload.meta.name, workload);
    let Some(eviction) = &workload.eviction else {
        return Some(SchedulingBlocker::new(UnplacedReason::Queued, waiting));
    };
    let (reason, message) = eviction.cause.parts();
    Some(match reason {
        "Preempted" => SchedulingBlocker::new(UnplacedReason::Preempted, format!("{waiting}; {message}")),
        "PodsReadyTimeout" => {
            let advice =
                "Kueue has evicted it as it started; raise Kueue's waitForPodsReady.timeout above its load time";
            SchedulingBlocker::new(UnplacedReason::EvictedByKueue, format!("{advice}; {waiting}"))
        }
        _ => {
            let message = format!("{waiting}; Kueue has evicted it with the reason {reason}: {message}");
            SchedulingBlocker::new(UnplacedReason::EvictedByKueue, message)
        }
    })
}

fn describe_wait(name: &str, workload: &Workload) -> String {
    let in_queue = format!("it waits in Kueue's queue {:?}", workload.queue);
    // For a moment after an eviction, Kueue gives the eviction's message here too.
    let repeats_eviction = |why: &str| workload.eviction.as_ref().is_some_and(|it| it.cause.message == why);
    match &workload.admission {
        Admission::Pending(why) if !why.is_empty() && !repeats_eviction(why) => format!("{in_queue}: {why}"),
        Admission::Reserved(checks) => format!("{in_queue} for admission checks: {checks}"),
        Admission::Deactivated => format!("{in_queue} until you set spec.active on its Workload {name}"),
        Admission::Finished => format!("Kueue has finished its Workload {name}, and will not resume it; delete it"),
        Admission::Pending(_) | Admission::Admitted { .. } => in_queue,
    }
}
