//! Why a submitted transfer was not accepted. Each API words it in its own way.

use sherd_primitives::{Amount, Refusal};
use sherd_shard::Rejection;

use crate::limits::MAX_PRICE_MULTIPLE;

pub(crate) enum SubmitError {
    /// It is invalid, whatever the state.
    Refused(Refusal),
    /// The pool did not admit it.
    Rejected(Rejection),
    /// It would pay this fee, at a price that is probably a slip.
    HighFee(Amount),
    /// Too many others wait to be checked, so it was not even read.
    Busy,
}

pub(crate) const BUSY: &str = "the node is busy checking transfers; try again shortly";

pub(crate) fn high_fee(fee: Amount) -> String {
    format!(
        "tx fee ({fee} coins) exceeds the configured cap: its gas price is over {MAX_PRICE_MULTIPLE} times the minimum; \
         lower it, or give {{\"allowHighFee\": true}} as the second parameter"
    )
}
