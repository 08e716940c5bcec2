//! Why a submitted transfer was not accepted. Each API words it in its own way.

use sherd_primitives::Refusal;
use sherd_shard::Rejection;

pub(crate) enum SubmitError {
    /// It is invalid, whatever the state.
    Refused(Refusal),
    /// The pool did not admit it.
    Rejected(Rejection),
    /// Too many others wait to be checked, so it was not even read.
    Busy,
}

pub(crate) const BUSY: &str = "the node is busy checking transfers; try again shortly";
