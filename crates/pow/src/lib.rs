//! The proof-of-work puzzle, its target and the miner.
