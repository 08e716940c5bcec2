//! Batches on their way into a shard member's pool. S5: they are checked many at a time, off the node's thread.

use sherd_directory::Ledger;
use sherd_primitives::{Committee, CommitteeId, FastMap, FastSet, Hash, MemberIndex, Millis, PeerId, Transfer};
use sherd_shard::pace::{AMPLE, RoundPace, Waiting};
use sherd_shard::{Batch, Selection};

use crate::JobKind;
use crate::effects::{Effects, Wake, earliest};
use crate::job::JobResult;

const MAX_JOBS: usize = 8;
/// With this many under way, only a full job starts.
const MAX_SMALL_JOBS: usize = 2;

pub(crate) struct Unchecked {
    pub(crate) batch: Batch,
    /// Set for a sealed batch, and `None` for transfers that an entry node wants sealed.
    pub(crate) digest: Option<Hash>,
    /// The member whose share of the pool it takes.
    pub(crate) source: MemberIndex,
    /// Who is to blame if it is forged.
    pub(crate) peer: PeerId,
    /// See [`Batch::slots`].
    pub(crate) transfers: usize,
}

pub(crate) struct CheckedBatches {
    pub(crate) committee: CommitteeId,
    /// Each with its transfers, or `None` if one of them is bad.
    pub(crate) batches: Vec<(Unchecked, Option<Vec<Transfer>>)>,
}

/// Batches that wait to be checked together.
#[derive(Default)]
struct PendingCheck {
    batches: Vec<Unchecked>,
    waiting: Waiting,
    by_peer: FastMap<PeerId, usize>,
}

impl PendingCheck {
    /// Takes the oldest batches, about one job's worth.
    fn take(&mut self) -> Vec<Unchecked> {
        let (mut count, mut taken) = (0, 0);
        while count < self.batches.len() && taken < AMPLE {
            (count, taken) = (count + 1, taken + self.batches[count].transfers);
        }
        let batches: Vec<_> = self.batches.drain(..count).collect();
        batches.iter().for_each(|unchecked| self.discount(unchecked));
        batches
    }

    fn discount(&mut self, removed: &Unchecked) {
        self.waiting.transfers -= removed.transfers;
        if *self.by_peer.entry(removed.peer).and_modify(|load| *load -= removed.transfers).or_default() == 0 {
            self.by_peer.remove(&removed.peer);
        }
    }
}

#[derive(Default)]
pub(super) struct CheckQueue {
    forwarded: PendingCheck,
    sealed: PendingCheck,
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

impl CheckQueue {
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
        self.jobs > 0 || self.sealed.waiting.transfers > 0
    }

    pub(super) fn push(&mut self, now: Millis, unchecked: Unchecked) {
        let pending = if unchecked.digest.is_some() { &mut self.sealed } else { &mut self.forwarded };
        if pending.batches.is_empty() {
            pending.waiting.oldest = now;
        }
        pending.waiting.newest = now;
        self.digests.extend(unchecked.digest);
        *self.loads.entry(unchecked.source).or_default() += unchecked.transfers;
        self.waiting += unchecked.transfers;
        pending.waiting.transfers += unchecked.transfers;
        *pending.by_peer.entry(unchecked.peer).or_default() += unchecked.transfers;
        pending.batches.push(unchecked);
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
    pub(super) fn advance(
        &mut self,
        fx: &mut Effects,
        ledger: &Ledger,
        committee: &Committee,
        pace: &RoundPace,
        awaited: &[Selection],
    ) -> Wake {
        let all_sealed = self.sealed.by_peer.len() + 1 >= committee.members().len();
        let check_at = if awaited.is_empty() { pace.check_at(self.sealed.waiting, all_sealed) } else { 0 };
        while fx.is_due(self.start_at(&self.sealed, check_at)) {
            if self.sealed.waiting.transfers > AMPLE {
                let named: FastSet<_> = awaited.iter().map(|selection| Some(selection.batch)).collect();
                self.sealed.batches.sort_by_key(|unchecked| !named.contains(&unchecked.digest));
            }
            self.jobs += 1;
            check(fx, ledger, committee.id(), self.sealed.take());
        }
        let seal_at = pace.seal_at(self.forwarded.waiting, self.gathering_since);
        let mut seal_at = self.start_at(&self.forwarded, seal_at).filter(|_| !self.checking_forwarded);
        if seal_at.take_if(|time| *time <= fx.now).is_some() {
            (self.jobs, self.gathering_since, self.checking_forwarded) = (self.jobs + 1, fx.now, true);
            check(fx, ledger, committee.id(), self.forwarded.take());
        }
        earliest([self.start_at(&self.sealed, check_at), seal_at])
    }

    /// When the last check ended, if nothing is left to check.
    pub(super) fn idle_since(&self) -> Option<Millis> {
        (self.waiting == 0).then_some(self.checked_at)
    }

    /// When a job may take from `pending`, which the pace would check at `time`. A full one need not wait.
    fn start_at(&self, pending: &PendingCheck, time: Millis) -> Wake {
        match pending.waiting.transfers {
            0 => None,
            AMPLE.. => (self.jobs < MAX_JOBS).then_some(0),
            _ => (self.jobs < MAX_SMALL_JOBS).then_some(time),
        }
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

fn check(fx: &mut Effects, ledger: &Ledger, committee: CommitteeId, batches: Vec<Unchecked>) {
    let (crypto, rules) = (ledger.crypto().clone(), ledger.genesis().transfers);
    fx.run(JobKind::Check, move |_| {
        let bare: Vec<_> = batches.iter().map(|unchecked| unchecked.batch.clone()).collect();
        let checked = Batch::check_all(&bare, &*crypto, &rules);
        Ok(JobResult::Checked(CheckedBatches { committee, batches: batches.into_iter().zip(checked).collect() }))
    });
}
