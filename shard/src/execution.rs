//! Turns a list of transfers into a delta.
//!
//! A sender spends only what it held when the microblock began. Credits never decide whether a transfer applies, so
//! they commute, within a shard as across shards (S1).

use sherd_primitives::{Account, Address, Amount, FastMap, Transfer};

use crate::{Credit, Debit, Delta};

/// A microblock being executed. `accounts` gives the state before it, and `None` for a sender of another shard.
pub struct Execution<F> {
    accounts: F,
    /// Each sender's account before, and now.
    senders: FastMap<Address, Option<(Account, Account)>>,
    credits: Vec<Credit>,
    fees: Amount,
    /// All debits together. A captured shard can certify credits that make balances add up to more than fits.
    spent: Amount,
}

impl<F: Fn(&Address) -> Option<Account>> Execution<F> {
    /// Starts with nothing applied.
    pub fn new(accounts: F) -> Self {
        Self { accounts, senders: FastMap::default(), credits: Vec::new(), fees: Amount::ZERO, spent: Amount::ZERO }
    }

    /// Applies the transfer if it has its sender's next nonce and is funded.
    pub fn apply(&mut self, transfer: &Transfer) -> bool {
        let Some(spent) = self.spent.checked_add(transfer.cost()) else { return false };
        let Some((_, account)) = self.sender(transfer.sender()) else { return false };
        match account.balance.checked_sub(transfer.cost()) {
            Some(balance) if account.nonce == transfer.nonce() && account.nonce < u64::MAX => {
                *account = Account { balance, nonce: account.nonce + 1 }
            }
            _ => return false,
        }
        self.spent = spent;
        // Sums cannot saturate: each is a part of that one.
        self.fees = self.fees.saturating_add(transfer.fee());
        self.credits.push(Credit { address: transfer.recipient(), amount: transfer.amount() });
        true
    }

    /// Whether the sender could pay for the transfer now.
    pub(crate) fn is_funded(&mut self, transfer: &Transfer) -> bool {
        self.sender(transfer.sender()).is_some_and(|(_, account)| transfer.cost() <= account.balance)
    }

    /// Whether the transfer could never apply, even before this execution began.
    pub fn is_dead(&mut self, transfer: &Transfer) -> bool {
        self.sender(transfer.sender()).is_none_or(|(before, _)| transfer.nonce() < before.nonce)
    }

    /// Whether the transfer could have applied in place of one that did, as far as its own cost goes.
    pub(crate) fn could_replace(&mut self, transfer: &Transfer) -> bool {
        self.sender(transfer.sender()).is_some_and(|(before, now)| {
            (before.nonce..now.nonce).contains(&transfer.nonce()) && transfer.cost() <= before.balance
        })
    }

    /// How many transfers have applied.
    pub fn applied(&self) -> usize {
        self.credits.len()
    }

    fn sender(&mut self, address: Address) -> Option<&mut (Account, Account)> {
        self.senders
            .entry(address)
            .or_insert_with(|| (self.accounts)(&address).map(|account| (account, account)))
            .as_mut()
    }

    /// The net effect.
    pub fn finish(mut self) -> Delta {
        let debit = |(address, sender): (Address, Option<(Account, Account)>)| {
            let (before, after) = sender.filter(|(before, after)| before.nonce < after.nonce)?;
            let amount = before.balance.checked_sub(after.balance)?;
            Some(Debit { address, old_nonce: before.nonce, new_nonce: after.nonce, amount })
        };
        let mut debits: Vec<_> = self.senders.into_iter().filter_map(debit).collect();
        debits.sort_unstable_by_key(|debit| debit.address);
        self.credits.sort_unstable_by_key(|credit| credit.address);
        self.credits.dedup_by(|later, kept| {
            if later.address == kept.address {
                kept.amount = kept.amount.saturating_add(later.amount);
            }
            later.address == kept.address
        });
        Delta { debits, credits: self.credits, fees: self.fees }
    }
}
