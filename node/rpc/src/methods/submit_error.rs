//! Why a submitted transfer was not accepted. Each API words it in its own way.

use sherd_primitives::{Amount, Form, Refusal, Transfer, TransferRules};
use sherd_shard::Rejection;

use crate::limits::MAX_PRICE_MULTIPLE;

pub(crate) enum SubmitError {
    /// It is invalid, whatever the state.
    Refused(Refusal),
    /// The pool did not admit it.
    Rejected(Rejection),
    /// It does not outbid a pending transfer. The text says which price would.
    Underpriced(String),
    /// It could pay this fee, at a price that is probably a slip.
    HighFee(Amount),
    /// Too many others wait to be checked, so it was not even read.
    Busy,
}

impl SubmitError {
    /// The pool's `rejection` of `transfer`.
    pub(crate) fn of(rejection: Rejection, transfer: &Transfer, rules: &TransferRules) -> Self {
        let Rejection::Underpriced { pending_fee } = rejection else { return Self::Rejected(rejection) };
        let price = Amount((pending_fee.0 / u128::from(transfer.details().gas.used)).saturating_add(1));
        Self::Underpriced(match transfer.form() {
            Form::Zilliqa => format!("{rejection}; raise gasPrice to at least {} Qa", price.to_qa_ceil()),
            Form::Ethereum => format!(
                "{rejection}; raise gasPrice to at least {} wei, or maxFeePerGas to that and maxPriorityFeePerGas to at \
                 least {} wei",
                price.0,
                price.0.saturating_sub(rules.min_ethereum_price.0)
            ),
        })
    }
}

pub(crate) const BUSY: &str = "the node is busy checking transfers; try again shortly";

pub(crate) fn high_fee(fee: Amount) -> String {
    format!(
        "tx fee ({fee} coins) exceeds the configured cap: its gas price is over {MAX_PRICE_MULTIPLE} times the minimum; \
         lower it, or give {{\"allowHighFee\": true}} as the second parameter"
    )
}
