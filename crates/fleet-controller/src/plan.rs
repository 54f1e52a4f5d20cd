//! Decides the next step for one fleet.

use ray_api::conditions::INVALID_SPEC;
use ray_api::fleet::FleetStatus;
use ray_api::pod::Cause;
use ray_api::replica_set::TERMINATION_STUCK;
use ray_api::{keys, selector, validate};
use reconcile_kit::conditions::{after, holds};
use reconcile_kit::{Action, Cache, Context, Held, NewObject, Object, Plan, Reasons, Step};
use serde_json::json;

use crate::course::Course;
use crate::observed::{Fleet, Set};
use crate::revisions::Revisions;
use crate::{FleetController, history, rollback, status};

pub(crate) fn plan(
    controller: &FleetController,
    fleet: &Object<Fleet>,
    cache: &Cache,
    context: &mut Context,
) -> Plan<FleetStatus> {
    let mut sets = cache.controlled::<Set>(&fleet.meta);
    // Creation times are in whole seconds.
    sets.sort_by_key(|set| (set.meta.created, set.revision()));
    let checked = check(controller, fleet, &sets);
    let mut plan = Plan::default();
    let mut collided = false;
    let course = match &checked {
        Ok(revisions) => Course::set(revisions, context.now, &mut plan),
        Err(_) => Course { record: fleet.status.rollout.clone(), ..Course::default() },
    };
    if let Ok(revisions) = &checked
        && !fleet.meta.is_terminating()
    {
        let orphans = cache.orphans::<Set>(&fleet.meta.namespace);
        let orphans = orphans.iter().filter(|orphan| fleet.selects(&orphan.labels) && !orphan.meta.is_terminating());
        if !plan.adopt(orphans.map(|orphan| (&**orphan).into())) {
            collided = advance(revisions, &course, cache, context, &mut plan);
            release(revisions, context, &mut plan);
        }
    }
    let mut plan = status::report(fleet, &sets, &checked, course, context.now, plan);
    if let Some(status) = plan.status.as_mut().filter(|_| collided) {
        status.collision_count = Some(status.collision_count.unwrap_or(0).wrapping_add(1));
    }
    plan
}

fn check<'a>(
    controller: &FleetController,
    fleet: &'a Object<Fleet>,
    sets: &'a [Held<Set>],
) -> Result<Revisions<'a>, Cause> {
    let spec = fleet.spec.as_ref().map_err(|problem| Cause::new(INVALID_SPEC, problem))?;
    controller.limits.replicas(spec.replicas()).map_err(|over| Cause::new(INVALID_SPEC, over.to_string()))?;
    let reason = if selector::is_empty(&spec.selector) { status::SELECTING_ALL } else { INVALID_SPEC };
    let checked = validate::fleet(spec).and_then(|bounds| controller.limits.template(&spec.template).map(|()| bounds));
    let (bounds, flaw) = match (checked, spec.strategy.bounds(spec.replicas())) {
        (Ok(bounds), _) => (bounds, None),
        (Err(invalid), Ok(bounds)) if invalid.is_in_template() => {
            (bounds, Some(Cause::new(reason, invalid.to_string())))
        }
        (Err(invalid), _) => return Err(Cause::new(reason, invalid.to_string())),
    };
    for set in sets {
        let name = &set.meta.name;
        if let Some(problem) = &set.unreadable {
            return Err(Cause::new("InvalidReplicaSet", format!("ReplicaSet {name}: {problem}")));
        }
        // Our CRD refuses a new selector, but another may be installed. Following it would strand these clusters.
        if !fleet.selects(&set.labels) && !fleet.selects(&set.spec.template.metadata.labels) && !history::is_vacant(set)
        {
            let message =
                format!("spec.selector: no longer matches ReplicaSet {name}; restore it, or delete that ReplicaSet");
            return Err(Cause::new("SelectorChanged", message));
        }
    }
    Revisions::new(controller, fleet, (spec, bounds), sets)
        .map(|revisions| Revisions { flaw, ..revisions })
        .map_err(|error| Cause::new(INVALID_SPEC, format!("spec.template: cannot be read ({error}); correct it")))
}

