//! Decides what one RayCluster needs.

mod access;
mod cleanup;
mod draft;
mod head;
mod ingress;
mod multi_host;
mod pod_group;
mod services;
mod snapshot;
pub(crate) mod status;
mod support;
mod suspend;
mod upgrade;
mod worker_group;
mod workers;

use draft::Draft;
use ray_api::cluster::{ClusterStatus, MANAGED_BY_OPERATOR};
use reconcile_kit::conditions::after;
use reconcile_kit::{Action, Cache, Context, Object, Plan, Step};
use snapshot::Snapshot;
use suspend::Phase;

use crate::ClusterController;
use crate::observed::Cluster;
use crate::pod::Blueprint;

pub(crate) fn plan(
    controller: &ClusterController,
    cluster: &Object<Cluster>,
    cache: &Cache,
    context: &mut Context,
) -> Plan<ClusterStatus> {
    let snapshot = Snapshot::new(&controller.settings, cluster, cache, context);
    let manager = snapshot.spec.as_ref().ok().and_then(|spec| spec.managed_by.as_deref());
    if manager.is_some_and(|manager| manager != MANAGED_BY_OPERATOR) {
        return Plan::default();
    }
    let plan = Plan { children: snapshot.pods.len(), ..Plan::default() };
    let mut draft = Draft { plan, context, wait: None, ignored: Vec::new(), spared: Vec::new() };
    if cluster.meta.is_terminating() {
        cleanup::finalize(controller, &snapshot, &mut draft);
        return draft.plan;
    }
    let checked = support::check(controller, &snapshot);
    let mut phase = Phase::stored(&snapshot);
    if let Ok(blueprint) = &checked {
        // The finalizer comes first, and then adoption. Each takes a reconcile of its own.
        let is_adding_finalizer = cleanup::add_finalizer(blueprint, &snapshot, &mut draft);
        let orphans: Vec<_> = snapshot.orphans().collect();
        if !is_adding_finalizer && !orphans.is_empty() {
            draft.plan.adopt(orphans);
        } else if !is_adding_finalizer {
            phase = phase.next(&snapshot);
            act(blueprint, phase, &snapshot, &mut draft);
        }
        draft.plan.events.extend(support::warning_events(blueprint, &snapshot));
    } else {
        // A cluster must be able to give up its pods whatever is wrong with it, or Kueue could not get its quota back.
        phase = phase.next(&snapshot);
        if phase == Phase::Suspending {
            suspend::remove_pods(&snapshot, &mut draft);
        }
    }
    if let Some(time) = snapshot.next_stuck_at() {
        draft.plan.wake_at(time);
    }
    if controller.settings.resync_seconds > 0 {
        draft.plan.wake_at(after(snapshot.now, controller.settings.resync_seconds.into()));
    }
    status::report(&checked, phase, &snapshot, draft)
}

fn act(blueprint: &Blueprint<'_>, phase: Phase, snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) {
    support::note_ignored_settings(blueprint, snapshot, draft);
    // First, so that no failure below keeps GPUs from being freed.
    if phase == Phase::Suspending {
        suspend::remove_pods(snapshot, draft);
    }
    access::grant_autoscaler(blueprint, snapshot, draft);
    ingress::converge(blueprint, snapshot, draft);
    let has_address = services::converge(blueprint, snapshot, draft);
    let before_pods = draft.plan.steps.len();
    if phase == Phase::Active && has_address {
        converge_pods(blueprint, snapshot, draft);
    }
    let creates = draft.plan.actions().any(|action| matches!(action, Action::Create(_)));
    if let Some(step) = access::token(blueprint, snapshot, creates, draft.context) {
        draft.plan.steps.insert(before_pods, step);
    }
    if creates && snapshot.is_observed {
        draft.plan.steps.insert(0, Step::confirm_owner());
    }
}

fn converge_pods(blueprint: &Blueprint<'_>, snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) {
    let is_deleting_all_pods = upgrade::recreate(blueprint, snapshot, draft);
    if is_deleting_all_pods {
        return;
    }
    pod_group::converge(blueprint, snapshot, draft);
    let has_or_gets_head = head::converge(blueprint, snapshot, draft);
    if has_or_gets_head {
        workers::converge(blueprint, snapshot, draft);
    }
}
