//! Digests of JSON. They depend on nothing but the value: not on key order, nor on any type of ours.

use serde_json::Value;
use sha2::{Digest, Sha256};

/// The SHA-256 of a JSON value written compactly with sorted keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fingerprint([u8; 32]);

impl Fingerprint {
    /// The fingerprint of `value`.
    pub fn of(mut value: Value) -> Self {
        value.sort_all_objects();
        Self(Sha256::digest(value.to_string()).into())
    }

    /// Its first 128 bits as text, which is enough to stand for the value.
    pub fn hex(self) -> String {
        self.0.iter().take(16).map(|byte| format!("{byte:02x}")).collect()
    }

    /// Six characters that name the value. A different `salt` gives another name after a collision.
    pub fn name(self, salt: i32) -> String {
        spell(&[&self.0[..], &salt.to_be_bytes()].concat(), b"456789bcdf", 6)
    }
}

/// The digest of `input` as `length` characters of `alphabet`.
pub(crate) fn spell(input: &[u8], alphabet: &[u8], length: usize) -> String {
    let digest = Sha256::digest(input);
    let number = |pair: &[u8]| pair.iter().fold(0, |number, byte| number << 8 | usize::from(*byte));
    digest.chunks(2).take(length).map(|pair| char::from(alphabet[number(pair) % alphabet.len()])).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fingerprint_is_that_of_the_sorted_compact_text() {
        let fingerprint = Fingerprint::of(serde_json::from_str(r#"{"b": [2, 1], "a": {}}"#).unwrap());
        // printf '{"a":{},"b":[2,1]}' | sha256sum
        assert_eq!(fingerprint.hex(), "f7523aa5618a887754a12d164f5db28f");
        assert_ne!(fingerprint.name(0), fingerprint.name(1));
    }
}
