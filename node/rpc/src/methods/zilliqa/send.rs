//! Sending in Zilliqa's form, and what a sender asks first. Refusals open with Zilliqa's own words where it has some.

use serde::Serialize;
use serde_json::json;
use sherd_primitives::{Amount, Form, Hash, Refusal, ZilliqaTransfer};
use sherd_shard::Rejection;

use super::format::plain;
use crate::chain::Chain;
use crate::jsonrpc::{Answer, Param, Params, RpcError, code, reply};
use crate::methods::definition::Method;
use crate::methods::definition::Run::{Instant, Submit};
use crate::methods::submit_error::{BUSY, SubmitError, high_fee};
use crate::methods::submit_options::OPTIONS;

pub(super) const METHODS: &[Method] = &[
    Method {
        name: "CreateTransaction",
        summary: "Offers a transfer in Zilliqa's form. Success means that it is on this node's disk.",
        params: &[Param::new("transfer", "object", "The signed transfer, as zilliqa-js and pyzil write it."), OPTIONS],
        result: "object",
        run: Submit(Form::Zilliqa),
    },
    Method {
        name: "GetBalance",
        summary: "An account's final balance in Qa, and how many transfers it has made.",
        params: &[Param::ADDRESS],
        result: "object",
        run: Instant(balance),
    },
    Method {
        name: "GetMinimumGasPrice",
        summary: "The least that a unit of gas costs, in Qa.",
        params: &[],
        result: "string",
        run: Instant(|chain, _| reply(chain.rules().min_zilliqa_price.to_qa_ceil().to_string())),
    },
    Method {
        name: "GetNetworkId",
        summary: "The chain id that Zilliqa's form signs.",
        params: &[],
        result: "string",
        run: Instant(|chain, _| reply(chain.rules().chain_id.to_string())),
    },
];

fn balance(chain: &Chain, params: &Params) -> Answer {
    // pyzil compares this text exactly.
    let unknown = || RpcError::new(code::ADDRESS, "Account is not created");
    let account = chain.latest().state().get(&params.address(0)?).ok_or_else(unknown)?;
    reply(json!({ "balance": account.balance.to_qa().to_string(), "nonce": account.nonce }))
}

pub(crate) fn read_submission(params: &Params) -> Result<Box<ZilliqaTransfer>, RpcError> {
    params.required(0).map_err(|error| RpcError { code: code::PARAMETER, ..error })
}

pub(crate) fn answer_submission(outcome: Result<Hash, SubmitError>) -> Answer {
    #[derive(Serialize)]
    struct Accepted {
        #[serde(rename = "Info")]
        info: &'static str,
        #[serde(rename = "TranID")]
        id: String,
    }
    match outcome {
        Ok(id) => reply(Accepted { info: "Non-contract txn, sent to shard", id: plain(id) }),
        Err(SubmitError::Refused(refusal)) => Err(refused(&refusal)),
        Err(SubmitError::Rejected(rejection)) => Err(rejected(rejection)),
        Err(SubmitError::Underpriced(message)) => Err(RpcError::new(code::PARAMETER, message)),
        Err(SubmitError::HighFee(fee)) => Err(RpcError::new(code::PARAMETER, high_fee(fee))),
        Err(SubmitError::Busy) => Err(RpcError::new(code::MISCELLANEOUS, BUSY)),
    }
}

fn refused(refusal: &Refusal) -> RpcError {
    match refusal {
        Refusal::WrongChain { .. } => RpcError::new(code::UNVERIFIED, format!("CHAIN_ID incorrect: {refusal}")),
        Refusal::UnsupportedVersion(_) => RpcError::new(code::UNVERIFIED, refusal),
        Refusal::PriceTooLow { offered, minimum } => RpcError::new(
            code::UNVERIFIED,
            format!("GasPrice {} lower than minimum allowable {}", offered.to_qa(), minimum.to_qa_ceil()),
        ),
        Refusal::BadSignature => RpcError::new(code::UNVERIFIED, format!("Unable to verify transaction: {refusal}")),
        Refusal::ZeroRecipient => RpcError::new(code::ADDRESS, refusal),
        _ => RpcError::new(code::PARAMETER, refusal),
    }
}

fn rejected(rejection: Rejection) -> RpcError {
    match rejection {
        Rejection::InsufficientFunds { balance: Amount::ZERO, .. } => {
            RpcError::new(code::ADDRESS, format!("The sender of the txn has no balance ({rejection})"))
        }
        Rejection::InsufficientFunds { .. } => {
            RpcError::new(code::PARAMETER, format!("Insufficient funds in source account! ({rejection})"))
        }
        Rejection::NonceSpent { next } => {
            RpcError::new(code::PARAMETER, format!("{rejection}, so its next nonce is {}", u128::from(next) + 1))
        }
        Rejection::Underpriced { .. } | Rejection::ReplacedTooOften | Rejection::NoRoute(_) => {
            RpcError::new(code::PARAMETER, rejection)
        }
        Rejection::SenderFull | Rejection::PoolFull => RpcError::new(code::MISCELLANEOUS, rejection),
        Rejection::Syncing => RpcError::new(code::STARTING, rejection),
    }
}