/// Scales, rolls back or rolls on. Gives whether the new ReplicaSet's name is taken.
fn advance(
    revisions: &Revisions<'_>,
    course: &Course,
    cache: &Cache,
    context: &Context,
    plan: &mut Plan<FleetStatus>,
) -> bool {
    let (fleet, paused) = (revisions.fleet, revisions.spec.paused);
    plan.steps.extend(rollback::requested(revisions).filter(|_| !paused));
    let Some(sizes) = &course.sizes else { return false };
    let may_create = !revisions.bounds.recreate || revisions.sets.iter().all(history::is_vacant);
    if let Some(&Some(replicas)) = sizes.get(revisions.sets.len()).filter(|_| may_create) {
        if let Some(namesake) = cache.named::<Set>(&fleet.meta.namespace, &revisions.next_name()) {
            // Under the same name, its successor adopts the clusters that `--cascade=orphan` leaves.
            return !namesake.meta.is_terminating() || holds(&namesake.status.conditions, TERMINATION_STUCK);
        }
        if revisions.sets.is_empty() && awaits_a_legacy(fleet, cache) {
            plan.wake_at(after(context.now, 1));
            return false;
        }
        if context.has_observed(&fleet.meta, fleet.status.observed_generation) {
            plan.push(Step::confirm_owner());
        }
        // It is required: if it is refused, no old cluster goes to make room for it.
        plan.push(revisions.create(replicas));
    }
    let updates = sizes.iter().enumerate().filter_map(|(position, size)| {
        let mark = course.room.mark.as_ref().filter(|(giver, _)| *giver == position);
        let (size, stamp) = size.map(|size| (size, course.stamp)).or_else(|| revisions.while_waiting(position))?;
        revisions.update(position, size, stamp, mark.map(|(_, mark)| mark.as_str()))
    });
    plan.steps.extend(updates);

    if plan.steps.is_empty() {
        if paused || revisions.is_complete() {
            plan.push(history::prune(revisions, &course.record.last_good));
        }
        let revision = revisions.new_set().and_then(|new| new.annotations.get(keys::REVISION));
        if revision.is_some() && revision != fleet.annotations.get(keys::REVISION) {
            let patch = Action::merge(fleet, json!({"metadata": {"annotations": {keys::REVISION: revision}}}));
            plan.push(Step::new(Reasons::new("", "RevisionUpdateError"), [patch]));
        }
    }
    false
}

/// Whether a fleet that is gone still seems to own a ReplicaSet that this one selects. It is about to be collected, or
/// else has been orphaned, and its clusters must then count.
fn awaits_a_legacy(fleet: &Object<Fleet>, cache: &Cache) -> bool {
    cache.within::<Set>(&fleet.meta.namespace).any(|set| {
        let is_former_fleet = |owner: &str| {
            cache.get::<Fleet>(owner).is_none()
                && set.annotations.get(keys::CURRENT_FOR).is_some_and(|mark| mark.starts_with(owner))
        };
        set.meta.controller.as_deref().is_some_and(is_former_fleet)
            && !set.meta.is_terminating()
            && fleet.selects(&set.labels)
    })
}

fn release(revisions: &Revisions<'_>, context: &mut Context, plan: &mut Plan<FleetStatus>) {
    let is_stray = |set: &&Held<Set>| !revisions.fleet.selects(&set.labels) && !set.meta.is_terminating();
    let strays: Vec<_> = revisions.sets.iter().filter(is_stray).cloned().collect();
    if !strays.is_empty() {
        let replacement = NewObject { name: context.names.unique("rehearsal-", |_| false), ..revisions.manifest(0) };
        plan.release(&strays, replacement, selector::keys(&revisions.spec.selector));
    }
}
