//! What a call can read of its block.

use revm::context::{BlockEnv, CfgEnv};
use revm::primitives::U256;
use revm::primitives::hardfork::SpecId;
use sherd_primitives::{Address, Hash, Millis, TransferRules};

/// X1: the fork of rules version 2. It is named, so that a newer `revm` changes nothing.
const FORK: SpecId = SpecId::OSAKA;

/// The block that calls run in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Environment {
    /// The chain id, and the lowest price, which is the base fee.
    pub rules: TransferRules,
    /// Its height.
    pub height: u64,
    /// Its timestamp, of which a call sees the whole seconds.
    pub timestamp: Millis,
    /// Its proposer's reward address. Fees go to the pot all the same.
    pub coinbase: Address,
    /// What `PREVRANDAO` gives.
    pub randomness: Hash,
    /// What `GASLIMIT` gives.
    pub gas_limit: u64,
}

impl Environment {
    pub(crate) fn block(&self) -> BlockEnv {
        BlockEnv {
            number: U256::from(self.height),
            beneficiary: self.coinbase.0.into(),
            timestamp: U256::from(self.timestamp / 1_000),
            gas_limit: self.gas_limit,
            basefee: self.rules.min_ethereum_price.0.try_into().unwrap_or(u64::MAX),
            prevrandao: Some(self.randomness.0.into()),
            ..BlockEnv::default()
        }
    }

    pub(crate) fn config(&self) -> CfgEnv {
        CfgEnv::new_with_spec(FORK).with_chain_id(self.rules.eth_chain_id())
    }
}
