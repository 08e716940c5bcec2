//! Sending in Ethereum's form, and what a sender asks first. Refusals open with the words that clients recognise.

use sherd_primitives::{Form, Hash, Refusal};
use sherd_shard::Rejection;

use super::format::quantity;
use crate::jsonrpc::{Answer, Param, Params, RpcError, Text, code, reply};
use crate::methods::definition::Method;
use crate::methods::definition::Run::{Instant, Submit};
use crate::methods::submit_error::{BUSY, SubmitError, high_fee};
use crate::methods::submit_options::OPTIONS;

pub(super) const METHODS: &[Method] = &[
    Method {
        name: "eth_sendRawTransaction",
        summary: "Offers a legacy, EIP-2930 or EIP-1559 transfer. Success means that it is on this node's disk.",
        params: &[Param::new("transaction", "string", "The signed bytes, in hex."), OPTIONS],
        result: "string",
        run: Submit(Form::Ethereum),
    },
    Method {
        name: "eth_chainId",
        summary: "The chain id that Ethereum's form signs.",
        params: &[],
        result: "string",
        run: Instant(|chain, _| reply(quantity(chain.rules().eth_chain_id()))),
    },
    Method {
        name: "eth_gasPrice",
        summary: "The least that a unit of gas costs, which is also the base fee.",
        params: &[],
        result: "string",
        run: Instant(|chain, _| reply(quantity(chain.rules().min_ethereum_price.0))),
    },
    Method {
        name: "eth_baseFee",
        summary: "The base fee, which never moves.",
        params: &[],
        result: "string",
        run: Instant(|chain, _| reply(quantity(chain.rules().min_ethereum_price.0))),
    },
    Method {
        name: "eth_blobBaseFee",
        summary: "Always 1, which is what contracts see. No transfer has blobs.",
        params: &[],
        result: "string",
        run: Instant(|_, _| reply(quantity(1))),
    },
    Method {
        name: "eth_maxPriorityFeePerGas",
        summary: "Always zero: a transfer needs no tip.",
        params: &[],
        result: "string",
        run: Instant(|_, _| reply(quantity(0))),
    },
];

pub(crate) fn read_submission(params: &Params) -> Result<Vec<u8>, RpcError> {
    let Text(hex) = params.required(0)?;
    let hex = hex.trim();
    const_hex::decode(hex.strip_prefix("0X").unwrap_or(hex))
        .map_err(|_| params.invalid(0, "expected an even number of hex digits"))
}

pub(crate) fn answer_submission(outcome: Result<Hash, SubmitError>) -> Answer {
    let message = match outcome {
        Ok(id) => return reply(id),
        Err(SubmitError::Refused(refusal)) => match refusal {
            Refusal::GasLimitTooLow { .. } => format!("intrinsic gas too low: {refusal}"),
            Refusal::PriceTooLow { .. } => format!("max fee per gas less than block base fee: {refusal}"),
            Refusal::TipAboveMaxFee => "max priority fee per gas higher than max fee per gas".into(),
            Refusal::WrongChain { .. } => format!("invalid chain id: {refusal}"),
            Refusal::Unprotected => format!("only replay-protected (EIP-155) transactions allowed over RPC: {refusal}"),
            Refusal::UnsupportedType(kind) => {
                format!("transaction type not supported: {kind}; send a legacy, EIP-2930 or EIP-1559 transfer")
            }
            Refusal::TooLarge { .. } => format!("oversized data: {refusal}"),
            _ => refusal.to_string(),
        },
        Err(SubmitError::Rejected(Rejection::InsufficientFunds { balance, needed })) => format!(
            "insufficient funds for gas * price + value: the sender holds {balance} coins and needs {needed}, \
             pending transfers included"
        ),
        Err(SubmitError::Rejected(rejection)) => rejection.to_string(),
        Err(SubmitError::Underpriced(message)) => message,
        Err(SubmitError::HighFee(fee)) => high_fee(fee),
        Err(SubmitError::Busy) => BUSY.into(),
    };
    Err(RpcError::new(code::REFUSED, message))
}
