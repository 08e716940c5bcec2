//! The proof-of-work puzzle, its target and the miner.

mod difficulty;
mod miner;
mod puzzle;

pub use difficulty::Difficulty;
pub use miner::{Miner, Work, lower_thread_priority};
pub use puzzle::Puzzle;
