//! Turns a list of transfers into a delta.
//!
//! A sender spends only what it held when the microblock began. Credits never decide whether a transfer applies, so
//! they commute, within a shard as across shards (S1).

use sherd_consensus::Height;
use sherd_primitives::{Account, Address, Amount, FastMap, NoRoute, Route, RulesVersion, Transfer};

use crate::{Credit, Debit, Delta};

/// The final chain, as far as a shard needs it.
pub trait FinalState {
    /// The last block's height.
    fn height(&self) -> Height;

    /// An account after that block.
    fn account(&self, address: &Address) -> Account;

    /// Whether an address had code after the block at `height`. Code never leaves, so all who are that far agree.
    fn had_code(&self, address: &Address, height: Height) -> bool;
}

type Senders<'a> = Box<dyn Fn(&Address) -> Option<Account> + 'a>;

/// The state that a microblock starts from.
pub struct Accounts<'a> {
    sender: Senders<'a>,
    finalised: &'a dyn FinalState,
    rules: RulesVersion,
    base: Height,
}

impl<'a> Accounts<'a> {
    /// For a microblock that builds on the final height `base`. `sender` gives `None` for one of another shard.
    pub fn new(
        sender: impl Fn(&Address) -> Option<Account> + 'a,
        finalised: &'a dyn FinalState,
        rules: RulesVersion,
        base: Height,
    ) -> Self {
        Self { sender: Box::new(sender), finalised, rules, base }
    }

    /// A sender's account, if it is this shard's. One with code is nobody's, or a key and its code could both debit it.
    pub fn sender(&self, address: &Address) -> Option<Account> {
        (self.sender)(address).filter(|_| !self.finalised.had_code(address, self.base))
    }

    /// X2: how a transfer would take effect.
    pub fn route(&self, transfer: &Transfer) -> Result<Route, NoRoute> {
        transfer.route(self.rules, |recipient| self.finalised.had_code(recipient, self.base))
    }
}

/// A microblock being executed.
pub struct Execution<'a> {
    accounts: &'a Accounts<'a>,
    /// Each sender's account before, and now.
    senders: FastMap<Address, Option<(Account, Account)>>,
    credits: Vec<Credit>,
    /// Each with its place among all that applied.
    calls: Vec<(u32, Transfer)>,
    fees: Amount,
    /// All debits together. A captured shard can certify credits that make balances add up to more than fits.
    spent: Amount,
}

impl<'a> Execution<'a> {
    /// Starts with nothing applied.
    pub fn new(accounts: &'a Accounts<'a>) -> Self {
        let (senders, credits, calls) = Default::default();
        Self { accounts, senders, credits, calls, fees: Amount::ZERO, spent: Amount::ZERO }
    }

    /// Applies the transfer if it has a route and its sender's next nonce, and is funded.
    pub fn apply(&mut self, transfer: &Transfer) -> bool {
        self.accounts.route(transfer).is_ok_and(|route| self.apply_as(transfer, route))
    }

    /// The same, for a transfer whose route is known.
    pub(crate) fn apply_as(&mut self, transfer: &Transfer, route: Route) -> bool {
        let cost = match route {
            Route::Plain => transfer.amount().saturating_add(transfer.fee()),
            Route::Call => transfer.cost(),
        };
        let Some(spent) = self.spent.checked_add(cost) else { return false };
        let Some((_, account)) = self.sender(transfer.sender()) else { return false };
        match account.balance.checked_sub(cost) {
            Some(balance) if account.nonce == transfer.nonce() && account.nonce < u64::MAX => {
                *account = Account { balance, nonce: account.nonce + 1 }
            }
            _ => return false,
        }
        self.spent = spent;
        match route {
            Route::Call => self.calls.push((self.applied() as u32, transfer.clone())),
            Route::Plain => {
                // Sums cannot saturate: each is a part of that one.
                self.fees = self.fees.saturating_add(transfer.fee());
                self.credits.push(Credit { address: transfer.recipient(), amount: transfer.amount() });
            }
        }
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

    /// A sender's account after the transfers that have applied.
    pub(crate) fn account(&mut self, sender: Address) -> Option<Account> {
        self.sender(sender).map(|(_, now)| *now)
    }

    /// How many transfers have applied.
    pub fn applied(&self) -> usize {
        self.credits.len() + self.calls.len()
    }

    fn sender(&mut self, address: Address) -> Option<&mut (Account, Account)> {
        self.senders
            .entry(address)
            .or_insert_with(|| self.accounts.sender(&address).map(|account| (account, account)))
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
        let call = |(place, transfer): (_, Transfer)| (place, transfer.to_call().expect("a call has Ethereum's form"));
        Delta { debits, credits: self.credits, fees: self.fees, calls: self.calls.into_iter().map(call).collect() }
    }
}
