//! The checked batches that a shard member holds, oldest first.

use std::collections::BTreeMap;
use std::sync::Arc;

use sherd_primitives::{FastMap, FastSet, Hash, MemberIndex, Millis, Route, Transfer};

use crate::{Accounts, CheckedBatch, Execution, PoolSnapshot, Selection};

/// How long a batch stays with nothing that could apply. Entry nodes send its transfers again.
const STALE_AFTER: Millis = 5_000;
/// How long a batch sits before it is worth looking at its senders' accounts again.
const SWEEP_AFTER: Millis = 1_000;

#[derive(Clone)]
pub(crate) struct Held {
    pub(crate) batch: Arc<CheckedBatch>,
    source: MemberIndex,
    /// The positions not known to be spent.
    pending: Arc<Vec<usize>>,
    arrived_at: Millis,
    runnable_at: Millis,
}

impl Held {
    pub(crate) fn transfers(&self) -> impl Iterator<Item = (usize, &Transfer)> + Clone {
        self.pending.iter().map(|&at| (at, &self.batch.transfers[at]))
    }

    /// Keeps the pending transfers that `keep` accepts, and forgets the ids of the others.
    fn retain(&mut self, ids: &mut FastSet<Hash>, mut keep: impl FnMut(usize, &Transfer) -> bool) {
        Arc::make_mut(&mut self.pending).retain(|&at| {
            let transfer = &self.batch.transfers[at];
            let kept = keep(at, transfer);
            if !kept {
                ids.remove(&transfer.id());
            }
            kept
        });
    }
}

/// Batches with transfers yet to apply.
#[derive(Default)]
pub struct BatchPool {
    /// By order of arrival.
    held: BTreeMap<u64, Held>,
    arrivals: FastMap<Hash, u64>,
    next_arrival: u64,
    ids: FastSet<Hash>,
    /// Transfers held, by the member that supplied them.
    loads: FastMap<MemberIndex, usize>,
    sweep_at: Millis,
}

impl BatchPool {
    /// Adds a batch that `source` supplied.
    pub fn insert(&mut self, now: Millis, batch: CheckedBatch, source: MemberIndex) {
        if self.arrivals.contains_key(&batch.digest) {
            return;
        }
        self.ids.extend(batch.transfers.iter().map(Transfer::id));
        *self.loads.entry(source).or_default() += batch.slots();
        self.arrivals.insert(batch.digest, self.next_arrival);
        let (pending, batch) = (Arc::new((0..batch.transfers.len()).collect()), Arc::new(batch));
        self.held.insert(self.next_arrival, Held { batch, source, pending, arrived_at: now, runnable_at: now });
        self.next_arrival += 1;
    }

    /// The batch with this digest.
    pub fn get(&self, digest: &Hash) -> Option<&Arc<CheckedBatch>> {
        Some(&self.held.get(self.arrivals.get(digest)?)?.batch)
    }

    /// The same, if `source` supplied it.
    pub fn get_from(&self, digest: &Hash, source: MemberIndex) -> Option<&CheckedBatch> {
        self.held.get(self.arrivals.get(digest)?).filter(|held| held.source == source).map(|held| &*held.batch)
    }

    /// The digests held, oldest first.
    pub fn digests(&self) -> impl Iterator<Item = Hash> + '_ {
        self.held.values().map(|held| held.batch.digest)
    }

    /// When the oldest batch came.
    pub fn oldest_arrival(&self) -> Millis {
        self.held.first_key_value().map_or(0, |(_, held)| held.arrived_at)
    }

    /// Whether a transfer with this id is pending.
    pub fn has_transfer(&self, id: &Hash) -> bool {
        self.ids.contains(id)
    }

    /// How many transfers are pending.
    pub fn pending(&self) -> usize {
        self.ids.len()
    }

    /// How many transfers the batches from one member hold.
    pub fn load(&self, source: MemberIndex) -> usize {
        self.loads.get(&source).copied().unwrap_or(0)
    }

    /// Whether any transfer could apply now. Calls count only `with_calls`.
    pub fn has_runnable(&self, accounts: &Accounts, with_calls: bool) -> bool {
        let mut execution = Execution::new(accounts);
        self.held.values().flat_map(Held::transfers).any(|(_, transfer)| {
            let route = accounts.route(transfer);
            route.is_ok_and(|route| (with_calls || route == Route::Plain) && execution.apply_as(transfer, route))
        })
    }

    /// The pending transfers, oldest first.
    pub(crate) fn transfers(&self) -> impl Iterator<Item = &Transfer> {
        self.held.values().flat_map(Held::transfers).map(|(_, transfer)| transfer)
    }

    /// The pending transfers as they are now, for a job to choose from. No transfer is copied.
    pub fn snapshot(&self) -> PoolSnapshot {
        PoolSnapshot { held: self.held.values().cloned().collect(), pending: self.pending(), batch_bytes: usize::MAX }
    }

    /// Forgets the transfers that a certified microblock applied.
    pub fn retire(&mut self, selections: &[Selection]) {
        for selection in selections {
            if let Some(held) = self.arrivals.get(&selection.batch).and_then(|arrival| self.held.get_mut(arrival)) {
                held.retain(&mut self.ids, |at, _| !selection.applied.contains(at));
            }
        }
        self.drop_empty_batches();
    }

    /// Now and then, forgets transfers whose nonce is spent, and batches that have long had nothing to apply.
    pub fn sweep(&mut self, now: Millis, accounts: &Accounts) {
        if now < self.sweep_at || self.held.values().all(|held| now < held.runnable_at + SWEEP_AFTER) {
            return;
        }
        self.sweep_at = now + SWEEP_AFTER;
        let mut execution = Execution::new(accounts);
        for held in self.held.values_mut() {
            let applied_before = execution.applied();
            held.retain(&mut self.ids, |_, transfer| execution.apply(transfer) || !execution.is_dead(transfer));
            if execution.applied() > applied_before {
                held.runnable_at = now;
            } else if now >= held.runnable_at + STALE_AFTER {
                held.retain(&mut self.ids, |_, _| false);
            }
        }
        self.drop_empty_batches();
    }

    fn drop_empty_batches(&mut self) {
        for (_, held) in self.held.extract_if(.., |_, held| held.pending.is_empty()) {
            self.arrivals.remove(&held.batch.digest);
            *self.loads.entry(held.source).or_default() -= held.batch.slots();
        }
    }
}
