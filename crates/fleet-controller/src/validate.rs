//! Whether a fleet can be acted on.

use ray_api::conditions::{Cause, INVALID_SPEC};
use ray_api::fleet::FleetSpec;
use ray_api::limits::Limits;
use ray_api::validate::Invalid;
use ray_api::{identity, selector};
use reconcile_kit::hash::Fingerprint;
use reconcile_kit::{Cached, Object};
use serde_json::Value;

use crate::model::{Fleet, ReplicaSet};
use crate::state::FleetState;

/// The reason for an empty selector.
pub(crate) const SELECTING_ALL: &str = "SelectingAll";

/// An error means that nothing may be done. An error in the template alone is not one: it is kept in the state.
pub(crate) fn validate<'a>(
    fleet: &'a Object<Fleet>,
    replica_sets: &'a [Cached<ReplicaSet>],
    limits: Limits,
    digest: fn(Value) -> Fingerprint,
) -> Result<FleetState<'a>, Cause> {
    let spec = fleet.spec.as_ref().map_err(|problem| Cause::new(INVALID_SPEC, problem))?;
    limits.replicas(spec.replicas()).map_err(|over| Cause::new(INVALID_SPEC, over.to_string()))?;
    let reason = if selector::is_empty(&spec.selector) { SELECTING_ALL } else { INVALID_SPEC };
    let cause = |invalid: Invalid| Cause::new(reason, invalid.to_string());
    let template_error = match check_spec(spec, limits) {
        Ok(()) => None,
        Err(invalid) if invalid.is_in_template() => Some(cause(invalid)),
        Err(invalid) => return Err(cause(invalid)),
    };
    let bounds = spec.strategy.bounds(spec.replicas()).map_err(cause)?;
    for set in replica_sets {
        check_replica_set(fleet, set)?;
    }
    let template = identity::of_template(&spec.template)
        .map_err(|error| Cause::new(INVALID_SPEC, format!("spec.template: cannot be read ({error}); correct it")))?;
    let digest = digest(template.clone());
    let state = FleetState { fleet, spec, bounds, replica_sets, new: None, digest, template_error };
    Ok(FleetState { new: state.find_new(&template), ..state })
}

fn check_spec(spec: &FleetSpec, limits: Limits) -> Result<(), Invalid> {
    ray_api::validate::fleet(spec)?;
    limits.template(&spec.template)
}

fn check_replica_set(fleet: &Fleet, set: &Object<ReplicaSet>) -> Result<(), Cause> {
    let name = &set.meta.name;
    if let Some(problem) = &set.spec_error {
        return Err(Cause::new("InvalidReplicaSet", format!("ReplicaSet {name}: {problem}")));
    }
    // Our CRD refuses a new selector, but another may be installed. Following it would strand these clusters.
    let is_selected = fleet.selects(&set.labels) || fleet.selects(&set.spec.template.metadata.labels);
    if !is_selected && !set.is_fully_scaled_down() {
        let message =
            format!("spec.selector: no longer matches ReplicaSet {name}; restore it, or delete that ReplicaSet");
        return Err(Cause::new("SelectorChanged", message));
    }
    Ok(())
}
