//! Former names, kept so that programs written against an earlier release still compile.

use crate::annotations::CurrentFor;
use crate::conditions::Cause;
use crate::ready::Severity;
use crate::strategy::Bounds;

impl Bounds {
    /// The most clusters that may exist.
    #[deprecated = "use `max_total`"]
    pub fn ceiling(self, replicas: i32) -> i32 {
        self.max_total(replicas)
    }

    /// The fewest clusters that must be available.
    #[deprecated = "use `min_available`"]
    pub fn floor(self, replicas: i32) -> i32 {
        self.min_available(replicas)
    }
}

/// 0 for trouble, 1 for a missing pod, and 2 for an ordinary start.
#[deprecated = "use `ready::Severity`"]
pub fn urgency(cause: &Cause) -> u8 {
    Severity::of(cause) as u8
}

/// The value of the annotation [`crate::keys::CURRENT_FOR`].
#[deprecated = "use `annotations::CurrentFor`"]
pub fn current_for(fleet_uid: &str, generation: i64) -> String {
    CurrentFor { fleet_uid: fleet_uid.into(), generation }.to_string()
}
