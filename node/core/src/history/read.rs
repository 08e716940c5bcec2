//! Reading one address's history. An answer is whole, or it is an error.

use sherd_consensus::Height;
use sherd_directory::Genesis;
use sherd_primitives::{Account, Address, Amount, Transfer};

use super::changes::{Change, StoredBlock};
use super::{MAX_RUN_TRANSFERS, RUN_BLOCKS};
use crate::disk::key;
use crate::{Archive, StoreError, Table};

/// How far past the index a reader goes.
const MAX_TAIL_BLOCKS: Height = 4 * RUN_BLOCKS;
const MAX_TAIL_TRANSFERS: u64 = 2 * MAX_RUN_TRANSFERS;

/// An entry's place. Entries sort by it, oldest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct HistoryCursor {
    /// The final block.
    pub height: Height,
    /// A transfer's place in it. A reward has `u32::MAX`.
    pub position: u32,
}

/// One thing that happened to an address.
pub struct HistoryEntry {
    /// Where it is.
    pub cursor: HistoryCursor,
    /// What it is.
    pub item: HistoryItem,
}

/// What can happen to an address.
pub enum HistoryItem {
    /// It sent or received this.
    Transfer(Transfer),
    /// A hand-over paid it this much, or block 0 allocated it.
    Reward(Amount),
}

/// Why there is no answer.
#[derive(Debug, thiserror::Error)]
pub enum HistoryError {
    /// The disk failed.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The answer needs this block, which is not in the index yet.
    #[error("block {0} is not indexed by address yet")]
    Unindexed(Height),
}

impl Archive<'_> {
    /// The first block that [`Table::History`] lacks.
    pub fn history_end(&self) -> Result<Height, StoreError> {
        Ok(self.read(Table::Meta, key::HISTORY_END)?.unwrap_or(0))
    }

    /// Visits an account's recorded changes below the height `end`, newest first, until `visit` returns false.
    fn each_change(
        &self,
        address: &Address,
        end: Height,
        mut visit: impl FnMut(Change) -> bool,
    ) -> Result<(), StoreError> {
        let Some(last) = end.checked_sub(1) else { return Ok(()) };
        self.each(Table::History, &key::newest_first(address, last), |key, changes: Vec<Change>| {
            key.starts_with(&address.0) && changes.into_iter().rev().filter(|it| it.height < end).all(&mut visit)
        })
    }

    /// An account before the block at `end`, up to which the index must reach.
    pub(super) fn recorded_account(&self, address: &Address, end: Height) -> Result<Account, StoreError> {
        let mut account = Account::default();
        self.each_change(address, end, |change| {
            account = change.account;
            false
        })?;
        Ok(account)
    }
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
    /// The account after the final block at `height`.
    pub fn account(&self, height: Height) -> Result<Account, HistoryError> {
        let end = self.archive.history_end()?.min(height + 1);
        let recorded = self.archive.recorded_account(&self.address, end)?;
        Ok(self.tail(end, height, recorded, false)?.last().map_or(recorded, |change| change.account))
    }

    /// Up to `limit` entries, newest first from `from`, which is in a final block. Also gives the place of the next.
    pub fn page(
        &self,
        from: HistoryCursor,
        limit: usize,
    ) -> Result<(Vec<HistoryEntry>, Option<HistoryCursor>), HistoryError> {
        let (end, mut found) = (self.archive.history_end()?.min(from.height + 1), Vec::new());
        let mut take = |Change { height, reward, positions, .. }| {
            let reward = (reward > Amount::ZERO).then_some((u32::MAX, Some(reward)));
            let places = reward.into_iter().chain(positions.into_iter().rev().map(|position| (position, None)));
            let places = places.map(|(position, reward)| (HistoryCursor { height, position }, reward));
            found.extend(places.filter(|(cursor, _)| *cursor <= from).take(limit + 1 - found.len()));
            found.len() <= limit
        };
        if self.tail(end, from.height, Account::default(), true)?.into_iter().rev().all(&mut take) {
            self.archive.each_change(&self.address, end, take)?;
        }
        let next = found.get(limit).map(|(cursor, _)| *cursor);
        let entry = |(cursor, reward): (_, Option<Amount>)| {
            let item = match reward {
                Some(amount) => HistoryItem::Reward(amount),
                None => HistoryItem::Transfer(self.transfer(cursor)?),
            };
            Ok(HistoryEntry { cursor, item })
        };
        Ok((found.into_iter().take(limit).map(entry).collect::<Result<_, HistoryError>>()?, next))
    }

    fn transfer(&self, HistoryCursor { height, position }: HistoryCursor) -> Result<Transfer, HistoryError> {
        let block = self.archive.block(height)?.ok_or(HistoryError::Unindexed(height))?.block;
        let found = self.archive.transfers(&block, position..position + 1, &self.genesis.transfers)?;
        found.and_then(|mut found| found.pop()).ok_or(HistoryError::Unindexed(height))
    }

    /// The changes in blocks that no run has taken yet, to an account that held `before`.
    fn tail(&self, first: Height, last: Height, before: Account, bodies: bool) -> Result<Vec<Change>, HistoryError> {
        let (mut changes, mut taken) = (Vec::<Change>::new(), 0);
        for height in first..=last {
            if last - first > MAX_TAIL_BLOCKS || taken > MAX_TAIL_TRANSFERS {
                return Err(HistoryError::Unindexed(first));
            }
            let unindexed = || HistoryError::Unindexed(height);
            let block = StoredBlock::read(self.archive, self.genesis, height)?.ok_or_else(unindexed)?;
            taken += u64::from(block.header().transfers);
            // A delta names both parties of each transfer, even of one that moves nothing.
            if !block.steps(&[]).any(|(address, _)| address == self.address) {
                continue;
            }
            let transfers =
                if bodies { block.transfers(self.archive, self.genesis)?.ok_or_else(unindexed)? } else { Vec::new() };
            for (_, step) in block.steps(&transfers).filter(|(address, _)| *address == self.address) {
                let account = changes.last().map_or(before, |change| change.account);
                step.record(&mut changes, height, account);
            }
        }
        Ok(changes)
    }
}
