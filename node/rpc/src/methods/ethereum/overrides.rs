//! What a caller pretends about the state and the block, for one simulated call.

use std::collections::BTreeMap;

use alloy_rpc_types_eth::BlockOverrides;
use alloy_rpc_types_eth::state::{AccountOverride, StateOverride};
use sherd_consensus::Height;
use sherd_contracts::{Code, Environment, Slot, State, Unreadable};
use sherd_directory::FinalHeader;
use sherd_primitives::{Account, Address, Amount, FastMap, Hash};

use crate::jsonrpc::RpcError;

/// How many hashes of earlier blocks the state keeps (X1).
const BLOCK_HASHES: u64 = 256;

pub(super) struct Overridden<'a> {
    base: Box<dyn State + 'a>,
    height: Height,
    accounts: StateOverride,
    /// Made once, so that each is analysed once.
    code: FastMap<Address, Option<Code>>,
    block_hashes: BTreeMap<Height, Hash>,
}

impl<'a> Overridden<'a> {
    /// `base` is the state after the block at `height`.
    pub(super) fn new(base: Box<dyn State + 'a>, height: Height, accounts: StateOverride) -> Result<Self, RpcError> {
        let mut code = FastMap::default();
        for (at, account) in &accounts {
            let address = Address(at.into_array());
            if account.state.is_some() && account.state_diff.is_some() {
                return Err(RpcError::params(format!("account {at} has both 'state' and 'stateDiff'")));
            }
            if account.move_precompile_to.is_some() || (account.code.is_some() && address.is_precompile()) {
                return Err(RpcError::params(format!("account {at}: a precompile cannot be moved or replaced")));
            }
            let given = account.code.as_ref().map(|it| (!it.is_empty()).then(|| Code::new(it.0.clone())));
            code.extend(given.map(|code| (address, code)));
        }
        Ok(Self { base, height, accounts, code, block_hashes: BTreeMap::new() })
    }

    /// Applies `block` to the environment of `header`'s block, and to the hashes that calls see.
    pub(super) fn set_block(&mut self, header: &FinalHeader, real: Environment, block: BlockOverrides) -> Environment {
        self.block_hashes.insert(header.height, header.hash());
        self.block_hashes.extend(block.block_hash.into_iter().flatten().map(|(height, hash)| (height, Hash(hash.0))));
        let mut rules = real.rules;
        rules.min_ethereum_price = block.base_fee.map_or(rules.min_ethereum_price, |fee| Amount(fee.saturating_to()));
        Environment {
            rules,
            height: block.number.map_or(real.height, |number| number.saturating_to()),
            timestamp: block.time.map_or(real.timestamp, |seconds| seconds.saturating_mul(1_000)),
            coinbase: block.coinbase.map_or(real.coinbase, |address| Address(address.into_array())),
            randomness: block.random.map_or(real.randomness, |random| Hash(random.0)),
            gas_limit: block.gas_limit.unwrap_or(real.gas_limit),
        }
    }

    fn of(&self, address: &Address) -> Option<&AccountOverride> {
        self.accounts.get(&alloy_primitives::Address::from(address.0))
    }
}

impl State for Overridden<'_> {
    fn account(&self, address: &Address) -> Result<Account, Unreadable> {
        let real = self.base.account(address)?;
        Ok(self.of(address).map_or(real, |given| Account {
            balance: given.balance.map_or(real.balance, |wei| Amount(wei.saturating_to())),
            nonce: given.nonce.unwrap_or(real.nonce),
        }))
    }

    fn code(&self, address: &Address) -> Result<Option<Code>, Unreadable> {
        self.code.get(address).map_or_else(|| self.base.code(address), |code| Ok(code.clone()))
    }

    fn slot(&self, slot: &Slot) -> Result<Hash, Unreadable> {
        let key = alloy_primitives::B256::from(slot.key.0);
        let given = self.of(&slot.address).and_then(|account| match (&account.state, &account.state_diff) {
            (Some(whole), _) => Some(whole.get(&key).copied().unwrap_or_default()),
            (None, some) => some.as_ref()?.get(&key).copied(),
        });
        given.map_or_else(|| self.base.slot(slot), |value| Ok(Hash(value.0)))
    }

    fn block_hash(&self, height: Height) -> Result<Hash, Unreadable> {
        match self.block_hashes.get(&height) {
            Some(hash) => Ok(*hash),
            None if height < self.height && self.height - height <= BLOCK_HASHES => self.base.block_hash(height),
            None => Ok(Hash::ZERO),
        }
    }
}
