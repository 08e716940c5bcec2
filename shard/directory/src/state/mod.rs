//! F5: all accounts in a persistent Merkle tree, whose root depends on nothing but its contents.
//!
//! An account's path is its address's position, read two bits at a time. A subtree of at most eight accounts is one
//! *bucket*, and a larger one is a *branch* with four children. Four hashes fill two BLAKE3 blocks, so this takes no
//! more compressions than a binary tree, in half as many nodes. A branch also commits to how many accounts each child
//! holds, which leaves a peer no choice in how a snapshot is cut.

mod digest;
mod node;
mod prefetch;
mod proof;
mod snapshot;
#[cfg(test)]
mod tests;
mod update;

use std::fmt;

use sherd_primitives::{Account, Address, Hash};

use self::digest::Path;
use self::node::Node;
pub use self::proof::{ProofError, StateProof};
pub use self::snapshot::{Chunk, Outline};

/// One version of all accounts. Versions share what they have in common, so a clone copies nothing.
#[derive(Clone, Default)]
pub struct StateTree {
    top: Node,
}

impl StateTree {
    /// A tree of these accounts. If an address repeats, its last account counts.
    pub fn from_accounts(accounts: Vec<(Address, Account)>) -> Self {
        Self::default().with(&accounts)
    }

    /// The hash that commits to every account.
    pub fn root(&self) -> Hash {
        self.top.digest.root()
    }

    /// The number of accounts.
    pub fn len(&self) -> usize {
        self.top.digest.accounts as usize
    }

    /// Whether there is no account at all.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The account at an address, if it was ever written.
    pub fn get(&self, address: &Address) -> Option<Account> {
        let bucket = self.top.descend(Path::of(address), |_, _| {});
        bucket.iter().find(|record| digest::is_of(record, address)).map(|record| digest::unpack(record).1)
    }

    /// All accounts, in an order that depends only on the contents.
    pub fn iter(&self) -> impl Iterator<Item = (Address, Account)> + '_ {
        self.top.accounts()
    }

    /// The version in which `accounts` are set. If an address repeats, its last account counts.
    #[must_use]
    pub fn with(&self, accounts: &[(Address, Account)]) -> Self {
        Self { top: self.top.with(0, accounts) }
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
        self.top.update(0, changes, apply).map(|(top, written)| (Self { top }, written))
    }
}

impl fmt::Debug for StateTree {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("StateTree").field("root", &self.root()).field("len", &self.len()).finish()
    }
}
