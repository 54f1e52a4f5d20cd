//! Checks on fleets and ReplicaSets.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use super::{Invalid, labels, not_negative, refuse_if};
use crate::disruption::Disruption;
use crate::fleet::FleetSpec;
use crate::limits::{self, MAX_SPEC_BYTES, MAX_TEMPLATE_BYTES};
use crate::repair::Repair;
use crate::replica_set::ReplicaSetSpec;
use crate::rollout::{CANARY_PROBLEM, Rollout};
use crate::serving::{NEEDS_METRICS, RESERVED_PROBLEM, Serving, TokenCheck, is_reserved};
use crate::strategy::Bounds;
use crate::template::ClusterTemplate;
use crate::{keys, names, selector};

/// Checks a fleet's spec, and gives the bounds of its strategy.
pub fn fleet(spec: &FleetSpec) -> Result<Bounds, Invalid> {
    not_negative(spec.replicas(), "spec.replicas")?;
    not_negative(spec.min_ready_seconds, "spec.minReadySeconds")?;
    not_negative(spec.history_limit(), "spec.revisionHistoryLimit")?;
    refuse_if(
        spec.progress_deadline().is_some_and(|deadline| deadline <= spec.min_ready_seconds),
        "spec.progressDeadlineSeconds",
        "must be greater than minReadySeconds; raise it",
    )?;
    repair(spec.repair.as_ref())?;
    spec.serving.iter().try_for_each(serving)?;
    spec.disruption.iter().try_for_each(disruption)?;
    refuse_if(
        selector::keys(&spec.selector).iter().any(|key| key == keys::TEMPLATE_HASH),
        "spec.selector",
        "names pod-template-hash, which differs for each revision; select by another label",
    )?;
    selects_template(&spec.selector, &spec.template)?;
    let bounds = spec.strategy.bounds(spec.replicas())?;
    spec.rollout.iter().try_for_each(|given| rollout(given, bounds))?;
    template(&spec.template, MAX_TEMPLATE_BYTES).map(|()| bounds)
}

/// Checks a ReplicaSet's spec.
pub fn replica_set(spec: &ReplicaSetSpec) -> Result<(), Invalid> {
    not_negative(spec.replicas(), "spec.replicas")?;
    not_negative(spec.min_ready_seconds, "spec.minReadySeconds")?;
    repair(spec.repair.as_ref())?;
    spec.serving.iter().try_for_each(serving)?;
    spec.disruption.iter().try_for_each(disruption)?;
    not_negative(spec.give_way_seconds.unwrap_or(0), "spec.giveWaySeconds")?;
    selects_template(&spec.selector, &spec.template)?;
    // An old revision must be able to scale to zero, whatever its template is like.
    if spec.replicas() > 0 { template(&spec.template, MAX_SPEC_BYTES) } else { Ok(()) }
}

fn repair(repair: Option<&Repair>) -> Result<(), Invalid> {
    let Some(repair) = repair else { return Ok(()) };
    not_negative(repair.grace_seconds, "spec.repair.graceSeconds")?;
    refuse_if(
        repair.startup_seconds.is_some_and(|seconds| seconds < 1),
        "spec.repair.startupSeconds",
        "must be 1 or more; remove it to allow any time",
    )
}

fn disruption(disruption: &Disruption) -> Result<(), Invalid> {
    refuse_if(
        disruption.timeout_seconds.is_some_and(|seconds| seconds < 1),
        "spec.disruption.timeoutSeconds",
        "must be 1 or more; remove it to allow any time",
    )
}

/// Checks `spec.serving`.
pub fn serving(serving: &Serving) -> Result<(), Invalid> {
    labels(&serving.labels, "spec.serving.labels")?;
    for key in serving.labels.keys() {
        refuse_if(is_reserved(key), format_args!("spec.serving.labels[{key}]"), RESERVED_PROBLEM)?;
    }
    port(serving.metrics_port, "spec.serving.metricsPort")?;
    not_negative(serving.drain_seconds, "spec.serving.drainSeconds")?;
    if let Some(seconds) = serving.stall_seconds {
        refuse_if(seconds < 1, "spec.serving.stallSeconds", "must be 1 or more; remove it to allow any time")?;
        refuse_if(serving.metrics_port.is_none(), "spec.serving.stallSeconds", NEEDS_METRICS)?;
    }
    let Some(check) = &serving.token_check else { return Ok(()) };
    refuse_if(serving.metrics_port.is_none(), "spec.serving.tokenCheck", NEEDS_METRICS)?;
    token_check(check)
}

fn token_check(check: &TokenCheck) -> Result<(), Invalid> {
    refuse_if(check.period_seconds < 1, "spec.serving.tokenCheck.periodSeconds", "must be 1 or more")?;
    refuse_if(check.timeout_seconds < 5, "spec.serving.tokenCheck.timeoutSeconds", "must be 5 or more")?;
    port(check.port, "spec.serving.tokenCheck.port")?;
    let Some(secret) = &check.api_key_secret_ref else { return Ok(()) };
    refuse_if(
        !names::is_object_name(&secret.name),
        "spec.serving.tokenCheck.apiKeySecretRef.name",
        "is not the name of a Secret; name one in this namespace",
    )
}

fn port(port: Option<i32>, field: &str) -> Result<(), Invalid> {
    let is_invalid = port.is_some_and(|port| !(1..=65535).contains(&port));
    refuse_if(is_invalid, field, "is not a port; use a number from 1 to 65535")
}

fn rollout(rollout: &Rollout, bounds: Bounds) -> Result<(), Invalid> {
    not_negative(rollout.capacity_wait_seconds, "spec.rollout.capacityWaitSeconds")?;
    let Some(canaries) = rollout.canary_replicas else { return Ok(()) };
    refuse_if(canaries < 1, "spec.rollout.canaryReplicas", "must be 1 or more; remove it to have no canary")?;
    refuse_if(bounds.recreate, "spec.rollout.canaryReplicas", CANARY_PROBLEM)
}

fn selects_template(selector: &LabelSelector, template: &ClusterTemplate) -> Result<(), Invalid> {
    refuse_if(
        selector::is_empty(selector),
        "spec.selector",
        "is empty; set matchLabels to labels from spec.template.metadata.labels",
    )?;
    match selector::first_unmet(selector, &template.metadata.labels) {
        Some(key) => Err(Invalid::new(
            "spec.selector",
            format!(
                "does not match spec.template.metadata.labels on {key:?}; give the template every label that it selects"
            ),
        )),
        None => Ok(()),
    }
}

fn template(template: &ClusterTemplate, max_bytes: usize) -> Result<(), Invalid> {
    let metadata = &template.metadata;
    labels(&metadata.labels, "spec.template.metadata.labels")?;
    let field = "spec.template.spec";
    let spec =
        template.spec.as_ref().ok_or_else(|| Invalid::new(field, "is missing; give the RayCluster's spec here"))?;
    limits::size(field, spec.text().len(), max_bytes)?;
    let spec = spec.view().map_err(|error| Invalid::new(field, format!("cannot be read: {error}")))?;
    super::cluster(&spec, &metadata.labels, &metadata.annotations)
        .map(drop)
        .map_err(|error| error.under("spec.template"))
}
