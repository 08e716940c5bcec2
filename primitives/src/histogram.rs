//! Counts of durations, in the buckets that `/metrics` shows.

use crate::Millis;

/// How many durations fell into each bucket, and their sum.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Histogram {
    counts: [u64; Self::BOUNDS.len() + 1],
    sum: Millis,
}

impl Histogram {
    /// The longest duration in each bucket but the last.
    pub const BOUNDS: [Millis; 17] =
        [2, 5, 10, 20, 30, 50, 75, 100, 150, 200, 300, 500, 1_000, 2_000, 5_000, 10_000, 30_000];

    /// Counts one duration.
    pub fn record(&mut self, duration: Millis) {
        self.counts[Self::BOUNDS.partition_point(|&bound| bound < duration)] += 1;
        self.sum = self.sum.saturating_add(duration);
    }

    /// Each bound, with how many durations were no longer.
    pub fn cumulative(&self) -> impl Iterator<Item = (Millis, u64)> {
        (0..).zip(Self::BOUNDS).map(|(at, bound)| (bound, self.counts[..=at].iter().sum()))
    }

    /// How many there were in all.
    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// Their sum.
    pub fn sum(&self) -> Millis {
        self.sum
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bucket_includes_its_bound_and_all_below() {
        let mut histogram = Histogram::default();
        [0, 2, 3, 30_001].into_iter().for_each(|duration| histogram.record(duration));
        let cumulative: Vec<_> = histogram.cumulative().collect();
        assert_eq!((&cumulative[..2], cumulative[16]), (&[(2, 2), (5, 3)][..], (30_000, 3)));
        assert_eq!((histogram.count(), histogram.sum()), (4, 30_006));
    }
}
