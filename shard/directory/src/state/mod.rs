//! F5, X6: accounts, storage and code in a persistent Merkle tree, whose root depends on nothing but its contents.
//!
//! A leaf's path is its key's position, read two bits at a time. A subtree of at most eight leaves is one *bucket*, and
//! a larger one is a *branch* with four children. Four hashes fill two BLAKE3 blocks, so this takes no more
//! compressions than a binary tree, in half as many nodes. A branch also commits to how many leaves each child holds,
//! which leaves a peer no choice in how a snapshot is cut.

mod digest;
mod kind;
mod node;
mod prefetch;
mod proof;
mod snapshot;
#[cfg(test)]
mod tests;
mod update;

use std::fmt;

use sherd_consensus::Height;
use sherd_contracts::{Code, Contract, Leaves, Slot, State, Unreadable};
use sherd_primitives::{Account, Address, Hash};

use self::digest::Digest;
use self::kind::{Accounts, Contracts, Kind, Slots};
use self::node::Node;
pub use self::proof::{Proof, ProofError, SlotProof, StateProof};
pub use self::snapshot::{Chunk, Outline};

/// One version of the state. Versions share what they have in common, so a clone copies nothing.
#[derive(Clone, Default)]
pub struct StateTree {
    accounts: Node<Accounts>,
    slots: Node<Slots>,
    contracts: Node<Contracts>,
}

impl StateTree {
    /// A tree of these accounts. If an address repeats, its last account counts.
    pub fn from_accounts(accounts: Vec<(Address, Account)>) -> Self {
        Self::default().with(&Leaves { accounts, ..Leaves::default() })
    }

    fn tops(&self) -> [Digest; 3] {
        [self.accounts.digest, self.slots.digest, self.contracts.digest]
    }

    /// The hash that commits to every leaf.
    pub fn root(&self) -> Hash {
        Digest::root(self.tops())
    }

    /// The number of accounts.
    pub fn len(&self) -> usize {
        self.accounts.digest.leaves as usize
    }

    /// Whether there is no account at all.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The number of leaves of all kinds.
    pub fn leaves(&self) -> u64 {
        self.tops().iter().map(|top| u64::from(top.leaves)).sum()
    }

    /// The account at an address, if it was ever written.
    pub fn get(&self, address: &Address) -> Option<Account> {
        self.accounts.get(address).map(Accounts::value)
    }

    /// A word of storage.
    pub fn slot(&self, slot: &Slot) -> Hash {
        self.slots.get(slot).map_or(Hash::ZERO, Slots::value)
    }

    /// The code that an address had after the block at `height`. Code never changes, so any later state knows it.
    pub fn code_at(&self, address: &Address, height: Height) -> Option<&Code> {
        self.contract(address).filter(|contract| contract.since <= height).map(|contract| &contract.code)
    }

    /// The code at an address.
    pub fn contract(&self, address: &Address) -> Option<&Contract> {
        self.contracts.get(address).map(|(_, contract)| contract)
    }

    /// All accounts, in an order that depends only on the contents.
    pub fn iter(&self) -> impl Iterator<Item = (Address, Account)> + '_ {
        self.accounts.leaves()
    }

    /// The version in which `leaves` are set. If a key repeats, its last value counts.
    #[must_use]
    pub fn with(&self, leaves: &Leaves) -> Self {
        self.with_below(0, leaves)
    }

    /// The same for subtrees that have `depth` branches above them.
    fn with_below(&self, depth: usize, Leaves { accounts, slots, contracts }: &Leaves) -> Self {
        let (accounts, slots) = (self.accounts.with(depth, accounts), self.slots.with(depth, slots));
        Self { accounts, slots, contracts: self.contracts.with(depth, contracts) }
    }

    /// The version after `changes`, and the accounts that they left. This version stays as it is.
    ///
    /// `apply` gets each change and its account so far, which starts empty if it is new. Changes to one address are
    /// applied in the order given. The error is that of the first address to fail, in the tree's own order.
    pub fn update<T: Sync, E: Send>(
        &self,
        changes: &[(Address, T)],
        apply: impl Fn(&T, Account) -> Result<Account, E> + Sync,
    ) -> Result<(Self, Vec<(Address, Account)>), E> {
        let (accounts, written) = self.accounts.update(0, changes, apply)?;
        Ok((Self { accounts, ..self.clone() }, written))
    }
}

impl State for StateTree {
    fn account(&self, address: &Address) -> Result<Account, Unreadable> {
        Ok(self.get(address).unwrap_or_default())
    }

    fn code(&self, address: &Address) -> Result<Option<Code>, Unreadable> {
        Ok(self.contract(address).map(|contract| contract.code.clone()))
    }

    fn slot(&self, slot: &Slot) -> Result<Hash, Unreadable> {
        Ok(self.slot(slot))
    }
}

impl fmt::Debug for StateTree {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("StateTree").field("root", &self.root()).field("len", &self.len()).finish()
    }
}
