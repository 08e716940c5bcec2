//! The risk that a shard size leaves, with each seat drawn on its own in proportion to work.

/// The chance that an attacker with `share` of all work gets `needed` of the `size` seats in any of `shards` shards.
pub fn capture_odds(share: f64, size: u64, needed: u64, shards: u16) -> f64 {
    // In logarithms, since the terms of a large committee underflow.
    let (mut ln_choose, mut one_shard) = (0.0, 0.0_f64);
    for held in 0..=size {
        let (held_seats, other_seats) = (held as f64, (size - held) as f64);
        if held >= needed {
            one_shard += (ln_choose + held_seats * share.ln() + other_seats * (-share).ln_1p()).exp();
        }
        ln_choose += (other_seats / (held_seats + 1.0)).ln();
    }
    -(f64::from(shards) * (-one_shard.min(1.0)).ln_1p()).exp_m1()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn odds_match_exact_sums() {
        let close = |odds: f64, exact: f64| (odds / exact - 1.0).abs() < 1e-9;
        // Two or more of four, at a quarter each: 1 - (81 + 108) / 256.
        assert!(close(capture_odds(0.25, 4, 2, 1), 67.0 / 256.0));
        assert!(close(capture_odds(0.25, 4, 2, 2), 1.0 - (189.0_f64 / 256.0).powi(2)));
        assert!(close(capture_odds(0.5, 600, 600, 1), 0.5_f64.powi(600)));
        assert!(close(capture_odds(0.5, 4_001, 2_001, 1), 0.5));
    }
}
