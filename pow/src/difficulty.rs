//! E6: the next target follows the work seen in the recorded solutions, above a floor.

use serde::{Deserialize, Serialize};
use sherd_primitives::RulesVersion;

/// The most that difficulty is multiplied or divided by from one epoch to the next, under the first rules.
const MAX_STEP: u64 = 4;

/// The number of nonces that one solution is expected to take. Zero acts as one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Difficulty(pub u64);

impl Difficulty {
    /// Whether a score is good enough to be a solution.
    pub fn admits(self, score: u64) -> bool {
        score <= self.target()
    }

    /// The difficulty at which the work behind `scores` would have given `wanted` solutions.
    ///
    /// `scores` are the recorded ones, rising, and only the best `capacity` are ever recorded.
    pub fn next(
        self,
        rules: RulesVersion,
        scores: &[u64],
        capacity: usize,
        wanted: usize,
        floor: Difficulty,
    ) -> Difficulty {
        let wanted = wanted.max(1) as u128;
        let ideal = |nonces: u128| u64::try_from((nonces + wanted / 2) / wanted).unwrap_or(u64::MAX);
        let (nonces, old) = (self.nonces_behind(scores, capacity), self.nonces());
        let next = if rules.retargets_at_once() {
            // No solution at all says only that the work was about one solution's or less.
            ideal(nonces.max(old.into())).max(1)
        } else {
            ideal(nonces).clamp(old.div_ceil(MAX_STEP), old.saturating_mul(MAX_STEP))
        };
        Self(next).max(floor)
    }

    /// This difficulty times a fraction.
    pub fn scaled(self, numerator: u64, denominator: u64) -> Self {
        Self((u128::from(self.0) * u128::from(numerator) / u128::from(denominator)).try_into().unwrap_or(u64::MAX))
    }

    /// The worst score that is still a solution.
    pub(crate) fn target(self) -> u64 {
        u64::MAX / self.nonces()
    }

    fn nonces(self) -> u64 {
        self.0.max(1)
    }

    /// An unbiased estimate of how many nonces all miners tried.
    fn nonces_behind(self, scores: &[u64], capacity: usize) -> u128 {
        match scores.split_last() {
            // A full list hides how many more there were, but its worst score acts as a target that the others met.
            // Counting that score too would overstate the work. A list of one has nothing else to count.
            Some((&worst, better)) if scores.len() >= capacity => {
                ((better.len().max(1) as u128) << u64::BITS) / (u128::from(worst) + 1)
            }
            _ => scores.len() as u128 * u128::from(self.nonces()),
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    const NO_FLOOR: Difficulty = Difficulty(1);

    /// The rising scores of all solutions among `nonces` tries. The gaps between uniform scores are exponential.
    fn mine(rng: &mut ChaCha8Rng, nonces: f64, difficulty: Difficulty) -> Vec<u64> {
        let mut score = 0.0;
        let scores = std::iter::repeat_with(|| {
            score -= (1.0 - rng.random::<f64>()).ln() * u64::MAX as f64 / nonces;
            score as u64
        });
        scores.take_while(|&score| difficulty.admits(score)).collect()
    }

    #[test]
    fn one_score_in_so_many_is_admitted() {
        assert!(Difficulty(0).admits(u64::MAX) && Difficulty(1).admits(u64::MAX));
        assert!(Difficulty(256).admits((1 << 56) - 1));
        assert!(!Difficulty(256).admits(1 << 56));
    }

    #[test]
    fn the_count_recovers_from_a_hundredfold_change_in_two_epochs() {
        let wanted = 400;
        for seed in 0..10 {
            for (change, capacity) in [(100.0, 400), (100.0, 800), (0.01, 400), (0.01, 800)] {
                let mut rng = ChaCha8Rng::seed_from_u64(seed);
                let mut difficulty = Difficulty(1_000_000);
                let nonces = 1e6 * wanted as f64 * change;
                for _ in 0..2 {
                    let mut scores = mine(&mut rng, nonces, difficulty);
                    scores.truncate(capacity);
                    difficulty = difficulty.next(RulesVersion::LATEST, &scores, capacity, wanted, NO_FLOOR);
                }
                let third = mine(&mut rng, nonces, difficulty).len();
                assert!(third.abs_diff(wanted) < wanted / 4, "seed {seed}, change {change}: {third} solutions");
            }
        }
    }

    #[test]
    fn the_work_estimate_has_no_bias_whether_or_not_the_list_fills() {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        let (difficulty, capacity, runs) = (Difficulty(1000), 8, 20_000);
        for nonces in [3_000.0, 8_000.0, 30_000.0] {
            let estimates = (0..runs).map(|_| {
                let mut scores = mine(&mut rng, nonces, difficulty);
                scores.truncate(capacity);
                difficulty.nonces_behind(&scores, capacity) as f64
            });
            let mean = estimates.sum::<f64>() / f64::from(runs);
            assert!((mean / nonces - 1.0).abs() < 0.02, "{nonces} nonces were estimated as {mean}");
        }
    }

    #[test]
    fn steps_under_the_first_rules_are_bounded_and_stop_at_the_floor() {
        assert_eq!(Difficulty(1000).next(RulesVersion::V1, &[0, 0], 2, 2, NO_FLOOR), Difficulty(4000));
        assert_eq!(Difficulty(1000).next(RulesVersion::V1, &[], 2, 2, NO_FLOOR), Difficulty(250));
        assert_eq!(Difficulty(1000).next(RulesVersion::V1, &[], 2, 2, Difficulty(600)), Difficulty(600));
        assert_eq!(Difficulty(u64::MAX).next(RulesVersion::V1, &[0; 9], 9, 1, NO_FLOOR), Difficulty(u64::MAX));
        assert_eq!(Difficulty(0).next(RulesVersion::V1, &[], 0, 0, Difficulty(0)), Difficulty(1));
    }
}
