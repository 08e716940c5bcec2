//! Ethereum's API, for plain transfers. Every block is final, so `latest`, `safe` and `finalized` name the same one.
//!
//! Amounts are in wei and nonces count from 0. What is unknown or pending is `null`, since an error stops clients.

mod accounts;
mod offers;
mod tag;

use std::fmt::LowerHex;

pub(crate) use self::offers::{answer_offer, read_offer};
use crate::methods::Method;

pub(crate) const METHODS: &[&[Method]] = &[offers::METHODS, accounts::METHODS];

/// A number as Ethereum writes it: `0x` hex with no leading zeros.
fn quantity(number: impl LowerHex) -> String {
    format!("{number:#x}")
}
