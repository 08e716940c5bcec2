//! Final blocks as Ethereum shows them. A block's gas counts 21,000 for each transfer, so it needs no bodies.

use alloy_consensus::{EMPTY_OMMER_ROOT_HASH, EMPTY_ROOT_HASH};
use serde::Serialize;
use serde_json::{Value, json};
use sherd_consensus::Height;
use sherd_directory::{FinalBody, FinalHeader};
use sherd_primitives::{Hash, codec};

use super::format::{empty_bloom, gas_of, quantity};
use super::tag::{BLOCK, Tag};
use super::transfers::{Inclusion, show};
use crate::chain::Chain;
use crate::jsonrpc::{Answer, Json, Number, Param, Params, RpcError, code, encode, reply};
use crate::limits::{MAX_FEE_BLOCKS, MAX_PERCENTILES};
use crate::methods::definition::Method;
use crate::methods::definition::Run::{Blocking, Instant};

const WEI_PER_GWEI: u128 = 1_000_000_000;
const WHOLE: Param = Param::new("whole", "boolean", "Whether to list whole transfers, not ids.").optional();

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

fn head(chain: &Chain, header: &FinalHeader) -> Result<Value, RpcError> {
    // Go's client refuses a block without transfers unless its root is that of an empty trie.
    let root = if header.transfers == 0 { Hash(EMPTY_ROOT_HASH.0) } else { header.body };
    Ok(json!({
        "number": quantity(header.height),
        "hash": header.hash(),
        "parentHash": header.parent,
        "timestamp": quantity(header.timestamp / 1_000),
        "miner": chain.proposer(header)?.reward_to,
        "stateRoot": header.state_root,
        "transactionsRoot": root,
        "receiptsRoot": root,
        "gasLimit": quantity(gas_of(FinalBody::MAX_TRANSFERS)),
        "gasUsed": quantity(gas_of(header.transfers)),
        "baseFeePerGas": quantity(chain.rules().min_ethereum_price.0),
        "difficulty": "0x0",
        "nonce": "0x0000000000000000",
        "mixHash": Hash::ZERO,
        "extraData": "0x",
        "sha3Uncles": Hash(EMPTY_OMMER_ROOT_HASH.0),
        "logsBloom": empty_bloom(),
    }))
}

/// What a subscriber is sent for a block.
pub(super) fn new_head(chain: &Chain, height: Height) -> Answer {
    reply(head(chain, &chain.stored_block(height)?.block.header)?)
}

fn block(chain: &Chain, params: &Params) -> Answer {
    #[derive(Serialize)]
    struct Shown {
        #[serde(flatten)]
        head: Value,
        size: String,
        uncles: [Hash; 0],
        transactions: Vec<Json>,
        #[serde(skip_serializing_if = "Option::is_none")]
        withdrawals: Option<Vec<Value>>,
    }
    let whole = params.optional(1)?.unwrap_or(false);
    let Some(block) = params.required::<Tag>(0)?.block(chain)? else { return reply(()) };
    let transactions = if whole {
        let included = chain.all_bodies(&block)?.into_iter().zip(Inclusion::all(&block.header));
        included.map(|(transfer, inclusion)| encode(show(chain, &transfer, Some(inclusion)))).collect()
    } else {
        chain.all_transfers(&block)?.iter().map(|transfer| encode(transfer.id())).collect()
    };
    let size = quantity(codec::encode(&block).len());
    let withdrawals = withdrawals(chain, &block.header)?;
    reply(Shown { head: head(chain, &block.header)?, size, uncles: [], transactions, withdrawals })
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

fn fee_history(chain: &Chain, params: &Params) -> Answer {
    let (Number(count), percentiles) = (params.required(0)?, params.optional::<Vec<f64>>(2)?.unwrap_or_default());
    if percentiles.len() > MAX_PERCENTILES {
        return Err(params.invalid(2, format_args!("there may be at most {MAX_PERCENTILES}")));
    }
    let newest = params.required::<Tag>(1)?.block(chain)?.ok_or_else(|| params.invalid(1, "no such block"))?;
    let newest = newest.header.height;
    let oldest = (newest + 1).saturating_sub(count.min(MAX_FEE_BLOCKS)).max(chain.visible.first_height.min(newest));
    let fullness = |height| {
        Ok(f64::from(chain.stored_block(height)?.block.header.transfers) / f64::from(FinalBody::MAX_TRANSFERS))
    };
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
