//! Accounts: their addresses, their amounts and the keys that spend from them.

mod address;
mod amount;

pub use address::*;
pub use amount::*;
