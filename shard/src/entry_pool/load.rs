//! X7: what a transfer counts as against an entry node's limits. Calls have a lane of their own, since they can drain
//! slowly, and plain transfers must not wait behind them.

use sherd_primitives::Transfer;

/// In the window, a call counts as one transfer for this much gas.
const GAS_PER_TRANSFER: u64 = 1 << 16;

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

/// What it takes of a shard's window for calls. Only a transfer from before the cap on gas can exceed that.
pub(super) fn call_weight(transfer: &Transfer) -> usize {
    match Lane::of(transfer) {
        Lane::Plain => 0,
        Lane::Calls => {
            let gas = transfer.gas_limit().min(sherd_primitives::Call::MAX_GAS);
            kibibytes(transfer).max(gas.div_ceil(GAS_PER_TRANSFER) as usize)
        }
    }
}
