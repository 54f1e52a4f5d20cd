//! A fleet's conditions, apart from `Progressing`.

use ray_api::conditions::{Cause, INVALID_SPEC, REPLICA_FAILURE};
use ray_api::disruption::{CLUSTERS_OUTGOING, REPLACE_FIRST_DISABLED};
use ray_api::fleet::{AVAILABLE, PROGRESSING, RECONCILING, STALLED, TIMED_OUT};
use ray_api::kueue::{CLUSTERS_OUTSIDE_QUEUE, MULTIKUEUE_UNSUPPORTED};
use ray_api::ready::Severity;
use ray_api::repair::{self, CLUSTERS_BROKEN, NODE_SUSPECTED, REPAIR_DISABLED};
use ray_api::replica_set::{ALL_READY, CLUSTERS_LOADING, CLUSTERS_READY, CLUSTERS_TERMINATING, TERMINATION_STUCK};
use ray_api::rollout::{AWAITING_PROMOTION, ROLLOUT_FAILED, WAITING_FOR_CAPACITY};
use ray_api::serving::{CLUSTERS_DRAINING, METRICS_UNREADABLE, TOKEN_CHECK_UNUSABLE};
use reconcile_kit::conditions::{find, holding};
use reconcile_kit::{Cached, Object};

use super::editor::{Editor, FALSE, TRUE};
use crate::model::{Fleet, ReplicaSet};
use crate::rollout::RolloutPlan;
use crate::state::FleetState;

/// What the conditions are made from, for a valid fleet or an invalid one.
pub(super) struct Observed<'a> {
    pub(super) fleet: &'a Fleet,
    pub(super) replica_sets: &'a [Cached<ReplicaSet>],
    pub(super) new: Option<&'a Cached<ReplicaSet>>,
    pub(super) rollout: Option<&'a RolloutPlan<'a>>,
    pub(super) validation_error: Option<&'a Cause>,
}

impl Observed<'_> {
    fn newest_first(&self) -> impl Iterator<Item = &Cached<ReplicaSet>> {
        self.new.into_iter().chain(self.replica_sets.iter().rev())
    }

    /// The cause from the newest ReplicaSet that has this condition.
    fn reported(&self, kind: &str) -> Option<Cause> {
        self.newest_first().find_map(|set| holding(&set.status.conditions, kind)).map(Cause::from)
    }
}

/// Sets the conditions that are present only while they are true.
pub(super) fn set_flags(observed: &Observed<'_>, editor: &mut Editor<'_>) {
    let loading = observed.new.and_then(|new| holding(&new.status.conditions, CLUSTERS_LOADING)).map(Cause::from);
    let repair_disabled = if observed.fleet.has_foreign_crd() {
        Some(repair::disabled::<ray_api::RayClusterFleet>())
    } else {
        observed.reported(REPAIR_DISABLED)
    };
    let rollout = observed.rollout;
    editor.flag(INVALID_SPEC, observed.validation_error);
    editor.flag(REPLICA_FAILURE, observed.reported(REPLICA_FAILURE).as_ref());
    editor.flag(CLUSTERS_BROKEN, observed.reported(CLUSTERS_BROKEN).as_ref());
    editor.flag(CLUSTERS_LOADING, loading.as_ref());
    editor.flag(ROLLOUT_FAILED, rollout.and_then(|rollout| rollout.failure.as_ref()));
    editor.flag(AWAITING_PROMOTION, rollout.and_then(|rollout| rollout.awaiting_promotion.as_ref()));
    editor.flag(WAITING_FOR_CAPACITY, rollout.and_then(|rollout| rollout.capacity.waiting.as_ref()));
    match rollout {
        Some(rollout) => editor.flag(CLUSTERS_OUTGOING, rollout.outgoing.as_ref()),
        None => editor.flag(CLUSTERS_OUTGOING, observed.reported(CLUSTERS_OUTGOING).as_ref()),
    }
    editor.flag(REPLACE_FIRST_DISABLED, observed.reported(REPLACE_FIRST_DISABLED).as_ref());
    editor.flag(CLUSTERS_OUTSIDE_QUEUE, observed.reported(CLUSTERS_OUTSIDE_QUEUE).as_ref());
    let about_old_pods = [CLUSTERS_DRAINING, CLUSTERS_TERMINATING, TERMINATION_STUCK];
    for kind in about_old_pods.into_iter().chain([NODE_SUSPECTED, METRICS_UNREADABLE, TOKEN_CHECK_UNUSABLE]) {
        editor.flag(kind, observed.reported(kind).as_ref());
    }
    editor.flag(REPAIR_DISABLED, repair_disabled.as_ref());
}

