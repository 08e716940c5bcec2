//! What readers know of an entry pool. They keep a copy up to date, so that no query runs on the thread that votes.

use sherd_primitives::{Address, FastMap, Hash, Transfer};

use super::{DropReason, EntryPoolLimits, PoolStatus};

/// A transfer, and why it was given up if it was.
type Entry = (Transfer, Option<DropReason>);

/// The changes to an [`EntryPool`](super::EntryPool) since its last update.
#[derive(Debug)]
pub struct PoolUpdate {
    pub(super) transfers: Vec<(Hash, Option<Entry>)>,
    pub(super) run_ends: Vec<(Address, Option<u64>)>,
    pub(super) room: usize,
}

/// An entry pool's pending and recently dropped transfers, as of the last update.
pub struct PoolIndex {
    transfers: FastMap<Hash, Entry>,
    run_ends: FastMap<Address, u64>,
    room: usize,
}

fn set<K: Eq + std::hash::Hash, V>(map: &mut FastMap<K, V>, changes: Vec<(K, Option<V>)>) {
    for (key, value) in changes {
        match value {
            Some(value) => map.insert(key, value),
            None => map.remove(&key),
        };
    }
}

impl PoolIndex {
    /// The index of an empty pool.
    pub fn new(limits: &EntryPoolLimits) -> Self {
        Self { transfers: FastMap::default(), run_ends: FastMap::default(), room: limits.runnable }
    }

    /// Updates must be applied in order.
    pub fn apply(&mut self, update: PoolUpdate) {
        set(&mut self.transfers, update.transfers);
        set(&mut self.run_ends, update.run_ends);
        self.room = update.room;
    }

    /// How many more runnable transfers fit.
    pub fn room(&self) -> usize {
        self.room
    }

    /// The nonce that follows a sender's pending run, if it has transfers here.
    pub fn next_nonce(&self, sender: &Address) -> Option<u64> {
        self.run_ends.get(sender).copied()
    }

    /// A pending or recently dropped transfer.
    pub fn find(&self, id: &Hash) -> Option<(&Transfer, PoolStatus)> {
        self.transfers.get(id).map(|entry| self.with_status(entry))
    }

    /// Every pending transfer, in no order.
    pub fn pending(&self) -> impl Iterator<Item = (&Transfer, PoolStatus)> {
        self.transfers.values().filter(|(_, dropped)| dropped.is_none()).map(|entry| self.with_status(entry))
    }

    fn with_status<'a>(&self, (transfer, dropped): &'a Entry) -> (&'a Transfer, PoolStatus) {
        let status = match (dropped, self.next_nonce(&transfer.sender())) {
            (Some(reason), _) => PoolStatus::Dropped(*reason),
            (None, Some(run_end)) if transfer.nonce() > run_end => PoolStatus::Gapped,
            (None, _) => PoolStatus::Pending,
        };
        (transfer, status)
    }
}
