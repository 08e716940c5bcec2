//! What one stored block did, read back from the disk.

use std::sync::Arc;

use sherd_consensus::Height;
use sherd_contracts::Leaves;
use sherd_directory::{BlockReceipt, FinalHeader, FullBlock, Genesis};
use sherd_primitives::{Account, Address, Amount, Transfer};
use sherd_shard::Delta;

use super::accounts::Update;
use crate::{Archive, StoreError};

pub(super) struct StoredBlock {
    full: FullBlock,
    rewards: Vec<(Address, Amount)>,
    /// The net changes of its calls.
    pub(super) changes: Arc<Leaves>,
}

impl StoredBlock {
    pub(super) fn read(archive: Archive, genesis: &Genesis, height: Height) -> Result<Option<Self>, StoreError> {
        let Some(full) = archive.full_block(height)? else { return Ok(None) };
        let header = &full.block.block.header;
        let rewards = if height == 0 {
            genesis.accounts.iter().map(|funded| (funded.address, funded.balance)).collect()
        } else if header.hands_over {
            let Some(record) = archive.epoch(header.next_epoch())? else { return Ok(None) };
            record.payouts.iter().map(|payout| (payout.to, payout.amount)).collect()
        } else {
            Vec::new()
        };
        let changes = if header.calls.is_some() { archive.call_changes(height)? } else { Some(Arc::default()) };
        Ok(changes.map(|changes| Self { full, rewards, changes }))
    }

    pub(super) fn header(&self) -> &FinalHeader {
        &self.full.block.block.header
    }

    pub(super) fn transfers(&self, archive: Archive, genesis: &Genesis) -> Result<Option<Vec<Transfer>>, StoreError> {
        archive.transfers(&self.full.block.block, 0..self.header().transfers, &genesis.transfers)
    }

    pub(super) fn receipts(&self, archive: Archive) -> Result<Option<Vec<BlockReceipt>>, StoreError> {
        let (count, mut receipts) = (self.header().calls.map_or(0, |calls| calls.count as usize), Vec::new());
        if count > 0 {
            archive.each_receipt(self.header().height, 0, |receipt| {
                receipts.push(receipt);
                true
            })?;
        }
        Ok((receipts.len() == count).then_some(receipts))
    }

    fn deltas(&self) -> impl Iterator<Item = &Delta> {
        self.full.microblocks.iter().map(|microblock| &microblock.delta)
    }

    /// An account after the block, given the one before.
    pub(super) fn effect_on(&self, address: &Address, before: Account) -> Account {
        self.changes.account(address).unwrap_or_else(|| {
            let mut account = self.deltas().fold(before, |account, delta| delta.effect_on(address, account));
            for (_, amount) in self.rewards.iter().filter(|(to, _)| to == address) {
                account.balance = account.balance.saturating_add(*amount);
            }
            account
        })
    }

    /// Whether an address may have an entry in it. This spares reading its transfers.
    pub(super) fn may_concern(&self, address: &Address, receipts: &[BlockReceipt]) -> bool {
        // A delta names both parties of each plain transfer, even of one that moves nothing.
        self.updates(&[], &[]).any(|(other, _)| other == *address)
            || self.deltas().flat_map(|delta| &delta.calls).any(|(_, call)| call.to.is_none_or(|to| to == *address))
            || receipts.iter().flat_map(movers).any(|other| other == *address)
    }

    /// All that it did to accounts, in the ledger's order.
    pub(super) fn updates<'a>(
        &'a self,
        transfers: &'a [Transfer],
        receipts: &'a [BlockReceipt],
    ) -> impl Iterator<Item = (Address, Update<'a>)> {
        let deltas = self.deltas().flat_map(|delta| {
            let debits = delta.debits.iter().map(|debit| (debit.address, Update::Debit(debit)));
            debits.chain(delta.credits.iter().map(|credit| (credit.address, Update::Credit(credit.amount))))
        });
        let rewards = self.rewards.iter().map(|&(address, amount)| (address, Update::Reward(amount)));
        let calls = self.changes.accounts.iter().map(|&(address, account)| (address, Update::AfterCalls(account)));
        let mut receipts = receipts.iter().peekable();
        let parties = transfers.iter().zip(0..).flat_map(move |(transfer, position)| {
            let moved = receipts.next_if(|receipt| receipt.position == position).into_iter().flat_map(movers);
            let parties = [transfer.sender(), transfer.recipient()].into_iter().chain(moved);
            parties.map(move |address| (address, Update::Party(position)))
        });
        deltas.chain(rewards).chain(calls).chain(parties)
    }
}

/// Both ends of each move in a call.
fn movers(call: &BlockReceipt) -> impl Iterator<Item = Address> {
    call.receipt.moves.iter().flat_map(|moved| [Some(moved.from), moved.to]).flatten()
}
