//! One reconcile of one fleet: validate, claim, plan the rollout, write the ReplicaSets, and report.

use ray_api::fleet::FleetStatus;
use ray_api::keys;
use ray_api::limits::Limits;
use reconcile_kit::conditions::after;
use reconcile_kit::hash::Fingerprint;
use reconcile_kit::{Action, Cache, Context, Object, Plan, Reasons, Step};
use serde_json::{Value, json};

use crate::model::{Fleet, ReplicaSet};
use crate::rollout::{RolloutPlan, plan_rollout, undo};
use crate::state::FleetState;
use crate::validate::validate;
use crate::{history, ownership, replica_set_writer, status};

/// Something else has the name that the new ReplicaSet would get.
struct HashCollision;

pub(crate) fn reconcile(
    fleet: &Object<Fleet>,
    limits: Limits,
    digest: fn(Value) -> Fingerprint,
    cache: &Cache,
    context: &mut Context,
) -> Plan<FleetStatus> {
    let mut plan = Plan::default();
    let mut replica_sets = cache.controlled::<ReplicaSet>(&fleet.meta);
    // Creation times are in whole seconds.
    replica_sets.sort_by_key(|set| (set.meta.created, set.revision()));
    let state = match validate(fleet, &replica_sets, limits, digest) {
        Ok(state) => state,
        Err(error) => {
            plan.status = Some(status::of_invalid_fleet(fleet, &replica_sets, &error, context.now, &mut plan));
            return plan;
        }
    };

    let rollout = plan_rollout(&state, context.now, &mut plan);
    let mut collision_count = fleet.status.collision_count;
    if !fleet.meta.is_terminating() {
        let orphans = ownership::orphans(fleet, cache);
        if orphans.is_empty() {
            if !state.spec.paused {
                plan.steps.extend(undo::requested(&state));
            }
            // Once a failed revision's clusters are gone, only the stored failure shows that it has failed.
            let is_stored = !rollout.is_failure_unstored;
            let synced = plan.once_stored(is_stored, |plan| sync_replica_sets(&state, &rollout, cache, context, plan));
            if let Some(Err(HashCollision)) = synced {
                // The count is part of the name, so the next reconcile tries another.
                collision_count = Some(collision_count.unwrap_or(0).wrapping_add(1));
            }
            ownership::release_unselected(&state, context, &mut plan);
        } else {
            // Adoption changes the counts, so everything else waits for the next reconcile.
            plan.adopt(orphans);
        }
    }
    let status = status::of_fleet(&state, &rollout, context.now, &mut plan);
    Plan { status: Some(FleetStatus { collision_count, ..status }), ..plan }
}

/// Creates and resizes the ReplicaSets as the rollout's plan says. Once they need nothing, it tidies up.
fn sync_replica_sets(
    state: &FleetState<'_>,
    rollout: &RolloutPlan<'_>,
    cache: &Cache,
    context: &Context,
    plan: &mut Plan<FleetStatus>,
) -> Result<(), HashCollision> {
    let fleet = state.fleet;
    if rollout.skip_updates {
        return Ok(());
    }

    let to_create = rollout.revisions.iter().find(|revision| revision.replica_set.is_none());
    let may_create = !state.bounds.recreate || state.replica_sets.iter().all(|set| set.is_fully_scaled_down());
    if may_create && let Some(revision) = to_create {
        if let Some(namesake) = cache.named::<ReplicaSet>(&fleet.meta.namespace, &state.next_name()) {
            // One that is about to go is waited for: under the same name, its successor adopts the clusters that
            // `--cascade=orphan` leaves.
            let is_about_to_go = namesake.meta.is_terminating() && !namesake.has_stuck_pods();
            return if is_about_to_go { Ok(()) } else { Err(HashCollision) };
        }
        if state.replica_sets.is_empty() && ownership::has_replica_set_of_deleted_fleet(fleet, cache) {
            plan.wake_at(after(context.now, 1));
            return Ok(());
        }
        if context.has_observed(&fleet.meta, fleet.status.observed_generation) {
            plan.push(Step::confirm_owner());
        }
        // If the create is refused, no old cluster may go to make room for it.
        plan.push(replica_set_writer::create(state, revision.next).required());
    }
    plan.steps
        .extend(rollout.revisions.iter().filter_map(|revision| replica_set_writer::update(state, rollout, revision)));

    if plan.steps.is_empty() {
        plan.push(history::prune(state, rollout));
        plan.steps.extend(copy_revision_to_fleet(state));
    }
    Ok(())
}

fn copy_revision_to_fleet(state: &FleetState<'_>) -> Option<Step> {
    let revision = state.new?.annotations.get(keys::REVISION)?;
    if state.fleet.annotations.get(keys::REVISION) == Some(revision) {
        return None;
    }
    let patch = Action::merge(state.fleet, json!({"metadata": {"annotations": {keys::REVISION: revision}}}));
    Some(Step::new(Reasons::new("", "RevisionUpdateError"), [patch]))
}
