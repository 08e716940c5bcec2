//! A lookup node's index by address: which blocks changed an account, with which transfers, and what they left in it.
//!
//! It is built from the stored blocks, oldest first, so an old chain and a new block take the same path. A key for each
//! transfer would cost too much, so blocks are taken in *runs*, with one record for each account that a run changes.
//! Readers work out the few blocks after the last run for themselves.

mod changes;
mod read;

use sherd_consensus::Height;
use sherd_directory::Ledger;
use sherd_primitives::{Address, FastMap};

use self::changes::{Change, StoredBlock};
pub use self::read::{History, HistoryCursor, HistoryEntry, HistoryError, HistoryItem};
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

    /// Starts a run if one is due. The bodies of every block up to `indexed` are on disk.
    pub(crate) fn advance(&mut self, fx: &mut Effects, head: &Head, latest: &Ledger, indexed: Height) {
        if self.busy || !head.lookup || head.first_height > self.next || latest.height() < self.next {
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
    let mut records = FastMap::<Address, Vec<Change>>::default();
    let (genesis, mut next, mut taken, mut total_transfers) = (goal.genesis(), first, 0, 0);
    while next <= last && next - first < MAX_RUN_BLOCKS && taken < MAX_RUN_TRANSFERS {
        let Some(block) = StoredBlock::read(archive, genesis, next)? else { break };
        let Some(transfers) = block.transfers(archive, genesis)? else { break };
        for (address, step) in block.steps(&transfers) {
            let changes = records.entry(address).or_default();
            let account = match (changes.last(), &before) {
                (Some(change), _) => change.account,
                (None, Some(ledger)) => ledger.account(&address),
                (None, None) => archive.recorded_account(&address, first)?,
            };
            step.record(changes, next, account);
        }
        (next, taken) = (next + 1, taken + transfers.len() as u64);
        total_transfers = block.header().total_transfers;
    }
    // The store takes keys in order much faster.
    let mut records: Vec<_> = records.into_iter().collect();
    records.sort_unstable_by_key(|(address, _)| *address);
    let put = |(address, changes): &(_, Vec<Change>)| {
        Write::put(Table::History, key::newest_first(address, changes[0].height), changes)
    };
    let ledger = (next == goal.height() + 1).then_some(goal);
    Ok(Run { writes: records.iter().map(put).collect(), next, total_transfers, ledger })
}
