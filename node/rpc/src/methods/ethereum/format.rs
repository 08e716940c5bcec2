//! Values as Ethereum writes them.

use std::fmt::LowerHex;

use serde_json::{Value, json};
use sherd_consensus::Height;
use sherd_directory::FinalHeader;
use sherd_primitives::{Address, Hash};

/// A number as Ethereum writes it: `0x` hex with no leading zeros.
pub(super) fn quantity(number: impl LowerHex) -> String {
    format!("{number:#x}")
}

pub(super) fn access_list(list: &[(Address, Vec<Hash>)]) -> Value {
    list.iter().map(|(address, keys)| json!({ "address": address, "storageKeys": keys })).collect()
}

/// Where a final transfer is.
#[derive(Clone, Copy)]
pub(super) struct Inclusion {
    pub(super) block: Hash,
    pub(super) height: Height,
    pub(super) seconds: u64,
    pub(super) position: u32,
}

impl Inclusion {
    pub(super) fn new(header: &FinalHeader, position: u32) -> Self {
        Self { block: header.hash(), height: header.height, seconds: header.timestamp / 1_000, position }
    }
}
