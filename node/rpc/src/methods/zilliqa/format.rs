//! Values as Zilliqa writes them.

use sherd_primitives::Hash;

/// A hash as Zilliqa writes it: lower case, with no prefix.
pub(super) fn plain(hash: Hash) -> String {
    const_hex::encode(hash.0)
}

/// A key or signature as Zilliqa writes it: `0x`, then upper case.
pub(super) fn upper(bytes: impl AsRef<[u8]>) -> String {
    const_hex::encode_upper_prefixed(bytes)
}

/// Unix time in microseconds.
pub(super) fn timestamp(millis: u64) -> String {
    (u128::from(millis) * 1_000).to_string()
}
