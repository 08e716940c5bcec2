//! Sending in Zilliqa's form, and what a sender asks first. Refusals open with Zilliqa's own words where it has some.

use serde::Serialize;
use serde_json::json;
use sherd_primitives::{Amount, Form, Hash, Refusal, ZilliqaTransfer};
use sherd_shard::Rejection;

use super::plain;
use crate::chain::Chain;
use crate::envelope::{Answer, reply};
use crate::fault::{Fault, code};
use crate::methods::Run::{Instant, Submit};
use crate::methods::{Method, Param};
use crate::params::Params;
use crate::submit::{BUSY, Denial};

pub(super) const METHODS: &[Method] = &[
    Method {
        name: "CreateTransaction",
        summary: "Offers a transfer in Zilliqa's form. Success means that it is on this node's disk.",
        params: &[Param::new("transfer", "object", "The signed transfer, as zilliqa-js and pyzil write it.")],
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
    let unknown = || Fault::new(code::ADDRESS, "Account is not created");
    let account = chain.latest().state().get(&params.address(0)?).ok_or_else(unknown)?;
    reply(json!({ "balance": account.balance.to_qa().to_string(), "nonce": account.nonce }))
}

pub(crate) fn read_offer(params: &Params) -> Result<Box<ZilliqaTransfer>, Fault> {
    params.required(0).map_err(|fault| Fault { code: code::PARAMETER, ..fault })
}

pub(crate) fn answer_offer(outcome: Result<Hash, Denial>) -> Answer {
    #[derive(Serialize)]
    struct Accepted {
        #[serde(rename = "Info")]
        info: &'static str,
        #[serde(rename = "TranID")]
        id: String,
    }
    match outcome {
        Ok(id) => reply(Accepted { info: "Non-contract txn, sent to shard", id: plain(id) }),
        Err(Denial::Refused(refusal)) => Err(refused(&refusal)),
        Err(Denial::Rejected(rejection)) => Err(rejected(rejection)),
        Err(Denial::Busy) => Err(Fault::new(code::MISCELLANEOUS, BUSY)),
    }
}

fn refused(refusal: &Refusal) -> Fault {
    match refusal {
        Refusal::WrongChain { .. } => Fault::new(code::UNVERIFIED, format!("CHAIN_ID incorrect: {refusal}")),
        Refusal::UnsupportedVersion(_) => Fault::new(code::UNVERIFIED, refusal),
        Refusal::PriceTooLow { offered, minimum } => Fault::new(
            code::UNVERIFIED,
            format!("GasPrice {} lower than minimum allowable {}", offered.to_qa(), minimum.to_qa_ceil()),
        ),
        Refusal::BadSignature => Fault::new(code::UNVERIFIED, format!("Unable to verify transaction: {refusal}")),
        Refusal::ZeroRecipient => Fault::new(code::ADDRESS, refusal),
        _ => Fault::new(code::PARAMETER, refusal),
    }
}

fn rejected(rejection: Rejection) -> Fault {
    match rejection {
        Rejection::InsufficientFunds { balance: Amount::ZERO, .. } => {
            Fault::new(code::ADDRESS, format!("The sender of the txn has no balance ({rejection})"))
        }
        Rejection::InsufficientFunds { .. } => {
            Fault::new(code::PARAMETER, format!("Insufficient funds in source account! ({rejection})"))
        }
        Rejection::NonceSpent { next } => {
            Fault::new(code::PARAMETER, format!("{rejection}, so its next nonce is {}", u128::from(next) + 1))
        }
        Rejection::Underpriced { .. } | Rejection::ReplacedTooOften => Fault::new(code::PARAMETER, rejection),
        Rejection::SenderFull | Rejection::PoolFull => Fault::new(code::MISCELLANEOUS, rejection),
        Rejection::Syncing => Fault::new(code::STARTING, rejection),
    }
}
