//! Batches on their way into a shard member's pool. S5: they are checked many at a time, off the node's thread.

use sherd_primitives::{
    CommitteeId, Crypto, FastMap, FastSet, Hash, MemberIndex, Millis, PeerId, Transfer, TransferRules,
};
use sherd_shard::{Batch, Selection};

use crate::effects::Effects;

/// A multiplication gains little from being larger than this, so a queue this long does not wait.
const FULL_JOB: usize = 8_192;
const MAX_JOBS: usize = 8;

pub(crate) struct Unchecked {
    pub(crate) batch: Batch,
    /// Set for a sealed batch, and `None` for transfers that an entry node wants sealed.
    pub(crate) digest: Option<Hash>,
    /// The member whose share of the pool it takes.
    pub(crate) source: MemberIndex,
    /// Who is to blame if it is forged.
    pub(crate) peer: PeerId,
    pub(crate) transfers: usize,
}

/// A job that checks every signature in some batches.
pub(crate) struct CheckBatches {
    committee: CommitteeId,
    batches: Vec<Unchecked>,
}

pub(crate) struct CheckedBatches {
    pub(crate) committee: CommitteeId,
    /// Each with its transfers, or `None` if one of them is bad.
    pub(crate) batches: Vec<(Unchecked, Option<Vec<Transfer>>)>,
}

impl CheckBatches {
    pub(crate) fn run(self, crypto: &dyn Crypto, rules: &TransferRules) -> CheckedBatches {
        let batches: Vec<_> = self.batches.iter().map(|unchecked| unchecked.batch.clone()).collect();
        let checked = Batch::check_all(&batches, crypto, rules);
        CheckedBatches { committee: self.committee, batches: self.batches.into_iter().zip(checked).collect() }
    }
}

#[derive(Default)]
pub(super) struct Intake {
    queue: Vec<Unchecked>,
    queued: usize,
    oldest: Millis,
    jobs: usize,
    /// Of the batches queued or being checked.
    digests: FastSet<Hash>,
    loads: FastMap<MemberIndex, usize>,
}

impl Intake {
    pub(super) fn has(&self, digest: &Hash) -> bool {
        self.digests.contains(digest)
    }

    pub(super) fn load(&self, source: MemberIndex) -> usize {
        self.loads.get(&source).copied().unwrap_or(0)
    }

    pub(super) fn push(&mut self, now: Millis, unchecked: Unchecked) {
        if self.queue.is_empty() {
            self.oldest = now;
        }
        self.digests.extend(unchecked.digest);
        *self.loads.entry(unchecked.source).or_default() += unchecked.transfers;
        self.queued += unchecked.transfers;
        self.queue.push(unchecked);
    }

    /// Starts checking once a job is full or the oldest batch has waited `linger`.
    pub(super) fn advance(&mut self, fx: &mut Effects, committee: CommitteeId, linger: Millis) {
        while !self.queue.is_empty()
            && self.jobs < MAX_JOBS
            && (self.queued >= FULL_JOB || (self.jobs == 0 && fx.reached(self.oldest + linger)))
        {
            let mut taken = 0;
            let count = self.queue.iter().take_while(|unchecked| {
                let room = taken < FULL_JOB;
                taken += if room { unchecked.transfers } else { 0 };
                room
            });
            let count = count.count();
            self.queued -= taken;
            self.jobs += 1;
            fx.run(CheckBatches { committee, batches: self.queue.drain(..count).collect() });
        }
    }

    pub(super) fn on_checked(&mut self, checked: &CheckedBatches) {
        self.jobs -= 1;
        checked.batches.iter().for_each(|(unchecked, _)| self.release(unchecked));
    }

    /// Drops queued batches that a microblock applied in full. A member that fell behind need not check them at all.
    pub(super) fn skip_applied(&mut self, selections: &[Selection]) {
        let applied: FastMap<_, _> = selections
            .iter()
            .filter(|selection| self.has(&selection.batch))
            .map(|selection| (selection.batch, selection.applied.count()))
            .collect();
        let spent = |unchecked: &mut Unchecked| {
            unchecked.digest.is_some_and(|digest| applied.get(&digest) == Some(&unchecked.transfers))
        };
        for unchecked in self.queue.extract_if(.., spent).collect::<Vec<_>>() {
            self.queued -= unchecked.transfers;
            self.release(&unchecked);
        }
    }

    fn release(&mut self, unchecked: &Unchecked) {
        unchecked.digest.map(|digest| self.digests.remove(&digest));
        *self.loads.entry(unchecked.source).or_default() -= unchecked.transfers;
    }
}
