//! Batches on their way into a shard member's pool. S5: each job, off the node's thread, takes all that came while
//! the last one ran.

use sherd_directory::Ledger;
use sherd_primitives::{CommitteeId, FastMap, FastSet, Hash, MemberIndex, Millis, PeerId, Transfer};
use sherd_shard::pace::AMPLE;
use sherd_shard::{Batch, Selection};

use super::vouching::Duty;
use crate::JobKind;
use crate::effects::{Effects, Wake, earliest};
use crate::job::JobResult;

/// Jobs for sealed batches. Beside one that is under way, only a full job starts.
const MAX_JOBS: usize = 8;

pub(crate) struct Unchecked {
    pub(crate) batch: Batch,
    /// Set for a sealed batch, and `None` for transfers that an entry node wants sealed.
    pub(crate) digest: Option<Hash>,
    /// The member whose share of the pool it takes.
    pub(crate) source: MemberIndex,
    /// Who sent it.
    pub(crate) peer: PeerId,
    /// Whether that peer is to blame if it is forged.
    pub(crate) answers_for_it: bool,
    /// See [`Batch::slots`].
    pub(crate) transfers: usize,
    pub(crate) duty: Duty,
    pub(crate) arrived_at: Millis,
    /// How many transfers were queued when it came.
    pub(crate) ahead: usize,
}

/// What becomes of a batch that others should vouch for.
pub(super) enum Readiness {
    /// They have.
    Read,
    /// This member checks it after all.
    Check,
    /// They have until this time.
    Wait(Millis),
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
    transfers: usize,
    by_peer: FastMap<PeerId, usize>,
}

impl PendingCheck {
    fn push(&mut self, unchecked: Unchecked) {
        self.transfers += unchecked.transfers;
        *self.by_peer.entry(unchecked.peer).or_default() += unchecked.transfers;
        self.batches.push(unchecked);
    }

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
        self.transfers -= removed.transfers;
        if *self.by_peer.entry(removed.peer).and_modify(|load| *load -= removed.transfers).or_default() == 0 {
            self.by_peer.remove(&removed.peer);
        }
    }
}

#[derive(Default)]
pub(super) struct CheckQueue {
    forwarded: PendingCheck,
    sealed: PendingCheck,
    /// Sealed batches that wait for their vouchers (S9).
    standby: Vec<Unchecked>,
    /// Only one such job runs at a time, which keeps each sender's nonces in order.
    checking_forwarded: bool,
    jobs: usize,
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

    pub(super) fn push(&mut self, unchecked: Unchecked) {
        self.digests.extend(unchecked.digest);
        *self.loads.entry(unchecked.source).or_default() += unchecked.transfers;
        self.waiting += unchecked.transfers;
        match (unchecked.digest, unchecked.duty) {
            (None, _) => self.forwarded.push(unchecked),
            (Some(_), Duty::Rely) => self.standby.push(unchecked),
            (Some(_), Duty::Check | Duty::Vouch) => self.sealed.push(unchecked),
        }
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

    /// Queues the batches on standby that `judge` lets go, and says when to ask again.
    pub(super) fn review(&mut self, mut judge: impl FnMut(&Unchecked) -> Readiness) -> Wake {
        let mut wake = None;
        for unchecked in std::mem::take(&mut self.standby) {
            match judge(&unchecked) {
                Readiness::Read => self.sealed.push(unchecked),
                Readiness::Check => self.sealed.push(Unchecked { duty: Duty::Check, ..unchecked }),
                Readiness::Wait(until) => {
                    wake = earliest([wake, Some(until)]);
                    self.standby.push(unchecked);
                }
            }
        }
        wake
    }

    /// Starts the jobs that there is room for. A vote waits for `awaited`.
    pub(super) fn start_jobs(
        &mut self,
        fx: &mut Effects,
        ledger: &Ledger,
        committee: CommitteeId,
        awaited: &[Selection],
    ) {
        while self.sealed.transfers >= if self.jobs == 0 { 1 } else { AMPLE } && self.jobs < MAX_JOBS {
            if self.sealed.transfers > AMPLE {
                let named: FastSet<_> = awaited.iter().map(|selection| Some(selection.batch)).collect();
                self.sealed.batches.sort_by_key(|unchecked| !named.contains(&unchecked.digest));
            }
            self.jobs += 1;
            check(fx, ledger, committee, self.sealed.take());
        }
        if self.forwarded.transfers > 0 && !self.checking_forwarded {
            self.checking_forwarded = true;
            check(fx, ledger, committee, self.forwarded.take());
        }
    }

    pub(super) fn on_checked(&mut self, checked: &CheckedBatches) {
        match checked.batches.iter().any(|(unchecked, _)| unchecked.digest.is_some()) {
            true => self.jobs -= 1,
            false => self.checking_forwarded = false,
        }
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
        self.standby.extract_if(.., spent).collect::<Vec<_>>().iter().for_each(|unchecked| self.release(unchecked));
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
        let is_vouched_for = |unchecked: &Unchecked| unchecked.duty == Duty::Rely;
        let bare: Vec<_> = batches.iter().filter(|it| !is_vouched_for(it)).map(|it| it.batch.clone()).collect();
        let mut checked =
            if bare.is_empty() { Vec::new() } else { Batch::check_all(&bare, &*crypto, &rules) }.into_iter();
        let with_transfers = |unchecked: Unchecked| {
            let transfers =
                if is_vouched_for(&unchecked) { unchecked.batch.read(&rules) } else { checked.next().flatten() };
            (unchecked, transfers)
        };
        Ok(JobResult::Checked(CheckedBatches { committee, batches: batches.into_iter().map(with_transfers).collect() }))
    });
}
