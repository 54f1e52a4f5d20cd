//! Typed views of pod templates and of running pods.

mod state;
mod template;

pub use state::*;
pub use template::*;
