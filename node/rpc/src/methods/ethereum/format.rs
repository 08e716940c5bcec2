//! Values as Ethereum writes them.

use std::fmt::LowerHex;

use sherd_primitives::Form;

/// A number as Ethereum writes it: `0x` hex with no leading zeros.
pub(super) fn quantity(number: impl LowerHex) -> String {
    format!("{number:#x}")
}

/// The filter of a block or receipt without logs.
pub(super) fn empty_bloom() -> String {
    const_hex::encode_prefixed([0; 256])
}

pub(super) fn gas_of(transfers: u32) -> u64 {
    u64::from(transfers) * Form::Ethereum.gas()
}
