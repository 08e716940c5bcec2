//! S6: the net effect of a microblock, which is all that nodes outside its shard need.

use serde::{Deserialize, Serialize};
use sherd_primitives::{Account, Address, Amount, Hash};

/// What one sender spent.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Debit {
    /// The sender.
    pub address: Address,
    /// Its nonce before.
    pub old_nonce: u64,
    /// Its nonce after.
    pub new_nonce: u64,
    /// Amounts and fees together.
    pub amount: Amount,
}

/// What one account received.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Credit {
    /// The recipient, in any shard.
    pub address: Address,
    /// The sum.
    pub amount: Amount,
}

/// Debits and credits, each sorted by address with no address twice.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Delta {
    /// One per sender.
    pub debits: Vec<Debit>,
    /// One per recipient.
    pub credits: Vec<Credit>,
    /// What goes to the epoch's reward.
    pub fees: Amount,
}

/// How a delta breaks F2. Only a captured shard certifies such a delta.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum DeltaError {
    /// Its lists are out of order or repeat an address.
    #[error("the delta is not sorted")]
    Unsorted,
    /// Its nonces or credits do not match the number of transfers.
    #[error("the delta does not match its number of transfers")]
    Miscounted,
    /// Debits differ from credits plus fees.
    #[error("the delta does not conserve coins")]
    Unbalanced,
    /// It debits an account of another shard.
    #[error("the delta debits {0}, which belongs to another shard")]
    Trespass(Address),
    /// An old nonce is not the ledger's.
    #[error("the delta starts from the wrong nonce of {0}")]
    WrongNonce(Address),
    /// It takes more than an account holds.
    #[error("the delta overdraws {0}")]
    Overdrawn(Address),
}

impl Debit {
    /// The account after this debit: the half of F2 that needs the ledger.
    pub fn apply(&self, account: Account) -> Result<Account, DeltaError> {
        if account.nonce != self.old_nonce {
            return Err(DeltaError::WrongNonce(self.address));
        }
        let balance = account.balance.checked_sub(self.amount).ok_or(DeltaError::Overdrawn(self.address))?;
        Ok(Account { balance, nonce: self.new_nonce })
    }
}

impl Delta {
    /// What a microblock header commits to.
    pub fn hash(&self) -> Hash {
        Hash::of("sherd/delta", self)
    }

    /// The half of F2 that needs no ledger.
    pub fn check(&self, shard: u16, shards: usize, transfers: u32) -> Result<(), DeltaError> {
        if !self.debits.is_sorted_by(|a, b| a.address < b.address)
            || !self.credits.is_sorted_by(|a, b| a.address < b.address)
        {
            return Err(DeltaError::Unsorted);
        }
        let steps = self.debits.iter().try_fold(0u64, |sum, debit| {
            sum.checked_add(debit.new_nonce.checked_sub(debit.old_nonce).filter(|&step| step > 0)?)
        });
        if steps != Some(transfers.into()) || self.credits.len() > transfers as usize {
            return Err(DeltaError::Miscounted);
        }
        let taken = self.debits.iter().try_fold(Amount::ZERO, |sum, debit| sum.checked_add(debit.amount));
        let given = self.credits.iter().try_fold(self.fees, |sum, credit| sum.checked_add(credit.amount));
        if taken.is_none() || taken != given {
            return Err(DeltaError::Unbalanced);
        }
        match self.debits.iter().find(|debit| !debit.address.is_in_shard(shard, shards)) {
            Some(debit) => Err(DeltaError::Trespass(debit.address)),
            None => Ok(()),
        }
    }

    /// One account before this delta, given the one after it was merged.
    pub fn undo(&self, address: &Address, mut account: Account) -> Account {
        if let Ok(at) = self.credits.binary_search_by_key(address, |credit| credit.address) {
            account.balance = account.balance.checked_sub(self.credits[at].amount).unwrap_or_default();
        }
        if let Ok(at) = self.debits.binary_search_by_key(address, |debit| debit.address) {
            let Debit { amount, old_nonce, .. } = self.debits[at];
            account = Account { balance: account.balance.saturating_add(amount), nonce: old_nonce };
        }
        account
    }

    /// One account after this delta.
    pub fn effect_on(&self, address: &Address, mut account: Account) -> Account {
        if let Ok(at) = self.debits.binary_search_by_key(address, |debit| debit.address) {
            // An invalid debit will never be merged, and neither will anything built on it.
            account = self.debits[at].apply(account).unwrap_or_default();
        }
        if let Ok(at) = self.credits.binary_search_by_key(address, |credit| credit.address) {
            account.balance = account.balance.saturating_add(self.credits[at].amount);
        }
        account
    }
}
