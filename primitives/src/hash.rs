//! BLAKE3 digests. Every use has its own domain, so a hash of one thing never passes for a hash of another.

use serde::Serialize;

use crate::codec;
use crate::fixed_bytes::fixed_bytes;

fixed_bytes! {
    /// A 32-byte digest.
    Hash, 32
}

impl Default for Hash {
    fn default() -> Self {
        Self::ZERO
    }
}

impl Hash {
    /// The digest that stands for "nothing".
    pub const ZERO: Self = Self([0; 32]);

    /// Hashes the encoding of `value`.
    pub fn of(domain: &str, value: &impl Serialize) -> Self {
        Self::of_bytes(domain, &codec::encode(value))
    }

    /// Hashes `bytes` under a key that is `domain` padded with zeros.
    pub fn of_bytes(domain: &str, bytes: &[u8]) -> Self {
        let mut key = [0; 32];
        key[..domain.len()].copy_from_slice(domain.as_bytes());
        Self(blake3::keyed_hash(&key, bytes).into())
    }
}
