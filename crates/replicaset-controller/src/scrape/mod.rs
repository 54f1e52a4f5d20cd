//! Watching the model server on each head: scraping its metrics, and asking it for a token.
//!
//! `schedule` decides what is asked when, and `poller` carries it out. That is the controller's only I/O beside the
//! API server. What is public here lets the simulation take the poller's place.

mod api_keys;
mod load;
mod parse;
mod poller;
mod request;
mod schedule;
mod state;
mod target;
mod token_check;

pub(crate) use load::WHOLE_SERVER;
pub use load::{Counts, Load, Reading, Usage};
pub(crate) use poller::run;
pub use schedule::{Due, Scrapes};
pub use state::ScrapeError;
pub(crate) use state::{Endpoint, ProbeResult, ScrapeState};
pub use target::Target;
pub use token_check::CheckOutcome;
pub(crate) use token_check::digest as token_check_digest;
