//! Pauses that double.

use std::time::Duration;

use tokio::time::Instant;

pub(crate) const FIRST_DELAY: Duration = Duration::from_millis(100);

pub(crate) struct Backoff {
    pub(crate) next: Instant,
    delay: Duration,
}

impl Backoff {
    pub(crate) fn starting(next: Instant) -> Self {
        Self { next, delay: FIRST_DELAY }
    }

    /// Whether to try now. If so, the next try is scheduled.
    pub(crate) fn fire(&mut self, now: Instant, longest: Duration) -> bool {
        let due = self.next <= now;
        if due {
            self.next = now + self.delay.min(longest);
            self.delay = longest.min(self.delay * 2);
        }
        due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_their_limit() {
        let start = Instant::now();
        let mut backoff = Backoff::starting(start);
        let fires = |&millis: &u64| backoff.fire(start + Duration::from_millis(millis), Duration::from_millis(500));
        assert_eq!((0..2000).filter(fires).collect::<Vec<_>>(), [0, 100, 300, 700, 1200, 1700]);
    }
}
