//! A plain ledger that applies final transfers one by one, with no shards, deltas or tree. The chain must match it.

use sherd_consensus::Height;
use sherd_contracts::Receipt;
use sherd_core::Location;
use sherd_directory::{Genesis, Ledger, Transition};
use sherd_primitives::{Account, Address, Amount, Call, FastMap, FastSet, Form, Hash, Transfer};
use sherd_shard::{Batch, MicroHeader};

use super::serial::{Effect, SerialChain};
use super::{Check, CheckResult};
use crate::wallets;

pub(super) struct ReferenceLedger {
    state: SerialChain,
    /// What each sender's last transfer left it with. Its balance has only risen since.
    left_with: FastMap<Address, Amount>,
    locations: FastMap<Hash, Location>,
    /// What each final call did.
    effects: FastMap<Hash, Effect>,
    /// The base of each shard's last microblock in this epoch.
    bases: FastMap<u16, Height>,
    epoch_began: Height,
    /// Final transfers whose turn came before their funds did.
    pub(super) once_unfunded: FastSet<Hash>,
    /// The contracts that users deployed, oldest first.
    pub(super) deployed: Vec<Address>,
}

fn books(holds: bool, otherwise: impl FnOnce() -> String) -> CheckResult {
    if holds { Ok(()) } else { Err((Check::Books, otherwise())) }
}

impl ReferenceLedger {
    pub(super) fn new(genesis: &Genesis) -> Self {
        let (left_with, locations, effects, bases, once_unfunded, deployed) = Default::default();
        let state = SerialChain::new(genesis);
        Self { state, left_with, locations, effects, bases, epoch_began: 0, once_unfunded, deployed }
    }

    pub(super) fn account(&self, address: &Address) -> Account {
        self.state.account(address)
    }

    /// Whether the sender could pay for its next transfer from the moment that its turn came.
    pub(super) fn was_always_funded(&self, next: &Transfer) -> bool {
        self.left_with.get(&next.sender()).is_none_or(|left| next.cost() <= *left)
    }

    pub(super) fn location(&self, id: &Hash) -> Option<Location> {
        self.locations.get(id).copied()
    }

    /// Whether this is a final transfer's receipt. A plain one has none.
    pub(super) fn has_receipt(&self, id: &Hash, receipt: Option<&Receipt>) -> bool {
        self.effects.get(id) == receipt.map(Effect::of).as_ref()
    }

    /// X4: plain transfers, then rewards, then calls. `before` is the ledger that the block follows.
    pub(super) fn apply(
        &mut self,
        before: &Ledger,
        transition: &Transition,
        batches: &FastMap<Hash, Batch>,
    ) -> CheckResult {
        let (header, mut calls) = (&transition.block.header, Vec::new());
        let mut location = Location { height: header.height, position: 0 };
        for microblock in &transition.microblocks {
            let base = header.rules.has_contracts().then(|| self.base(&microblock.header)).transpose()?;
            for selection in &microblock.header.selections {
                let parts = batches.get(&selection.batch).and_then(Batch::unpack).unwrap_or_default();
                for at in selection.applied.iter() {
                    let transfer = parts.get(at).and_then(|part| wallets::check(part).ok());
                    let transfer =
                        transfer.ok_or((Check::Forgery, format!("no signed transfer is at {location:?}")))?;
                    calls.extend(self.take(&transfer, location, base)?.map(|call| (transfer.id(), call)));
                    location.position += 1;
                }
            }
        }
        transition.payouts.iter().for_each(|payout| self.credit(payout.to, payout.amount));
        self.run(before, transition, &calls)?;
        if header.hands_over {
            (self.bases, self.epoch_began) = (FastMap::default(), header.height);
        }
        self.compare(transition.changed.accounts.iter().copied())?;
        self.state.compare_contracts(&transition.calls.changes)
    }

    /// X2: a base that fell could hide a contract.
    fn base(&mut self, header: &MicroHeader) -> Result<Height, (Check, String)> {
        let last = self.bases.insert(header.shard, header.base).unwrap_or(self.epoch_began);
        books(last <= header.base, || format!("a base falls from {last} to {}", header.base)).map(|()| header.base)
    }

