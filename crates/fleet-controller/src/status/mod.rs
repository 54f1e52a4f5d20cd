//! A fleet's status: the sums of its ReplicaSets' counts, and conditions that say what it is waiting for.

mod conditions;
mod counts;
mod editor;
mod events;
mod progress;
mod wait;

use jiff::Timestamp;
use ray_api::conditions::{Cause, REPLICA_FAILURE};
use ray_api::fleet::{AVAILABLE, FleetStatus, PROGRESSING, RECONCILING};
use ray_api::ready::Severity;
use ray_api::replica_set::{CLUSTERS_LOADING, CLUSTERS_READY};
use ray_api::rollout::DEADLINE_PAUSED;
use reconcile_kit::conditions::after;
use reconcile_kit::{Cached, Failure, Object, Plan};

use self::conditions::Observed;
use self::editor::{Editor, FALSE, TRUE};
use crate::model::{Fleet, ReplicaSet};
use crate::replica_set_writer::CREATE;
use crate::rollout::RolloutPlan;
use crate::state::FleetState;

pub(crate) fn of_fleet(
    state: &FleetState<'_>,
    rollout: &RolloutPlan<'_>,
    now: Timestamp,
    plan: &mut Plan<FleetStatus>,
) -> FleetStatus {
    let fleet = state.fleet;
    let mut status = counts::sum(fleet, state.replica_sets);
    status.updated_replicas = state.new.map_or(0, |new| new.status.replicas);
    let observed = Observed {
        fleet,
        replica_sets: state.replica_sets,
        new: state.new,
        rollout: Some(rollout),
        validation_error: state.template_error.as_ref(),
    };
    let mut editor = Editor::new(fleet, fleet.status.conditions.clone(), now);
    conditions::set_flags(&observed, &mut editor);
    let unready = conditions::why_unready(&observed, status.ready_replicas);
    conditions::set_clusters_ready(&observed, unready.as_ref(), &mut editor);
    conditions::set_available(state, status.available_replicas, &mut editor);

    if let Some(error) = &state.template_error {
        conditions::set_stalled(error, &mut editor);
    } else {
        let progress = progress::update(state, &status, wait::cause(state, rollout), &mut editor);
        if let Some(deadline) = progress.deadline {
            plan.wake_at(deadline);
        }
        if let Some(replica_set) = progress.now_about {
            status.progressing_replica_set = replica_set;
        }
        let timeout = conditions::timeout(&editor, unready.as_ref());
        conditions::set_stalled_or_reconciling(
            state,
            rollout,
            conditions::multikueue_cause(unready.as_ref()).or(timeout.as_ref()).or(progress.long_wait.as_ref()),
            &mut editor,
        );
        plan.events.extend(events::timed_out(fleet, timeout));
    }
    plan.events.extend(events::changed_conditions(fleet, &editor.conditions));
    plan.events.extend(events::spec_warnings(state));
    status.rollout = rollout.record.clone();
    status.restored.clone_from(&rollout.restored);
    without_unknown_fields(fleet, FleetStatus { conditions: editor.conditions, ..status })
}

/// The status of a fleet with which nothing can be done. What it records of its rollout stays as it is.
pub(crate) fn of_invalid_fleet(
    fleet: &Object<Fleet>,
    replica_sets: &[Cached<ReplicaSet>],
    error: &Cause,
    now: Timestamp,
    plan: &mut Plan<FleetStatus>,
) -> FleetStatus {
    let observed = Observed { fleet, replica_sets, new: None, rollout: None, validation_error: Some(error) };
    let mut editor = Editor::new(fleet, fleet.status.conditions.clone(), now);
    conditions::set_flags(&observed, &mut editor);
    conditions::set_clusters_ready(&observed, None, &mut editor);
    conditions::set_stalled(error, &mut editor);
    plan.events.extend(events::changed_conditions(fleet, &editor.conditions));
    without_unknown_fields(fleet, FleetStatus { conditions: editor.conditions, ..counts::sum(fleet, replica_sets) })
}

/// Under AIBrix's CRD the API server would drop our fields, with a warning.
fn without_unknown_fields(fleet: &Fleet, mut status: FleetStatus) -> FleetStatus {
    if fleet.has_foreign_crd() {
        status.terminating_replicas = 0;
        status.rollout = Default::default();
        status.progressing_replica_set.clear();
    }
    status
}

/// Adds the writes that failed to the planned status. None if the fleet has that status already.
pub(crate) fn finalize(
    fleet: &Object<Fleet>,
    mut status: FleetStatus,
    failures: &[Failure],
    now: Timestamp,
) -> Option<FleetStatus> {
    if let Some(failure) = failures.first() {
        let cause = Cause::new(failure.reasons.condition, &failure.message);
        let mut editor = Editor::new(fleet, status.conditions, now);
        editor.set(CLUSTERS_READY, FALSE, &cause);
        if failure.reasons == CREATE && editor.find(PROGRESSING).is_some() {
            let since = editor.set(PROGRESSING, FALSE, &cause).last_update_time.as_ref().map_or(now, |time| time.0);
            let deadline = fleet.spec.as_ref().ok().and_then(|spec| spec.progress_deadline());
            if deadline.is_some_and(|seconds| after(since, seconds.into()) < now) {
                conditions::set_stalled(&cause, &mut editor);
            }
        } else {
            editor.set(REPLICA_FAILURE, TRUE, &cause);
        }
        status.conditions = editor.conditions;
    }
    if status == fleet.status { None } else { Some(status) }
}

/// Whether the status says only that the clusters are starting, so that its write can wait.
pub(crate) fn can_be_deferred(stored: &FleetStatus, status: &FleetStatus) -> bool {
    if !is_starting(status) {
        return false;
    }
    if stored.observed_generation == 0 {
        let ordinary = [CLUSTERS_READY, AVAILABLE, PROGRESSING, RECONCILING, CLUSTERS_LOADING, DEADLINE_PAUSED];
        let has_news = status.ready_replicas > 0
            || status.conditions.iter().any(|condition| !ordinary.contains(&condition.kind.as_str()));
        // Later reconciles act on these two fields.
        let is_needed = status.collision_count != stored.collision_count || status.rollout != stored.rollout;
        if !has_news && !is_needed {
            return true;
        }
    }
    is_starting(stored) && without_clusters_ready(stored) == without_clusters_ready(status)
}

fn is_starting(status: &FleetStatus) -> bool {
    let ready = status.conditions.iter().find(|condition| condition.kind == CLUSTERS_READY);
    ready.is_some_and(|ready| ready.status != TRUE && Severity::of_reason(&ready.reason) != Severity::Trouble)
}

fn without_clusters_ready(status: &FleetStatus) -> FleetStatus {
    let mut rest = status.clone();
    rest.conditions.retain(|condition| condition.kind != CLUSTERS_READY);
    if let Some(reconciling) = rest.conditions.iter_mut().find(|condition| condition.kind == RECONCILING) {
        // It repeats that of ClustersReady.
        reconciling.message.clear();
    }
    rest
}
