//! Typed reads of a store. `None` means "not kept": a reader can race with pruning at any time.

use std::ops::Range;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use sherd_consensus::{Certified, Height, Record};
use sherd_contracts::Leaves;
use sherd_directory::{BlockReceipt, EpochProof, EpochState, FinalBlock, FullBlock, StateTree};
use sherd_primitives::{CommitteeId, Hash, Transfer, TransferRules, codec};
use sherd_shard::{Batch, MicroHeader, Microblock, MicroblockId, Selection};

use super::{EpochRecord, Head, Location, Store, StoreError, Table, key};
use crate::Reply;
use crate::seat::next_logged_block;

type Read<T> = Result<Option<T>, StoreError>;

/// The chain that a store holds.
#[derive(Clone, Copy)]
pub struct Archive<'a>(pub &'a dyn Store);

fn decode<T: DeserializeOwned>(table: Table, bytes: &[u8]) -> Result<T, StoreError> {
    codec::decode(bytes).map_err(|error| StoreError::damaged(format_args!("the stored {table:?} are damaged: {error}")))
}

fn damaged(what: &str) -> StoreError {
    StoreError::damaged(format_args!("the stored {what} is missing or damaged"))
}

impl Archive<'_> {
    pub(crate) fn read<T: DeserializeOwned>(&self, table: Table, key: &[u8]) -> Read<T> {
        self.0.get(table, key)?.map(|bytes| decode(table, &bytes)).transpose()
    }

    /// Visits decoded values from `from` on, until `visit` returns false.
    pub(crate) fn each<T: DeserializeOwned>(
        &self,
        table: Table,
        from: &[u8],
        mut visit: impl FnMut(&[u8], T) -> bool,
    ) -> Result<(), StoreError> {
        let mut result = Ok(());
        self.0.scan(table, from, &mut |key, bytes| {
            decode(table, bytes).map(|value| visit(key, value)).unwrap_or_else(|error| {
                result = Err(error);
                false
            })
        })?;
        result
    }

    /// Where the chain stands, or `None` for a new store. It refuses a format that this release does not know.
    pub fn head(&self) -> Read<Head> {
        match self.read::<u32>(Table::Meta, key::FORMAT)? {
            None => Ok(None),
            Some(1..=Head::FORMAT) => self.read(Table::Meta, key::HEAD)?.ok_or_else(|| damaged("head")).map(Some),
            Some(other) => Err(StoreError(format!(
                "the data has format {other}, and this release reads 1 to {}; upgrade sherd",
                Head::FORMAT
            ))),
        }
    }

    /// The epoch state at the head.
    pub fn epoch_state(&self) -> Result<EpochState, StoreError> {
        self.read(Table::Meta, key::EPOCH_STATE)?.ok_or_else(|| damaged("epoch state"))
    }

    /// Loads the whole state at the head. Only for a store that nothing is writing to.
    pub fn state(&self, head: &Head) -> Result<StateTree, StoreError> {
        let mut base = Leaves::default();
        for index in 0..head.base_chunks {
            base.append(
                &self.read(Table::Base, &key::chunk(head.base_height, index))?.ok_or_else(|| damaged("state"))?,
            );
        }
        let mut state = StateTree::default().with(&base);
        self.each(Table::Changes, &[], |_, changed: Leaves| {
            state = state.with(&changed);
            true
        })?;
        Ok(state)
    }

    /// A final block. Block 0 has an empty certificate.
    pub fn block(&self, height: Height) -> Read<Certified<FinalBlock>> {
        self.read(Table::Blocks, &key::number(height))
    }

    /// A final block with its microblocks, but not its calls' changes.
    pub fn full_block(&self, height: Height) -> Read<FullBlock> {
        self.block(height)?.map_or(Ok(None), |block| self.with_microblocks(block))
    }

    /// The same with the changes that it carries, if one message has room for both.
    pub(crate) fn block_for_peer(&self, height: Height) -> Read<FullBlock> {
        let Some(mut full) = self.full_block(height)? else { return Ok(None) };
        let header = &full.block.block.header;
        let has_room = header.transfers <= FullBlock::MAX_TRANSFERS_WITH_CHANGES;
        if has_room && header.calls.is_some_and(|calls| calls.carries_changes) {
            full.changes = self.call_changes(height)?;
        }
        Ok(Some(full))
    }

    /// R6: the last final block that this node prepared in its current directory, or voted for in view 0 (C8), or the
    /// next block in its Raft log.
    pub(crate) fn prepared_block(&self) -> Read<FullBlock> {
        let Some(head) = self.head()? else { return Ok(None) };
        let record: Option<Record<_>> = self.read(Table::Votes, &key::committee(CommitteeId::directory(head.epoch)))?;
        match record.and_then(Record::into_locked) {
            Some(block) => self.with_microblocks(block),
            None => self.block(head.height)?.map_or(Ok(None), |tip| next_logged_block(*self, &tip.block)),
        }
    }

    fn with_microblocks(&self, block: Certified<FinalBlock>) -> Read<FullBlock> {
        let FinalBlock { header, body } = &block.block;
        let microblocks: Read<Vec<_>> = body.microblocks.iter().map(|id| self.microblock(header.epoch, id)).collect();
        let Some(microblocks) = microblocks? else { return Ok(None) };
        Ok(Some(FullBlock { block: Arc::new(block), microblocks, changes: None }))
    }

    /// The net changes of the calls in the block at `height`, if it has any.
    pub fn call_changes(&self, height: Height) -> Read<Arc<Leaves>> {
        self.read(Table::CallChanges, &key::number(height))
    }

    /// Visits the stored receipts of the block at `height` from `position` on, until `visit` returns false.
    pub fn each_receipt(
        &self,
        height: Height,
        position: u32,
        mut visit: impl FnMut(BlockReceipt) -> bool,
    ) -> Result<(), StoreError> {
        self.each(Table::Receipts, &key::chunk(height, position), |key, page: Vec<BlockReceipt>| {
            key::leading_number(key) == Some(height)
                && page.into_iter().filter(|it| it.position >= position).all(&mut visit)
        })
    }

    /// The height of the final block with this hash.
    pub fn height_of(&self, block: &Hash) -> Read<Height> {
        self.read_in_any_generation(Table::Heights, block)
    }

    /// Where a final transfer is. A lookup node knows all that it has indexed; other nodes, those they accepted.
    pub fn locate(&self, id: &Hash) -> Read<Location> {
        self.read_in_any_generation(Table::Locations, id)
    }

    fn read_in_any_generation<T: DeserializeOwned>(&self, table: Table, hash: &Hash) -> Read<T> {
        let Some(head) = self.read::<Head>(Table::Meta, key::HEAD)? else { return Ok(None) };
        let generations = head.generation(head.first_epoch)..=head.generation(head.epoch);
        generations.rev().find_map(|generation| self.read(table, &key::hash(generation, hash)).transpose()).transpose()
    }

    /// Whether nothing is left to fetch and index of the block at `height`.
    pub(crate) fn is_indexed(&self, height: Height) -> Result<bool, StoreError> {
        let mut next = None;
        self.0.scan(Table::Unindexed, &key::number(height), &mut |key, _| {
            next = key::leading_number(key);
            false
        })?;
        Ok(next != Some(height))
    }

    /// A microblock's header and certificate.
    pub fn micro_header(&self, epoch: u64, id: &MicroblockId) -> Read<Certified<MicroHeader>> {
        self.read(Table::MicroHeaders, &key::microblock(epoch, id))
    }

    /// The headers of the microblocks that `block` merges, in its order.
    pub fn micro_headers(&self, block: &FinalBlock) -> Read<Vec<Certified<MicroHeader>>> {
        block.body.microblocks.iter().map(|id| self.micro_header(block.header.epoch, id)).collect()
    }

    /// A whole microblock.
    pub fn microblock(&self, epoch: u64, id: &MicroblockId) -> Read<Arc<Microblock>> {
        let parts = self.micro_header(epoch, id)?.zip(self.read(Table::Deltas, &key::microblock(epoch, id))?);
        Ok(parts.map(|(Certified { block, certificate }, delta)| {
            Arc::new(Microblock { header: block, certificate, delta })
        }))
    }

    /// Up to `limit` of a shard's microblocks, merged or not, from a height on.
    pub(crate) fn microblock_ids(
        &self,
        epoch: u64,
        shard: u16,
        from: Height,
        limit: usize,
    ) -> Result<Vec<MicroblockId>, StoreError> {
        let (prefix, mut ids) = (key::shard(epoch, shard), Vec::new());
        let start = key::microblock(epoch, &MicroblockId { shard, height: from, hash: Hash::ZERO });
        self.0.scan(Table::MicroHeaders, &start, &mut |key, _| {
            let id = key.strip_prefix(&prefix[..]).and_then(|rest| {
                Some(MicroblockId { shard, height: key::leading_number(rest)?, hash: Hash(*rest.last_chunk()?) })
            });
            ids.extend(id);
            id.is_some() && ids.len() < limit
        })?;
        Ok(ids)
    }

    /// A batch that this node checked, or that a certified microblock names.
    pub fn batch(&self, epoch: u64, digest: &Hash) -> Read<Batch> {
        Ok(self.0.get(Table::Batches, &key::hash(epoch, digest))?.map(Batch))
    }

    /// The transfers at `positions` among those that `block` makes final, or `None` if their bodies are not kept.
    pub fn transfers(&self, block: &FinalBlock, positions: Range<u32>, rules: &TransferRules) -> Read<Vec<Transfer>> {
        let Some(headers) = self.micro_headers(block)? else { return Ok(None) };
        let (mut transfers, mut start) = (Vec::new(), 0);
        for selection in headers.iter().flat_map(|header| &header.block.selections) {
            let end = start + selection.applied.count() as u32;
            if start < positions.end && positions.start < end {
                let Some(batch) = self.batch(block.header.epoch, &selection.batch)? else { return Ok(None) };
                let wanted =
                    (positions.start.saturating_sub(start) as usize)..(positions.end.min(end) - start) as usize;
                let Some(found) = applied(&batch, selection, wanted, rules) else { return Ok(None) };
                transfers.extend(found);
            }
            start = end;
        }
        Ok(Some(transfers))
    }

    /// How an epoch began.
    pub fn epoch(&self, epoch: u64) -> Read<EpochRecord> {
        self.read(Table::Epochs, &key::number(epoch))
    }

    /// The proofs of consecutive hand-overs, starting with the one that ended `from`: about a megabyte at most.
    pub fn epoch_proofs(&self, from: u64) -> Result<Vec<EpochProof>, StoreError> {
        let (mut proofs, mut members) = (Vec::new(), 0);
        self.each(Table::Proofs, &key::number(from), |_, proof: EpochProof| {
            let consecutive = proof.header.block.epoch.checked_sub(from) == Some(proofs.len() as u64);
            if consecutive {
                members += proof.directory.len();
                proofs.push(proof);
            }
            consecutive && proofs.len() < Reply::MAX_PROOFS && members < 4_096
        })?;
        Ok(proofs)
    }

    /// The header with this hash and the directory after it, from which a node or light client can start (F7).
    pub fn checkpoint(&self, hash: &Hash) -> Read<EpochProof> {
        let Some(height) = self.height_of(hash)? else { return Ok(None) };
        let Some(block) = self.block(height)? else { return Ok(None) };
        let next = self.epoch(block.block.header.next_epoch())?;
        Ok(next.map(|record| EpochProof::new(&block, record.roster.directory_members())))
    }
}

/// A range of the transfers that `selection` marks in `batch`. `None` if a captured shard marked what is no transfer.
pub(crate) fn applied(
    batch: &Batch,
    selection: &Selection,
    range: Range<usize>,
    rules: &TransferRules,
) -> Option<Vec<Transfer>> {
    let parts = batch.unpack()?;
    let marked = selection.applied.iter().take(range.end).skip(range.start);
    marked.map(|at| Transfer::read(parts.get(at)?.clone(), rules).ok()).collect()
}