    /// Spends a transfer's nonce, and settles it unless it is a call. There is a `base` if the rules have contracts.
    fn take(
        &mut self,
        transfer: &Transfer,
        location: Location,
        base: Option<Height>,
    ) -> Result<Option<Call>, (Check, String)> {
        let (from, to, nonce) = (transfer.sender(), transfer.recipient(), transfer.nonce());
        if !self.was_always_funded(transfer) {
            self.once_unfunded.insert(transfer.id());
        }
        let runs_code = base.is_some_and(|base| self.state.had_code(&to, base));
        // Only an Ethereum transfer can hold more than a payment, and few do, so the rest are not decoded.
        let may_be_call = runs_code || (transfer.form() == Form::Ethereum && transfer.gas_limit() > 21_000);
        let call = may_be_call.then(|| transfer.to_call()).flatten();
        let call = call.filter(|call| base.is_some() || call.to.is_none() || !call.data.is_empty());
        let has_route = if call.is_some() { base.is_some() } else { !runs_code };
        books(has_route, || format!("the rules give the transfer at {location:?} no way to take effect"))?;

        let sender = self.account(&from);
        let cost = if call.is_some() { Amount::ZERO } else { transfer.amount().saturating_add(transfer.fee()) };
        let Some(balance) = sender.balance.checked_sub(cost).filter(|_| sender.nonce == nonce) else {
            return Err((Check::Books, format!("nonce {nonce} at {location:?} does not fit {sender:?}")));
        };
        self.state.set_account(from, Account { balance, nonce: nonce + 1 });
        self.left_with.insert(from, balance);
        self.locations.insert(transfer.id(), location);
        if call.is_none() {
            self.credit(to, transfer.amount());
        }
        Ok(call)
    }

    fn run(&mut self, before: &Ledger, transition: &Transition, calls: &[(Hash, Call)]) -> CheckResult {
        let (block, receipts) = (&transition.block, &transition.calls.receipts);
        books(receipts.len() == calls.len(), || format!("{} calls have {} receipts", calls.len(), receipts.len()))?;
        self.state.begin(block);
        for ((id, call), found) in calls.iter().zip(receipts) {
            let proposer = &before.committees().directory.members()[usize::from(block.header.origin.proposer)];
            let effect = self.state.run(block, proposer.identity.reward_to, call)?;
            let is_right = Effect::of(&found.receipt) == effect && found.position == self.locations[id].position;
            books(is_right, || format!("call {id} has {found:?} and should have {effect:?}"))?;
            self.deployed.extend(call.to.is_none().then(|| call.sender.created_with(call.nonce)));
            self.left_with.insert(call.sender, self.account(&call.sender).balance);
            self.effects.insert(*id, effect);
        }
        Ok(())
    }

    fn credit(&mut self, address: Address, amount: Amount) {
        let account = self.account(&address);
        self.state.set_account(address, Account { balance: account.balance.saturating_add(amount), ..account });
    }

    fn compare(&self, mut accounts: impl Iterator<Item = (Address, Account)>) -> CheckResult {
        accounts.find(|(address, account)| self.account(address) != *account).map_or(Ok(()), |(address, account)| {
            Err((Check::Books, format!("{address} is {account:?} and should be {:?}", self.account(&address))))
        })
    }

    /// Each block's changes were compared, so what is left to find in storage and code is what the chain lacks.
    pub(super) fn compare_all(&self, ledger: &Ledger) -> CheckResult {
        self.compare(ledger.state().iter().chain(self.state.addresses().map(|it| (it, ledger.account(&it)))))?;
        self.state.compare_contracts(&self.state.same_leaves_of(ledger.state()))
    }
}

pub(super) fn count_coins(ledger: &Ledger) -> CheckResult {
    let held =
        ledger.state().iter().fold(ledger.epoch_state().pot, |sum, (_, account)| sum.saturating_add(account.balance));
    let supply = ledger.supply();
    if held == supply { Ok(()) } else { Err((Check::Supply, format!("{held} coins exist, not {supply}"))) }
}
