//! The tables, their keys, and the writes that fill them. A change here is a new [`Head::FORMAT`].

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sherd_consensus::{Certified, Height};
use sherd_directory::{BlockReceipt, EpochProof, FinalBlock, Ledger, Payout, Roster};
use sherd_pow::Difficulty;
use sherd_primitives::{Amount, Hash};
use sherd_shard::{Batch, VerifiedMicroblock};

use super::Write;

const RECEIPT_PAGE_BYTES: usize = 16 << 10;

/// A key space. Numbers in keys are big-endian, so that keys sort by them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(u8)]
pub enum Table {
    /// The format, the [`Head`], the epoch state, how far the history index reaches, and a lookup's gaps.
    Meta = 0,
    /// Height and chunk index to leaves of the state.
    Base = 1,
    /// Height to the leaves that its block changed.
    Changes = 2,
    /// Height to certified final block.
    Blocks = 3,
    /// Generation and block hash to height.
    Heights = 4,
    /// Epoch and microblock id to certified header.
    MicroHeaders = 5,
    /// Epoch and microblock id to delta.
    Deltas = 6,
    /// Epoch and digest to batch.
    Batches = 7,
    /// Generation and transfer id to [`Location`].
    Locations = 8,
    /// Epoch to [`EpochRecord`].
    Epochs = 9,
    /// Epoch to the proof of the hand-over that ended it. These are kept far longer than the rest.
    Proofs = 10,
    /// Committee to vote record (C6).
    Votes = 11,
    /// Page number to accepted transfers (S3).
    Journal = 12,
    /// Height and shard, while their bodies are still to be indexed, to this node's transfers whose nonces they spent.
    Unindexed = 13,
    /// Id to a transfer that this node gave up, and why.
    Drops = 14,
    /// Address and height, newest first, to what a run of blocks from there on did to the account. Only on a lookup.
    History = 15,
    /// Height to the net changes of its block's calls (X5).
    CallChanges = 16,
    /// Height and last position to a page of receipts. A lookup has all, and another node those of the blocks it must answer for.
    Receipts = 17,
    /// Slot and height, newest first, to what a run of blocks from there on wrote to it. Only on a lookup.
    SlotHistory = 18,
    /// Contract or bucket of topics, and height, to the blocks with such logs in a run up to there. Only on a lookup.
    LogIndex = 19,
    /// Epoch and index to an entry of Raft's log that the chain does not hold yet. Index 0 has the term and vote (O2).
    RaftLog = 20,
}

pub(crate) mod key {
    use sherd_contracts::Slot;
    use sherd_primitives::{Address, CommitteeId, Group, Hash};
    use sherd_shard::MicroblockId;

    pub(crate) const FORMAT: &[u8] = b"format";
    pub(crate) const HEAD: &[u8] = b"head";
    pub(crate) const EPOCH_STATE: &[u8] = b"agenda";
    pub(crate) const HISTORY_END: &[u8] = b"history";
    pub(crate) const GAPS: &[u8] = b"gaps";

    pub(crate) fn number(number: u64) -> Vec<u8> {
        number.to_be_bytes().to_vec()
    }

    pub(crate) fn leading_number(key: &[u8]) -> Option<u64> {
        key.first_chunk().copied().map(u64::from_be_bytes)
    }

    pub(crate) fn chunk(height: u64, index: u32) -> Vec<u8> {
        [&height.to_be_bytes()[..], &index.to_be_bytes()].concat()
    }

    pub(crate) fn log(epoch: u64, index: u64) -> Vec<u8> {
        [epoch.to_be_bytes(), index.to_be_bytes()].concat()
    }

    pub(crate) fn hash(epoch: u64, hash: &Hash) -> Vec<u8> {
        [&epoch.to_be_bytes()[..], &hash.0].concat()
    }

    pub(crate) fn newest_first(address: &Address, height: u64) -> Vec<u8> {
        [&address.0[..], &(!height).to_be_bytes()].concat()
    }

    pub(crate) fn slot_newest_first(slot: &Slot, height: u64) -> Vec<u8> {
        [&slot.address.0[..], &slot.key.0, &(!height).to_be_bytes()].concat()
    }

    pub(crate) fn shard(epoch: u64, shard: u16) -> Vec<u8> {
        [&epoch.to_be_bytes()[..], &shard.to_be_bytes()].concat()
    }

    pub(crate) fn microblock(epoch: u64, id: &MicroblockId) -> Vec<u8> {
        [&shard(epoch, id.shard)[..], &id.height.to_be_bytes(), &id.hash.0].concat()
    }

    pub(crate) fn committee(id: CommitteeId) -> Vec<u8> {
        match id.group {
            Group::Directory => number(id.epoch),
            Group::Shard(index) if id.term == 0 => shard(id.epoch, index),
            Group::Shard(index) => [&shard(id.epoch, index)[..], &id.term.to_be_bytes()].concat(),
        }
    }
}

/// Where the stored chain stands. It changes in the same write as each block (F6).
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Head {
    /// The network.
    pub genesis: Hash,
    /// Whether the node keeps and indexes everything. It is fixed when the store is made.
    pub lookup: bool,
    /// The last final block.
    pub height: Height,
    /// The epoch of the block after it.
    pub epoch: u64,
    /// The oldest block from which every block is stored with its microblocks.
    pub first_height: Height,
    /// The oldest epoch with anything stored.
    pub first_epoch: u64,
    /// The height of the base.
    pub base_height: Height,
    /// How many chunks it has.
    pub base_chunks: u32,
    /// Leaves in the change records since.
    pub changes: u64,
    /// What this node's key was paid in the blocks that it applied.
    pub earned: Amount,
    /// The last checkpoint that the chain was found to contain.
    pub checkpoint: Option<Hash>,
}

