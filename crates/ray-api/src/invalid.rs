//! The refusal of a spec.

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

    /// The same refusal, for a spec that is the field `path` of another.
    pub(crate) fn spec_at(self, path: &str) -> Self {
        Self { field: spec_at(&self.field, path), ..self }
    }
}

/// Where a field is, when its `spec` is the field `path` of another. A field of `metadata` stays where it is.
pub(crate) fn spec_at(field: &str, path: &str) -> String {
    field.strip_prefix("spec").map_or_else(|| field.into(), |rest| format!("{path}{rest}"))
}
