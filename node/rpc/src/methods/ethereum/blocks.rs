//! Final blocks as Ethereum shows them.

use alloy_consensus::{EMPTY_OMMER_ROOT_HASH, EMPTY_ROOT_HASH};
use alloy_primitives::Bloom;
use serde::Serialize;
use serde_json::{Value, json};
use sherd_consensus::Height;
use sherd_directory::{FinalBlock, FinalBody, FinalHeader};
use sherd_primitives::{Hash, codec};

use super::filters::WHOLE;
use super::format::{Inclusion, quantity};
use super::logs;
use super::tag::{BLOCK, Tag};
use super::transfers::{INDEX, pages, show};
use crate::chain::{Chain, block_gas};
use crate::jsonrpc::{Answer, Json, List, Number, Param, Params, RpcError, code, reply};
use crate::limits::{MAX_FEE_BLOCKS, MAX_PERCENTILES};
use crate::methods::definition::Method;
use crate::methods::definition::Run::{Blocking, Instant};

const WEI_PER_GWEI: u128 = 1_000_000_000;

pub(super) const METHODS: &[Method] = &[
    Method {
        name: "eth_blockNumber",
        summary: "The latest final block's height.",
        params: &[],
        result: "string",
        run: Instant(|chain, _| reply(quantity(chain.height()))),
    },
    Method {
        name: "eth_getBlockByNumber",
        summary: "A final block.",
        params: &[BLOCK, WHOLE],
        result: "object|null",
        run: Blocking(block),
    },
    Method {
        name: "eth_getBlockByHash",
        summary: "A final block.",
        params: &[BLOCK, WHOLE],
        result: "object|null",
        run: Blocking(block),
    },
    Method {
        name: "eth_getBlockTransactionCountByNumber",
        summary: "How many transfers a block has.",
        params: &[BLOCK],
        result: "string|null",
        run: Blocking(count),
    },
    Method {
        name: "eth_getBlockTransactionCountByHash",
        summary: "How many transfers a block has.",
        params: &[BLOCK],
        result: "string|null",
        run: Blocking(count),
    },
    Method {
        name: "eth_getUncleCountByBlockNumber",
        summary: "Zero, since a final block has no uncles.",
        params: &[BLOCK],
        result: "string|null",
        run: Blocking(uncle_count),
    },
    Method {
        name: "eth_getUncleCountByBlockHash",
        summary: "Zero, since a final block has no uncles.",
        params: &[BLOCK],
        result: "string|null",
        run: Blocking(uncle_count),
    },
    Method {
        name: "eth_getUncleByBlockNumberAndIndex",
        summary: "Always null.",
        params: &[BLOCK, INDEX],
        result: "null",
        run: Instant(uncle),
    },
    Method {
        name: "eth_getUncleByBlockHashAndIndex",
        summary: "Always null.",
        params: &[BLOCK, INDEX],
        result: "null",
        run: Instant(uncle),
    },
    Method {
        name: "eth_feeHistory",
        summary: "The base fee and fullness of up to 1,024 blocks. The tip it advises is always zero.",
        params: &[
            Param::number("count", "How many blocks."),
            BLOCK,
            Param::new("percentiles", "array", "Up to 100 numbers.").optional(),
        ],
        result: "object",
        run: Blocking(fee_history),
    },
];

/// The bloom filter of a block's logs. Without its receipts it has every bit set, and so hides no log.
fn bloom(chain: &Chain, header: &FinalHeader) -> Result<Bloom, RpcError> {
    let mut bloom = Bloom::ZERO;
    let is_kept = chain.each_receipt(header, |it| {
        bloom = logs::bloom(bloom, &it.receipt.logs);
        true
    })?;
    Ok(if is_kept { bloom } else { Bloom::repeat_byte(0xff) })
}

fn head(chain: &Chain, block: &FinalBlock) -> Result<Value, RpcError> {
    let (header, environment) = (&block.header, chain.environment(block)?);
    // Go's client refuses a block without transfers unless its root is that of an empty trie.
    let root = if header.transfers == 0 { Hash(EMPTY_ROOT_HASH.0) } else { header.body };
    Ok(json!({
        "number": quantity(header.height),
        "hash": header.hash(),
        "parentHash": header.parent,
        "timestamp": quantity(header.timestamp / 1_000),
        "miner": environment.coinbase,
        "stateRoot": header.state_root,
        "transactionsRoot": root,
        "receiptsRoot": header.calls.map_or(root, |calls| calls.receipts),
        "gasLimit": quantity(environment.gas_limit),
        "gasUsed": quantity(block_gas(header)),
        "baseFeePerGas": quantity(chain.rules().min_ethereum_price.0),
        "difficulty": "0x0",
        "nonce": "0x0000000000000000",
        "mixHash": environment.randomness,
        "extraData": "0x",
        "sha3Uncles": Hash(EMPTY_OMMER_ROOT_HASH.0),
        "logsBloom": bloom(chain, header)?,
    }))
}

