//! Replays a lookup node's chain from genesis, trusting nothing that is stored.
//!
//! This file runs the ledger forward and holds the stored accounts to it. All else about a block follows from the
//! ledger before it, so `block.rs` checks many blocks at once.

mod block;

use std::sync::Arc;

use rayon::prelude::*;
use serde::Serialize;
use sherd_consensus::Height;
use sherd_contracts::{Leaves, Outcome};
use sherd_directory::{BlockReceipt, Genesis, Ledger, Recovery, Transition};
use sherd_primitives::{Account, Amount, Crypto, Hash};
use sherd_shard::VerifiedMicroblock;

use self::block::{Stored, Tally};
use crate::disk::key;
use crate::history;
use crate::{Archive, Gaps, Head, StoreError, Table, Write};

/// A *run* of blocks is one thread's work. It ends once it has enough transfers for a good multiplication.
const RUN_TRANSFERS: u32 = 8_192;
const RUN_BLOCKS: usize = 64;
/// Each waiting run keeps its versions of the state in memory.
const RUNS_AT_ONCE: usize = 16;

/// A chain in which nothing is wrong.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Audit {
    /// Its last block.
    pub height: Height,
    /// That block's hash.
    pub block_hash: Hash,
    /// The root of the accounts after it.
    pub state_root: Hash,
    /// How many epochs have ended.
    pub hand_overs: u64,
    /// How many transfers are final.
    pub transfers: u64,
    /// How many accounts there are.
    pub accounts: usize,
    /// Their balances and the unpaid rewards together, which is exactly genesis plus rewards.
    pub supply: Amount,
    /// Transfers whose bodies the node had yet to fetch when it stopped. Only their certified effect was checked.
    pub transfers_to_fetch: u64,
    /// Transfers that it had yet to index, those above included.
    pub transfers_to_index: u64,
}

/// Why a store does not pass.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum AuditError {
    /// Its head cannot be read.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// It holds no chain.
    #[error("the database holds no chain yet: start the node first")]
    Empty,
    /// It is not a lookup's.
    #[error("this node does not keep the whole chain: audit the data of a node that has always run with --lookup")]
    Pruned,
    /// It is a lookup's that took a snapshot, and has yet to fetch what it skipped.
    #[error(
        "this lookup's history has a gap: it lacks {0}, which no peer served, so it took a snapshot; run it with a \
         lookup that has them as a bootnode until it has fetched them, or audit another lookup"
    )]
    Gap(Gaps),
    /// The first thing wrong.
    #[error("block {height}: {what}")]
    Wrong {
        /// The block at which it shows.
        height: Height,
        /// What it is.
        what: String,
    },
}

/// Something wrong, before it is given a height.
pub(crate) struct Flaw(pub(crate) String);

impl<E: std::error::Error> From<E> for Flaw {
    fn from(error: E) -> Self {
        Self(error.to_string())
    }
}

impl Flaw {
    fn at(self, height: Height) -> AuditError {
        AuditError::Wrong { height, what: self.0 }
    }
}

fn require(holds: bool, otherwise: &str) -> Result<(), Flaw> {
    if holds { Ok(()) } else { Err(Flaw(otherwise.to_owned())) }
}

/// Checks everything in a store that nothing is writing to.
///
/// `progress` is told the height that has been checked, and the last one.
pub fn audit(
    archive: Archive,
    genesis: Arc<Genesis>,
    recovery: Recovery,
    crypto: Arc<dyn Crypto>,
    mut progress: impl FnMut(Height, Height),
) -> Result<Audit, AuditError> {
    let head = archive.head()?.ok_or(AuditError::Empty)?;
    if !head.lookup {
        return Err(AuditError::Pruned);
    }
    let gaps = archive.gaps(&head)?;
    if gaps.first().is_some() {
        return Err(AuditError::Gap(gaps));
    }
    let mut founding = Ledger::found(genesis, crypto);
    founding.ledger = founding.ledger.following(recovery).map_err(|error| Flaw::from(error).at(0))?;
    let mut replay = Replay::found(archive, &head, founding).map_err(|flaw| flaw.at(0))?;
    let mut tally = Tally::default();
    tally.check_history(archive, None, &replay.ledger).map_err(|flaw| flaw.at(0))?;
    while replay.ledger.height() < head.height {
        let mut runs = Vec::new();
        let replayed = replay.fill(&mut runs);
        let outcomes: Vec<_> = runs.par_iter().map(|run| block::check_run(archive, run)).collect();
        for outcome in outcomes {
            tally += outcome?;
        }
        // The runs end with the block that did not replay, so what they found comes first.
        replayed?;
        progress(replay.ledger.height(), head.height);
    }
    replay.finish(tally).map_err(|flaw| flaw.at(head.height))
}

