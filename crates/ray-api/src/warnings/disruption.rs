//! A `spec.disruption` that protects less than it seems to.

use super::Warning;
use crate::disruption::DisruptionPolicy;
use crate::fleet::FleetSpec;

pub(super) fn ineffective(spec: &FleetSpec) -> Option<Warning> {
    let disruption = spec.disruption?;
    let (reason, field, problem) = match disruption.policy {
        DisruptionPolicy::None if disruption.timeout_seconds.is_some() => (
            "TimeoutWithoutPolicy",
            "spec.disruption.timeoutSeconds",
            "has no effect, as no eviction is refused; set spec.disruption.policy to ReplaceFirst",
        ),
        DisruptionPolicy::ReplaceFirst if spec.serving.is_none() => (
            "ReplaceFirstWithoutServing",
            "spec.disruption.policy",
            "a replaced cluster is deleted with its requests in flight; set spec.serving to let them end",
        ),
        _ => return None,
    };
    Some(Warning { reason, field: field.into(), problem: problem.into() })
}