/// The most severe cause for which the fleet lacks ready clusters, if it does.
pub(super) fn why_unready(observed: &Observed<'_>, ready: i32) -> Option<Cause> {
    let causes = observed.newest_first().filter_map(|set| why_replica_set_is_unready(set));
    if let Some(cause) = causes.min_by_key(Severity::of) {
        return Some(cause);
    }
    let replicas = observed.fleet.spec.as_ref().map_or(0, |spec| spec.replicas());
    if ready >= replicas {
        return None;
    }
    let old_pods = observed.reported(CLUSTERS_TERMINATING).or_else(|| observed.reported(TERMINATION_STUCK));
    Some(old_pods.unwrap_or_else(|| Cause::new("Pending", format!("{ready} of {replicas} clusters are ready"))))
}

fn why_replica_set_is_unready(set: &Object<ReplicaSet>) -> Option<Cause> {
    if let Some(ready) = find(&set.status.conditions, CLUSTERS_READY)
        && ready.status != TRUE
        && set.desired > 0
    {
        return Some(ready.into());
    }
    if !set.is_observed {
        return Some(Cause::new("Pending", format!("replicaset-controller has not yet acted on {}", set.meta.name)));
    }
    None
}

pub(super) fn set_clusters_ready(observed: &Observed<'_>, unready: Option<&Cause>, editor: &mut Editor<'_>) {
    let failure = observed.rollout.and_then(|rollout| rollout.failure.as_ref());
    match (observed.validation_error.or(unready), failure) {
        (Some(cause), _) => editor.set(CLUSTERS_READY, FALSE, cause),
        // `kubectl get` shows this condition's reason and message.
        (None, Some(failure)) => editor.set(CLUSTERS_READY, TRUE, &Cause::new(ROLLOUT_FAILED, &failure.message)),
        (None, None) => editor.set(CLUSTERS_READY, TRUE, &Cause::new(ALL_READY, "")),
    };
}

pub(super) fn set_available(state: &FleetState<'_>, available: i32, editor: &mut Editor<'_>) {
    let message = format!("at least {} of {} must be available", state.min_available(), state.spec.replicas());
    if available >= state.min_available() {
        editor.set(AVAILABLE, TRUE, &Cause::new("MinimumReplicasAvailable", message));
    } else {
        editor.set(AVAILABLE, FALSE, &Cause::new("MinimumReplicasUnavailable", message));
    }
}

/// The missed progress deadline, if it has been missed, together with why the clusters are not ready.
pub(super) fn timeout(editor: &Editor<'_>, unready: Option<&Cause>) -> Option<Cause> {
    let progressing = editor.find(PROGRESSING).filter(|condition| condition.reason == TIMED_OUT)?;
    let because = unready.map(|cause| format!("; {}", cause.message)).unwrap_or_default();
    Some(Cause::new(TIMED_OUT, format!("{}{because}", progressing.message)))
}

/// The cause for which the clusters are not ready, if no wait can end it.
pub(super) fn multikueue_cause(unready: Option<&Cause>) -> Option<&Cause> {
    unready.filter(|cause| cause.reason == MULTIKUEUE_UNSUPPORTED)
}

/// The two conditions of kstatus. A fleet that has reached its spec has neither.
pub(super) fn set_stalled_or_reconciling(
    state: &FleetState<'_>,
    rollout: &RolloutPlan<'_>,
    overdue: Option<&Cause>,
    editor: &mut Editor<'_>,
) {
    if let Some(failure) = &rollout.failure {
        return set_stalled(&Cause::new(ROLLOUT_FAILED, &failure.message), editor);
    }
    if let Some(overdue) = overdue {
        return set_stalled(overdue, editor);
    }
    editor.flag(STALLED, None);
    if state.is_complete() {
        return editor.flag(RECONCILING, None);
    }
    let reason = if state.spec.paused {
        "Paused"
    } else if rollout.awaiting_promotion.is_some() {
        AWAITING_PROMOTION
    } else {
        "InProgress"
    };
    // Helm and Flux show no other message when they give up.
    let unready = editor.find(CLUSTERS_READY).filter(|ready| ready.status != TRUE);
    let message = match unready.or(editor.find(AWAITING_PROMOTION)) {
        Some(condition) => condition.message.clone(),
        None => "see ClustersReady and Progressing".into(),
    };
    editor.flag(RECONCILING, Some(&Cause::new(reason, message)));
}

pub(super) fn set_stalled(cause: &Cause, editor: &mut Editor<'_>) {
    editor.flag(STALLED, Some(cause));
    editor.flag(RECONCILING, None);
}
