//! S7: how long a committee rests before a block.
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
/// A microblock of this many transfers is worth its round, so nobody waits for more.
pub const AMPLE_BLOCK: usize = 8_192;

/// The longest rest for blocks of this many transfers. With a square root, it settles in proportion to the load.
pub fn pace(transfers: usize) -> Millis {
    MAX_PACE.min((6_400 * transfers.saturating_sub(8) as Millis).isqrt())
}

#[derive(Default)]
pub(super) struct Pacer {
    view_timeout: Millis,
    entered_at: Millis,
    /// When the first work of this height came. The rest counts from then, so that a burst stays in one block.
    resting_since: Option<Millis>,
    longest_rest: Millis,
    round_began: Option<Millis>,
    /// A moving average of the time from a proposal with transfers to the next height.
    round: Millis,
}

impl Pacer {
    pub(super) fn new(view_timeout: Millis) -> Self {
        Self { view_timeout, ..Self::default() }
    }

    /// Starts on the height after a block of `transfers`.
    pub(super) fn enter(&mut self, now: Millis, transfers: u32) {
        if let Some(began) = self.round_began.take().filter(|_| transfers > 0) {
            self.round = (self.round + (now - began).min(MAX_PACE)) / 2;
            tracing::debug!(transfers, took = now - began, rested = began - self.entered_at, "round");
        }
        (self.entered_at, self.resting_since, self.longest_rest) = (now, None, pace(transfers as usize));
    }

    /// Notes that there is work for this height, with this many transfers.
    pub(super) fn note_work(&mut self, now: Millis, transfers: usize) {
        self.resting_since.get_or_insert(now);
        // Other members may know of less, and so have started their timers.
        self.longest_rest = self.longest_rest.max(pace(transfers).min(self.view_timeout / 2));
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

    pub(super) fn resting_since(&self) -> Millis {
        self.resting_since.unwrap_or(self.entered_at)
    }

    /// The rest that this member would take as leader.
    pub(super) fn rest(&self) -> Millis {
        self.longest_rest.min(RESTS_PER_ROUND * self.round)
    }

    pub(super) fn longest_rest(&self) -> Millis {
        self.longest_rest
    }

    /// When the rest is over. A leader that is about to have more waits as long as the others allow.
    ///
    /// Members time rounds differently, so all but the leader allow for the longest rest before their timers start.
    pub(super) fn rested_at<B: Block>(&self, replica: &Replica<B>, expects_more: bool) -> Millis {
        let prompt = replica.leader() == replica.me() && !expects_more;
        self.resting_since() + if prompt { self.rest() } else { self.longest_rest }
    }
}
