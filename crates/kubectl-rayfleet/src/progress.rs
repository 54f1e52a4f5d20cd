//! How far a rollout has come.

use ray_api::conditions::Cause;
use ray_api::fleet::{FleetStatus, PROGRESSING, STALLED, TIMED_OUT};
use ray_api::replica_set::CLUSTERS_READY;
use ray_api::rollout::{AWAITING_PROMOTION, DEADLINE_PAUSED, WAITING_FOR_CAPACITY};
use ray_api::serving::CLUSTERS_DRAINING;
use ray_api::{RayClusterFleet, keys};

use crate::objects::Objects;
use crate::why_unready;

pub(crate) struct Progress {
    pub(crate) summary: String,
    /// What it waits for, or why it has failed.
    pub(crate) cause: Option<Cause>,
    pub(crate) state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum State {
    InProgress,
    Complete,
    /// It has waited for as long as its deadline, for something that is not the new revision's doing.
    Stalled,
    Failed,
}

impl Progress {
    /// As [`Self::of`], but complete only if the pods bear that out. With a controller down, the status stays as it was.
    pub(crate) fn confirmed(fleet: &RayClusterFleet, objects: &Objects) -> Self {
        let progress = Self::of(fleet);
        let ready_in = |set| {
            objects.clusters_of(set).filter(|cluster| why_unready::of_cluster(objects, set, cluster).is_none()).count()
        };
        let ready: usize = objects.replica_sets.iter().map(ready_in).sum();
        let wanted = usize::try_from(fleet.spec.replicas()).unwrap_or(0);
        if progress.state != State::Complete || ready >= wanted {
            return progress;
        }
        let message = format!(
            "{ready} of {wanted} clusters are ready, which the fleet's status does not show yet; if this lasts, check that \
             rayfleet's controllers are running"
        );
        Self { cause: Some(Cause::new("StaleStatus", message)), state: State::InProgress, ..progress }
    }

    /// By the fleet's status alone.
    pub(crate) fn of(fleet: &RayClusterFleet) -> Self {
        let (status, wanted) = (fleet.status.clone().unwrap_or_default(), fleet.spec.replicas());
        let (updated, available) = (status.updated_replicas, status.available_replicas);
        let mut summary = format!("{updated} of {wanted} updated, {available} available");
        if status.terminating_replicas > 0 {
            summary += &format!(", {} terminating", status.terminating_replicas);
        }
        let unfinished = |cause| Self { summary: summary.clone(), cause, state: State::InProgress };

        if !is_observed(fleet, &status) {
            return unfinished(Some(Cause::new("Pending", "fleet-controller has not yet acted on the last change")));
        }
        // AIBrix has no Stalled condition.
        let timed_out = condition(&status, PROGRESSING, "False").filter(|cause| cause.reason == TIMED_OUT);
        if let Some(failure) = condition(&status, STALLED, "True").or(timed_out) {
            let is_waiting = condition(&status, DEADLINE_PAUSED, "True").as_ref() == Some(&failure);
            let state = if is_waiting { State::Stalled } else { State::Failed };
            return Self { state, ..unfinished(Some(failure)) };
        }
        if [status.replicas, updated, available] == [wanted; 3] && status.terminating_replicas == 0 {
            return Self { state: State::Complete, ..unfinished(None) };
        }
        if fleet.spec.paused {
            let name = crate::api::name(&fleet.metadata);
            return unfinished(Some(Cause::new("Paused", format!("`kubectl rayfleet resume {name}` ends the pause"))));
        }
        unfinished(
            condition(&status, AWAITING_PROMOTION, "True")
                .or_else(|| condition(&status, WAITING_FOR_CAPACITY, "True"))
                .or_else(|| condition(&status, CLUSTERS_READY, "False"))
                .or_else(|| condition(&status, CLUSTERS_DRAINING, "True")),
        )
    }
}

/// Whether the status describes the fleet as it is now. A request by annotation does not raise the generation.
fn is_observed(fleet: &RayClusterFleet, status: &FleetStatus) -> bool {
    let annotations = fleet.metadata.annotations.clone().unwrap_or_default();
    let retry_is_pending = status.rollout.failure.as_ref().is_some_and(|failure| failure.is_retried(&annotations));
    let undo_is_pending = annotations.contains_key(keys::ROLLBACK_TO) && !fleet.spec.paused;
    Some(status.observed_generation) >= fleet.metadata.generation && !retry_is_pending && !undo_is_pending
}

fn condition(status: &FleetStatus, kind: &str, state: &str) -> Option<Cause> {
    let found = status.conditions.iter().find(|condition| condition.kind == kind && condition.status == state)?;
    Some(Cause::new(&found.reason, &found.message))
}