struct Replay<'a> {
    archive: Archive<'a>,
    head: &'a Head,
    ledger: Ledger,
}

impl<'a> Replay<'a> {
    fn found(archive: Archive<'a>, head: &'a Head, founding: Transition) -> Result<Self, Flaw> {
        let (block, mut replay) = (founding.block.clone(), Self { archive, head, ledger: founding.ledger.clone() });
        let same =
            head.genesis == replay.ledger.genesis_hash() && archive.block(0)?.is_some_and(|it| it.block == block);
        require(same, "it is not the one that the genesis file gives")?;
        replay.adopt(founding)?;
        Ok(replay)
    }

    fn fill(&mut self, runs: &mut Vec<Vec<Stored>>) -> Result<(), AuditError> {
        while runs.len() < RUNS_AT_ONCE && self.ledger.height() < self.head.height {
            let (run, mut transfers) = (runs.push_mut(Vec::new()), 0);
            while run.len() < RUN_BLOCKS && transfers < RUN_TRANSFERS && self.ledger.height() < self.head.height {
                let height = self.ledger.height() + 1;
                self.step(run).map_err(|flaw| flaw.at(height))?;
                transfers += self.ledger.header().transfers;
            }
        }
        Ok(())
    }

    /// Executes the next block, and leaves it in `run` for the remaining checks.
    fn step(&mut self, run: &mut Vec<Stored>) -> Result<(), Flaw> {
        let full = self.archive.full_block(self.ledger.height() + 1)?;
        let full = full.ok_or(Flaw("it or one of its microblocks is missing".into()))?;
        let stored = run.push_mut(Stored { before: self.ledger.clone(), full: full.clone(), after: None });
        let microblocks = full.microblocks.into_iter().map(VerifiedMicroblock::trusted).collect();
        let transition = self.ledger.replay(&full.block.block, microblocks)?;

        let (before, after) = (&self.ledger, &transition.ledger);
        let held = |ledger: &Ledger| {
            let balances = transition.changed.accounts.iter().map(|(address, _)| ledger.account(address).balance);
            ledger.supply().checked_sub(total(ledger, balances)?)
        };
        // What the accounts that it left alone must hold cannot have changed.
        require(held(before).is_some() && held(before) == held(after), "it does not conserve coins")?;
        self.adopt(transition)?;
        stored.after = Some(self.ledger.clone());
        Ok(())
    }

    /// Moves to the ledger after a block, once the records that were written with it prove right.
    fn adopt(&mut self, Transition { ledger, mut changed, calls, payouts, .. }: Transition) -> Result<(), Flaw> {
        self.ledger = ledger;
        let (archive, height) = (self.archive, self.ledger.height());
        require(archive.height_of(&self.ledger.hash())? == Some(height), "the index of blocks is wrong about it")?;
        if height == 0 || self.ledger.header().hands_over {
            require(is_stored(archive, Write::epoch(&self.ledger, payouts))?, "the record of the next epoch is wrong")?;
        }
        if self.ledger.header().calls.is_some() {
            require(archive.call_changes(height)? == Some(calls.changes), "the record of its calls' changes is wrong")?;
            let are_right = has_receipts(archive, height, calls.receipts)?;
            require(are_right, "its stored receipts are not the ones that its calls give")?;
        }
        if self.head.base_chunks == 0 || height > self.head.base_height {
            let mut stored: Leaves = archive.read(Table::Changes, &key::number(height))?.unwrap_or_default();
            // A record's order is no part of the format.
            stored.sort();
            changed.sort();
            if stored != changed {
                self.compare(&stored)?;
                return Err(Flaw("its record of changed accounts does not list the right ones".into()));
            }
        } else if height == self.head.base_height {
            let mut leaves = 0;
            for index in 0..self.head.base_chunks {
                let chunk: Leaves = archive.read(Table::Base, &key::chunk(height, index))?.unwrap_or_default();
                self.compare(&chunk)?;
                leaves += chunk.len() as u64;
            }
            require(leaves == self.ledger.state().leaves(), "the state stored at this height is not all there")?;
        }
        Ok(())
    }

