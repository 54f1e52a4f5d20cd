//! Typed views of pod templates and of running pods.

mod probe;
mod state;
mod template;

pub use probe::{NODE_HEALTH_PATH, RAYLET_HEALTH_PATH};
pub use state::*;
pub use template::*;

// Where an earlier release had it.
#[doc(hidden)]
pub use crate::conditions::Cause;
