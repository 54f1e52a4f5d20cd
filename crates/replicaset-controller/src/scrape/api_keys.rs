//! The API keys for token checks. Each is read by name, so that the controller needs no right to any other Secret.

use std::collections::HashMap;
use std::time::Duration;

use hyper::header::HeaderValue;
use k8s_openapi::api::core::v1::Secret;
use ray_api::serving::SecretKey;
use reconcile_kit::daemon::Handle;
use tokio::sync::Mutex;
use tokio::time::Instant;

/// A changed key, or a new permission, takes effect within this time.
const KEEP: Duration = Duration::from_secs(15);

pub(super) struct ApiKeys<'a> {
    daemon: &'a Handle<'a>,
    /// By namespace and key. It is locked during a read, so that the clusters of a fleet share one.
    kept: Mutex<HashMap<(String, SecretKey), Kept>>,
}

struct Kept {
    read_at: Instant,
    header: Result<HeaderValue, String>,
}

impl<'a> ApiKeys<'a> {
    pub(super) fn new(daemon: &'a Handle<'a>) -> Self {
        Self { daemon, kept: Mutex::default() }
    }

    /// The value of the `Authorization` header, or why there is none.
    pub(super) async fn authorization(&self, namespace: &str, secret: &SecretKey) -> Result<HeaderValue, String> {
        let mut kept = self.kept.lock().await;
        kept.retain(|_, kept| kept.read_at.elapsed() < KEEP);
        let place = (namespace.to_owned(), secret.clone());
        if let Some(kept) = kept.get(&place) {
            return kept.header.clone();
        }
        let header = self.read(namespace, secret).await;
        kept.insert(place, Kept { read_at: Instant::now(), header: header.clone() });
        header
    }

    async fn read(&self, namespace: &str, SecretKey { name, key }: &SecretKey) -> Result<HeaderValue, String> {
        let secret = self.daemon.get::<Secret>(namespace, name).await.map_err(|error| match error.code {
            403 => format!(
                "replicaset-controller may not get Secret {name}; add {{namespace: {namespace}, name: {name}}} to \
                 the chart's apiKeySecrets"
            ),
            404 => format!("there is no Secret {name}; check serving.tokenCheck.apiKeySecretRef.name"),
            _ => format!("Secret {name} cannot be read: {}", error.loggable()),
        })?;
        let Some(value) = secret.data.as_ref().and_then(|data| data.get(key)) else {
            return Err(format!("Secret {name} has no key {key:?}; check serving.tokenCheck.apiKeySecretRef.key"));
        };
        // A key that was made from a file often ends in a line break.
        let mut header = HeaderValue::from_bytes(&[b"Bearer ", value.0.trim_ascii()].concat())
            .map_err(|_| format!("the key {key:?} of Secret {name} has a character that no HTTP header can hold"))?;
        header.set_sensitive(true);
        Ok(header)
    }
}
