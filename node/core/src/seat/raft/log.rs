//! O3: a final block as one entry of Raft's log, and that log on disk.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sherd_consensus::raft::{Change, Entry, Logged, Position, Saved};
use sherd_consensus::{Block, Certified, Origin};
use sherd_contracts::Leaves;
use sherd_directory::{FinalBlock, FullBlock};
use sherd_primitives::Hash;
use sherd_shard::{Batch, Microblock};

use crate::disk::key;
use crate::effects::Effects;
use crate::{Archive, StoreError, Table, Write};

/// A final block with all that it takes to apply and index it. Cheap to clone.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LoggedBlock {
    /// The block.
    pub block: Arc<FinalBlock>,
    /// Its transfers, unless it has none.
    pub microblock: Option<Arc<Microblock>>,
    /// The net changes of its calls, if it [carries](sherd_directory::FinalHeader::carries) them.
    pub changes: Option<Arc<Leaves>>,
    /// The batches that the microblock names, in its order.
    pub batches: Arc<[Batch]>,
}

impl LoggedBlock {
    fn digests(&self) -> impl Iterator<Item = &Hash> {
        self.microblock.iter().flat_map(|microblock| &microblock.header.selections).map(|selection| &selection.batch)
    }

    /// Stores the batches on the word of the member that sent them.
    pub(crate) fn store_batches(&self, fx: &mut Effects) {
        let named = self.digests().zip(&*self.batches);
        fx.write_all(named.map(|(digest, batch)| Write::batch(self.block.header.epoch, digest, batch)));
    }
}

impl Block for LoggedBlock {
    fn hash(&self) -> Hash {
        self.block.hash()
    }

    fn origin(&self) -> &Origin {
        self.block.origin()
    }
}

impl Logged for LoggedBlock {
    fn position(&self) -> Option<Position> {
        self.block.body.position
    }

    fn bytes(&self) -> usize {
        let delta = self.microblock.as_ref().map_or(0, |it| it.delta.bytes(it.header.transfers()));
        let changes = self.changes.as_deref().map_or(0, Leaves::bytes);
        delta + changes + self.batches.iter().map(|batch| batch.0.len()).sum::<usize>()
    }
}

/// O5: where the log of `epoch` stands on a chain that ends with `tip`.
pub(super) fn position_of(tip: &FinalBlock, epoch: u64) -> Position {
    tip.body.position.filter(|it| tip.header.epoch == epoch && it.is_well_formed()).unwrap_or(Position::START)
}

/// Entries are stored without their batches, which go straight to where they will stay.
pub(super) fn save(fx: &mut Effects, epoch: u64, changes: &[Change<LoggedBlock>]) {
    for change in changes {
        match change {
            Change::Vote(vote) => fx.write_synced(Write::put(Table::RaftLog, key::log(epoch, 0), vote)),
            Change::Put(index, Entry { term, block }) => {
                block.iter().for_each(|block| block.store_batches(fx));
                let block = block.clone().map(|block| LoggedBlock { batches: Arc::default(), ..block });
                fx.write_synced(Write::put(Table::RaftLog, key::log(epoch, *index), &Entry { term: *term, block }));
            }
            Change::Remove(index) => fx.write(Write::Delete(Table::RaftLog, key::log(epoch, *index))),
        }
    }
}

pub(super) fn load(archive: Archive, epoch: u64, tip: Position) -> Result<Saved<LoggedBlock>, StoreError> {
    let mut entries = Vec::new();
    while let Some(mut entry) =
        archive.read::<Entry<LoggedBlock>>(Table::RaftLog, &key::log(epoch, tip.index + 1 + entries.len() as u64))?
    {
        if let Some(block) = &mut entry.block {
            let batches: Result<Option<_>, _> = block.digests().map(|digest| archive.batch(epoch, digest)).collect();
            block.batches = batches?.ok_or_else(|| StoreError::damaged("a batch of Raft's log is missing"))?;
        }
        entries.push(entry);
    }
    Ok(Saved { vote: archive.read(Table::RaftLog, &key::log(epoch, 0))?.unwrap_or_default(), entries })
}

/// R6: the block in this node's log that follows `tip`. A leader that is lost may have seen it committed.
pub(crate) fn next_logged_block(archive: Archive, tip: &FinalBlock) -> Result<Option<FullBlock>, StoreError> {
    let epoch = tip.header.next_epoch();
    let next = load(archive, epoch, position_of(tip, epoch))?.entries.into_iter().find_map(|entry| entry.block);
    Ok(next.map(|LoggedBlock { block, microblock, .. }| FullBlock {
        block: Arc::new(Certified::by_nobody(Arc::unwrap_or_clone(block))),
        microblocks: microblock.into_iter().collect(),
        changes: None,
    }))
}
