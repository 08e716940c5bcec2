//! Epochs, rosters, merging, the state tree, rewards and final blocks.

mod state;

pub use state::*;
