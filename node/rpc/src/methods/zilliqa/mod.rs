//! Zilliqa's API. A "Tx block" is a final block, and "DS block" n is the start of epoch n.
//!
//! Amounts are in Qa, rounded down, and nonces count from 1. Most numbers are decimal strings.

mod blocks;
mod epochs;
mod figures;
mod offers;
mod queries;
mod transfers;

use serde_json::{Value, json};
use sherd_primitives::Hash;

pub(crate) use self::offers::{answer_offer, read_offer};
pub(crate) use self::queries::{Queries, new_block};
pub(crate) use self::transfers::codes;
use crate::envelope::{Answer, reply};
use crate::fault::{Fault, code};
use crate::methods::{Method, Param};
use crate::params::{Number, Params};

pub(crate) const METHODS: &[&[Method]] =
    &[offers::METHODS, transfers::METHODS, blocks::METHODS, epochs::METHODS, figures::METHODS];

const LISTING_SIZE: u64 = 10;
const LISTING_PAGE: Param = Param::number("page", "Counts from 1. A page holds 10 blocks.");

/// A page of the numbers from `tip` down to 0, with their hashes.
fn listing(params: &Params, tip: u64, hash_of: impl Fn(u64) -> Result<Hash, Fault>) -> Answer {
    let (Number(page), pages) = (params.required(0)?, tip / LISTING_SIZE + 1);
    if !(1..=pages).contains(&page) {
        return Err(Fault::new(code::PARAMETER, "Pages out of limit"));
    }
    let numbers = (0..=tip - (page - 1) * LISTING_SIZE).rev().take(LISTING_SIZE as usize);
    let data = numbers.map(|number| Ok(json!({ "BlockNum": number, "Hash": plain(hash_of(number)?) })));
    reply(json!({ "data": data.collect::<Result<Value, Fault>>()?, "maxPages": pages }))
}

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
