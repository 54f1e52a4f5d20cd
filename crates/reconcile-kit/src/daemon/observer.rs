//! What a daemon lends to an observer of things that no watch shows.

use serde::de::DeserializeOwned;

use super::client::{Client, Detail};
use crate::runtime::{Error, Request, Verb};
use crate::{Kind, Uid};

/// An observer's way to the queue and to the API server.
pub struct Handle<'a> {
    pub(super) wake: &'a dyn Fn(Uid),
    pub(super) client: &'a Client,
}

impl Handle<'_> {
    /// Has an object planned again.
    pub fn wake(&self, uid: Uid) {
        (self.wake)(uid);
    }

    /// Reads one whole object from the API server.
    pub async fn get<K: k8s_openapi::Resource + DeserializeOwned>(
        &self,
        namespace: &str,
        name: &str,
    ) -> Result<K, Error> {
        let (namespace, name) = (namespace.into(), name.into());
        let request = Request { verb: Verb::Get, kind: Kind::of::<K>(), namespace, name, body: Vec::new() };
        self.client.throttle.admit().await;
        let body = self.client.send(&request, Detail::Whole).await?;
        // The decoder's own error could quote a Secret.
        serde_json::from_slice(&body).map_err(|_| Error::unanswered("the API server's answer cannot be read"))
    }
}
