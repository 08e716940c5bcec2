//! Batches on their way into a shard member's pool. S5: they are checked many at a time, off the node's thread.

use sherd_primitives::{
    Committee, CommitteeId, Crypto, FastMap, FastSet, Hash, MemberIndex, Millis, PeerId, Transfer, TransferRules,
};
use sherd_shard::{Batch, Selection};

use super::pacing::{AMPLE_BLOCK, Pacer};
use crate::effects::Effects;
use crate::entry::MAX_LINGER;

/// A multiplication gains little from being larger than this, so a queue this long does not wait.
pub const FULL_JOB: usize = AMPLE_BLOCK;
const MAX_JOBS: usize = 8;
/// A steady flow never pauses this long, so the transfers have stopped or a burst is over.
const LULL: Millis = 3 * MAX_LINGER;
/// A job this large is efficient, so it waits only for the rest of its burst: the messages that follow this closely.
const FAIR_JOB: usize = 1_024;
const BURST_GAP: Millis = MAX_LINGER / 2;
/// The share of a rest for which an owner gathers transfers.
pub const SEAL_AFTER: f64 = 0.625;
/// The share for which a member then gathers batches.
pub const CHECK_AFTER: f64 = 0.25;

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

/// Batches that wait to be checked together.
#[derive(Default)]
struct Line {
    batches: Vec<Unchecked>,
    transfers: usize,
    by_peer: FastMap<PeerId, usize>,
    oldest: Millis,
    newest: Millis,
}

impl Line {
    /// Takes the oldest batches, about one job's worth.
    fn take(&mut self) -> Vec<Unchecked> {
        let (mut count, mut taken) = (0, 0);
        while count < self.batches.len() && taken < FULL_JOB {
            (count, taken) = (count + 1, taken + self.batches[count].transfers);
        }
        let batches: Vec<_> = self.batches.drain(..count).collect();
        batches.iter().for_each(|unchecked| self.discount(unchecked));
        batches
    }

    fn discount(&mut self, removed: &Unchecked) {
        self.transfers -= removed.transfers;
        if *self.by_peer.entry(removed.peer).and_modify(|load| *load -= removed.transfers).or_default() == 0 {
            self.by_peer.remove(&removed.peer);
        }
    }
}

#[derive(Default)]
pub(super) struct Intake {
    forwarded: Line,
    sealed: Line,
    /// When forwarded transfers last went to be checked.
    gathering_since: Millis,
    /// Only one such job runs at a time, which keeps each sender's nonces in order.
    checking_forwarded: bool,
    jobs: usize,
    checked_at: Millis,
    /// Of the batches queued or being checked.
    digests: FastSet<Hash>,
    loads: FastMap<MemberIndex, usize>,
    waiting: usize,
}

impl Intake {
    pub(super) fn has(&self, digest: &Hash) -> bool {
        self.digests.contains(digest)
    }

    pub(super) fn load(&self, source: MemberIndex) -> usize {
        self.loads.get(&source).copied().unwrap_or(0)
    }

    /// How many transfers are queued or being checked.
    pub(super) fn waiting(&self) -> usize {
        self.waiting
    }

    /// Whether more is about to reach the pool.
    pub(super) fn is_checking(&self) -> bool {
        self.jobs > 0 || self.sealed.transfers > 0
    }

    pub(super) fn push(&mut self, now: Millis, unchecked: Unchecked) {
        let line = if unchecked.digest.is_some() { &mut self.sealed } else { &mut self.forwarded };
        if line.batches.is_empty() {
            line.oldest = now;
        }
        line.newest = now;
        self.digests.extend(unchecked.digest);
        *self.loads.entry(unchecked.source).or_default() += unchecked.transfers;
        self.waiting += unchecked.transfers;
        line.transfers += unchecked.transfers;
        *line.by_peer.entry(unchecked.peer).or_default() += unchecked.transfers;
        line.batches.push(unchecked);
    }

