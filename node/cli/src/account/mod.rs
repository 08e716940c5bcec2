//! The commands of someone who holds coins.
//!
//! Addresses, amounts and names reach them as plain strings. Clap quotes a value that it cannot parse, and what
//! stands in their place may be a private key.

pub(crate) mod address;
pub(crate) mod balance;
pub(crate) mod history;
mod password;
pub(crate) mod send;
pub(crate) mod storage;
pub(crate) mod tx;
mod verify;
pub(crate) mod wallet;
