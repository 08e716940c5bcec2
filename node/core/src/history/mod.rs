//! A lookup node's index of the past: every version of each account and slot, and which blocks have which logs.
//!
//! It is built from the stored blocks, oldest first, so an old chain and a new block take the same path. A key for each
//! transfer would cost too much, so blocks are taken in *runs*, with one record for each account, slot or bucket of
//! logs that a run touches. Readers work out the *tail*, the few blocks after the last run, for themselves.

mod accounts;
mod block;
pub(crate) mod check;
mod entries;
mod logs;
mod records;
mod state;

use std::ops::RangeInclusive;

use sherd_consensus::Height;
use sherd_directory::{Genesis, Ledger};

use self::block::StoredBlock;
pub use self::entries::{EntryKind, History, HistoryCursor, HistoryEntry};
use self::records::Records;
pub use self::state::PastState;
use crate::disk::key;
use crate::effects::Effects;
use crate::job::JobResult;
use crate::{Archive, Head, JobKind, StoreError, Table, Write};

/// A run is due once this many blocks or transfers wait for it.
const RUN_BLOCKS: Height = 64;
const RUN_TRANSFERS: u64 = 16_384;
/// A run over an old chain ends once it has this many.
const MAX_RUN_BLOCKS: Height = 1_024;
const MAX_RUN_TRANSFERS: u64 = 65_536;
const MAX_RUN_ITEMS: usize = 1 << 20;
/// How far past the index a reader goes.
const MAX_TAIL_BLOCKS: Height = 4 * RUN_BLOCKS;
const MAX_TAIL_TRANSFERS: u64 = 2 * MAX_RUN_TRANSFERS;
const MAX_TAIL_LEAVES: usize = 1 << 19;

/// Why there is no answer.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum HistoryError {
    /// The disk failed.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The answer needs this block, which is not in the index yet.
    #[error("block {0} is not in the history index yet")]
    Unindexed(Height),
    /// A search for logs had read as much as one may, and was at this block.
    #[error("the search for logs got no further than block {0}; ask for fewer blocks, addresses or topics")]
    TooWide(Height),
}

impl Archive<'_> {
    /// The first block that the history index lacks.
    pub fn history_end(&self) -> Result<Height, StoreError> {
        Ok(self.read(Table::Meta, key::HISTORY_END)?.unwrap_or(0))
    }
}

fn read_tail(
    archive: Archive,
    genesis: &Genesis,
    heights: RangeInclusive<Height>,
) -> Result<Vec<StoredBlock>, HistoryError> {
    let (first, last, mut blocks, mut transfers, mut leaves) = (*heights.start(), *heights.end(), Vec::new(), 0, 0);
    for height in heights {
        if last - first > MAX_TAIL_BLOCKS || transfers > MAX_TAIL_TRANSFERS || leaves > MAX_TAIL_LEAVES {
            return Err(HistoryError::Unindexed(first));
        }
        let block = StoredBlock::read(archive, genesis, height)?.ok_or(HistoryError::Unindexed(height))?;
        (transfers, leaves) = (transfers + u64::from(block.header().transfers), leaves + block.changes.len());
        blocks.push(block);
    }
    Ok(blocks)
}

/// What a run made.
pub(crate) struct Run {
    writes: Vec<Write>,
    next: Height,
    total_transfers: u64,
    /// The state after it, if it reached its goal.
    ledger: Option<Ledger>,
}

pub(crate) struct HistoryBuilder {
    /// The first block that is not in the index.
    next: Height,
    /// How many transfers are. After a restart it is 0, which only brings the first run forward.
    total_transfers: u64,
    /// The state before `next`, which spares a run one read of the disk for each account.
    ledger: Option<Ledger>,
    /// The state at which the next run is to end, while it waits for bodies.
    goal: Option<Ledger>,
    /// Whether a run is under way, or the last could not read its first block.
    busy: bool,
}

impl HistoryBuilder {
    pub(crate) fn load(archive: Archive) -> Result<Self, StoreError> {
        Ok(Self { next: archive.history_end()?, total_transfers: 0, ledger: None, goal: None, busy: false })
    }

    /// Starts a run if one is due. Every block up to `indexed` is on disk with its bodies.
    pub(crate) fn advance(&mut self, fx: &mut Effects, head: &Head, latest: &Ledger, indexed: Height) {
        if self.busy || !head.lookup || latest.height() < self.next {
            return;
        }
        let transfers = latest.header().total_transfers - self.total_transfers;
        if self.goal.is_none() && (latest.height() - self.next >= RUN_BLOCKS || transfers >= RUN_TRANSFERS) {
            self.goal = Some(latest.clone());
        }
        // Bodies come a little after their blocks. Far from its goal, a run takes what there is.
        let is_ready = |goal: &mut Ledger| indexed >= goal.height().min(self.next + RUN_BLOCKS);
        if let Some(goal) = self.goal.take_if(is_ready) {
            self.busy = true;
            let (first, last, before) = (self.next, indexed.min(goal.height()), self.ledger.take());
            fx.run(JobKind::Read, move |archive| build(archive, first, last, before, goal).map(JobResult::History));
        }
    }

    pub(crate) fn on_run(&mut self, fx: &mut Effects, Run { writes, next, total_transfers, ledger }: Run) {
        if next == self.next {
            return tracing::warn!(height = next, "the history of addresses ends before a block that cannot be read");
        }
        fx.write_all(writes);
        fx.write(Write::put(Table::Meta, key::HISTORY_END.into(), &next));
        *self = Self { next, total_transfers, ledger, goal: None, busy: false };
    }
}

fn build(
    archive: Archive,
    first: Height,
    last: Height,
    before: Option<Ledger>,
    goal: Ledger,
) -> Result<Run, StoreError> {
    let (mut records, mut next, mut taken, mut total_transfers) = (Records::default(), first, 0, 0);
    while next <= last && next - first < MAX_RUN_BLOCKS && taken < MAX_RUN_TRANSFERS && records.items < MAX_RUN_ITEMS {
        let Some(block) = records.add(archive, goal.genesis(), next, before.as_ref())? else { break };
        (next, taken) = (next + 1, taken + u64::from(block.header().transfers));
        total_transfers = block.header().total_transfers;
    }
    let ledger = (next == goal.height() + 1).then_some(goal);
    Ok(Run { writes: records.into_writes(), next, total_transfers, ledger })
}