/// What a subscriber is sent for a block.
pub(super) fn new_head(chain: &Chain, height: Height) -> Answer {
    reply(head(chain, &chain.stored_block(height)?.block)?)
}

fn block(chain: &Chain, params: &Params) -> Answer {
    #[derive(Serialize)]
    struct Shown {
        #[serde(flatten)]
        head: Value,
        size: String,
        uncles: [Hash; 0],
        transactions: Json,
        #[serde(skip_serializing_if = "Option::is_none")]
        withdrawals: Option<Vec<Value>>,
    }
    let whole = params.optional(1)?.unwrap_or(false);
    let Some(block) = params.required::<Tag>(0)?.block(chain)? else { return reply(()) };
    // Its bloom takes hashing every log.
    if whole || block.header.calls.is_some() {
        chain.require_worker_if_large(&block.header)?;
    }
    let (first, mut transactions) = (Inclusion::new(&block.header, 0), List::default());
    for page in pages(&block.header) {
        for (transfer, position) in chain.transfers(&block, page.clone())?.iter().zip(page) {
            match whole {
                true => transactions.push(show(chain, transfer, Some(Inclusion { position, ..first }))),
                false => transactions.push(transfer.id()),
            }
        }
    }
    let transactions = transactions.finish();
    let size = quantity(codec::encode(&block).len());
    let withdrawals = withdrawals(chain, &block.header)?;
    reply(Shown { head: head(chain, &block)?, size, uncles: [], transactions, withdrawals })
}

/// A block's payouts, or `None` if the node skipped them with a snapshot.
fn withdrawals(chain: &Chain, header: &FinalHeader) -> Result<Option<Vec<Value>>, RpcError> {
    let record = match header.hands_over.then(|| chain.hand_over(header.epoch)).transpose() {
        Err(error) if error.code == code::UNAVAILABLE => return Ok(None),
        record => record?.flatten(),
    };
    let payouts = record.into_iter().flat_map(|record| record.payouts).zip(0_u32..);
    let shown = payouts.map(|(payout, at)| {
        json!({
            "index": quantity(u128::from(header.epoch) << 32 | u128::from(at)),
            "validatorIndex": quantity(at),
            "address": payout.to,
            "amount": quantity(payout.amount.0 / WEI_PER_GWEI),
            "amountWei": quantity(payout.amount.0),
        })
    });
    Ok(Some(shown.collect()))
}

fn count(chain: &Chain, params: &Params) -> Answer {
    reply(params.required::<Tag>(0)?.block(chain)?.map(|block| quantity(block.header.transfers)))
}

fn uncle_count(chain: &Chain, params: &Params) -> Answer {
    reply(params.required::<Tag>(0)?.block(chain)?.map(|_| quantity(0)))
}

fn uncle(_: &Chain, params: &Params) -> Answer {
    params.required::<Tag>(0).and(params.required::<Number>(1)).and_then(|_| reply(()))
}

fn fee_history(chain: &Chain, params: &Params) -> Answer {
    let (Number(count), percentiles) = (params.required(0)?, params.optional::<Vec<f64>>(2)?.unwrap_or_default());
    if percentiles.len() > MAX_PERCENTILES {
        return Err(params.invalid(2, format_args!("there may be at most {MAX_PERCENTILES}")));
    }
    if !percentiles.is_sorted() || percentiles.iter().any(|it| !(0.0..=100.0).contains(it)) {
        return Err(params.invalid(2, "invalid reward percentile: they must rise, from 0 to 100"));
    }
    let newest = params.required::<Tag>(1)?.block(chain)?.ok_or_else(|| params.invalid(1, "no such block"))?;
    let newest = newest.header.height;
    let oldest = (newest + 1).saturating_sub(count.min(MAX_FEE_BLOCKS)).max(chain.visible.first_height.min(newest));
    let fullness =
        |height| Ok(block_gas(&chain.stored_block(height)?.block.header) as f64 / FinalBody::GAS_LIMIT as f64);
    let ratios = (oldest..=newest).map(fullness).collect::<Result<Vec<_>, RpcError>>()?;
    let mut history = json!({
        "oldestBlock": quantity(oldest),
        "baseFeePerGas": vec![quantity(chain.rules().min_ethereum_price.0); ratios.len() + 1],
        "gasUsedRatio": ratios,
    });
    if !percentiles.is_empty() {
        history["reward"] = json!(vec![vec!["0x0"; percentiles.len()]; ratios.len()]);
    }
    reply(history)
}
