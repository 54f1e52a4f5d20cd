//! Decides what one RayService needs.
//!
//! The status names at most two clusters. The *active* one has the traffic, and the *pending* one is to have it next. The
//! pending one is *promoted* once the traffic has moved, and any cluster that is not named is *retired*.
//!
//! ```text
//! an edit ─▶ pending ─▶ serves the Serve config ─▶ gets the traffic ─▶ active ─▶ retired ─▶ deleted
//! ```
//!
//! Nothing is created before its name is stored, and nothing is deleted before its name has been taken out.

mod draft;
mod edits;
mod gateway;
mod head_label;
mod health;
mod incremental;
mod new_cluster;
mod retire;
mod roles;
mod serve_config;
mod services;
mod snapshot;
mod status;
mod tear_down;
mod traffic;

use draft::Draft;
use ray_api::service::{FINALIZER, RayServiceSpec, RayServiceStatus};
use ray_kit::origin;
use reconcile_kit::{Cache, Context, Object, Plan};
use snapshot::Snapshot;
pub(crate) use status::finalize_status;

use crate::model::RayService;
use crate::settings::Settings;

pub(crate) fn plan(
    settings: &Settings,
    service: &Object<RayService>,
    cache: &Cache,
    context: &mut Context,
) -> Plan<RayServiceStatus> {
    if service.spec.as_ref().is_ok_and(RayServiceSpec::is_managed_elsewhere) {
        return Plan::default();
    }
    let snapshot = Snapshot::new(settings, service, cache, context.now);
    let mut draft = Draft::new(service, context);
    if service.meta.is_terminating() {
        tear_down::before_deletion(&snapshot, &mut draft);
        return draft.plan;
    }
    if !service.has_finalizer(FINALIZER) {
        draft.plan.push(origin::add_finalizer(service, &service.finalizers, FINALIZER).required());
    }
    status::report_spec(&snapshot, &mut draft);
    if tear_down::is_suspension_in_force(&snapshot) {
        tear_down::suspend_or_resume(&snapshot, &mut draft);
    } else if snapshot.has_timed_out() {
        draft.observe_generation();
        retire::delete_when_due(&snapshot, &mut draft);
    } else {
        keep_running(&snapshot, &mut draft);
    }
    Plan { status: Some(draft.status), ..draft.plan }
}

/// With a spec that is refused, what runs is looked after, and nothing else changes.
fn keep_running(snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) {
    roles::update(snapshot, draft);
    edits::apply(snapshot, draft);
    new_cluster::create(snapshot, draft);
    let clusters = health::converge_both(snapshot, draft);
    traffic::converge(&clusters, snapshot, draft);
    retire::delete_when_due(snapshot, draft);
    status::report(&clusters, snapshot, draft);
}
