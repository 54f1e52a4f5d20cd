//! The API keys for token checks.

use hyper::header::HeaderValue;
use ray_api::serving::SecretKey;
use reconcile_kit::daemon::{Handle, SecretError};

/// The value of the `Authorization` header, or why there is none.
pub(super) async fn authorization(
    daemon: &Handle<'_>,
    namespace: &str,
    SecretKey { name, key }: &SecretKey,
) -> Result<HeaderValue, String> {
    daemon.bearer(namespace, name, key).await.map_err(|error| match error {
        SecretError::Forbidden => format!(
            "replicaset-controller may not get Secret {name}; add {{namespace: {namespace}, name: {name}}} to the \
             chart's apiKeySecrets"
        ),
        SecretError::NotFound => format!("there is no Secret {name}; check serving.tokenCheck.apiKeySecretRef.name"),
        SecretError::Unreadable(why) => format!("Secret {name} cannot be read: {why}"),
        SecretError::NoKey(_) => {
            format!("Secret {name} has no key {key:?}; check serving.tokenCheck.apiKeySecretRef.key")
        }
        SecretError::NotAHeader => {
            format!("the key {key:?} of Secret {name} has a character that no HTTP header can hold")
        }
    })
}
