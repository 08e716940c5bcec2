//! Which requests are interactive. The rest are bulk work, and no interactive request queues behind them.
//!
//! A request is bulk if it has many calls. It is also bulk if its connection is one of many busy ones, since a flood
//! of single requests is still a flood.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sherd_node::Priority;

use crate::limits::{BUSY_AFTER, MAX_BUSY_CONNECTIONS, MIN_REQUEST_TIME, SMALL_REQUEST_CALLS};

/// Busy connections are counted afresh this often, so that none counts after it has gone quiet.
const PERIOD: Duration = Duration::from_millis(250);

/// How hard one connection has lately used the node.
pub(crate) struct Usage {
    /// How much longer it has awaited replies than it has paused.
    excess: Duration,
    since: Instant,
    /// The last period that counted it as busy.
    counted_in: Option<u128>,
}

impl Usage {
    pub(crate) fn new(now: Instant) -> Self {
        Self { excess: Duration::ZERO, since: now, counted_in: None }
    }

    /// Notes a request.
    pub(crate) fn begin(&mut self, now: Instant) {
        self.excess = self.excess.saturating_sub(self.lap(now));
    }

    /// Notes its reply. The excess is capped, so that a short pause makes up for any past.
    pub(crate) fn end(&mut self, now: Instant) {
        self.excess = (self.excess + self.lap(now).max(MIN_REQUEST_TIME)).min(2 * BUSY_AFTER);
    }

    pub(crate) fn is_busy(&self) -> bool {
        self.excess > BUSY_AFTER
    }

    fn lap(&mut self, now: Instant) -> Duration {
        now.duration_since(std::mem::replace(&mut self.since, now))
    }
}

/// Counts the connections that are busy with small requests.
pub(crate) struct Priorities {
    start: Instant,
    counts: Mutex<Counts>,
}

#[derive(Default)]
struct Counts {
    period: u128,
    current: usize,
    previous: usize,
}

impl Priorities {
    pub(crate) fn new(start: Instant) -> Self {
        Self { start, counts: Mutex::default() }
    }

    /// The priority of the request that `usage` has just begun.
    pub(crate) fn assign(&self, calls: usize, usage: &mut Usage) -> Priority {
        let is_bulk = calls > SMALL_REQUEST_CALLS || (usage.is_busy() && self.count(usage) > MAX_BUSY_CONNECTIONS);
        if is_bulk { Priority::Bulk } else { Priority::Interactive }
    }

    /// Counts a busy connection, and says how many there are.
    fn count(&self, usage: &mut Usage) -> usize {
        let period = usage.since.duration_since(self.start).as_millis() / PERIOD.as_millis();
        let mut counts = self.counts.lock();
        if period > counts.period {
            let previous = if period == counts.period + 1 { counts.current } else { 0 };
            *counts = Counts { period, current: 0, previous };
        }
        counts.current += usize::from(usage.counted_in.replace(counts.period) != Some(counts.period));
        counts.current.max(counts.previous)
    }
}

#[cfg(test)]
mod tests {
    use Priority::{Bulk, Interactive};

    use super::*;

    fn busy(now: Instant) -> Usage {
        Usage { excess: 2 * BUSY_AFTER, ..Usage::new(now) }
    }

    #[test]
    fn large_requests_are_bulk_and_so_are_those_of_many_busy_connections() {
        let start = Instant::now();
        let priorities = Priorities::new(start);
        assert_eq!(priorities.assign(SMALL_REQUEST_CALLS + 1, &mut busy(start)), Bulk);
        for _ in 0..MAX_BUSY_CONNECTIONS {
            let mut usage = busy(start);
            assert_eq!([(); 2].map(|()| priorities.assign(1, &mut usage)), [Interactive; 2]);
        }
        assert_eq!(priorities.assign(1, &mut busy(start)), Bulk);
        assert_eq!(priorities.assign(SMALL_REQUEST_CALLS, &mut Usage::new(start)), Interactive);
        assert_eq!(priorities.assign(1, &mut busy(start + PERIOD)), Bulk);
        assert_eq!(priorities.assign(1, &mut busy(start + 2 * PERIOD)), Interactive);
    }

    #[test]
    fn a_connection_is_busy_only_while_it_awaits_more_than_it_pauses() {
        let mut now = Instant::now();
        let mut usage = Usage::new(now);
        let mut is_busy = |pause: Duration, wait: Duration| {
            usage.begin(now + pause);
            let is_busy = usage.is_busy();
            now += pause + wait;
            usage.end(now);
            is_busy
        };
        assert!((0..100).all(|_| !is_busy(BUSY_AFTER, BUSY_AFTER)));
        assert!(!is_busy(BUSY_AFTER, 100 * BUSY_AFTER));
        assert!(is_busy(Duration::ZERO, 100 * BUSY_AFTER));
        assert!(!is_busy(2 * BUSY_AFTER, Duration::ZERO));
        assert!((0..100).any(|_| is_busy(Duration::ZERO, Duration::ZERO)), "even instant replies add up");
    }
}
