//! Transfers of either form, as Ethereum shows them. One in Zilliqa's form looks like a legacy transaction.

use std::ops::Range;

use alloy_consensus::transaction::to_eip155_value;
use alloy_primitives::{Bloom, Signature};
use serde::Serialize;
use serde_json::{Value, json};
use sherd_directory::FinalHeader;
use sherd_primitives::{Details, Form, Gas, Signed, Transfer};
use sherd_shard::PoolStatus;

use super::format::{Inclusion, access_list, quantity};
use super::logs;
use super::tag::{BLOCK, Tag};
use crate::chain::{Chain, FinalTransfer, TransferState};
use crate::jsonrpc::{Answer, Json, List, Number, Param, Params, RpcError, merge, reply};
use crate::methods::definition::Method;
use crate::methods::definition::Run::{Blocking, Receipt};

const PAGE: u32 = 1_024;
pub(super) const INDEX: Param = Param::number("index", "A position in the block, from 0.");

pub(super) const METHODS: &[Method] = &[
    Method {
        name: "eth_getTransactionByHash",
        summary: "A pending or final transfer.",
        params: &[Param::ID],
        result: "object|null",
        run: Blocking(|chain, params| reply(live(chain, params)?.map(|(it, inclusion)| show(chain, &it, inclusion)))),
    },
    Method {
        name: "eth_getRawTransactionByHash",
        summary: "The signed bytes of a pending or final transfer in Ethereum's form.",
        params: &[Param::ID],
        result: "string|null",
        run: Blocking(raw),
    },
    Method {
        name: "eth_getTransactionByBlockNumberAndIndex",
        summary: "The transfer at a position in a block.",
        params: &[BLOCK, INDEX],
        result: "object|null",
        run: Blocking(by_position),
    },
    Method {
        name: "eth_getTransactionByBlockHashAndIndex",
        summary: "The transfer at a position in a block.",
        params: &[BLOCK, INDEX],
        result: "object|null",
        run: Blocking(by_position),
    },
    Method {
        name: "eth_getTransactionReceipt",
        summary: "A final transfer's receipt. One that was dropped cost nothing and has none.",
        params: &[Param::ID],
        result: "object|null",
        run: Receipt(|chain, params| {
            let Some((transfer, header, position)) = chain.find_final(params.required(0)?)? else { return reply(()) };
            reply(receipt(
                chain,
                &chain.final_transfer(transfer, &header, position)?,
                Inclusion::new(&header, position),
            ))
        }),
    },
    Method {
        name: "eth_getBlockReceipts",
        summary: "The receipts of a block's transfers.",
        params: &[BLOCK],
        result: "array|null",
        run: Blocking(block_receipts),
    },
];

/// A block's positions, a few at a time, so that a large one is never all decoded at once.
pub(super) fn pages(header: &FinalHeader) -> impl Iterator<Item = Range<u32>> + use<> {
    let count = header.transfers;
    (0..count).step_by(PAGE as usize).map(move |first| first..count.min(first + PAGE))
}

/// What a transfer and its receipt share.
fn common(transfer: &Transfer, signed: &Signed, inclusion: Option<Inclusion>) -> Value {
    json!({
        "type": quantity(if let Signed::Ethereum(signed) = signed { signed.kind } else { 0 }),
        "from": transfer.sender(),
        "to": (!transfer.creates()).then(|| transfer.recipient()),
        "blockHash": inclusion.map(|inclusion| inclusion.block),
        "blockNumber": inclusion.map(|inclusion| quantity(inclusion.height)),
        "transactionIndex": inclusion.map(|inclusion| quantity(inclusion.position)),
    })
}

/// Zilliqa's lowest price converts to a little less than the base fee, which no transaction may be seen to pay.
fn gas(chain: &Chain, details: &Details) -> Gas {
    let gas = details.gas_in(Form::Ethereum);
    Gas { price: gas.price.max(chain.rules().min_ethereum_price), ..gas }
}