    /// Makes room for `peer` by dropping the newest forward of the peer with most waiting, so that no flood shuts it out.
    pub(super) fn evict_for(&mut self, peer: PeerId) -> bool {
        let heaviest = self.forwarded.by_peer.iter().map(|(peer, load)| (*load, *peer)).max();
        let own = self.forwarded.by_peer.get(&peer).copied().unwrap_or(0);
        let Some((_, hog)) = heaviest.filter(|(load, _)| *load > own + Batch::MAX_TRANSFERS) else { return false };
        let Some(at) = self.forwarded.batches.iter().rposition(|unchecked| unchecked.peer == hog) else { return false };
        let evicted = self.forwarded.batches.remove(at);
        self.forwarded.discount(&evicted);
        self.release(&evicted);
        true
    }

    /// Starts the checks that are due. A vote waits for `awaited`.
    ///
    /// A sender's repeated key costs nothing within one multiplication. So owners gather for most of the rest and all
    /// seal at the same moment, which leaves the others just the time to check those batches before the proposal.
    pub(super) fn advance(&mut self, fx: &mut Effects, committee: &Committee, pacer: &Pacer, awaited: &[Selection]) {
        let [seal_after, check_after] = [SEAL_AFTER, CHECK_AFTER].map(|share| (pacer.rest() as f64 * share) as Millis);
        let mut check_at = self.sealed.oldest + if awaited.is_empty() { check_after } else { 0 };
        if self.sealed.by_peer.len() + 1 >= committee.members().len() {
            // Every other owner has sealed.
            check_at = check_at.min(self.sealed.newest + BURST_GAP);
        }
        let committee = committee.id();
        while self.is_due(fx, &self.sealed, check_at) {
            if self.sealed.transfers > FULL_JOB {
                let named: FastSet<_> = awaited.iter().map(|selection| Some(selection.batch)).collect();
                self.sealed.batches.sort_by_key(|unchecked| !named.contains(&unchecked.digest));
            }
            self.jobs += 1;
            fx.run(CheckBatches { committee, batches: self.sealed.take() });
        }
        let pause = if self.forwarded.transfers >= FAIR_JOB { BURST_GAP } else { LULL };
        let seal_at = (pacer.resting_since().max(self.gathering_since) + seal_after).min(self.forwarded.newest + pause);
        if !self.checking_forwarded && self.is_due(fx, &self.forwarded, seal_at) {
            (self.jobs, self.gathering_since, self.checking_forwarded) = (self.jobs + 1, fx.now, true);
            fx.run(CheckBatches { committee, batches: self.forwarded.take() });
        }
    }

    /// When the flow of transfers counts as having stopped, if none is left to check.
    ///
    /// It counts from the last check, since other owners need as long for theirs.
    pub(super) fn lull_at(&self) -> Option<Millis> {
        (self.waiting == 0).then_some(self.checked_at + LULL)
    }

    fn is_due(&self, fx: &mut Effects, line: &Line, time: Millis) -> bool {
        let full = line.transfers >= FULL_JOB && self.jobs < MAX_JOBS;
        full || (line.transfers > 0 && self.jobs < 2 && fx.reached(time))
    }

    pub(super) fn on_checked(&mut self, now: Millis, checked: &CheckedBatches) {
        (self.jobs, self.checked_at) = (self.jobs - 1, now);
        self.checking_forwarded &= checked.batches.iter().all(|(unchecked, _)| unchecked.digest.is_some());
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
        for unchecked in self.sealed.batches.extract_if(.., spent).collect::<Vec<_>>() {
            self.sealed.discount(&unchecked);
            self.release(&unchecked);
        }
    }

    fn release(&mut self, unchecked: &Unchecked) {
        unchecked.digest.map(|digest| self.digests.remove(&digest));
        *self.loads.entry(unchecked.source).or_default() -= unchecked.transfers;
        self.waiting -= unchecked.transfers;
    }
}
