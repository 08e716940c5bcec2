//! Transfers of either form, as Zilliqa shows them.

use serde_json::{Value, json};
use sherd_consensus::Height;
use sherd_primitives::{Form, Signed, Transfer};
use sherd_shard::{DropReason, PoolStatus};

use super::format::{plain, timestamp, upper};
use crate::chain::{Chain, FinalTransfer, TransferState};
use crate::jsonrpc::{Answer, Param, Params, RpcError, code, merge, reply};
use crate::methods::call_outcome;
use crate::methods::definition::Method;
use crate::methods::definition::Run::Blocking;
use crate::monitor::delay;

const MAX_PENDING: usize = 1_000;
const MAX_RECENT: usize = 100;
/// How far back recent transfers are looked for, so that an idle chain costs no more as it grows.
const RECENT_BLOCKS: u64 = 1_024;

pub(super) const METHODS: &[Method] = &[
    Method {
        name: "GetTransaction",
        summary: "A final transfer and its receipt.",
        params: &[Param::ID],
        result: "object",
        run: Blocking(transaction),
    },
    Method {
        name: "GetSoftConfirmedTransaction",
        summary: "The same as GetTransaction, since only a final block confirms a transfer.",
        params: &[Param::ID],
        result: "object",
        run: Blocking(transaction),
    },
    Method {
        name: "GetTransactionStatus",
        summary: "Whether a transfer is pending, final or dropped, and why.",
        params: &[Param::ID],
        result: "object",
        run: Blocking(status),
    },
    Method {
        name: "GetPendingTxns",
        summary: "Up to 1,000 transfers that this node accepted and that are not final.",
        params: &[],
        result: "object",
        run: Blocking(pending),
    },
    Method {
        name: "GetRecentTransactions",
        summary: "The newest 100 transfers of the last 1,024 blocks.",
        params: &[],
        result: "object",
        run: Blocking(recent),
    },
];

/// A transfer that is final at `height`, with its receipt.
pub(super) fn show(chain: &Chain, settled: &FinalTransfer, height: Height) -> Value {
    let mut shown = signed_fields(chain, &settled.transfer);
    let (success, gas) = (settled.succeeded(), settled.gas_used(Form::Zilliqa));
    shown["receipt"] =
        json!({ "success": success, "cumulative_gas": gas.to_string(), "epoch_num": height.to_string() });
    shown
}

/// The fields that a transfer's status shares with the transfer.
fn signed_fields(chain: &Chain, transfer: &Transfer) -> Value {
    let details = transfer.details();
    let gas = details.gas_in(Form::Zilliqa);
    let version = match &details.signed {
        Signed::Zilliqa(signed) => signed.version,
        // Zilliqa numbers Ethereum's three types from 2.
        Signed::Ethereum(signed) => u32::from(chain.rules().chain_id) << 16 | (2 + u32::from(signed.kind)),
    };
    let mut shown = json!({
        "ID": plain(transfer.id()),
        "version": version.to_string(),
        "nonce": (transfer.nonce() + 1).to_string(),
        "toAddr": transfer.recipient().to_plain(),
        "senderAddr": transfer.sender().to_plain(),
        "senderPubKey": upper(details.public_key),
        "amount": transfer.amount().to_qa().to_string(),
        "gasPrice": gas.price.to_qa().to_string(),
        "gasLimit": gas.limit.to_string(),
        "signature": upper(details.signature),
    });
    if let Signed::Ethereum(signed) = &details.signed
        && !signed.data.is_empty()
    {
        shown[if transfer.creates() { "code" } else { "data" }] = const_hex::encode_prefixed(&signed.data).into();
    }
    shown
}

fn not_present(chain: &Chain) -> RpcError {
    // This answer is an error either way, so it need not wait to be the true one.
    if let Err(unknown) = chain.require_whole_index(std::time::Duration::ZERO) {
        return unknown;
    }
    let hint = if chain.visible.lookup {
        ""
    } else {
        " (this node knows only recent transfers sent to it; ask a lookup node)"
    };
    RpcError::new(code::NOT_FOUND, format!("Txn Hash not Present{hint}"))
}

fn transaction(chain: &Chain, params: &Params) -> Answer {
    let (transfer, header, position) = chain.find_final(params.required(0)?)?.ok_or_else(|| not_present(chain))?;
    reply(show(chain, &chain.final_transfer(transfer, &header, position)?, header.height))
}

