//! Zilliqa's API. A "Tx block" is a final block, and "DS block" n is the start of epoch n.
//!
//! Amounts are in Qa, rounded down, and nonces count from 1. Most numbers are decimal strings.

mod blocks;
mod epochs;
mod format;
mod listing;
mod queries;
mod send;
mod stats;
mod transfers;

pub(crate) use self::queries::Queries;
pub(crate) use self::send::{answer_submission, read_submission};
pub(super) use self::transfers::explain;
use crate::methods::definition::Method;

pub(crate) const METHODS: &[&[Method]] =
    &[send::METHODS, transfers::METHODS, blocks::METHODS, epochs::METHODS, stats::METHODS];
