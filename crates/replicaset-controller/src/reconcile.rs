//! One reconcile of one ReplicaSet: observe and assess its clusters, decide what to do, and report.

use ray_api::replica_set::FullStatus;
use reconcile_kit::{Cache, Context, Object, Plan};

use crate::disruption::{budgets, finalizers};
use crate::model::ReplicaSet;
use crate::repair::RepairPlan;
use crate::scale::Selection;
use crate::snapshot::Snapshot;
use crate::validate::{ValidationError, validate};
use crate::{
    ReplicaSetController, deadlock, drain, ownership, revision_label, scale, status, stuck, traffic, unplaced,
};

/// What this reconcile may do to the clusters.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Allowed {
    Nothing,
    AdoptOnly,
    /// The ReplicaSet has been deleted, and our finalizer gives its clusters the time to drain.
    DrainAll,
    ScaleDownOnly,
    Everything,
}

pub(crate) fn reconcile(
    controller: &ReplicaSetController,
    set: &Object<ReplicaSet>,
    cache: &Cache,
    context: &mut Context,
) -> Plan<FullStatus> {
    let scrapes = controller.scrapes.borrow();
    let snapshot = Snapshot::new(set, cache, &scrapes, context.now);
    let mut plan = Plan { children: snapshot.owned.count(), ..Plan::default() };
    plan.push(stuck::confirm(set, &snapshot.owned.stuck, cache));
    let error = validate(&snapshot, controller.limits).err();
    let orphans = ownership::orphans(set, cache);
    let allowed = allowed(set, error.as_ref(), !orphans.is_empty());
    if allowed == Allowed::AdoptOnly {
        plan.adopt(orphans);
    }
    // Before a cluster gets its traffic.
    plan.push(budgets::create_missing(&snapshot));

    let mut repair = RepairPlan::new(&snapshot);
    let mut selection = Selection::keep_all(&snapshot);
    if matches!(allowed, Allowed::DrainAll | Allowed::ScaleDownOnly | Allowed::Everything)
        && let Ok(spec) = &set.spec
    {
        selection =
            if allowed == Allowed::DrainAll { Selection::keep_none(&snapshot) } else { scale::select(&snapshot, spec) };
        drain::drain_and_delete(&snapshot, spec, &selection.leaving, &mut plan);
    }
    if !set.meta.is_terminating() || allowed == Allowed::DrainAll {
        plan.steps.extend(traffic::update_labels(&snapshot, &selection, error.is_none()));
    }
    let mut revision_labels = None;
    if allowed == Allowed::Everything
        && let Ok(spec) = &set.spec
    {
        if let Some(repair) = &mut repair {
            repair.replace_broken(&snapshot, &selection.staying, &mut plan);
        }
        // The steps so far may change the same pods, and are more urgent.
        if plan.steps.is_empty() {
            revision_labels = Some(revision_label::add_where_missing(&snapshot, spec));
        }
        deadlock::resolve(&snapshot, spec.give_way_seconds, &selection.staying, &mut plan);
        scale::create_missing(&snapshot, spec, context, &mut plan);
        ownership::release_unselected(&snapshot, spec, context, &mut plan);
    }
    plan.push(budgets::update(&snapshot));
    let may_set_finalizers = !controller.namespaces_without_finalizers.iter().any(|name| *name == *set.meta.namespace);
    finalizers::update(&snapshot, may_set_finalizers, &mut plan);
    revision_labels.into_iter().for_each(|step| plan.push(step));

    let error = error.map(|error| error.cause);
    let unplaced = unplaced::assess(&snapshot, &selection.staying, &mut context.lookups, &mut plan);
    let status = status::report(&snapshot, &selection.staying, unplaced, repair, error, &mut plan);
    Plan { status: Some(status), ..plan }
}

fn allowed(set: &Object<ReplicaSet>, error: Option<&ValidationError>, has_orphans: bool) -> Allowed {
    if set.meta.is_terminating() {
        let drains = set.finalizers.has_ours() && !set.finalizers.orphans_children();
        return if drains { Allowed::DrainAll } else { Allowed::Nothing };
    }
    match error {
        // An old revision must be able to drain, even if its template is no longer valid.
        Some(error) if error.is_in_template => Allowed::ScaleDownOnly,
        Some(_) => Allowed::Nothing,
        // Adoption changes the count, so scaling waits for the next reconcile.
        None if has_orphans => Allowed::AdoptOnly,
        None => Allowed::Everything,
    }
}
