//! S7: how long a committee rests between blocks.
//!
//! A round costs every node several pairings, and a pass over every active sender, however little it holds. So a round
//! starts at once while blocks are small or rounds are quick. When rounds grow slow, because the machines are busy,
//! they are spaced and blocks grow.

use sherd_consensus::{Block, Replica};
use sherd_primitives::Millis;

/// The longest that a busy committee rests.
const MAX_PACE: Millis = 800;
/// A rest lasts at most this many times as long as a round.
const RESTS_PER_ROUND: Millis = 8;
/// A block of this many transfers is worth its round, so nobody rests while that many wait.
pub const AMPLE_BLOCK: usize = 4_096;

/// The longest rest after a block of this many transfers. With a square root, it settles in proportion to the load.
pub fn pace(transfers: u32) -> Millis {
    MAX_PACE.min((6_400 * Millis::from(transfers.saturating_sub(8))).isqrt())
}

#[derive(Default)]
pub(super) struct Pacer {
    entered_at: Millis,
    longest_rest: Millis,
    round_began: Option<Millis>,
    /// A moving average of the time from a proposal to the next height.
    round: Millis,
}

impl Pacer {
    /// Starts the rest after a block of `transfers`.
    pub(super) fn enter(&mut self, now: Millis, transfers: u32) {
        if let Some(began) = self.round_began.take() {
            self.round = (self.round + (now - began).min(MAX_PACE)) / 2;
        }
        (self.entered_at, self.longest_rest) = (now, pace(transfers));
    }

    /// Notes when the first proposal of this height is made or seen.
    pub(super) fn watch<B: Block>(&mut self, now: Millis, replica: &Replica<B>) {
        if self.round_began.is_none() && (replica.candidate().is_some() || replica.must_propose()) {
            self.round_began = Some(now);
        }
    }

    pub(super) fn entered_at(&self) -> Millis {
        self.entered_at
    }

    /// The rest that this member would take as leader.
    pub(super) fn rest(&self) -> Millis {
        self.longest_rest.min(RESTS_PER_ROUND * self.round)
    }

    pub(super) fn longest_rest(&self) -> Millis {
        self.longest_rest
    }

    /// How long after the last block the next is due, with this many transfers waiting.
    ///
    /// Members time rounds differently, so all but the leader allow for the longest rest before their timers start.
    pub(super) fn wait<B: Block>(&self, replica: &Replica<B>, waiting: usize) -> Millis {
        match waiting {
            AMPLE_BLOCK.. => 0,
            _ if replica.leader() == replica.me() => self.rest(),
            _ => self.longest_rest,
        }
    }
}
