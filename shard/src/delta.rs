//! S6: the net effect of a microblock, which is all that nodes outside its shard need.

use serde::{Deserialize, Serialize};
use sherd_primitives::{Account, Address, Amount, Call, Hash, extended};

use crate::MicroHeader;

/// What one sender spent.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Debit {
    /// The sender.
    pub address: Address,
    /// Its nonce before.
    pub old_nonce: u64,
    /// Its nonce after.
    pub new_nonce: u64,
    /// Amounts and fees together, with the greatest cost of each call.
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
#[serde(remote = "Self")]
pub struct Delta {
    /// One per sender.
    pub debits: Vec<Debit>,
    /// One per recipient.
    pub credits: Vec<Credit>,
    /// What goes to the epoch's reward.
    pub fees: Amount,
    /// X3: what the directory is to run, in order, each with its place among the microblock's transfers.
    pub calls: Vec<(u32, Call)>,
}

extended!(Delta { debits, credits, fees } + { calls });

/// How a delta breaks F2. Only a captured shard certifies such a delta.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum DeltaError {
    /// Its lists are out of order or repeat an address.
    #[error("the delta is not sorted")]
    Unsorted,
    /// Its nonces or credits do not match the number of transfers.
    #[error("the delta does not match its number of transfers")]
    Miscounted,
    /// It is past a limit on bytes or gas.
    #[error("the delta's calls take too many bytes or declare too much gas")]
    TooLarge,
    /// A call has a nonce or a cost that its sender's debit does not cover.
    #[error("the delta has a call from {0} that it does not debit")]
    Unpaid(Address),
    /// Debits differ from credits, fees and calls together.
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
    /// The most that one transfer adds to the debits and credits.
    pub const TRANSFER_BYTES: usize = 88;
    /// The most that [`Delta::bytes`] may come to.
    pub const MAX_BYTES: usize = MicroHeader::MAX_TRANSFERS * Self::TRANSFER_BYTES;
    /// X7: the most gas that its calls may declare.
    pub const MAX_GAS: u64 = 16 * Call::MAX_GAS;

    /// The room that it takes in a block, as the delta of that many transfers.
    pub fn bytes(&self, transfers: u32) -> usize {
        transfers as usize * Self::TRANSFER_BYTES + self.calls.iter().map(|(_, call)| call.bytes()).sum::<usize>()
    }

    /// The gas that its calls declare.
    pub fn gas(&self) -> u64 {
        self.calls.iter().fold(0, |sum, (_, call)| sum.saturating_add(call.gas_limit))
    }

    pub(crate) fn is_bounded(&self, transfers: u32) -> bool {
        self.bytes(transfers) <= Self::MAX_BYTES && self.gas() <= Self::MAX_GAS
    }

    /// What a microblock header commits to.
    pub fn hash(&self) -> Hash {
        Hash::of("sherd/delta", self)
    }

    /// The half of F2 that needs no ledger.
    pub fn check(&self, shard: u16, shards: usize, transfers: u32) -> Result<(), DeltaError> {
        if !self.debits.is_sorted_by(|a, b| a.address < b.address)
            || !self.credits.is_sorted_by(|a, b| a.address < b.address)
            || !self.calls.is_sorted_by(|a, b| a.0 < b.0)
        {
            return Err(DeltaError::Unsorted);
        }
        let steps = self.debits.iter().try_fold(0u64, |sum, debit| {
            sum.checked_add(debit.new_nonce.checked_sub(debit.old_nonce).filter(|&step| step > 0)?)
        });
        if steps != Some(transfers.into())
            || self.credits.len() + self.calls.len() > transfers as usize
            || self.calls.last().is_some_and(|(place, _)| *place >= transfers)
        {
            return Err(DeltaError::Miscounted);
        }
        if !self.is_bounded(transfers) {
            return Err(DeltaError::TooLarge);
        }
        let kept = self.fees.checked_add(self.check_calls()?).ok_or(DeltaError::Unbalanced)?;
        let taken = self.debits.iter().try_fold(Amount::ZERO, |sum, debit| sum.checked_add(debit.amount));
        let given = self.credits.iter().try_fold(kept, |sum, credit| sum.checked_add(credit.amount));
        if taken.is_none() || taken != given {
            return Err(DeltaError::Unbalanced);
        }
        match self.debits.iter().find(|debit| !debit.address.is_in_shard(shard, shards)) {
            Some(debit) => Err(DeltaError::Trespass(debit.address)),
            None => Ok(()),
        }
    }

    /// X3: holds each call to its sender's debit, and returns what they all may cost.
    fn check_calls(&self) -> Result<Amount, DeltaError> {
        // What each debit has left for calls.
        let mut left = if self.calls.is_empty() { Vec::new() } else { self.debits.clone() };
        let mut pay = |call: &Call| {
            let at = left.binary_search_by_key(&call.sender, |debit| debit.address).ok()?;
            let (debit, cost) = (&mut left[at], call.cost()?);
            let has_nonce = (debit.old_nonce..debit.new_nonce).contains(&call.nonce);
            debit.amount = debit.amount.checked_sub(cost).filter(|_| has_nonce)?;
            debit.old_nonce = call.nonce + 1;
            Some(cost)
        };
        self.calls.iter().try_fold(Amount::ZERO, |sum, (_, call)| {
            sum.checked_add(pay(call).ok_or(DeltaError::Unpaid(call.sender))?).ok_or(DeltaError::Unbalanced)
        })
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
