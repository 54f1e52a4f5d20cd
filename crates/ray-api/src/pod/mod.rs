//! Typed views of pod templates and of running pods.

mod exit;
mod probe;
mod state;
mod stuck;
mod template;
#[cfg(test)]
mod tests;

pub use exit::Exit;
pub use probe::{NODE_HEALTH_PATH, RAYLET_HEALTH_PATH};
pub use state::*;
pub use stuck::{STUCK_SECONDS, describe_stuck, stuck_at};
pub use template::*;

// Where an earlier release had it.
#[doc(hidden)]
pub use crate::conditions::Cause;
