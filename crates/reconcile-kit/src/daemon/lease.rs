//! Leader election on a Lease, compatible with client-go's.
//!
//! Every write is a compare-and-swap, and only this process's monotonic clock is trusted: a lease has expired once it
//! has been seen unchanged for its whole duration.

#[cfg(test)]
mod tests;

use std::cell::{Cell, RefCell};
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::client::{Client, Detail};
use crate::Kind;
use crate::runtime::{Error, Request, Verb};

const DURATION_SECONDS: i32 = 15;
/// A leader stops this long after its last renewal began, which leaves [`MARGIN`] of the Lease's duration.
const TERM: Duration = Duration::from_secs(10);
/// The time that a leader's last requests get to land, before another process may lead.
pub(super) const MARGIN: Duration = Duration::from_secs(5);
const RENEW_EVERY: Duration = Duration::from_secs(2);
/// A standby takes over this soon after a release.
const POLL_EVERY: Duration = Duration::from_secs(1);
/// Short enough to try twice within a term.
const REQUEST_DEADLINE: Duration = Duration::from_secs(3);

/// Until when this process may write.
pub(super) enum Term {
    Unlimited,
    Until(Cell<Instant>),
}

impl Term {
    pub(super) fn is_current(&self) -> bool {
        match self {
            Self::Unlimited => true,
            Self::Until(end) => Instant::now() < end.get(),
        }
    }
}

/// Sends a request about a Lease, and gives the whole Lease from the answer.
pub(super) trait LeaseApi {
    async fn send(&self, request: &Request) -> Result<Vec<u8>, Error>;
}

impl LeaseApi for Client {
    async fn send(&self, request: &Request) -> Result<Vec<u8>, Error> {
        Client::send(self, request, Detail::Whole).await
    }
}

pub(super) struct Elector<'a, Api = Client> {
    pub(super) client: &'a Api,
    pub(super) term_end: &'a Cell<Instant>,
    pub(super) namespace: String,
    pub(super) name: String,
    pub(super) identity: String,
    pub(super) state: RefCell<Observed>,
}

#[derive(Default)]
pub(super) struct Observed {
    /// The Lease as last seen, and since when it has been so.
    lease: Option<(Lease, Instant)>,
    /// Whether someone else may have led since the cache was listed.
    contested: bool,
    /// When this process last stopped leading with requests that may have been in flight.
    interrupted: Option<Instant>,
    /// Why the Lease cannot be used.
    pub(super) trouble: Option<String>,
}