impl Head {
    /// The version of the stored format. Format 2 adds records to format 1, and changes none.
    pub const FORMAT: u32 = 2;

    /// What the keys of [`Table::Heights`] and [`Table::Locations`] start with.
    ///
    /// A pruning node files them by epoch, to drop a whole epoch at once, and looks in each. A lookup has one pile.
    pub(crate) fn generation(&self, epoch: u64) -> u64 {
        if self.lookup { 0 } else { epoch }
    }

    pub(crate) fn save(&self) -> Write {
        Write::put(Table::Meta, key::HEAD.into(), self)
    }

    /// Makes `block` the head. `ledger` is the state after it.
    pub(crate) fn advance(&mut self, block: &Certified<FinalBlock>, ledger: &Ledger) -> [Write; 4] {
        (self.height, self.epoch) = (ledger.height(), ledger.epoch());
        let [block, height] = Write::block(self.generation(ledger.header().epoch), block, ledger);
        [block, height, Write::put(Table::Meta, key::EPOCH_STATE.into(), ledger.epoch_state()), self.save()]
    }

    /// Adopts the chunks written for `height` as the base.
    pub(crate) fn rebase(&mut self, height: Height, chunks: u32, changes_since: u64) -> [Write; 3] {
        (self.base_height, self.base_chunks, self.changes) = (height, chunks, changes_since);
        [
            Write::DeleteBelow(Table::Base, key::number(height)),
            Write::DeleteBelow(Table::Changes, key::number(height + 1)),
            self.save(),
        ]
    }

    /// Drops everything before `epoch`, which began after the block at `start`.
    pub(crate) fn prune(&mut self, epoch: u64, start: Height) -> Vec<Write> {
        (self.first_epoch, self.first_height) = (epoch, self.first_height.max(start + 1));
        let by_epoch =
            [Table::Heights, Table::MicroHeaders, Table::Deltas, Table::Batches, Table::Locations, Table::Epochs];
        let mut writes = Vec::from(by_epoch.map(|table| Write::DeleteBelow(table, key::number(epoch))));
        let by_height = [Table::Blocks, Table::CallChanges, Table::Receipts];
        writes.extend(by_height.map(|table| Write::DeleteBelow(table, key::number(start))));
        writes.push(self.save());
        writes
    }
}

/// Where a final transfer is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Location {
    /// The final block.
    pub height: Height,
    /// Its place among that block's transfers.
    pub position: u32,
}

/// How an epoch began.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct EpochRecord {
    /// Its committees.
    pub roster: Arc<Roster>,
    /// The height of the hand-over block before it, or 0.
    pub start: Height,
    /// The difficulty of its mining window.
    pub difficulty: Difficulty,
    /// What that block paid for the epoch before. Empty while the node lacks the block, which a snapshot skipped.
    pub payouts: Vec<Payout>,
}

impl Write {
    /// Stores a block, and its height under its hash. `ledger` is the state after it.
    pub(crate) fn block(generation: u64, block: &Certified<FinalBlock>, ledger: &Ledger) -> [Self; 2] {
        [
            Self::put(Table::Blocks, key::number(ledger.height()), block),
            Self::put(Table::Heights, key::hash(generation, &ledger.hash()), &ledger.height()),
        ]
    }

    pub(crate) fn microblock(microblock: &VerifiedMicroblock) -> [Self; 2] {
        let key = key::microblock(microblock.header.epoch, &microblock.id());
        let certified = Certified { block: &microblock.header, certificate: microblock.certificate.clone() };
        [Self::put(Table::MicroHeaders, key.clone(), &certified), Self::put(Table::Deltas, key, &microblock.delta)]
    }

    /// Stores the receipts of the block at `height`, in pages that are quick to read.
    pub(crate) fn receipts(height: Height, receipts: &[BlockReceipt]) -> impl Iterator<Item = Self> {
        let mut bytes = 0;
        let pages = receipts.split_inclusive(move |BlockReceipt { receipt, .. }| {
            bytes += 64 + 64 * receipt.moves.len() + receipt.logs.iter().map(|log| 128 + log.data.len()).sum::<usize>();
            let is_full = bytes >= RECEIPT_PAGE_BYTES;
            bytes *= usize::from(!is_full);
            is_full
        });
        pages.map(move |page| Self::put(Table::Receipts, key::chunk(height, page[page.len() - 1].position), &page))
    }

    /// Stores a batch.
    pub fn batch(epoch: u64, digest: &Hash, batch: &Batch) -> Self {
        Self::Put(Table::Batches, key::hash(epoch, digest), batch.0.clone())
    }

    pub(crate) fn epoch(ledger: &Ledger, payouts: Vec<Payout>) -> Self {
        let epoch_state = ledger.epoch_state();
        let record = EpochRecord {
            roster: epoch_state.roster.clone(),
            start: epoch_state.epoch_start,
            difficulty: epoch_state.difficulty,
            payouts,
        };
        Self::put(Table::Epochs, key::number(ledger.epoch()), &record)
    }

    pub(crate) fn proof(proof: &EpochProof) -> Self {
        Self::put(Table::Proofs, key::number(proof.header.block.epoch), proof)
    }
}
