//! Kueue's labels that have no effect where they are.

use super::Warning;
use crate::fleet::FleetSpec;
use crate::{StringMap, kueue};

/// `labels` are the fleet's own.
pub(super) fn overridden_labels(spec: &FleetSpec, labels: &StringMap) -> Vec<Warning> {
    let mut warnings = Vec::new();
    for (key, of_fleet) in kueue::labels_in(labels) {
        if let Some(of_template) = spec.template.metadata.labels.get(&key)
            && *of_template != of_fleet
        {
            warnings.push(Warning {
                reason: "KueueLabelOverridden",
                field: format!("metadata.labels[{key}]"),
                problem: format!(
                    "has no effect, as spec.template.metadata.labels gives the clusters {of_template:?}; remove one of \
                     the two"
                ),
            });
        }
    }
    warnings
}
