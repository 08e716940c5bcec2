//! E2: work is bound to one chain, epoch, seed and identity, and each nonce can count only once.
//!
//! A nonce is the index of a 64-byte block in BLAKE3's extendable output. Blocks do not depend on each other, so the
//! library computes many at once on its vector path, and one seek checks any of them.

use std::ops::Range;

use blake3::{BLOCK_LEN, Hasher, OutputReader};
use sherd_primitives::{Hash, Identity};

use crate::Difficulty;

/// From here up a block's byte offset would wrap, and one solution would count many times.
pub(crate) const NONCE_LIMIT: u64 = 1 << 58;

/// Blocks computed in one call: a multiple of every vector width that stays in the first-level cache.
const BLOCKS_PER_FILL: usize = 128;

/// What one identity must solve to win seats in one epoch.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Puzzle(Hash);

impl Puzzle {
    /// The puzzle of `identity` for the mining window that `seed` opened.
    pub fn new(genesis: Hash, epoch: u64, seed: Hash, identity: &Identity) -> Self {
        Self(Hash::of("sherd/puzzle", &(genesis, epoch, seed, identity)))
    }

    /// The score of a nonce; lower is better. Nonces from 2⁵⁸ up have none.
    pub fn score(&self, nonce: u64) -> Option<u64> {
        (nonce < NONCE_LIMIT).then(|| {
            let mut block = [0; BLOCK_LEN];
            self.output_from(nonce).fill(&mut block);
            score_of(&block)
        })
    }

    /// The nonces in a range that solve the puzzle, rising.
    pub fn scan(&self, nonces: Range<u64>, difficulty: Difficulty) -> Vec<u64> {
        self.scores_up_to(nonces, difficulty.target()).into_iter().map(|(_, nonce)| nonce).collect()
    }

    /// Every `(score, nonce)` in a range whose score is at most `target`.
    pub(crate) fn scores_up_to(&self, nonces: Range<u64>, target: u64) -> Vec<(u64, u64)> {
        let end = nonces.end.min(NONCE_LIMIT);
        let mut solutions = Vec::new();
        if nonces.start >= end {
            return solutions;
        }
        let mut output = self.output_from(nonces.start);
        let mut buffer = [[0; BLOCK_LEN]; BLOCKS_PER_FILL];
        for first in (nonces.start..end).step_by(BLOCKS_PER_FILL) {
            let blocks = &mut buffer[..(end - first).min(BLOCKS_PER_FILL as u64) as usize];
            output.fill(blocks.as_flattened_mut());
            solutions.extend(blocks.iter().map(score_of).zip(first..).filter(|&(score, _)| score <= target));
        }
        solutions
    }

    fn output_from(&self, nonce: u64) -> OutputReader {
        let mut output = Hasher::new_keyed(&self.0.0).finalize_xof();
        output.set_position(nonce * BLOCK_LEN as u64);
        output
    }
}

fn score_of(block: &[u8; BLOCK_LEN]) -> u64 {
    u64::from_be_bytes(*block.first_chunk().expect("a block is longer than a score"))
}

#[cfg(test)]
pub(crate) mod tests {
    use std::collections::BTreeSet;

    use sherd_primitives::{Address, BlsKey, PeerId};

    use super::*;

    fn identity(key: u8, peer: u8, reward: u8) -> Identity {
        Identity { key: BlsKey([key; _]), peer_id: PeerId([peer; _]), reward_to: Address([reward; _]) }
    }

    pub(crate) fn puzzle() -> Puzzle {
        Puzzle::new(Hash::ZERO, 0, Hash::ZERO, &identity(0, 0, 0))
    }

    #[test]
    fn a_score_is_the_start_of_that_output_block() {
        let mut stream = [0; 4 * BLOCK_LEN];
        Hasher::new_keyed(&puzzle().0.0).finalize_xof().fill(&mut stream);
        assert_eq!(puzzle().score(3).unwrap().to_be_bytes(), stream[192..200]);
    }

    #[test]
    fn work_is_worthless_once_any_input_changes() {
        let (zero, other) = (Hash::ZERO, Hash([1; 32]));
        let puzzles = [
            puzzle(),
            Puzzle::new(other, 0, zero, &identity(0, 0, 0)),
            Puzzle::new(zero, 1, zero, &identity(0, 0, 0)),
            Puzzle::new(zero, 0, other, &identity(0, 0, 0)),
            Puzzle::new(zero, 0, zero, &identity(1, 0, 0)),
            Puzzle::new(zero, 0, zero, &identity(0, 1, 0)),
            Puzzle::new(zero, 0, zero, &identity(0, 0, 1)),
        ];
        assert_eq!(puzzles.iter().map(|puzzle| puzzle.score(0)).collect::<BTreeSet<_>>().len(), puzzles.len());
    }

    #[test]
    fn a_scan_finds_exactly_the_nonces_that_check() {
        let (puzzle, difficulty) = (puzzle(), Difficulty(5));
        // The third range crosses a carry between the two words of the block counter.
        for start in [0, 77, (1 << 32) - 100, NONCE_LIMIT - 300] {
            let nonces = start..start + 1001;
            let solves = |&nonce: &u64| puzzle.score(nonce).is_some_and(|score| difficulty.admits(score));
            let expected: Vec<_> = nonces.clone().filter(solves).collect();
            assert!(!expected.is_empty());
            assert_eq!(puzzle.scan(nonces, difficulty), expected);
        }
    }

    #[test]
    fn nonces_that_would_wrap_are_refused() {
        assert!(puzzle().score(NONCE_LIMIT - 1).is_some());
        assert_eq!(puzzle().score(NONCE_LIMIT), None);
        assert_eq!(puzzle().score(u64::MAX), None);
        assert!(puzzle().scan(NONCE_LIMIT..u64::MAX, Difficulty(1)).is_empty());
    }
}
