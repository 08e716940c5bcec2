//! X6: the state is made of accounts, storage slots and code.

use serde::{Deserialize, Serialize};
use sherd_primitives::{Account, Address, Hash, extended};

use crate::Contract;

/// One word of a contract's storage.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Slot {
    /// The contract.
    pub address: Address,
    /// The key, big-endian.
    pub key: Hash,
}

impl Slot {
    /// X1: where the state keeps a block's hash for the next 256. The zero address can have no storage of its own.
    pub fn of_block_hash(height: u64) -> Self {
        let mut key = Hash::ZERO;
        key.0[31] = height as u8;
        Self { address: Address::ZERO, key }
    }
}

/// Some of a state, such as what a block changed or one chunk of a snapshot.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct Leaves {
    /// Balances and nonces.
    pub accounts: Vec<(Address, Account)>,
    /// Storage. A slot that is set to zero leaves the state.
    pub slots: Vec<(Slot, Hash)>,
    /// Code.
    pub contracts: Vec<(Address, Contract)>,
}

// Accounts alone keep the bytes of the list that format 1 stores.
extended!(Leaves { accounts } + { slots, contracts });

fn find<'a, K: Ord, V>(sorted: &'a [(K, V)], key: &K) -> Option<&'a V> {
    sorted.binary_search_by(|(other, _)| other.cmp(key)).ok().map(|at| &sorted[at].1)
}

impl Leaves {
    /// How many there are.
    pub fn len(&self) -> usize {
        self.accounts.len() + self.slots.len() + self.contracts.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// About the length of their encoding. The formula is a rule: it decides whether a block carries them (X5).
    pub fn bytes(&self) -> usize {
        let code: usize = self.contracts.iter().map(|(_, contract)| 36 + contract.code.bytes().len()).sum();
        44 * self.accounts.len() + 84 * self.slots.len() + code
    }

    /// What a header commits to.
    pub fn hash(&self) -> Hash {
        Hash::of("sherd/leaves", self)
    }

    /// Adds `later` after these.
    pub fn append(&mut self, later: &Self) {
        self.accounts.extend_from_slice(&later.accounts);
        self.slots.extend_from_slice(&later.slots);
        self.contracts.extend_from_slice(&later.contracts);
    }

    /// Puts each list in the order of its keys.
    pub fn sort(&mut self) {
        self.accounts.sort_unstable_by_key(|(address, _)| *address);
        self.slots.sort_unstable_by_key(|(slot, _)| *slot);
        self.contracts.sort_unstable_by_key(|(address, _)| *address);
    }

    /// Whether they are in that order, with no key twice.
    pub fn is_sorted(&self) -> bool {
        self.accounts.is_sorted_by(|a, b| a.0 < b.0)
            && self.slots.is_sorted_by(|a, b| a.0 < b.0)
            && self.contracts.is_sorted_by(|a, b| a.0 < b.0)
    }

    /// An account among sorted leaves.
    pub fn account(&self, address: &Address) -> Option<Account> {
        find(&self.accounts, address).copied()
    }

    /// A slot among sorted leaves.
    pub fn slot(&self, slot: &Slot) -> Option<Hash> {
        find(&self.slots, slot).copied()
    }
}
