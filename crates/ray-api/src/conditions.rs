//! Condition types that all three kinds have.

/// The API server refused a write to a child. The message is its own.
pub const REPLICA_FAILURE: &str = "ReplicaFailure";
/// The object is refused, and what it runs is left alone. The message names the field and the fix.
pub const INVALID_SPEC: &str = "InvalidSpec";
