//! Checks on specs. Each refusal names the field and the fix.

mod autoscaling;
mod checked;
mod cluster;
mod fault_tolerance;
mod replicated;

pub use checked::{CheckedCluster, CheckedGroup, GroupPath};
pub use cluster::{cluster, cluster_name};
pub use replicated::{fleet, replica_set, serving};

/// Why a spec is refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {problem}")]
pub struct Invalid {
    /// The field's path from the top of the object.
    pub field: String,
    /// What is wrong with it, and how to fix it.
    pub problem: String,
}

impl Invalid {
    /// A refusal of `field`.
    pub fn new(field: impl Into<String>, problem: impl Into<String>) -> Self {
        Self { field: field.into(), problem: problem.into() }
    }

    /// Whether it is about the template of a fleet or ReplicaSet, which is checked last.
    pub fn is_in_template(&self) -> bool {
        self.field.starts_with("spec.template.")
    }

    /// The same refusal, for a spec that is embedded at `prefix`.
    pub(crate) fn under(self, prefix: &str) -> Self {
        Self { field: format!("{prefix}.{}", self.field), ..self }
    }
}

fn refuse_if(broken: bool, field: impl std::fmt::Display, problem: &str) -> Result<(), Invalid> {
    if broken { Err(Invalid::new(field.to_string(), problem)) } else { Ok(()) }
}

fn not_negative(value: i32, field: impl std::fmt::Display) -> Result<(), Invalid> {
    refuse_if(value < 0, field, "is negative; set it to 0 or more")
}

/// Checks that Kubernetes accepts these labels.
pub fn labels(labels: &crate::StringMap, field: impl std::fmt::Display) -> Result<(), Invalid> {
    use crate::names::{is_label_key, is_label_value};
    match labels.iter().find(|(key, value)| !is_label_key(key) || !is_label_value(value)) {
        Some((key, _)) => Err(Invalid::new(
            format!("{field}[{key}]"),
            "is not a valid label; use at most 63 letters, digits and inner '-', '_' or '.', after an optional prefix/",
        )),
        None => Ok(()),
    }
}
