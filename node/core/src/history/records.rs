//! What some consecutive blocks add to the index.

use sherd_consensus::Height;
use sherd_contracts::Slot;
use sherd_directory::{Genesis, Ledger};
use sherd_primitives::{Address, FastMap, Hash};

use super::accounts::AccountVersion;
use super::block::StoredBlock;
use super::logs::{Bucket, Criterion, Posting};
use crate::disk::key;
use crate::{Archive, StoreError, Table, Write};

#[derive(Default)]
pub(super) struct Records {
    pub(super) accounts: FastMap<Address, Vec<AccountVersion>>,
    pub(super) slots: Vec<(Slot, Height, Hash)>,
    pub(super) logs: FastMap<Bucket, Vec<Posting>>,
    /// How many updates, slots and postings went into them.
    pub(super) items: usize,
}

impl Records {
    /// Adds the next block and returns it, unless a part of it is not stored.
    ///
    /// `before` is the state before the first block added. Without it, each account costs a read of the index.
    pub(super) fn add(
        &mut self,
        archive: Archive,
        genesis: &Genesis,
        height: Height,
        before: Option<&Ledger>,
    ) -> Result<Option<StoredBlock>, StoreError> {
        let Some(block) = StoredBlock::read(archive, genesis, height)? else { return Ok(None) };
        let Some((transfers, receipts)) = block.transfers(archive, genesis)?.zip(block.receipts(archive)?) else {
            return Ok(None);
        };
        for (address, update) in block.updates(&transfers, &receipts) {
            let versions = self.accounts.entry(address).or_default();
            let account = match (versions.last(), before) {
                (Some(version), _) => version.account,
                (None, Some(ledger)) => ledger.account(&address),
                (None, None) => archive.recorded_account(&address, height)?,
            };
            update.record(versions, height, account);
            self.items += 1;
        }
        self.slots.extend(block.changes.slots.iter().map(|&(slot, word)| (slot, height, word)));
        let mut criteria: Vec<_> =
            receipts.iter().flat_map(|call| &call.receipt.logs).flat_map(Criterion::all_of).collect();
        criteria.sort_unstable();
        criteria.dedup();
        self.items += block.changes.slots.len() + criteria.len();
        for Criterion { bucket, fingerprint } in criteria {
            self.logs.entry(bucket).or_default().push(Posting { height, fingerprint });
        }
        Ok(Some(block))
    }

    /// The store takes keys in order much faster.
    pub(super) fn into_writes(mut self) -> Vec<Write> {
        let (mut accounts, mut logs) = (Vec::from_iter(self.accounts), Vec::from_iter(self.logs));
        accounts.sort_unstable_by_key(|(address, _)| *address);
        self.slots.sort_unstable_by_key(|&(slot, height, _)| (slot, height));
        logs.sort_unstable_by_key(|(bucket, _)| *bucket);
        let accounts = accounts.iter().map(|(address, versions)| {
            Write::put(Table::History, key::newest_first(address, versions[0].height), versions)
        });
        let slots = self.slots.chunk_by(|a, b| a.0 == b.0).map(|written| {
            let versions: Vec<_> = written.iter().map(|&(_, height, word)| (height, word)).collect();
            Write::put(Table::SlotHistory, key::slot_newest_first(&written[0].0, written[0].1), &versions)
        });
        let logs = logs.iter().map(|(bucket, postings)| {
            Write::put(Table::LogIndex, bucket.key(postings[postings.len() - 1].height), postings)
        });
        accounts.chain(slots).chain(logs).collect()
    }
}
