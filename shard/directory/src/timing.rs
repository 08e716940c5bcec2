//! How long each part of an epoch lasts, in chain time (E3).

use serde::{Deserialize, Serialize};
use sherd_consensus::{View, view_timeout};
use sherd_primitives::{Committee, Millis};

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

    /// F1, under the first rules: how long a shard may go without a merged microblock before mining opens early.
    pub fn shard_silence_ms(&self) -> Millis {
        3 * self.idle_microblock_ms() + 4 * self.view_timeout_ms
    }

    /// R1: the longest that a member may go unseen and be paid for it. An idle shard's lying leader can hide it once.
    pub fn attendance_gap_ms(&self) -> Millis {
        5 * self.idle_microblock_ms() / 2
    }

    /// R2: how long a shard may go without a merged microblock before it is accused, though nobody waits for it.
    pub fn shard_quiet_ms(&self) -> Millis {
        self.idle_microblock_ms() + 2 * self.view_timeout_ms
    }

    /// R2: how long one whose seats all answer may do so. It allows for as many failed leaders as f, up to six.
    pub fn shard_patience_ms(&self, shard: &Committee) -> Millis {
        let failures = shard.tolerance().min(shard.members().len() as u64 - 1).min(6) as View;
        3 * self.idle_microblock_ms()
            + (0..=failures).map(|view| view_timeout(self.view_timeout_ms, view)).sum::<Millis>()
    }

    /// R4: how long a directory member may go unheard before it is accused. A restart takes less.
    pub fn directory_silence_ms(&self) -> Millis {
        8 * self.idle_block_ms
    }
}
