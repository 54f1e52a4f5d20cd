//! The inference engine on each head: what is read from it, and what that means for its cluster.

mod metrics;
mod reading;
mod review;
mod scrape;

pub use metrics::Load;
pub(crate) use reading::Target;
pub use reading::{Reading, Readings};
pub(crate) use review::review;
pub(crate) use scrape::run;
