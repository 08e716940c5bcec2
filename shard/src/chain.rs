//! A shard's own chain, from the last merged microblock to its tip.
//!
//! S7: a shard builds on its unmerged microblocks without waiting for the directory, up to a bounded lead.

use std::sync::Arc;

use sherd_consensus::{Height, LeaderSchedule, Origin};
use sherd_primitives::{Address, Committee, CommitteeId, Hash};

use crate::{
    Accounts, BatchPool, CallOrder, CallRoom, CheckedBatch, Delta, Execution, FinalState, MicroHeader, PoolSnapshot,
    VerifiedMicroblock,
};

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
    /// X2: bases never fall, or a leader could pass a contract off as an address without code.
    least_base: Height,
    unmerged: Vec<VerifiedMicroblock>,
}

impl ShardChain {
    /// How many microblocks a shard may be ahead of the final chain.
    pub const MAX_LEAD: usize = 8;

    /// Starts from what the final chain has merged. `tip` is the parent of the shard's next microblock.
    pub fn new(
        committee: Arc<Committee>,
        shard: u16,
        shards: usize,
        schedule: LeaderSchedule,
        tip: Hash,
        least_base: Height,
    ) -> Self {
        Self { committee, shard, shards, schedule, tip, least_base, unmerged: Vec::new() }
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

    /// Whether a member at `final_height` could make the next microblock.
    pub fn can_build(&self, final_height: Height) -> bool {
        self.has_room() && final_height >= self.least_base
    }

    /// The gas that the calls of its unmerged microblocks declare.
    pub fn unmerged_gas(&self) -> u64 {
        self.unmerged.iter().map(VerifiedMicroblock::gas).sum()
    }

    /// Appends the microblock whose parent is the tip.
    pub fn push(&mut self, microblock: VerifiedMicroblock) {
        self.tip = microblock.id().hash;
        if self.committee.rules().has_contracts() {
            self.least_base = microblock.header.base;
        }
        self.schedule.advance(&self.committee, self.tip, &microblock.header.origin);
        self.unmerged.push(microblock);
    }

    /// This shard's accounts at the tip, given the final state. Other shards can only have added to them since.
    pub fn accounts<'a>(&'a self, finalised: &'a dyn FinalState) -> Accounts<'a> {
        self.accounts_on(finalised, finalised.height())
    }

    /// The same for a microblock whose base is that final height or an earlier one.
    pub fn accounts_on<'a>(&'a self, finalised: &'a dyn FinalState, base: Height) -> Accounts<'a> {
        let sender = move |address: &Address| {
            let ours = address.is_in_shard(self.shard, self.shards);
            let apply = |account, microblock: &VerifiedMicroblock| microblock.delta.effect_on(address, account);
            ours.then(|| self.unmerged.iter().fold(finalised.account(address), apply))
        };
        Accounts::new(sender, finalised, self.committee.rules(), base)
    }

    /// Makes the next microblock from the pool, with [room](CallRoom) for `gas` of calls.
    pub fn build(
        &self,
        origin: Origin,
        pool: &PoolSnapshot,
        gas: u64,
        finalised: &dyn FinalState,
    ) -> (MicroHeader, Delta) {
        let order = if self.tip.0[0].is_multiple_of(2) { CallOrder::Oldest } else { CallOrder::Fair };
        let (selections, delta) = pool.select(&self.accounts(finalised), CallRoom { gas, order });
        let (CommitteeId { epoch, term, .. }, shard) = (self.committee.id(), self.shard);
        let (height, parent, base) = (self.schedule.height(), self.tip, finalised.height());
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
        if header.base < self.least_base {
            return Err(Objection::Invalid("it builds on an older final block than its parent"));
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
        finalised: &dyn FinalState,
    ) -> Result<Delta, &'static str> {
        assert_eq!(batches.len(), header.selections.len(), "each selection comes with its batch");
        let accounts = self.accounts_on(finalised, header.base);
        let mut execution = Execution::new(&accounts);
        for (selection, batch) in header.selections.iter().zip(batches) {
            if !selection.fits(batch.transfers.len(), batch.slots())
                || !selection.applied.iter().all(|at| execution.apply(&batch.transfers[at]))
            {
                return Err("it marks a transfer that cannot apply");
            }
        }
        let delta = execution.finish();
        if !delta.is_bounded(header.transfers()) {
            return Err("its calls take too many bytes or declare too much gas");
        }
        if delta.hash() == header.delta { Ok(delta) } else { Err("its delta is not its transfers'") }
    }
}
