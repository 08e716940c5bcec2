//! The pages of `TxBlockListing` and `DSBlockListing`.

use serde_json::{Value, json};
use sherd_primitives::Hash;

use super::format::plain;
use crate::jsonrpc::{Answer, Number, Param, Params, RpcError, code, reply};

const LISTING_SIZE: u64 = 10;
pub(super) const LISTING_PAGE: Param = Param::number("page", "Counts from 1. A page holds 10 blocks.");

/// A page of the numbers from `tip` down to 0, with their hashes.
pub(super) fn listing(params: &Params, tip: u64, hash_of: impl Fn(u64) -> Result<Hash, RpcError>) -> Answer {
    let (Number(page), pages) = (params.required(0)?, tip / LISTING_SIZE + 1);
    if !(1..=pages).contains(&page) {
        return Err(RpcError::new(code::PARAMETER, "Pages out of limit"));
    }
    let numbers = (0..=tip - (page - 1) * LISTING_SIZE).rev().take(LISTING_SIZE as usize);
    let data = numbers.map(|number| Ok(json!({ "BlockNum": number, "Hash": plain(hash_of(number)?) })));
    reply(json!({ "data": data.collect::<Result<Value, RpcError>>()?, "maxPages": pages }))
}
