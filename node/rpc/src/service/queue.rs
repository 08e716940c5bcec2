//! The queue of transfers that wait to be checked and admitted. Past its limit, large batches are refused unread.
//!
//! A connection has one request under way at most. So small requests can always be let in, and no flood of batches
//! shuts a wallet out.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use parking_lot::Mutex;
use sherd_shard::pace::BACKLOG_PER_CHECKER;

use crate::limits::{MAX_QUEUED_TRANSFERS, SMALL_REQUEST_TRANSFERS};

pub(crate) struct SubmitQueue {
    backlog_from: usize,
    queued: Mutex<usize>,
    /// How long the queue was when a request joined a backlog, or zero once it is short again. The node reads it (S7).
    backlog: Arc<AtomicUsize>,
    /// Whether the pool was full a moment ago. It only saves work: the node decides what fits.
    pub(crate) is_pool_full: AtomicBool,
}

/// A request's share of the queue, held until it is dropped.
pub(crate) struct QueuePermit<'a> {
    queue: &'a SubmitQueue,
    transfers: usize,
    /// How many transfers were queued when it came.
    ahead: usize,
}

impl SubmitQueue {
    pub(crate) fn new(checkers: usize, backlog: Arc<AtomicUsize>) -> Self {
        Self {
            backlog_from: BACKLOG_PER_CHECKER * checkers,
            queued: Mutex::new(0),
            backlog,
            is_pool_full: false.into(),
        }
    }

    /// Queues a request's transfers, all or none, so that no sender is left with a gap in its nonces.
    ///
    /// A busy connection has more waiting in its client, so behind others it makes a backlog even in a short queue.
    pub(crate) fn try_acquire(&self, transfers: usize, is_busy: bool) -> Option<QueuePermit<'_>> {
        let mut queued = self.queued.lock();
        let ahead = *queued;
        if transfers > SMALL_REQUEST_TRANSFERS && ahead + transfers > MAX_QUEUED_TRANSFERS {
            return None;
        }
        *queued += transfers;
        if transfers > 0 && (is_busy || ahead >= self.backlog_from) {
            self.backlog.fetch_max(ahead, Relaxed);
        }
        Some(QueuePermit { queue: self, transfers, ahead })
    }
}

impl QueuePermit<'_> {
    /// At most how many transfers are still queued before it.
    pub(crate) fn ahead(&self) -> usize {
        self.ahead.min(*self.queue.queued.lock() - self.transfers)
    }

    /// Gives back all but room for `transfers`.
    pub(crate) fn shrink_to(&mut self, transfers: usize) {
        let mut queued = self.queue.queued.lock();
        let freed = std::mem::replace(&mut self.transfers, transfers) - transfers;
        *queued -= freed;
        if freed > 0 && *queued < self.queue.backlog_from {
            self.queue.backlog.store(0, Relaxed);
        }
    }
}

impl Drop for QueuePermit<'_> {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_queue_takes_only_small_requests_until_a_permit_is_dropped() {
        let queue = SubmitQueue::new(2, Arc::default());
        let (first, _rest) =
            (queue.try_acquire(1_000, false).unwrap(), queue.try_acquire(MAX_QUEUED_TRANSFERS - 1_000, false).unwrap());
        assert!(queue.try_acquire(SMALL_REQUEST_TRANSFERS + 1, false).is_none());
        assert!(queue.try_acquire(SMALL_REQUEST_TRANSFERS, false).is_some());
        drop(first);
        assert!(queue.try_acquire(1_001, false).is_none());
        assert!(queue.try_acquire(1_000, false).is_some());
    }

    #[test]
    fn a_backlog_lasts_from_the_first_long_wait_until_the_queue_is_short() {
        let backlog = Arc::<AtomicUsize>::default();
        let queue = SubmitQueue::new(2, backlog.clone());
        let (mut batch, _query) = (queue.try_acquire(2_000, false).unwrap(), queue.try_acquire(0, false));
        assert_eq!(backlog.load(Relaxed), 0, "no transfer waits behind another request");
        let single = queue.try_acquire(1, false).unwrap();
        assert_eq!((backlog.load(Relaxed), single.ahead()), (2_000, 2_000));
        batch.shrink_to(3);
        assert_eq!((backlog.load(Relaxed), single.ahead()), (0, 3));
        let _busy = queue.try_acquire(1, true).unwrap();
        assert_eq!(backlog.load(Relaxed), 4);
    }
}
