//! Values that are kept as compressed JSON. A small map costs a whole tree node, and its text far less. Lists of
//! conditions and ports repeat their keys, so compression roughly halves that text.
//!
//! They differ from one cluster to the next, so the pool of `ray_api`'s `Shared` would only add to their cost.

use std::marker::PhantomData;

use lz4_flex::block::{compress_prepend_size, decompress_size_prepended};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// For types that come back from their own JSON unchanged, so that neither packing nor unpacking can fail.
#[derive(Debug)]
pub(crate) struct Packed<T>(Box<[u8]>, PhantomData<T>);

impl<T: Serialize + DeserializeOwned + Default> Packed<T> {
    pub(crate) fn new(value: &T) -> Self {
        let json = serde_json::to_vec(value).unwrap_or_default();
        // A copy, as shrinking the buffer in place would leave a hole behind each.
        Self(compress_prepend_size(&json).as_slice().into(), PhantomData)
    }

    pub(crate) fn unpack(&self) -> T {
        let json = decompress_size_prepended(&self.0).unwrap_or_default();
        let value = serde_json::from_slice(&json);
        debug_assert!(value.is_ok(), "a packed value must be readable from its own JSON");
        value.unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_comes_back_whole_whatever_its_size() {
        for count in [0, 1, 100_000] {
            let value: Vec<_> = (0..count).map(|number| format!("pod é {number}")).collect();
            assert_eq!(Packed::new(&value).unpack(), value);
        }
    }
}
