//! What a daemon lends to an observer of things that no watch shows.

use http::HeaderValue;
use serde::de::DeserializeOwned;

use super::fenced_client::FencedClient;
use super::secrets::SecretError;
use crate::runtime::Error;
use crate::{Event, Kind, Meta, Uid};

/// An observer's way to the queue and to the API server.
pub struct Handle<'a> {
    pub(super) wake: &'a dyn Fn(Uid),
    pub(super) fenced: &'a FencedClient,
}

impl Handle<'_> {
    /// Has an object planned again, ahead of those that can wait: an observer may have seen a server die.
    pub fn wake(&self, uid: Uid) {
        (self.wake)(uid);
    }

    /// Reads one whole object from the API server.
    pub async fn get<K: k8s_openapi::Resource + DeserializeOwned>(
        &self,
        namespace: &str,
        name: &str,
    ) -> Result<K, Error> {
        self.fenced.client.get(namespace, name).await
    }

    /// `Bearer` and the token under a Secret's key, as the value of a header. It is kept for a few seconds.
    pub async fn bearer(&self, namespace: &str, name: &str, key: &str) -> Result<HeaderValue, SecretError> {
        self.fenced.secrets.bearer(&self.fenced.client, namespace, name, key).await
    }

    /// Records an event on any object.
    pub fn record(&self, kind: Kind, object: &Meta, event: Event) {
        self.fenced.recorder.record(kind, object, event);
    }
}
