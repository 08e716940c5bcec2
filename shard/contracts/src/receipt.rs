//! What a call did, besides changing the state.

use alloy_sol_types::{Panic, Revert, SolError};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use sherd_primitives::{Address, Amount, Hash};

/// How a call ended. A block commits only to whether it succeeded.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    /// Its changes stand.
    Succeeded,
    /// With the first [`Outcome::MAX_DATA`] bytes of its revert data.
    Reverted(Bytes),
    /// It halted, as when out of gas, or could not start, for this reason. It pays for all its gas.
    Failed(String),
}

impl Outcome {
    /// More than any usual error takes.
    pub const MAX_DATA: usize = 1_024;
}

/// The words in revert data, if it is Solidity's `Error(string)` or `Panic(uint256)`. A contract chooses them.
pub fn revert_reason(data: &[u8]) -> Option<String> {
    let panic = || Some(Panic::abi_decode(data).ok()?.as_geth_str().into_owned());
    Revert::abi_decode(data).ok().map(|revert| revert.reason).or_else(panic)
}

/// An event that a contract emitted.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Log {
    /// The contract.
    pub address: Address,
    /// Up to four.
    pub topics: Vec<Hash>,
    /// The rest of it.
    pub data: Bytes,
}

/// Coins that changed hands in a call, its own value included. Fees are not moves.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Move {
    /// Who lost them.
    pub from: Address,
    /// Who got them. `None` is the pot, which takes what Ethereum would burn with a contract.
    pub to: Option<Address>,
    /// How many. Never zero.
    pub amount: Amount,
}

/// The record of one call.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Receipt {
    /// How it ended.
    pub outcome: Outcome,
    /// The gas that it paid for.
    pub gas_used: u64,
    /// None unless it succeeded.
    pub logs: Vec<Log>,
    /// Likewise, in order.
    pub moves: Vec<Move>,
}

impl Receipt {
    /// Whether its changes stand.
    pub fn succeeded(&self) -> bool {
        self.outcome == Outcome::Succeeded
    }

    /// What the call paid, at its price.
    pub fn fee(&self, price: Amount) -> Amount {
        Amount(price.0.saturating_mul(self.gas_used.into()))
    }

    /// Its moves but for `own`, the value that the call itself sent.
    pub fn inner_moves(&self, own: Move) -> &[Move] {
        self.moves.strip_prefix(&[own]).unwrap_or(&self.moves)
    }
}
