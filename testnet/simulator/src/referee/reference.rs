//! A plain ledger that applies final transfers one by one, with no shards, deltas or tree. The chain must match it.

use std::collections::BTreeMap;

use sherd_core::Location;
use sherd_directory::{Genesis, Ledger, Transition};
use sherd_primitives::{Account, Address, Amount, FastMap, FastSet, Hash, Transfer};
use sherd_shard::Batch;

use super::{Check, CheckResult};
use crate::wallets;

pub(super) struct ReferenceLedger {
    accounts: BTreeMap<Address, Account>,
    /// What each sender's last transfer left it with. Its balance has only risen since.
    left_with: FastMap<Address, Amount>,
    locations: FastMap<Hash, Location>,
    /// Final transfers whose turn came before their funds did.
    pub(super) once_unfunded: FastSet<Hash>,
}

impl ReferenceLedger {
    pub(super) fn new(genesis: &Genesis) -> Self {
        let funded = genesis.accounts.iter().map(|it| (it.address, Account { balance: it.balance, nonce: 0 }));
        let (left_with, locations, once_unfunded) = Default::default();
        Self { accounts: funded.collect(), left_with, locations, once_unfunded }
    }

    pub(super) fn account(&self, address: &Address) -> Account {
        self.accounts.get(address).copied().unwrap_or_default()
    }

    /// Whether the sender could pay for its next transfer from the moment that its turn came.
    pub(super) fn was_always_funded(&self, next: &Transfer) -> bool {
        self.left_with.get(&next.sender()).is_none_or(|left| next.cost() <= *left)
    }

    pub(super) fn location(&self, id: &Hash) -> Option<Location> {
        self.locations.get(id).copied()
    }

    pub(super) fn apply(&mut self, transition: &Transition, batches: &FastMap<Hash, Batch>) -> CheckResult {
        let mut location = Location { height: transition.ledger.height(), position: 0 };
        for selection in transition.microblocks.iter().flat_map(|microblock| &microblock.header.selections) {
            let parts = batches.get(&selection.batch).and_then(Batch::unpack).unwrap_or_default();
            for at in selection.applied.iter() {
                let transfer = parts.get(at).and_then(|part| wallets::check(part).ok());
                self.pay(
                    &transfer.ok_or((Check::Forgery, format!("no signed transfer is at {location:?}")))?,
                    location,
                )?;
                location.position += 1;
            }
        }
        transition.payouts.iter().for_each(|payout| self.credit(payout.to, payout.amount));
        self.compare(transition.changed.accounts.iter().copied())
    }

    fn pay(&mut self, transfer: &Transfer, location: Location) -> CheckResult {
        if !self.was_always_funded(transfer) {
            self.once_unfunded.insert(transfer.id());
        }
        let sender = self.accounts.entry(transfer.sender()).or_default();
        let Some(balance) = sender.balance.checked_sub(transfer.cost()).filter(|_| sender.nonce == transfer.nonce())
        else {
            return Err((Check::Books, format!("nonce {} at {location:?} does not fit {sender:?}", transfer.nonce())));
        };
        *sender = Account { balance, nonce: sender.nonce + 1 };
        self.left_with.insert(transfer.sender(), balance);
        self.credit(transfer.recipient(), transfer.amount());
        self.locations.insert(transfer.id(), location);
        Ok(())
    }

    fn credit(&mut self, address: Address, amount: Amount) {
        self.accounts.entry(address).or_default().balance.0 += amount.0;
    }

    fn compare(&self, mut accounts: impl Iterator<Item = (Address, Account)>) -> CheckResult {
        accounts.find(|(address, account)| self.account(address) != *account).map_or(Ok(()), |(address, account)| {
            Err((Check::Books, format!("{address} is {account:?} and should be {:?}", self.account(&address))))
        })
    }

    pub(super) fn compare_all(&self, ledger: &Ledger) -> CheckResult {
        self.compare(ledger.state().iter().chain(self.accounts.keys().map(|it| (*it, ledger.account(it)))))
    }
}

pub(super) fn count_coins(ledger: &Ledger) -> CheckResult {
    let held =
        ledger.state().iter().fold(ledger.epoch_state().pot, |sum, (_, account)| sum.saturating_add(account.balance));
    let supply = ledger.supply();
    if held == supply { Ok(()) } else { Err((Check::Supply, format!("{held} coins exist, not {supply}"))) }
}
