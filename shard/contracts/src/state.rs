//! All that a call can read of the chain.

use sherd_primitives::{Account, Address, Hash};

use crate::{Code, Slot};

/// Why a past state cannot answer. The latest state always does.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Unreadable(pub String);

impl revm::database_interface::DBErrorMarker for Unreadable {}

/// One version of the state. Whatever was never written is zero.
pub trait State {
    /// A balance and a nonce.
    fn account(&self, address: &Address) -> Result<Account, Unreadable>;

    /// The code at an address.
    fn code(&self, address: &Address) -> Result<Option<Code>, Unreadable>;

    /// A word of storage.
    fn slot(&self, slot: &Slot) -> Result<Hash, Unreadable>;

    /// The hash of one of the 256 blocks before the one that runs.
    fn block_hash(&self, height: u64) -> Result<Hash, Unreadable> {
        self.slot(&Slot::of_block_hash(height))
    }
}
