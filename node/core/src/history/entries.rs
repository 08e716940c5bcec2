//! Listing one address's history. An answer is whole, or it is an error.

use sherd_consensus::Height;
use sherd_contracts::{Move, Receipt};
use sherd_directory::Genesis;
use sherd_primitives::{Account, Address, Amount, Hash, Transfer};

use super::accounts::AccountVersion;
use super::{HistoryError, read_tail};
use crate::Archive;

/// An entry's place. Entries sort by it, oldest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct HistoryCursor {
    /// The final block.
    pub height: Height,
    /// A transfer's place in it. A reward has `u32::MAX`.
    pub position: u32,
    /// 0 for the transfer itself. A call's moves count from 1.
    pub part: u32,
}

impl HistoryCursor {
    /// The place after all of a block.
    pub fn end_of(height: Height) -> Self {
        Self { height, position: u32::MAX, part: 0 }
    }
}

/// One thing that happened to an address: `from` lost `amount` and `fee`, and `to` got `amount`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct HistoryEntry {
    /// Where it is.
    pub cursor: HistoryCursor,
    /// What it is.
    pub kind: EntryKind,
    /// Its transfer. A reward has none.
    pub id: Option<Hash>,
    /// `None` for a reward.
    pub from: Option<Address>,
    /// `None` for coins that a contract destroyed.
    pub to: Option<Address>,
    /// What changed hands.
    pub amount: Amount,
    /// What was paid for it in the end.
    pub fee: Amount,
}

/// What can happen to an address.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EntryKind {
    /// It sent or received a plain transfer.
    Transfer,
    /// It sent or received a call, or a contract moved its coins in one.
    Call,
    /// It sent or received a call that only cost its fee.
    FailedCall,
    /// A hand-over paid it, or block 0 allocated to it.
    Reward,
}

/// One address's past, on a lookup node.
pub struct History<'a> {
    /// The node's store.
    pub archive: Archive<'a>,
    /// Its network.
    pub genesis: &'a Genesis,
    /// Whose past it is.
    pub address: Address,
}

impl History<'_> {
    /// Up to `limit` entries, newest first from `from`, which is in a final block. Also gives the place of the next.
    pub fn page(
        &self,
        from: HistoryCursor,
        limit: usize,
    ) -> Result<(Vec<HistoryEntry>, Option<HistoryCursor>), HistoryError> {
        let (end, mut places) = (self.archive.history_end()?.min(from.height + 1), Vec::new());
        // Each place has an entry at least, but all of the first one's may lie beyond `from`.
        let wanted = limit + 2;
        let mut take = |AccountVersion { height, reward, positions, .. }| {
            let reward = (reward > Amount::ZERO).then_some((u32::MAX, Some(reward)));
            let all = reward.into_iter().chain(positions.into_iter().rev().map(|position| (position, None)));
            let all = all.map(|(position, reward)| (HistoryCursor { height, position, part: 0 }, reward));
            places.extend(all.filter(|(cursor, _)| *cursor <= from).take(wanted - places.len()));
            places.len() < wanted
        };
        if self.tail(end, from.height)?.into_iter().rev().all(&mut take) {
            self.archive.each_version(&self.address, end, take)?;
        }
        let mut entries = Vec::new();
        for (cursor, reward) in places {
            if entries.len() > limit {
                break;
            }
            let (kind, to) = (EntryKind::Reward, Some(self.address));
            let found = match reward {
                Some(amount) => {
                    vec![HistoryEntry { cursor, kind, id: None, from: None, to, amount, fee: Amount::ZERO }]
                }
                None => self.entries_at(cursor)?,
            };
            entries.extend(found.into_iter().rev().filter(|entry| entry.cursor <= from));
        }
        let next = entries.get(limit).map(|entry| entry.cursor);
        entries.truncate(limit);
        Ok((entries, next))
    }

    /// Its entries in one transfer, oldest first.
    fn entries_at(&self, cursor: HistoryCursor) -> Result<Vec<HistoryEntry>, HistoryError> {
        let HistoryCursor { height, position, .. } = cursor;
        let block = self.archive.block(height)?.ok_or(HistoryError::Unindexed(height))?.block;
        let found = self.archive.transfers(&block, position..position + 1, &self.genesis.transfers)?;
        let transfer = found.and_then(|mut found| found.pop()).ok_or(HistoryError::Unindexed(height))?;
        let mut receipt = None;
        if block.header.calls.is_some() {
            self.archive.each_receipt(height, position, |next| {
                receipt = (next.position == position).then_some(next.receipt);
                false
            })?;
        }
        let mut entries = entries_of(cursor, &transfer, receipt.as_ref());
        entries.retain(|entry| [entry.from, entry.to].contains(&Some(self.address)));
        Ok(entries)
    }

    /// Its versions in the blocks that no run has taken yet. Their balances mean nothing.
    fn tail(&self, first: Height, last: Height) -> Result<Vec<AccountVersion>, HistoryError> {
        let mut versions = Vec::new();
        for (block, height) in read_tail(self.archive, self.genesis, first..=last)?.iter().zip(first..) {
            let receipts = block.receipts(self.archive)?.ok_or(HistoryError::Unindexed(height))?;
            if block.may_concern(&self.address, &receipts) {
                let transfers = block.transfers(self.archive, self.genesis)?.ok_or(HistoryError::Unindexed(height))?;
                let own = block.updates(&transfers, &receipts).filter(|(address, _)| *address == self.address);
                own.for_each(|(_, update)| update.record(&mut versions, height, Account::default()));
            }
        }
        Ok(versions)
    }
}

/// Everybody's entries in one transfer, which has a receipt if it is a call.
fn entries_of(cursor: HistoryCursor, transfer: &Transfer, receipt: Option<&Receipt>) -> Vec<HistoryEntry> {
    let (id, from, to, amount) = (transfer.id(), transfer.sender(), Some(transfer.recipient()), transfer.amount());
    let (kind, fee) = (EntryKind::Transfer, transfer.fee());
    let plain = HistoryEntry { cursor, kind, id: Some(id), from: Some(from), to, amount, fee };
    let Some(receipt) = receipt else { return vec![plain] };
    let fee = receipt.fee(transfer.price());
    if !receipt.succeeded() {
        return vec![HistoryEntry { kind: EntryKind::FailedCall, amount: Amount::ZERO, fee, ..plain }];
    }
    let call = HistoryEntry { kind: EntryKind::Call, fee, ..plain };
    let inner = receipt.inner_moves(Move { from, to, amount });
    let moves = inner.iter().zip(1..).map(|(&Move { from, to, amount }, part)| {
        let cursor = HistoryCursor { part, ..cursor };
        HistoryEntry { cursor, from: Some(from), to, amount, fee: Amount::ZERO, ..call }
    });
    [call].into_iter().chain(moves).collect()
}
