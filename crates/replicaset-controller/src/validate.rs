//! Whether a ReplicaSet can be acted on.

use ray_api::conditions::{Cause, INVALID_SPEC};
use ray_api::limits::Limits;
use ray_api::replica_set::ReplicaSetSpec;
use ray_api::validate::Invalid;

use crate::snapshot::Snapshot;

const SELECTOR_CHANGED: &str = "SelectorChanged";

pub(crate) struct ValidationError {
    /// For the `InvalidSpec` condition.
    pub(crate) cause: Cause,
    /// Whether only the template is wrong.
    pub(crate) is_in_template: bool,
}

pub(crate) fn validate(snapshot: &Snapshot<'_>, limits: Limits) -> Result<(), ValidationError> {
    let error = |reason, message: &str| ValidationError { cause: Cause::new(reason, message), is_in_template: false };
    let spec = snapshot.set.spec.as_ref().map_err(|problem| error(INVALID_SPEC, problem))?;
    if let Err(invalid) = check_spec(spec, limits) {
        let cause = Cause::new(INVALID_SPEC, invalid.to_string());
        return Err(ValidationError { cause, is_in_template: invalid.is_in_template() });
    }
    if selector_has_changed(snapshot) {
        let message = "spec.selector: matches none of the clusters that this owns, and cannot be changed; restore it";
        return Err(error(SELECTOR_CHANGED, message));
    }
    Ok(())
}

fn check_spec(spec: &ReplicaSetSpec, limits: Limits) -> Result<(), Invalid> {
    limits.replicas(spec.replicas())?;
    ray_api::validate::replica_set(spec)?;
    if spec.replicas() > 0 { limits.template(&spec.template) } else { Ok(()) }
}

/// Our CRD refuses a new selector, and AIBrix's does not. Following it would strand every cluster.
fn selector_has_changed(snapshot: &Snapshot<'_>) -> bool {
    let (set, clusters) = (snapshot.set, &snapshot.owned.active);
    if !set.has_foreign_crd() || clusters.is_empty() || clusters.iter().any(|cluster| set.selects(&cluster.object)) {
        return false;
    }
    // If the spec has not been edited, it is the clusters that have been relabelled.
    let was_edited = set.status.observed_generation != set.meta.generation && set.status.observed_generation > 0;
    set.stored_reason(INVALID_SPEC) == Some(SELECTOR_CHANGED) || was_edited && !set.cannot_release()
}