pub(super) fn show(chain: &Chain, transfer: &Transfer, inclusion: Option<Inclusion>) -> Value {
    let (details, chain_id) = (transfer.details(), chain.rules().eth_chain_id());
    // Clients refuse a high s (EIP-2), which half of all Schnorr signatures have.
    let signature = Signature::from_bytes_and_parity(&details.signature, false).normalized_s();
    let gas = gas(chain, &details);
    let mut shown = json!({
        "hash": transfer.id(),
        "chainId": quantity(chain_id),
        "nonce": quantity(transfer.nonce()),
        "value": quantity(transfer.amount().0),
        "gas": quantity(gas.limit),
        "gasPrice": quantity(if inclusion.is_some() { gas.price } else { gas.max_price.max(gas.price) }.0),
        "blockTimestamp": inclusion.map(|inclusion| quantity(inclusion.seconds)),
        "input": "0x",
        "v": quantity(to_eip155_value(false, Some(chain_id))),
        "r": quantity(signature.r()),
        "s": quantity(signature.s()),
    });
    if let Signed::Ethereum(signed) = &details.signed {
        shown["input"] = const_hex::encode_prefixed(&signed.data).into();
        shown["v"] = quantity(signed.v).into();
        if let Some(list) = &signed.access_list {
            shown["accessList"] = access_list(list);
            shown["yParity"] = quantity(u8::from(signed.y_parity)).into();
        }
        if let Some(tip) = signed.tip {
            shown["maxFeePerGas"] = quantity(gas.max_price.0).into();
            shown["maxPriorityFeePerGas"] = quantity(tip.0).into();
        }
    }
    merge(shown, common(transfer, &details.signed, inclusion))
}

fn receipt(chain: &Chain, settled: &FinalTransfer, inclusion: Inclusion) -> impl Serialize {
    #[derive(Serialize)]
    struct Shown {
        #[serde(flatten)]
        fields: Value,
        logs: Json,
    }
    let (transfer, details, mut logs) = (&settled.transfer, settled.transfer.details(), List::default());
    for log in settled.block_logs() {
        logs.push(logs::show(log, inclusion));
    }
    let receipt = json!({
        "transactionHash": transfer.id(),
        "status": quantity(u8::from(settled.succeeded())),
        "gasUsed": quantity(settled.gas_used(Form::Ethereum)),
        "cumulativeGasUsed": quantity(settled.cumulative_gas),
        "effectiveGasPrice": quantity(gas(chain, &details).price.0),
        // geth names the address even if the creation failed.
        "contractAddress": transfer.creates().then(|| transfer.recipient()),
        "logsBloom": logs::bloom(Bloom::ZERO, settled.logs()),
    });
    Shown { fields: merge(receipt, common(transfer, &details.signed, Some(inclusion))), logs: logs.finish() }
}

/// Finds a transfer that is final or may still be.
fn live(chain: &Chain, params: &Params) -> Result<Option<(Transfer, Option<Inclusion>)>, RpcError> {
    Ok(chain.find(params.required(0)?)?.and_then(|(transfer, state)| match state {
        TransferState::Final(header, position) => Some((transfer, Some(Inclusion::new(&header, position)))),
        TransferState::Pooled(PoolStatus::Dropped(_)) => None,
        TransferState::Pooled(_) | TransferState::NotYetVisible => Some((transfer, None)),
    }))
}

fn raw(chain: &Chain, params: &Params) -> Answer {
    match live(chain, params)?.map(|(transfer, _)| transfer.details().signed) {
        Some(Signed::Ethereum(signed)) => reply(const_hex::encode_prefixed(signed.raw)),
        Some(Signed::Zilliqa(_)) => Err(params.invalid(0, "that transfer is in Zilliqa's form; call GetTransaction")),
        None => reply(()),
    }
}

fn by_position(chain: &Chain, params: &Params) -> Answer {
    let position = u32::try_from(params.required::<Number>(1)?.0).unwrap_or(u32::MAX);
    let Some(block) = params.required::<Tag>(0)?.block(chain)? else { return reply(()) };
    let transfer = chain.transfers(&block, position..position.saturating_add(1))?.pop();
    reply(transfer.map(|transfer| show(chain, &transfer, Some(Inclusion::new(&block.header, position)))))
}

fn block_receipts(chain: &Chain, params: &Params) -> Answer {
    let Some(block) = params.required::<Tag>(0)?.block(chain)? else { return reply(()) };
    chain.require_worker_if_large(&block.header)?;
    let (first, mut receipts) = (Inclusion::new(&block.header, 0), List::default());
    for page in pages(&block.header) {
        for settled in chain.final_transfers(&block, page)? {
            receipts.push(receipt(chain, &settled, Inclusion { position: settled.position, ..first }));
        }
    }
    Ok(receipts.finish())
}
