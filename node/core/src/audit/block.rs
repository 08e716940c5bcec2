//! All that a block's signers vouched for, checked again: a captured committee can certify anything.

use std::ops::AddAssign;

use bytes::Bytes;
use sherd_consensus::{Block, Certified};
use sherd_directory::{EpochProof, FinalHeader, FullBlock, Ledger, TrustAnchor};
use sherd_primitives::Transfer;
use sherd_shard::{Execution, MicroHeader, ShardChain};

use super::{AuditError, Flaw, require};
use crate::disk::{applied, key};
use crate::{Archive, Location, Table, history};

/// A block as it was read, and the replayed ledger before it.
pub(super) struct Stored {
    pub(super) before: Ledger,
    pub(super) full: FullBlock,
    /// The ledger after it, unless it did not replay.
    pub(super) after: Option<Ledger>,
}

/// What was counted in the blocks checked.
#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    /// Transfers that the node had not got to when it stopped.
    pub(super) to_fetch: u64,
    pub(super) to_index: u64,
    /// What they must have added to the history index, unless missing bodies left some of that unchecked.
    pub(super) history: u64,
    pub(super) history_unchecked: bool,
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.to_fetch += other.to_fetch;
        self.to_index += other.to_index;
        self.history += other.history;
        self.history_unchecked |= other.history_unchecked;
    }
}

impl Tally {
    pub(super) fn check_history(
        &mut self,
        archive: Archive,
        before: Option<&Ledger>,
        after: &Ledger,
    ) -> Result<(), Flaw> {
        match history::check::check_block(archive, before, after)? {
            Some(count) => self.history += count,
            None => self.history_unchecked = true,
        }
        Ok(())
    }
}

/// Checks consecutive blocks, with the signatures of all their transfers in one multiplication.
pub(super) fn check_run(archive: Archive, run: &[Stored]) -> Result<Tally, AuditError> {
    let (mut tally, mut signed) = (Tally::default(), Vec::new());
    let checked = run.iter().try_for_each(|stored| {
        let transfers = stored.check(archive, &mut tally).map_err(|flaw| flaw.at(stored.before.height() + 1))?;
        signed.push(transfers);
        Ok(())
    });
    let Some(Stored { before: ledger, .. }) = run.first() else { return Ok(tally) };
    let verify = |transfers: &[Bytes]| ledger.crypto().check_transfers(transfers, &ledger.genesis().transfers);
    if verify(&signed.concat()).is_err() {
        for (height, transfers) in (ledger.height() + 1..).zip(&signed) {
            verify(transfers).map_err(|refusal| Flaw(format!("a transfer is forged: {refusal}")).at(height))?;
        }
    }
    checked.map(|()| tally)
}

impl Stored {
    /// Checks all but the signatures of the transfers, which it returns.
    fn check(&self, archive: Archive, tally: &mut Tally) -> Result<Vec<Bytes>, Flaw> {
        self.check_final_block(archive)?;
        let height = self.before.height() + 1;
        // The index is written in the same step that removes this note.
        let indexed = archive.is_indexed(height)?;
        let (mut signed, mut position) = (Vec::new(), 0);
        for run in self.full.microblocks.chunk_by(|a, b| a.header.shard == b.header.shard) {
            let (shard, shards) = (run[0].header.shard, &self.before.committees().shards);
            let mut chain = self.before.shard_chain(shard).ok_or(Flaw("it names an unknown shard".into()))?;
            let committee = &shards[usize::from(shard)];
            for microblock in run {
                let header = &microblock.header;
                let mut check = || {
                    let verified = self.before.verify_named(microblock.clone(), None)?;
                    let is_admitted = self.before.consensus().admits(committee, chain.schedule(), &header.origin);
                    require(is_admitted, "its proposer or attendance is wrong")?;
                    require(header.base < height, "it builds on a final block that came after it")?;
                    let transfers = self.execute(archive, &chain, header)?;
                    require(transfers.is_some() || !indexed, "one of its batches is missing")?;
                    chain.push(verified);
                    Ok(transfers)
                };
                let name = |Flaw(what)| Flaw(format!("microblock {} of shard {shard}: {what}", header.height));
                let transfers = check().map_err(name)?;
                tally.to_fetch += u64::from(if transfers.is_none() { header.transfers() } else { 0 });
                for (position, transfer) in (position..).zip(transfers.unwrap_or_default()) {
                    let location = archive.read(Table::Locations, &key::hash(0, &transfer.id()))?;
                    if location != indexed.then_some(Location { height, position }) {
                        return Err(Flaw(format!("the index is wrong about transfer {}", transfer.id())));
                    }
                    signed.push(transfer.bytes().clone());
                }
                position += header.transfers();
            }
        }
        tally.to_index += u64::from(if indexed { 0 } else { position });
        if let Some(after) = &self.after {
            tally.check_history(archive, Some(&self.before), after)?;
        }
        Ok(signed)
    }

    fn check_final_block(&self, archive: Archive) -> Result<(), Flaw> {
        let (Certified { block, certificate }, directory) = (&*self.full.block, &self.before.committees().directory);
        TrustAnchor::of(&self.before).check_block(&self.full.block)?;
        if !block.header.restarts {
            let is_admitted = self.before.consensus().admits(directory, &self.before.schedule(), block.origin());
            require(is_admitted, "its proposer or attendance is wrong")?;
            self.before.check_signatures(block, |_| false)?;
        }
        if block.header.hands_over {
            let proof: Option<EpochProof> = archive.read(Table::Proofs, &key::number(block.header.epoch))?;
            let holds = proof.is_some_and(|EpochProof { header, directory }| {
                (&header.block, &header.certificate) == (&block.header, certificate)
                    && FinalHeader::directory_hash(&directory) == block.header.next_directory
            });
            require(holds, "the proof of its hand-over is missing or wrong")?;
        }
        Ok(())
    }

    /// Runs the transfers that `header` marks and returns them, or `None` if a batch is not stored.
    fn execute(
        &self,
        archive: Archive,
        chain: &ShardChain,
        header: &MicroHeader,
    ) -> Result<Option<Vec<Transfer>>, Flaw> {
        let (mut transfers, mut whole) = (Vec::new(), true);
        for selection in &header.selections {
            let Some(batch) = archive.batch(header.epoch, &selection.batch)? else {
                whole = false;
                continue;
            };
            if batch.digest() != selection.batch {
                return Err(Flaw(format!("the transfers of batch {} are not the ones certified", selection.batch)));
            }
            let marked = applied(&batch, selection, 0..usize::MAX, &self.before.genesis().transfers);
            transfers.extend(marked.ok_or(Flaw("it marks something that is not a transfer".into()))?);
        }
        if !whole {
            return Ok(None);
        }
        let accounts = chain.accounts_on(&self.before, header.base);
        let mut execution = Execution::new(&accounts);
        require(transfers.iter().all(|transfer| execution.apply(transfer)), "one of its transfers cannot apply")?;
        require(execution.finish().hash() == header.delta, "its transfers do not give its delta")?;
        Ok(Some(transfers))
    }
}
