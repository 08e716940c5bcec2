//! Which requests are interactive. The rest are bulk work, and no interactive request queues behind them.
//!
//! A request is bulk if it has many calls. It is also bulk if its connection sends without a pause while many
//! interactive calls are under way, since a flood of single requests is still a flood.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use sherd_node::Priority;

use crate::limits::{BUSY_AFTER, CROWDED_FROM, SMALL_REQUEST_CALLS};

/// By how much a connection has lately spent more time awaiting replies than pausing.
pub(crate) struct Usage {
    excess: Duration,
    since: Instant,
}

impl Usage {
    pub(crate) fn new(now: Instant) -> Self {
        Self { excess: Duration::ZERO, since: now }
    }

    /// Notes a request, and says whether the connection is busy.
    pub(crate) fn begin(&mut self, now: Instant) -> bool {
        self.excess = self.excess.saturating_sub(self.lap(now));
        self.excess > BUSY_AFTER
    }

    /// Notes its reply. The excess is capped, so that a short pause makes up for any past.
    pub(crate) fn end(&mut self, now: Instant) {
        self.excess = (self.excess + self.lap(now)).min(2 * BUSY_AFTER);
    }

    fn lap(&mut self, now: Instant) -> Duration {
        now.duration_since(std::mem::replace(&mut self.since, now))
    }
}

/// Counts the interactive calls that are under way.
#[derive(Default)]
pub(crate) struct Priorities(AtomicUsize);

/// A request's priority. An interactive one is counted until this is dropped.
pub(crate) struct Assigned<'a> {
    pub(crate) priority: Priority,
    counted: usize,
    count: &'a AtomicUsize,
}

impl Priorities {
    pub(crate) fn assign(&self, calls: usize, is_busy: bool) -> Assigned<'_> {
        let is_bulk = calls > SMALL_REQUEST_CALLS || (is_busy && self.0.load(Relaxed) >= CROWDED_FROM);
        let (priority, counted) = if is_bulk { (Priority::Bulk, 0) } else { (Priority::Interactive, calls) };
        self.0.fetch_add(counted, Relaxed);
        Assigned { priority, counted, count: &self.0 }
    }
}

impl Drop for Assigned<'_> {
    fn drop(&mut self) {
        self.count.fetch_sub(self.counted, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use Priority::{Bulk, Interactive};

    use super::*;

    #[test]
    fn large_requests_are_bulk_and_so_are_busy_connections_in_a_crowd() {
        let priorities = Priorities::default();
        let large = priorities.assign(SMALL_REQUEST_CALLS + 1, false);
        assert_eq!(large.priority, Bulk);
        let mut crowd: Vec<_> = (0..CROWDED_FROM).map(|_| priorities.assign(1, true)).collect();
        assert!(crowd.iter().all(|request| request.priority == Interactive));
        assert_eq!(priorities.assign(1, true).priority, Bulk);
        assert_eq!(priorities.assign(SMALL_REQUEST_CALLS, false).priority, Interactive);
        crowd.pop();
        assert_eq!(priorities.assign(1, true).priority, Interactive);
    }

    #[test]
    fn a_connection_is_busy_only_while_it_awaits_more_than_it_pauses() {
        let mut now = Instant::now();
        let mut usage = Usage::new(now);
        let mut request = |pause: Duration, wait: Duration| {
            let is_busy = usage.begin(now + pause);
            now += pause + wait;
            usage.end(now);
            is_busy
        };
        assert!((0..100).all(|_| !request(BUSY_AFTER, BUSY_AFTER)));
        assert!(!request(Duration::ZERO, 100 * BUSY_AFTER));
        assert!(request(Duration::ZERO, 100 * BUSY_AFTER));
        assert!(!request(BUSY_AFTER, Duration::ZERO));
    }
}
