//! What clients poll for, and the transfers that this node lately accepted. A restart forgets both.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use sherd_consensus::Height;
use sherd_primitives::{FastMap, Hash};

use super::LogFilter;
use crate::jsonrpc::RpcError;
use crate::limits::{FILTER_TIMEOUT, MAX_FILTERS, RECENT_ACCEPTED};

/// The ids of the last transfers accepted, numbered from the node's start.
#[derive(Default)]
pub(crate) struct Accepted {
    ids: VecDeque<Hash>,
    pub(crate) count: u64,
}

impl Accepted {
    pub(crate) fn extend(&mut self, ids: impl Iterator<Item = Hash>) {
        for id in ids {
            if self.ids.len() == RECENT_ACCEPTED {
                self.ids.pop_front();
            }
            self.ids.push_back(id);
            self.count += 1;
        }
    }

    /// Up to `limit` of those that are still listed from number `next` on, and the number that follows them.
    pub(crate) fn since(&self, next: u64, limit: usize) -> (Vec<Hash>, u64) {
        let unseen = self.count.saturating_sub(next).min(self.ids.len() as u64) as usize;
        let ids: Vec<_> = self.ids.range(self.ids.len() - unseen..).take(limit).copied().collect();
        let left = unseen - ids.len();
        (ids, self.count - left as u64)
    }
}

pub(crate) enum Watched {
    Blocks,
    Pending {
        whole: bool,
    },
    /// With the first and last heights that the client named, where it did.
    Logs(LogFilter, Option<Height>, Option<Height>),
}

pub(crate) struct Filter {
    pub(crate) watched: Watched,
    /// The first height or accepted transfer that is yet to be reported. It is held through a poll.
    pub(crate) next: Mutex<u64>,
}

/// Each filter with when it was last used. Ids are random, since whoever knows one can drain or end its filter.
#[derive(Default)]
pub(crate) struct Filters(Mutex<FastMap<u128, (Arc<Filter>, Instant)>>);

impl Filters {
    pub(crate) fn install(&self, watched: Watched, next: u64, now: Instant) -> Result<u128, RpcError> {
        let mut filters = self.0.lock();
        filters.retain(|_, (_, used)| now.duration_since(*used) < FILTER_TIMEOUT);
        if filters.len() >= MAX_FILTERS {
            return Err(RpcError::limit(format!(
                "the node has its limit of {MAX_FILTERS} filters; use eth_getLogs or a subscription, or try again later"
            )));
        }
        let mut id = [0; 16];
        getrandom::fill(&mut id).map_err(|_| RpcError::unavailable("the node cannot draw a filter's id"))?;
        // Some clients take the id for bytes, which need an even number of digits.
        let id = u128::from_be_bytes(id) | 1 << 127;
        filters.insert(id, (Arc::new(Filter { watched, next: Mutex::new(next) }), now));
        Ok(id)
    }

    /// Finds a filter and renews it.
    pub(crate) fn get(&self, id: u128, now: Instant) -> Option<Arc<Filter>> {
        let mut filters = self.0.lock();
        let (filter, used) = filters.get_mut(&id).filter(|(_, used)| now.duration_since(*used) < FILTER_TIMEOUT)?;
        *used = now;
        Some(filter.clone())
    }

    pub(crate) fn remove(&self, id: u128, now: Instant) -> bool {
        self.0.lock().remove(&id).is_some_and(|(_, used)| now.duration_since(used) < FILTER_TIMEOUT)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_expires_unless_it_is_polled_and_then_frees_its_place() {
        let (filters, start) = (Filters::default(), Instant::now());
        let ids: Vec<_> = (0..MAX_FILTERS).map(|_| filters.install(Watched::Blocks, 0, start).unwrap()).collect();
        assert!(filters.get(ids[0], start + FILTER_TIMEOUT / 2).is_some());
        assert!(filters.install(Watched::Blocks, 0, start + FILTER_TIMEOUT / 2).is_err());
        let later = start + FILTER_TIMEOUT;
        assert!(filters.get(ids[0], later).is_some() && filters.get(ids[1], later).is_none());
        assert!(filters.install(Watched::Blocks, 0, later).is_ok());
    }

    #[test]
    fn a_slow_reader_of_accepted_transfers_misses_only_the_oldest() {
        let mut accepted = Accepted::default();
        accepted.extend((0..RECENT_ACCEPTED + 2).map(|at| Hash([at as u8; 32])));
        assert_eq!(accepted.since(0, 2), (vec![Hash([2; 32]), Hash([3; 32])], 4));
        assert_eq!(accepted.since(accepted.count, 2), (Vec::new(), accepted.count));
    }
}
