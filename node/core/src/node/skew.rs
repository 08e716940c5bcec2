//! A wrong clock keeps a node's seats from taking part (F4), so the node says when its own is far from the chain's.

use sherd_primitives::Millis;

/// A fresh block's timestamp is further than this from the local clock only if one of the two is wrong.
const MAX_SKEW: Millis = 10_000;
/// One block can be old: it may have waited out a halt. This many in a row are not.
const SKEWED_BLOCKS: u32 = 3;

#[derive(Default)]
pub(super) struct Skew {
    /// How far the clock was ahead of the last block, if that was too far either way.
    latest: Option<i64>,
    blocks_in_a_row: u32,
}

impl Skew {
    /// Compares the local clock with the timestamp of a block that has just been made.
    pub(super) fn observe(&mut self, unix: Millis, stamped: Millis) {
        self.latest = (unix.abs_diff(stamped) > MAX_SKEW).then(|| (unix as i64).saturating_sub_unsigned(stamped));
        self.blocks_in_a_row = if self.latest.is_some() { self.blocks_in_a_row + 1 } else { 0 };
        if let Some(skew) = self.latest.filter(|_| self.blocks_in_a_row == SKEWED_BLOCKS) {
            let way = if skew > 0 { "ahead of" } else { "behind" };
            tracing::warn!("this machine's clock is {} s {way} the network's; correct it", skew.abs() / 1_000);
        }
    }

    /// How far the clock is ahead of the chain's, once enough blocks agree that it is wrong.
    pub(super) fn confirmed(&self) -> Option<i64> {
        self.latest.filter(|_| self.blocks_in_a_row >= SKEWED_BLOCKS)
    }
}
