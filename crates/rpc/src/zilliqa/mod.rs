//! Zilliqa's API. A "Tx block" is a final block, and "DS block" n is the start of epoch n.
//!
//! Amounts are in Qa, rounded down, and nonces count from 1. Most numbers are decimal strings.

mod offers;
mod transfers;

use sherd_primitives::Hash;

pub(crate) use self::offers::{answer_offer, read_offer};
use crate::methods::Method;

pub(crate) const METHODS: &[&[Method]] = &[offers::METHODS, transfers::METHODS];

/// A hash as Zilliqa writes it: lower case, with no prefix.
fn plain(hash: Hash) -> String {
    const_hex::encode(hash.0)
}

/// A key or signature as Zilliqa writes it: `0x`, then upper case.
fn upper(bytes: impl AsRef<[u8]>) -> String {
    const_hex::encode_upper_prefixed(bytes)
}

/// Unix time in microseconds.
fn timestamp(millis: u64) -> String {
    (u128::from(millis) * 1_000).to_string()
}
