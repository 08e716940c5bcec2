//! Accounts: their addresses, their amounts and the keys that spend from them.

mod address;
mod amount;
mod key;

use serde::{Deserialize, Serialize};

pub use address::{Address, AddressError};
pub use amount::{Amount, AmountError};
pub use key::{AccountKey, KeyError};

/// What the ledger holds for one address.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Account {
    /// What it can spend.
    pub balance: Amount,
    /// How many transfers it has made.
    pub nonce: u64,
}
