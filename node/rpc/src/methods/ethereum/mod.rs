//! Ethereum's API, for plain transfers. Every block is final, so `latest`, `safe` and `finalized` name the same one.
//!
//! Amounts are in wei and nonces count from 0. What is unknown or pending is `null`, since an error stops clients.

mod accounts;
mod blocks;
mod node;
mod offers;
mod subscriptions;
mod tag;
mod transfers;

use std::fmt::LowerHex;

pub(crate) use self::blocks::new_head;
pub(crate) use self::offers::{answer_offer, read_offer};
pub(crate) use self::subscriptions::Subscriptions;
use crate::methods::Method;

pub(crate) const METHODS: &[&[Method]] =
    &[offers::METHODS, accounts::METHODS, transfers::METHODS, blocks::METHODS, subscriptions::METHODS, node::METHODS];

/// A number as Ethereum writes it: `0x` hex with no leading zeros.
fn quantity(number: impl LowerHex) -> String {
    format!("{number:#x}")
}

/// The filter of a block or receipt without logs.
fn empty_bloom() -> String {
    const_hex::encode_prefixed([0; 256])
}
