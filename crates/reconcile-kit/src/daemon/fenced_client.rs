//! The runtime's client for a real API server. It is fenced: it sends nothing once this process has lost its Lease.

use jiff::Timestamp;
use tokio::sync::Semaphore;

use super::client::{Client, Detail};
use super::events::Recorder;
use super::lease::Term;
use super::secrets::Secrets;
use crate::runtime::{ApiClient, Error, MAX_IN_FLIGHT, Request};
use crate::{Event, Kind, Meta};

/// A 429 says that nothing was done, so the request can be repeated. After this many it counts as a failure.
const ATTEMPTS: usize = 5;
pub(super) const NO_LEASE: &str = "this controller no longer holds its lease";

pub(super) struct FencedClient {
    pub(super) client: Client,
    pub(super) recorder: Recorder,
    pub(super) term: Term,
    pub(super) secrets: Secrets,
    in_flight: Semaphore,
}

impl FencedClient {
    pub(super) fn new(client: Client, recorder: Recorder, term: Term) -> Self {
        Self { client, recorder, term, secrets: Secrets::default(), in_flight: Semaphore::new(MAX_IN_FLIGHT) }
    }

    async fn attempt(&self, request: &Request) -> Result<Vec<u8>, Error> {
        self.client.throttle.admit().await;
        // Checked last, as the process may have been frozen since the plan was made.
        if !self.term.is_current() {
            return Err(Error::unanswered(NO_LEASE));
        }
        self.client.send(request, Detail::Metadata).await
    }
}

impl ApiClient for FencedClient {
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    fn entropy(&self) -> Result<[u8; 32], String> {
        let mut bytes = [0; 32];
        getrandom::getrandom(&mut bytes).map(|()| bytes).map_err(|error| format!("no source of randomness: {error}"))
    }

    async fn send(&self, request: Request) -> Result<Vec<u8>, Error> {
        let _permit = self.in_flight.acquire().await;
        for _ in 1..ATTEMPTS {
            match self.attempt(&request).await {
                Err(error) if error.code == 429 => {}
                answer => return answer,
            }
        }
        self.attempt(&request).await
    }

    fn record(&self, kind: Kind, object: &Meta, event: Event) {
        self.recorder.record(kind, object, event);
    }
}