/// Zilliqa's modification state and status code, and the reason in words.
fn codes(state: &TransferState) -> (u8, u8, String) {
    match state {
        TransferState::Final(..) => (2, 3, "it is in a final block".into()),
        TransferState::NotYetVisible => (1, 2, "it is in a block that this node is about to show".into()),
        TransferState::Pooled(PoolStatus::Pending) => (0, 1, "it is on its way to a final block".into()),
        TransferState::Pooled(PoolStatus::Gapped) => (1, 4, "it waits for a transfer with an earlier nonce".into()),
        TransferState::Pooled(PoolStatus::Dropped(reason)) => {
            let status = match reason {
                DropReason::InsufficientFunds => 21,
                DropReason::Outbid => 24,
                DropReason::NonceSpent => 27,
                // Zilliqa has no code for these.
                DropReason::Expired | DropReason::Displaced | DropReason::NoRoute(_) => 255,
            };
            (2, status, reason.to_string())
        }
    }
}

/// Why a transfer is where it is, and the kind of problem that holds it up, if one does.
pub(crate) fn explain(
    chain: &Chain,
    transfer: &Transfer,
    state: &TransferState,
    settled: Option<&FinalTransfer>,
) -> (String, Option<&'static str>) {
    if let Some(failure) = settled.and_then(call_outcome::failure) {
        return (format!("it is in a final block, where it failed and paid only its fee: {failure}"), None);
    }
    match matches!(state, TransferState::Pooled(PoolStatus::Pending)).then(|| delay(chain, transfer)).flatten() {
        Some((problem, reason)) => (reason, Some(problem)),
        None => (codes(state).2, None),
    }
}

fn status(chain: &Chain, params: &Params) -> Answer {
    let (transfer, state) = chain.find(params.required(0)?)?.ok_or_else(|| not_present(chain))?;
    let settled = chain.settled(&transfer, &state)?;
    let ((modification_state, status, _), (reason, problem)) =
        (codes(&state), explain(chain, &transfer, &state, settled.as_ref()));
    let header = match &state {
        TransferState::Final(header, _) => &**header,
        _ => chain.latest().header(),
    };
    let progress = json!({
        "modificationState": modification_state,
        "status": status,
        "amountWei": transfer.amount(),
        "feeWei": settled.as_ref().map_or_else(|| chain.offered_fee(&transfer), FinalTransfer::fee),
        "signedNonce": transfer.nonce().saturating_add(transfer.form().first_nonce()),
        "reason": reason,
        "problem": problem,
        "success": settled.as_ref().is_some_and(FinalTransfer::succeeded),
        "call": settled.as_ref().and_then(call_outcome::show),
        "epochInserted": header.height.to_string(),
        "epochUpdated": header.height.to_string(),
        "lastModified": timestamp(header.timestamp),
    });
    reply(merge(signed_fields(chain, &transfer), progress))
}

fn pending(chain: &Chain, _: &Params) -> Answer {
    let pending: Vec<_> = chain
        .node
        .pool(|pool| pool.pending().take(MAX_PENDING).map(|(transfer, status)| (transfer.id(), status)).collect());
    let entry =
        |(id, pool_status)| json!({ "TxnHash": plain(id), "code": codes(&TransferState::Pooled(pool_status)).1 });
    reply(json!({ "Txns": pending.into_iter().map(entry).collect::<Value>() }))
}

fn recent(chain: &Chain, _: &Params) -> Answer {
    let mut ids = Vec::new();
    let oldest = chain.height().saturating_sub(RECENT_BLOCKS - 1).max(chain.visible.first_height);
    for height in (oldest..=chain.height()).rev() {
        let block = chain.stored_block(height)?.block;
        let (count, wanted) = (block.header.transfers, (MAX_RECENT - ids.len()) as u32);
        let newest = chain.transfers(&block, count.saturating_sub(wanted)..count)?;
        ids.extend(newest.iter().rev().map(|transfer| plain(transfer.id())));
        if ids.len() == MAX_RECENT || block.header.total_transfers == u64::from(count) {
            break;
        }
    }
    reply(json!({ "number": ids.len(), "TxnHashes": ids }))
}
