//! Bearer tokens from Secrets. Each is read by name, so that a controller needs no right to list Secrets.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use http::HeaderValue;
use k8s_openapi::api::core::v1::Secret;
use tokio::sync::OnceCell;
use tokio::time::Instant;

use super::client::Client;

/// A changed token, or a new permission, takes effect within this time.
const KEEP: Duration = Duration::from_secs(15);

/// Why a Secret gives no token. None of these quotes the Secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SecretError {
    /// The controller may not read it.
    #[error("the controller may not get it")]
    Forbidden,
    /// It does not exist.
    #[error("there is no such Secret")]
    NotFound,
    /// The API server has failed.
    #[error("it cannot be read: {0}")]
    Unreadable(String),
    /// It lacks the key.
    #[error("it has no key {0:?}")]
    NoKey(String),
    /// Its value is no token.
    #[error("it has a character that no HTTP header can hold")]
    NotAHeader,
}

#[derive(PartialEq, Eq, Hash)]
struct Place {
    namespace: String,
    name: String,
    key: String,
}

struct Kept {
    asked_at: Instant,
    /// Those who ask during the read share it.
    header: OnceCell<Result<HeaderValue, SecretError>>,
}

#[derive(Default)]
pub(super) struct Secrets(RefCell<HashMap<Place, Rc<Kept>>>);

impl Secrets {
    /// `Bearer` and the token, as the value of a header.
    pub(super) async fn bearer(
        &self,
        client: &Client,
        namespace: &str,
        name: &str,
        key: &str,
    ) -> Result<HeaderValue, SecretError> {
        let kept = self.kept(Place { namespace: namespace.into(), name: name.into(), key: key.into() });
        kept.header.get_or_init(|| read(client, namespace, name, key)).await.clone()
    }

    fn kept(&self, place: Place) -> Rc<Kept> {
        let mut all = self.0.borrow_mut();
        all.retain(|_, kept| kept.asked_at.elapsed() < KEEP);
        all.entry(place).or_insert_with(|| Rc::new(Kept { asked_at: Instant::now(), header: OnceCell::new() })).clone()
    }
}

async fn read(client: &Client, namespace: &str, name: &str, key: &str) -> Result<HeaderValue, SecretError> {
    let secret = client.get::<Secret>(namespace, name).await.map_err(|error| match error.code {
        403 => SecretError::Forbidden,
        404 => SecretError::NotFound,
        _ => SecretError::Unreadable(error.loggable()),
    })?;
    let value = secret.data.as_ref().and_then(|data| data.get(key)).ok_or_else(|| SecretError::NoKey(key.into()))?;
    // A token that was made from a file often ends in a line break.
    let mut header =
        HeaderValue::from_bytes(&[b"Bearer ", value.0.trim_ascii()].concat()).map_err(|_| SecretError::NotAHeader)?;
    header.set_sensitive(true);
    Ok(header)
}
