//! How long each part of an epoch lasts, in chain time (E3).

use serde::{Deserialize, Serialize};
use sherd_primitives::Millis;

use crate::Profile;

/// The durations of a network, in milliseconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Timing {
    /// From one hand-over to the next.
    pub epoch_ms: Millis,
    /// The window in which solutions are recorded.
    pub mining_ms: Millis,
    /// From the close of mining to the announcement of the roster.
    pub drawing_ms: Millis,
    /// From the announcement to the hand-over, for nodes to dial their next committees.
    pub announced_ms: Millis,
    /// How often an idle directory makes a block.
    pub idle_block_ms: Millis,
    /// How long a leader gets in view 0.
    pub view_timeout_ms: Millis,
}

impl Timing {
    /// The usual proportions for an epoch of this length.
    pub fn for_epoch(epoch_ms: Millis, profile: Profile) -> Self {
        let idle_block_ms = (epoch_ms / 10).clamp(100, 1_000);
        let (mining_ms, announced_ms, view_timeout_ms) = match profile {
            Profile::Local => ((epoch_ms / 4).min(2_500), idle_block_ms / 2, 1_000),
            Profile::Open => (epoch_ms / 6, idle_block_ms.max(epoch_ms / 20), 2_000),
        };
        Self { epoch_ms, mining_ms, drawing_ms: idle_block_ms / 2, announced_ms, idle_block_ms, view_timeout_ms }
    }

    /// The part of an epoch before mining.
    pub fn settled_ms(&self) -> Millis {
        self.epoch_ms.saturating_sub(self.mining_ms.saturating_add(self.drawing_ms).saturating_add(self.announced_ms))
    }

    /// The most chain time that one block adds, so that a halt skips no window.
    pub fn step_cap_ms(&self) -> Millis {
        2 * self.idle_block_ms
    }

    /// How often an idle shard certifies an empty microblock.
    pub fn idle_microblock_ms(&self) -> Millis {
        4 * self.idle_block_ms
    }

    /// How long a shard may go without a merged microblock before mining opens early (F1).
    pub fn shard_silence_ms(&self) -> Millis {
        3 * self.idle_microblock_ms() + 4 * self.view_timeout_ms
    }
}
