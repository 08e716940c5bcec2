//! A token bucket.

use std::time::Duration;

use tokio::time::Instant;

pub(crate) struct Bucket {
    per_second: u32,
    /// How long it takes to fill.
    depth: Duration,
    full_at: Instant,
}

impl Bucket {
    /// Starts full, with `burst` tokens.
    pub(crate) fn new(per_second: u32, burst: u32) -> Self {
        Self { per_second, depth: Duration::from_secs(burst.into()) / per_second, full_at: Instant::now() }
    }

    fn full_after(&self, tokens: usize, now: Instant) -> Instant {
        self.full_at.max(now) + Duration::from_secs(tokens as u64) / self.per_second
    }

    pub(crate) fn try_take(&mut self, tokens: usize, now: Instant) -> bool {
        let full_at = self.full_after(tokens, now);
        let enough = full_at <= now + self.depth;
        if enough {
            self.full_at = full_at;
        }
        enough
    }

    /// Takes tokens on credit, and returns how long to wait for them. Those who wait are served in turn.
    pub(crate) fn take(&mut self, tokens: usize, now: Instant) -> Duration {
        self.full_at = self.full_after(tokens, now);
        self.full_at.saturating_duration_since(now + self.depth)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_passes_and_the_rest_keep_to_the_rate() {
        let (mut bucket, now) = (Bucket::new(10, 20), Instant::now());
        assert_eq!((0..100).filter(|_| bucket.try_take(1, now)).count(), 20);
        assert_eq!([5, 5].map(|tokens| bucket.take(tokens, now).as_millis()), [500, 1_000]);
        let much_later = now + Duration::from_secs(60);
        assert_eq!((0..100).filter(|_| bucket.try_take(1, much_later)).count(), 20);
    }
}
