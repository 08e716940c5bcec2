//! How a final call ended, for people. `sherd_search` and `GetTransactionStatus` both give it.

use serde_json::{Value, json};
use sherd_contracts::{CallError, Log, Outcome, revert_reason};

use crate::chain::FinalTransfer;
use crate::limits::SHOWN_LOGS;

/// In one word, or `None` for a plain transfer.
pub(super) fn word(settled: &FinalTransfer) -> Option<&'static str> {
    Some(match settled.receipt.as_ref()?.outcome {
        Outcome::Succeeded => "succeeded",
        Outcome::Reverted(_) => "reverted",
        Outcome::Failed(_) => "failed",
    })
}

/// Why a call did not succeed. A contract chooses some of these words.
pub(super) fn failure(settled: &FinalTransfer) -> Option<String> {
    match &settled.receipt.as_ref()?.outcome {
        Outcome::Succeeded => None,
        Outcome::Reverted(data) => Some(CallError::Reverted(data.clone()).to_string()),
        Outcome::Failed(reason) => Some(reason.clone()),
    }
}

/// All of it, or `None` for a plain transfer.
pub(super) fn show(settled: &FinalTransfer) -> Option<Value> {
    let receipt = settled.receipt.as_ref()?;
    let (reason, data) = match &receipt.outcome {
        Outcome::Succeeded => (None, None),
        Outcome::Reverted(data) => (revert_reason(data), Some(const_hex::encode_prefixed(data))),
        Outcome::Failed(reason) => (Some(reason.clone()), None),
    };
    let log = |Log { address, topics, data }: &Log| json!({ "address": address.to_eip55(), "topics": topics, "data": const_hex::encode_prefixed(data) });
    Some(json!({
        "outcome": word(settled),
        "reason": reason,
        "revert_data": data,
        "gas_used": receipt.gas_used,
        "gas_limit": settled.transfer.gas_limit(),
        "created": settled.created().map(|address| address.to_eip55()),
        "log_count": receipt.logs.len(),
        "logs": receipt.logs.iter().take(SHOWN_LOGS).map(log).collect::<Value>(),
    }))
}
