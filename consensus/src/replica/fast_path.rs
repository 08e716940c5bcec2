//! C8: if every member votes for the block of view 0, those votes decide it, and the commit phase is skipped.

use sherd_primitives::Millis;

use super::Replica;
use crate::{Block, Certificate, Phase};

/// The least that a leader waits for the last votes, since clocks count whole milliseconds.
const MIN_WAIT: Millis = 4;
/// The most, as a share of the view timeout.
const MAX_WAIT_DIVISOR: Millis = 8;
/// After this many waits in vain, a leader waits only in one of its turns in `RETRY_EVERY`.
const MAX_MISSES: u32 = 2;
const RETRY_EVERY: u32 = 8;

impl<B: Block> Replica<B> {
    /// Whether a leader that has a quorum's prepare votes waits for the rest. It waits as long again as those took, which
    /// is what the commit phase would cost.
    pub(super) fn awaits_everyone(&mut self, now: Millis) -> bool {
        let is_hopeful = self.are_all_connected
            && self.record.view == 0
            && self.committee.has_fast_path()
            && self.liars.is_empty()
            && (self.misses < MAX_MISSES || self.misses.is_multiple_of(RETRY_EVERY));
        let wait = (now - self.round.approved_at).max(MIN_WAIT).min(self.timeout / MAX_WAIT_DIVISOR);
        let until = self.round.last_votes_due.take().unwrap_or(now + wait);
        let awaits = is_hopeful && self.heard(Phase::Prepare) < self.committee.weight() && now < until;
        self.round.last_votes_due = awaits.then_some(until);
        awaits
    }

    /// Whether the prepare certificate that this leader has just made decides its block.
    pub(super) fn takes_fast_path(&mut self, certificate: &Certificate) -> bool {
        let is_unanimous = certificate.is_unanimous(&self.committee);
        self.misses = if is_unanimous { 0 } else { self.misses.wrapping_add(1) };
        is_unanimous
    }
}
