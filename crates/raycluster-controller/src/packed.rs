//! Values that are kept as JSON text. A small map costs a whole tree node, and its text far less.
//!
//! They differ from one cluster to the next, so the pool of `ray_api`'s `Shared` would only add to their cost.

use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// For types that come back from their own JSON unchanged.
#[derive(Debug)]
pub(crate) struct Packed<T>(Box<str>, PhantomData<T>);

impl<T: Serialize + DeserializeOwned + Default> Packed<T> {
    pub(crate) fn new(value: &T) -> Self {
        // A copy, as shrinking the buffer in place would leave a hole behind each.
        Self(serde_json::to_string(value).unwrap_or_default().as_str().into(), PhantomData)
    }

    pub(crate) fn unpack(&self) -> T {
        serde_json::from_str(&self.0).unwrap_or_default()
    }
}
