//! Decides what one RayCluster needs.

mod access;
mod cleanup;
mod converge;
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
mod workers;

use ray_api::cluster::{ClusterStatus, MANAGED_BY_OPERATOR};
use ray_api::pod::Cause;
use reconcile_kit::conditions::after;
use reconcile_kit::{Action, Cache, Context, Object, Plan, Step};
use snapshot::Snapshot;
use suspend::Phase;

use crate::ClusterController;
use crate::observed::Cluster;
use crate::pod::Blueprint;

/// A plan in the making, with what its parts have found for the status.
struct Draft<'a> {
    plan: Plan<ClusterStatus>,
    context: &'a mut Context,
    /// What the cluster is waiting for, if its pods do not show it.
    wait: Option<Cause>,
    /// Parts of the spec that have no effect.
    ignored: Vec<Cause>,
    /// Pods that are kept only because they predate a takeover.
    spared: Vec<String>,
}

pub(crate) fn plan(
    controller: &ClusterController,
    cluster: &Object<Cluster>,
    cache: &Cache,
    context: &mut Context,
) -> Plan<ClusterStatus> {
    let manager = cluster.spec.as_ref().ok().and_then(|spec| spec.managed_by.as_deref());
    if manager.is_some_and(|manager| manager != MANAGED_BY_OPERATOR) {
        return Plan::default();
    }
    let seen = Snapshot::new(&controller.settings, cluster, cache, context);
    let plan = Plan { children: seen.pods.len(), ..Plan::default() };
    let mut draft = Draft { plan, context, wait: None, ignored: Vec::new(), spared: Vec::new() };
    if cluster.meta.is_terminating() {
        cleanup::finalize(controller, &seen, &mut draft);
        return draft.plan;
    }
    let checked = support::check(controller, &seen);
    let mut phase = Phase::stored(&seen);
    if let Ok(blueprint) = &checked
        && !cleanup::protect(blueprint, &seen, &mut draft)
        && !draft.plan.adopt(seen.orphans())
    {
        phase = phase.next(blueprint.cluster.spec.suspend, &seen);
        act(blueprint, phase, &seen, &mut draft);
    }
    if let Ok(blueprint) = &checked {
        draft.plan.events.extend(support::warning_events(blueprint, &seen));
    }
    if controller.settings.resync_seconds > 0 {
        draft.plan.wake_at(after(seen.now, controller.settings.resync_seconds.into()));
    }
    status::report(&checked, phase, &seen, draft)
}

fn act(blueprint: &Blueprint<'_>, phase: Phase, seen: &Snapshot<'_>, draft: &mut Draft<'_>) {
    support::note_ignored_settings(blueprint, seen, draft);
    // First, so that no failure below keeps GPUs from being freed.
    if phase == Phase::Suspending {
        suspend::remove_pods(seen, draft);
    }
    access::grant_autoscaler(blueprint, seen, draft);
    ingress::converge(blueprint, seen, draft);
    let has_address = services::converge(blueprint, seen, draft);
    let before_pods = draft.plan.steps.len();
    if phase == Phase::Active && has_address && !upgrade::recreate(blueprint, seen, draft) {
        pod_group::converge(blueprint, seen, draft);
        if head::converge(blueprint, seen, draft) {
            workers::converge(blueprint, seen, draft);
        }
    }
    let creates = draft.plan.actions().any(|action| matches!(action, Action::Create(_)));
    if let Some(step) = access::token(blueprint, seen, creates, draft.context) {
        draft.plan.steps.insert(before_pods, step);
    }
    if creates && seen.is_observed {
        draft.plan.steps.insert(0, Step::confirm_owner());
    }
}