    fn compare(&self, stored: &Leaves) -> Result<(), Flaw> {
        let state = self.ledger.state();
        if let Some((slot, _)) = stored.slots.iter().find(|(slot, word)| state.slot(slot) != *word) {
            return Err(Flaw(format!("slot {} of {} is not stored as the chain leaves it", slot.key, slot.address)));
        }
        if let Some((address, _)) = stored.contracts.iter().find(|(at, contract)| state.contract(at) != Some(contract))
        {
            return Err(Flaw(format!("the code stored for {address} is not what the chain gives it")));
        }
        let show = |account: Account| format!("{} coins and nonce {}", account.balance, account.nonce);
        match stored.accounts.iter().find(|(address, account)| self.ledger.account(address) != *account) {
            None => Ok(()),
            Some((address, account)) => Err(Flaw(format!(
                "account {address} is stored with {}, and the chain gives it {}",
                show(*account),
                show(self.ledger.account(address))
            ))),
        }
    }

    fn finish(self, tally: Tally) -> Result<Audit, Flaw> {
        let Self { archive, head, ledger } = self;
        let (header, supply) = (ledger.header(), ledger.supply());
        let balances = ledger.state().iter().map(|(_, account)| account.balance);
        require(total(&ledger, balances) == Some(supply), "the coins after it are not genesis plus rewards")?;
        require(archive.state(head)?.root() == header.state_root, "the stored accounts are not the ones after it")?;
        let epoch_state_fits = archive.epoch_state()?.hash() == header.epoch_state && head.epoch == ledger.epoch();
        require(epoch_state_fits, "the stored state of the epoch is not the one after it")?;
        // Every entry that should be there was found, so any more are ones that the chain never made.
        for (table, expected) in [
            (Table::Blocks, head.height + 1),
            (Table::Heights, head.height + 1),
            (Table::Epochs, head.epoch + 1),
            (Table::Proofs, head.epoch),
            (Table::Locations, header.total_transfers - tally.to_index),
        ] {
            let mut found = 0;
            archive.0.scan(table, &[], &mut |_, _| {
                found += 1;
                true
            })?;
            require(
                found == expected,
                &format!("{found} {table:?} are stored, and the chain up to it has {expected}"),
            )?;
        }
        require(archive.history_end()? <= head.height + 1, "the history index claims blocks after it")?;
        let is_exact = tally.history_unchecked || history::check::count(archive)? == tally.history;
        require(is_exact, "the history index holds more than the chain up to it gives")?;
        Ok(Audit {
            height: head.height,
            block_hash: ledger.hash(),
            state_root: header.state_root,
            hand_overs: ledger.epoch(),
            transfers: header.total_transfers,
            accounts: ledger.state().len(),
            supply,
            transfers_to_fetch: tally.to_fetch,
            transfers_to_index: tally.to_index,
        })
    }
}

/// The pot and `balances` together.
fn total(ledger: &Ledger, mut balances: impl Iterator<Item = Amount>) -> Option<Amount> {
    balances.try_fold(ledger.epoch_state().pot, Amount::checked_add)
}

/// Whether the store holds exactly what `write` would put there.
fn is_stored(archive: Archive, write: Write) -> Result<bool, StoreError> {
    let Write::Put(table, key, value) = write else { return Ok(false) };
    Ok(archive.0.get(table, &key)? == Some(value))
}

/// Whether a block's stored receipts are `expected`. Another release may cut its pages, and word a failure, otherwise.
fn has_receipts(archive: Archive, height: Height, expected: Vec<BlockReceipt>) -> Result<bool, StoreError> {
    let (mut stored, mut keys_fit) = (Vec::new(), true);
    archive.each(Table::Receipts, &key::chunk(height, 0), |key, page: Vec<BlockReceipt>| {
        let is_of_block = key::leading_number(key) == Some(height);
        if is_of_block {
            keys_fit &= page.last().is_some_and(|last| key == key::chunk(height, last.position));
            stored.extend(page);
        }
        is_of_block
    })?;
    let unworded = |mut call: BlockReceipt| {
        if let Outcome::Failed(reason) = &mut call.receipt.outcome {
            reason.clear();
        }
        call
    };
    Ok(keys_fit && stored.into_iter().map(unworded).eq(expected.into_iter().map(unworded)))
}

#[cfg(test)]
mod tests;
