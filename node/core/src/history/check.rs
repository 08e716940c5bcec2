//! Holding the index to the chain, for the audit. Where runs end is no part of the format, so it goes block by block.

use serde::de::DeserializeOwned;
use sherd_consensus::Height;
use sherd_directory::Ledger;
use sherd_primitives::Hash;

use super::accounts::AccountVersion;
use super::logs::Posting;
use super::records::Records;
use crate::audit::Flaw;
use crate::{Archive, StoreError, Table};

/// Checks all that the index must hold about the block that leads to `after`, and counts it.
///
/// It gives `None` for a block whose bodies are not stored.
pub(crate) fn check_block(archive: Archive, before: Option<&Ledger>, after: &Ledger) -> Result<Option<u64>, Flaw> {
    let (height, mut records) = (after.height(), Records::default());
    if height >= archive.history_end()? {
        return Ok(Some(0));
    }
    if records.add(archive, after.genesis(), height, before)?.is_none() {
        return Ok(None);
    }
    let wrong = |what: String| Err(Flaw(format!("the history index is wrong about {what}")));
    let mut accounts = Vec::from_iter(&records.accounts);
    accounts.sort_unstable_by_key(|(address, _)| **address);
    for (address, versions) in accounts {
        let stored = archive.last_version(address, height + 1)?;
        if stored.as_ref() != versions.first() || versions[0].account != after.account(address) {
            return wrong(format!("account {address}"));
        }
    }
    for (slot, ..) in &records.slots {
        if archive.last_write(slot, height + 1)? != Some((height, after.state().slot(slot))) {
            return wrong(format!("slot {} of {}", slot.key, slot.address));
        }
    }
    for (bucket, postings) in &records.logs {
        let mut holds = false;
        archive.each_posting_list(*bucket, height, |stored| {
            holds =
                stored.is_sorted_by_key(|it| it.height) && stored.iter().filter(|it| it.height == height).eq(postings);
            false
        })?;
        if !holds {
            return wrong("its logs".into());
        }
    }
    let postings: usize = records.logs.values().map(Vec::len).sum();
    Ok(Some((records.accounts.len() + records.slots.len() + postings) as u64))
}

/// How much the index holds, counted as [`check_block`] does.
pub(crate) fn count(archive: Archive) -> Result<u64, StoreError> {
    Ok(count_in::<AccountVersion>(archive, Table::History)?
        + count_in::<(Height, Hash)>(archive, Table::SlotHistory)?
        + count_in::<Posting>(archive, Table::LogIndex)?)
}

fn count_in<T: DeserializeOwned>(archive: Archive, table: Table) -> Result<u64, StoreError> {
    let mut count = 0;
    archive.each(table, &[], |_, record: Vec<T>| {
        // No run writes an empty record, and one would hide those behind it.
        count += record.len().max(1) as u64;
        true
    })?;
    Ok(count)
}
