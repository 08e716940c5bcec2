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

/// Shards pace themselves, so the directory rests only to let them share a block. That is over once each has a
/// microblock waiting, or one has two. `runs` counts them for each shard.
pub fn shards_have_had_turns(runs: &[usize]) -> bool {
    !runs.contains(&0) || runs.iter().any(|&run| run > 1)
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

    /// Notes how many transfers wait for this height, or `None` if there is no work for it at all.
    pub(super) fn note_work(&mut self, now: Millis, transfers: Option<usize>) {
        self.resting_since = transfers.and(self.resting_since.or(Some(now)));
        self.longest_rest = self.longest_rest.max(transfers.map_or(0, pace));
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
        self.longest_own_rest().min(RESTS_PER_ROUND * self.round)
    }

    /// Other members may have seen work sooner, or less of it, and so have started their timers.
    fn longest_own_rest(&self) -> Millis {
        self.longest_rest.min(self.view_timeout / 2)
    }

    pub(super) fn longest_rest(&self) -> Millis {
        self.longest_rest
    }

    /// When the rest is over.
    ///
    /// Members time rounds differently, so all but the leader allow for the longest rest before their timers start.
    pub(super) fn rested_at<B: Block>(&self, replica: &Replica<B>) -> Millis {
        self.resting_since() + if replica.leads() { self.rest() } else { self.longest_rest }
    }

    /// How long a leader may wait for its checks, if it could first have proposed at `ready_at`.
    ///
    /// No timer starts before there is something to propose, and the members need as long for the same checks.
    pub(super) fn patient_until(&self, ready_at: Millis) -> Millis {
        ready_at.max(self.resting_since()) + self.longest_own_rest()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_leader_leaves_half_of_any_view_timeout_for_its_round() {
        for (view_timeout, rest) in [(200, 100), (1_000, 500), (2_000, MAX_PACE)] {
            let mut pacer = Pacer { round: MAX_PACE, ..Pacer::new(view_timeout) };
            pacer.enter(0, 16_000);
            pacer.note_work(0, Some(8_000));
            assert_eq!((pacer.rest(), pacer.longest_own_rest(), pacer.longest_rest()), (rest, rest, MAX_PACE));
        }
    }
}
