//! The whole state at any past height, at one seek for each read.

use sherd_consensus::Height;
use sherd_contracts::{Code, Slot, State, Unreadable};
use sherd_directory::Ledger;
use sherd_primitives::{Account, Address, Hash};

use super::block::StoredBlock;
use super::{HistoryError, read_tail};
use crate::disk::key;
use crate::{Archive, StoreError, Table};

/// The state after one final block, on a lookup node.
pub struct PastState<'a> {
    archive: Archive<'a>,
    latest: &'a Ledger,
    height: Height,
    /// The index answers for the blocks below this.
    end: Height,
    /// The rest, read once.
    tail: Vec<StoredBlock>,
}

impl<'a> PastState<'a> {
    /// The state after the block at `height`, which is not above `latest`.
    pub fn at(archive: Archive<'a>, latest: &'a Ledger, height: Height) -> Result<Self, HistoryError> {
        let end = archive.history_end()?.min(height + 1);
        Ok(Self { archive, latest, height, end, tail: read_tail(archive, latest.genesis(), end..=height)? })
    }

    /// X1: every block with contracts writes its parent's hash into one of 256 slots, so those need no index.
    fn block_hash_slot(&self, slot: &Slot) -> Result<Hash, Unreadable> {
        let mut recent = self.height.saturating_sub(256)..self.height;
        let Some(parent) = recent.find(|height| Slot::of_block_hash(*height) == *slot) else { return Ok(Hash::ZERO) };
        let block = self.archive.block(parent + 1).map_err(unreadable)?;
        let header = block.ok_or_else(|| Unreadable(format!("block {} is not stored", parent + 1)))?.block.header;
        Ok(if header.rules.has_contracts() { header.parent } else { Hash::ZERO })
    }
}

fn unreadable(error: StoreError) -> Unreadable {
    Unreadable(error.0)
}

impl State for PastState<'_> {
    fn account(&self, address: &Address) -> Result<Account, Unreadable> {
        let recorded = self.archive.recorded_account(address, self.end).map_err(unreadable)?;
        Ok(self.tail.iter().fold(recorded, |account, block| block.effect_on(address, account)))
    }

    fn code(&self, address: &Address) -> Result<Option<Code>, Unreadable> {
        Ok(self.latest.state().code_at(address, self.height).cloned())
    }

    fn slot(&self, slot: &Slot) -> Result<Hash, Unreadable> {
        if slot.address == Address::ZERO {
            return self.block_hash_slot(slot);
        }
        if let Some(word) = self.tail.iter().rev().find_map(|block| block.changes.slot(slot)) {
            return Ok(word);
        }
        Ok(self.archive.last_write(slot, self.end).map_err(unreadable)?.map_or(Hash::ZERO, |(_, word)| word))
    }
}

impl Archive<'_> {
    /// The last recorded block below the height `end` that changed a slot, and what it left there.
    pub(super) fn last_write(&self, slot: &Slot, end: Height) -> Result<Option<(Height, Hash)>, StoreError> {
        let Some(last) = end.checked_sub(1) else { return Ok(None) };
        let (start, mut found) = (key::slot_newest_first(slot, last), None);
        let prefix = &start[..start.len() - size_of::<Height>()];
        self.each(Table::SlotHistory, &start, |key, versions: Vec<(Height, Hash)>| {
            found = versions.into_iter().rfind(|(height, _)| *height < end).filter(|_| key.starts_with(prefix));
            false
        })?;
        Ok(found)
    }
}
