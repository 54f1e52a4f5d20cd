//! Suspension and deletion, both of which take away all that the service owns.

use ray_api::service::{
    FINALIZER, INITIALIZING, READY, RESUMED, ROLLBACK_IN_PROGRESS, SUSPEND_COMPLETE, SUSPEND_IN_PROGRESS,
    SUSPEND_REQUESTED, SUSPENDED, SUSPENDING, UPGRADE_IN_PROGRESS,
};
use ray_kit::origin::{self, DELETE_CLUSTER};
use reconcile_kit::conditions::holds;
use reconcile_kit::{Projection, Reasons, Step, summarise};

use super::draft::Draft;
use super::snapshot::Snapshot;
use crate::model::{Cluster, Gateway, Route, Service};

/// The finalizer of `kubectl delete --cascade=orphan`.
const ORPHAN: &str = "orphan";

pub(super) fn before_deletion(snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) {
    let service = snapshot.service;
    // The garbage collector takes the rest.
    let is_done = service.has_finalizer(ORPHAN) || delete_all::<Cluster>(DELETE_CLUSTER, snapshot, draft).is_empty();
    if is_done && service.has_finalizer(FINALIZER) {
        draft.plan.push(origin::remove_finalizer(service, &service.finalizers, FINALIZER));
    }
}

pub(super) fn is_suspension_in_force(snapshot: &Snapshot<'_>) -> bool {
    is_suspend_set(snapshot) || [SUSPENDING, SUSPENDED].iter().any(|kind| holds(&snapshot.stored.conditions, kind))
}

fn is_suspend_set(snapshot: &Snapshot<'_>) -> bool {
    snapshot.service.spec.as_ref().is_ok_and(|spec| spec.suspend)
}

/// Once a suspension is stored it goes on to its end, even if `suspend` is taken back.
pub(super) fn suspend_or_resume(snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) {
    // No cluster is left for an edit to reach.
    draft.observe_generation();
    let is_suspended = holds(&snapshot.stored.conditions, SUSPENDED);
    if is_suspended && !is_suspend_set(snapshot) {
        return resume(draft);
    }
    if !is_suspended && !holds(&snapshot.stored.conditions, SUSPENDING) {
        return begin(draft);
    }
    // A create that timed out can take effect after the suspension has ended.
    let left = [
        delete_all::<Cluster>(DELETE_CLUSTER, snapshot, draft),
        delete_all::<Service>(Reasons::new("DeletedService", "FailedToDeleteService"), snapshot, draft),
        delete_all::<Route>(Reasons::new("DeletedHTTPRoute", "FailedToDeleteHTTPRoute"), snapshot, draft),
        delete_all::<Gateway>(Reasons::new("DeletedGateway", "FailedToDeleteGateway"), snapshot, draft),
    ]
    .concat();
    if is_suspended || left.is_empty() {
        let message = "the service is suspended";
        draft.conditions().set(SUSPENDING, false, SUSPEND_COMPLETE, message);
        draft.conditions().set(SUSPENDED, true, SUSPEND_COMPLETE, message);
        set_idle(SUSPEND_COMPLETE, message, draft);
    } else {
        let message = format!("waiting for {} to go", summarise(left.iter().map(String::as_str)));
        draft.conditions().set(SUSPENDING, true, SUSPEND_IN_PROGRESS, &message);
        set_idle(SUSPEND_IN_PROGRESS, &message, draft);
    }
}

fn begin(draft: &mut Draft<'_>) {
    let status = &mut draft.status;
    (status.active, status.pending, status.num_serve_endpoints, status.service_status) = Default::default();
    let message = "spec.suspend is set, so the clusters and the Services are deleted";
    draft.conditions().set(SUSPENDING, true, SUSPEND_REQUESTED, message);
    set_idle(SUSPEND_IN_PROGRESS, message, draft);
}

fn set_idle(reason: &str, message: &str, draft: &mut Draft<'_>) {
    for kind in [READY, UPGRADE_IN_PROGRESS, ROLLBACK_IN_PROGRESS] {
        draft.conditions().set(kind, false, reason, message);
    }
}

fn resume(draft: &mut Draft<'_>) {
    let message = "the service has been resumed";
    draft.conditions().set(SUSPENDED, false, RESUMED, message);
    for kind in [READY, UPGRADE_IN_PROGRESS] {
        // As a new condition, so that the initializing time-out starts again.
        draft.conditions().flag(kind, None);
        draft.conditions().set(kind, false, INITIALIZING, message);
    }
}

/// Gives the names of those that the cache still shows.
fn delete_all<T: Projection>(reasons: Reasons, snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) -> Vec<String> {
    let owned = snapshot.owned::<T>();
    draft.plan.push(Step::new(reasons, origin::delete(&owned)));
    owned.iter().map(|object| object.meta.name.to_string()).collect()
}
