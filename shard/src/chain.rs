//! A shard's own chain, from the last merged microblock to its tip.
//!
//! S7: a shard builds on its unmerged microblocks without waiting for the directory, up to a bounded lead.

use std::sync::Arc;

use sherd_consensus::{Height, LeaderSchedule, Origin};
use sherd_primitives::{Account, Address, Committee, CommitteeId, Hash};

use crate::{BatchPool, CheckedBatch, Delta, Execution, MicroHeader, PoolSnapshot, VerifiedMicroblock};

/// Why a member cannot vote for a proposed microblock.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Objection {
    /// It builds on final blocks that this member has yet to see.
    Behind,
    /// It names these batches, which this member has yet to check.
    Missing(Vec<Hash>),
    /// No honest leader proposes it.
    Invalid(&'static str),
}

/// One shard's chain as a member sees it.
#[derive(Clone)]
pub struct ShardChain {
    committee: Arc<Committee>,
    shard: u16,
    shards: usize,
    schedule: LeaderSchedule,
    tip: Hash,
    unmerged: Vec<VerifiedMicroblock>,
}

impl ShardChain {
    /// How many microblocks a shard may be ahead of the final chain.
    pub const MAX_LEAD: usize = 8;

    /// Starts from what the final chain has merged. `tip` is the parent of the shard's next microblock.
    pub fn new(committee: Arc<Committee>, shard: u16, shards: usize, schedule: LeaderSchedule, tip: Hash) -> Self {
        Self { committee, shard, shards, schedule, tip, unmerged: Vec::new() }
    }

    /// The state of consensus at the tip.
    pub fn schedule(&self) -> &LeaderSchedule {
        &self.schedule
    }

    /// The parent of the next microblock.
    pub fn tip(&self) -> Hash {
        self.tip
    }

    /// The certified microblocks that no final block has merged yet.
    pub fn unmerged(&self) -> &[VerifiedMicroblock] {
        &self.unmerged
    }

    /// Whether the lead leaves room for another microblock.
    pub fn has_room(&self) -> bool {
        self.unmerged.len() < Self::MAX_LEAD
    }

    /// Appends the microblock whose parent is the tip.
    pub fn push(&mut self, microblock: VerifiedMicroblock) {
        self.tip = microblock.id().hash;
        self.schedule.advance(&self.committee, self.tip, &microblock.header.origin);
        self.unmerged.push(microblock);
    }

    /// This shard's accounts at the tip, given the final state. Other shards can only have added to them since.
    pub fn accounts<'a>(
        &'a self,
        finalised: impl Fn(&Address) -> Account + 'a,
    ) -> impl Fn(&Address) -> Option<Account> + 'a {
        move |address| {
            let ours = address.is_in_shard(self.shard, self.shards);
            let apply = |account, microblock: &VerifiedMicroblock| microblock.delta.effect_on(address, account);
            ours.then(|| self.unmerged.iter().fold(finalised(address), apply))
        }
    }

    /// Makes the next microblock from the pool, on the final state at height `base`.
    pub fn build(
        &self,
        origin: Origin,
        pool: &PoolSnapshot,
        base: Height,
        finalised: impl Fn(&Address) -> Account,
    ) -> (MicroHeader, Delta) {
        let (selections, delta) = pool.select(self.accounts(finalised));
        let (CommitteeId { epoch, term, .. }, shard) = (self.committee.id(), self.shard);
        let (height, parent) = (self.schedule.height(), self.tip);
        (MicroHeader { epoch, shard, term, height, parent, base, origin, selections, delta: delta.hash() }, delta)
    }

    /// The cheap half of judging a proposal, by a member at `final_height`. Returns the batches that it names.
    pub fn gather(
        &self,
        header: &MicroHeader,
        pool: &BatchPool,
        final_height: Height,
    ) -> Result<Vec<Arc<CheckedBatch>>, Objection> {
        if (header.committee(), header.height, header.parent) != (self.committee.id(), self.schedule.height(), self.tip)
        {
            return Err(Objection::Invalid("it does not extend the shard's chain"));
        }
        if !header.is_bounded(self.committee.members().len()) {
            return Err(Objection::Invalid("it is too large"));
        }
        let digests = || header.selections.iter().map(|selection| selection.batch);
        let Some(batches) = digests().map(|digest| pool.get(&digest).cloned()).collect() else {
            return Err(Objection::Missing(digests().filter(|digest| pool.get(digest).is_none()).collect()));
        };
        if header.base > final_height || !self.has_room() { Err(Objection::Behind) } else { Ok(batches) }
    }

    /// S6, the costly half: executes the batches from [`ShardChain::gather`], and returns the delta if it is the header's.
    pub fn judge(
        &self,
        header: &MicroHeader,
        batches: &[Arc<CheckedBatch>],
        finalised: impl Fn(&Address) -> Account,
    ) -> Result<Delta, &'static str> {
        assert_eq!(batches.len(), header.selections.len(), "each selection comes with its batch");
        let mut execution = Execution::new(self.accounts(finalised));
        for (selection, batch) in header.selections.iter().zip(batches) {
            if !selection.applied.fits(batch.transfers.len())
                || !selection.applied.iter().all(|at| execution.apply(&batch.transfers[at]))
            {
                return Err("it marks a transfer that cannot apply");
            }
        }
        let delta = execution.finish();
        if delta.hash() == header.delta { Ok(delta) } else { Err("its delta is not its transfers'") }
    }
}