impl<Api: LeaseApi> Elector<'_, Api> {
    /// Looks at the Lease before the cache is first listed. If it is free now and stays so, that list is fresh enough.
    pub(super) async fn peek(&self) {
        let contested = self.read().await.is_err() || self.holder().is_some();
        self.state.borrow_mut().contested = contested;
    }

    /// Waits until this process leads, asking only while `eligible`. Gives whether someone else may have led before.
    pub(super) async fn acquire(&self, eligible: impl AsyncFn()) -> bool {
        let mut told = None;
        loop {
            eligible().await;
            let outcome = match self.read().await {
                Ok(()) if self.is_free() => self.claim().await.map(|()| true),
                other => other.map(|()| false),
            };
            self.note(outcome.as_ref().err());
            if outcome == Ok(true) {
                return std::mem::replace(&mut self.state.borrow_mut().contested, true);
            }
            if let Some(holder) = self.holder().filter(|holder| told.as_ref() != Some(holder)) {
                tracing::info!(lease = format!("{}/{}", self.namespace, self.name), holder, "standing by");
                told = Some(holder);
            }
            sleep(POLL_EVERY).await;
        }
    }

    /// Renews the Lease, and returns when this process no longer leads.
    pub(super) async fn hold(&self) {
        let mut pause = RENEW_EVERY;
        loop {
            let renewal = async {
                sleep(pause).await;
                match self.claim().await {
                    // An earlier renewal may have landed without its answer.
                    Err(error) if matches!(error.code, 404 | 409) => self.read().await.and(Err(error)),
                    other => other,
                }
            };
            let Ok(renewal) = timeout_at(self.term_end.get(), renewal).await else { break };
            pause = if renewal.is_ok() { RENEW_EVERY } else { POLL_EVERY / 2 };
            if self.holder().is_some_and(|holder| holder != self.identity) {
                break;
            }
        }
        self.interrupt();
    }

    /// Ends the term while requests may be in flight.
    pub(super) fn interrupt(&self) {
        self.term_end.set(Instant::now());
        self.state.borrow_mut().interrupted = Some(Instant::now());
    }

    /// Lets a standby take over at once. Within [`MARGIN`] of an interruption it leaves the Lease to expire instead.
    pub(super) async fn release(&self) {
        self.term_end.set(Instant::now());
        if self.state.borrow().interrupted.is_some_and(|at| at.elapsed() < MARGIN) {
            return;
        }
        // A renewal that was cut short may have landed.
        if self.holder().as_ref() != Some(&self.identity) || self.read().await.is_err() {
            return;
        }
        if self.holder().as_ref() == Some(&self.identity)
            && let Some(mut lease) = self.last_seen()
        {
            lease.spec.get_or_insert_default().holder_identity = Some(String::new());
            if let Err(error) = self.exchange(Verb::Update, Some(&lease)).await {
                tracing::warn!(error = error.message, "cannot release the lease; it will expire");
            }
        }
    }

    fn last_seen(&self) -> Option<Lease> {
        self.state.borrow().lease.as_ref().map(|(lease, _)| lease.clone())
    }

    fn holder(&self) -> Option<String> {
        self.last_seen()?.spec?.holder_identity.filter(|holder| !holder.is_empty())
    }

    fn is_free(&self) -> bool {
        let expired = self.state.borrow().lease.as_ref().is_some_and(|(lease, since)| {
            let seconds = lease.spec.as_ref().and_then(|spec| spec.lease_duration_seconds).unwrap_or(DURATION_SECONDS);
            since.elapsed() > Duration::from_secs(seconds.unsigned_abs().into())
        });
        expired || self.holder().is_none_or(|holder| holder == self.identity)
    }

    async fn read(&self) -> Result<(), Error> {
        let before = self.last_seen();
        match self.exchange(Verb::Get, None).await {
            // Its holder may go on for a whole term, so a deleted Lease is free only once it would have expired.
            Err(error) if error.code == 404 && self.is_free() => self.state.borrow_mut().lease = None,
            Err(error) if error.code == 404 => {}
            other => other?,
        }
        let changed = before != self.last_seen();
        self.state.borrow_mut().contested |= changed;
        Ok(())
    }

    async fn claim(&self) -> Result<(), Error> {
        let (begun, now) = (Instant::now(), MicroTime(Timestamp::now()));
        let mut lease = self.last_seen().unwrap_or_default();
        let verb = if lease.metadata.name.is_some() { Verb::Update } else { Verb::Create };
        lease.metadata.name = Some(self.name.clone());
        let spec = lease.spec.get_or_insert_default();
        if spec.holder_identity.as_ref() != Some(&self.identity) {
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time = Some(now.clone());
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        (spec.renew_time, spec.lease_duration_seconds) = (Some(now), Some(DURATION_SECONDS));
        self.exchange(verb, Some(&lease)).await?;
        self.term_end.set(begun + TERM);
        Ok(())
    }

    async fn exchange(&self, verb: Verb, lease: Option<&Lease>) -> Result<(), Error> {
        let body = lease.map(serde_json::to_vec).transpose().map_err(Error::unanswered)?.unwrap_or_default();
        let (namespace, name) = (self.namespace.clone(), self.name.clone());
        let request = Request { verb, kind: Kind::of::<Lease>(), namespace, name, body };
        let answer = timeout(REQUEST_DEADLINE, self.client.send(&request)).await;
        let lease: Lease = serde_json::from_slice(&answer.map_err(Error::unanswered)??).map_err(Error::unanswered)?;
        let known = &mut self.state.borrow_mut().lease;
        if known.as_ref().is_none_or(|(known, _)| known.spec != lease.spec) {
            *known = Some((lease, Instant::now()));
        } else if let Some((known, _)) = known {
            *known = lease;
        }
        Ok(())
    }

    /// Losing a race is ordinary, and an outage is reported by the watches. A refusal needs someone to act.
    fn note(&self, error: Option<&Error>) {
        let trouble = error.filter(|error| !error.is_ambiguous() && !matches!(error.code, 409 | 429)).map(|error| {
            let lease = format!("{}/{}", self.namespace, self.name);
            format!("cannot use the Lease {lease}; grant it, or set --leader-election-namespace: {}", error.message)
        });
        let known = &mut self.state.borrow_mut().trouble;
        if trouble != *known
            && let Some(trouble) = &trouble
        {
            tracing::warn!("{trouble}");
        }
        *known = trouble;
    }
}
