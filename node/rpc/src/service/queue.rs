//! The queue of transfers that wait to be checked and judged. Past its limit, large batches are refused unread.
//!
//! A connection has one request under way at most. So small requests can always be let in, and no flood of batches
//! shuts a wallet out.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use crate::limits::{MAX_QUEUED_TRANSFERS, SMALL_OFFER};

/// A queue this long for each checker takes milliseconds, which only a node that is short of time builds up.
const BACKLOG_PER_CHECKER: usize = 64;

pub(crate) struct Crowd {
    backlog_from: usize,
    queued: Mutex<usize>,
    /// Raised when a request joins a backlog, and lowered when the queue is short again. The node reads it (S7).
    backlog: Arc<AtomicBool>,
    /// Whether the pool was full a moment ago. It only saves work: the node decides what fits.
    pub(crate) is_pool_full: AtomicBool,
}

/// A request's place in the queue. Dropping it frees the place.
pub(crate) struct Place<'a> {
    crowd: &'a Crowd,
    transfers: usize,
    /// How many transfers were queued when it came.
    ahead: usize,
}

impl Crowd {
    pub(crate) fn new(checkers: usize, backlog: Arc<AtomicBool>) -> Self {
        Self {
            backlog_from: BACKLOG_PER_CHECKER * checkers,
            queued: Mutex::new(0),
            backlog,
            is_pool_full: false.into(),
        }
    }

    /// Queues a request's transfers, all or none, so that no sender is left with a gap in its nonces.
    pub(crate) fn join(&self, transfers: usize) -> Option<Place<'_>> {
        let mut queued = self.queued.lock();
        let ahead = *queued;
        if transfers > SMALL_OFFER && ahead + transfers > MAX_QUEUED_TRANSFERS {
            return None;
        }
        *queued += transfers;
        self.backlog.fetch_or(transfers > 0 && ahead >= self.backlog_from, Relaxed);
        Some(Place { crowd: self, transfers, ahead })
    }
}

impl Place<'_> {
    /// At most how many transfers are still queued before it.
    pub(crate) fn ahead(&self) -> usize {
        self.ahead.min(*self.crowd.queued.lock() - self.transfers)
    }

    /// Gives back all but room for `transfers`.
    pub(crate) fn shrink_to(&mut self, transfers: usize) {
        let mut queued = self.crowd.queued.lock();
        *queued -= std::mem::replace(&mut self.transfers, transfers) - transfers;
        self.crowd.backlog.fetch_and(*queued >= self.crowd.backlog_from, Relaxed);
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_queue_takes_only_small_requests_until_a_place_is_freed() {
        let crowd = Crowd::new(2, Arc::default());
        let (first, _rest) = (crowd.join(1_000).unwrap(), crowd.join(MAX_QUEUED_TRANSFERS - 1_000).unwrap());
        assert!(crowd.join(SMALL_OFFER + 1).is_none());
        assert!(crowd.join(SMALL_OFFER).is_some());
        drop(first);
        assert!(crowd.join(1_001).is_none());
        assert!(crowd.join(1_000).is_some());
    }

    #[test]
    fn a_backlog_lasts_from_the_first_long_wait_until_the_queue_is_short() {
        let backlog = Arc::<AtomicBool>::default();
        let crowd = Crowd::new(2, backlog.clone());
        let (mut batch, _query) = (crowd.join(2_000).unwrap(), crowd.join(0));
        assert!(!backlog.load(Relaxed), "no transfer waits behind another request");
        let single = crowd.join(1).unwrap();
        assert_eq!((backlog.load(Relaxed), single.ahead()), (true, 2_000));
        batch.shrink_to(3);
        assert_eq!((backlog.load(Relaxed), single.ahead()), (false, 3));
    }
}
