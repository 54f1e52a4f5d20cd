//! Scraping the metrics of the model server on each head. This is the controller's only I/O beside the API server.

mod parse;
mod poller;
mod request;
mod state;

#[cfg(test)]
pub(crate) use parse::Load;
pub(crate) use poller::run;
pub(crate) use state::{Endpoint, ScrapeState, Scrapes};
