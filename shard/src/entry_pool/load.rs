//! X7: what a transfer counts as against an entry node's limits. Calls have a lane of their own, since they can drain
//! slowly, and plain transfers must not wait behind them.

use sherd_primitives::{Call, Transfer};

/// The least weight of each KiB of a call, and what a plain transfer takes of its sender's turn.
pub(super) const UNIT_WEIGHT: u64 = 1 << 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Lane {
    Plain,
    Calls,
}

impl Lane {
    /// A long access list is a call's kind of load, and coins for a contract with no gas to run it are not.
    pub(super) fn of(transfer: &Transfer) -> Self {
        if transfer.is_always_call() || kibibytes(transfer) > 1 { Self::Calls } else { Self::Plain }
    }
}

/// The memory that it takes, rounded up.
pub(super) fn kibibytes(transfer: &Transfer) -> usize {
    transfer.bytes().len().div_ceil(1_024)
}

/// What it takes of the pool's room for calls.
pub(super) fn call_room(transfer: &Transfer) -> usize {
    if Lane::of(transfer) == Lane::Calls { kibibytes(transfer) } else { 0 }
}

/// What it takes of a shard's window for calls, in gas. Only a transfer from before the cap on gas can exceed that.
pub(super) fn call_weight(transfer: &Transfer) -> u64 {
    match Lane::of(transfer) {
        Lane::Plain => 0,
        Lane::Calls => transfer.gas_limit().min(Call::MAX_GAS).max(kibibytes(transfer) as u64 * UNIT_WEIGHT),
    }
}
