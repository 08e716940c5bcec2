//! How much a node serves. Peer ids are free and seats are not, so strangers share a budget that seat holders do not.

use sherd_primitives::{FastMap, Millis, PeerId};

const WINDOW: Millis = 1_000;
const MAX_BYTES_PER_PEER: usize = 64 << 20;
/// Past half of this in a window, only strangers that have had less than the average are served.
const MAX_STRANGERS_BYTES: usize = 128 << 20;
const MAX_JOBS_PER_PEER: usize = 8;
const MAX_STRANGERS_JOBS: usize = 32;

#[derive(Default)]
pub(super) struct Budget {
    jobs: FastMap<PeerId, usize>,
    window_end: Millis,
    bytes: FastMap<PeerId, usize>,
    strangers_bytes: usize,
}

impl Budget {
    /// Counts a job for `peer`, if it may have one.
    pub(super) fn admit(&mut self, now: Millis, peer: PeerId, is_seated: bool) -> bool {
        if now >= self.window_end {
            (self.window_end, self.bytes, self.strangers_bytes) = (now + WINDOW, FastMap::default(), 0);
        }
        let served = self.bytes.get(&peer).copied().unwrap_or(0);
        let is_modest =
            self.strangers_bytes < MAX_STRANGERS_BYTES / 2 || served * self.bytes.len() < self.strangers_bytes;
        let has_share = || {
            is_modest
                && self.strangers_bytes < MAX_STRANGERS_BYTES
                && self.jobs.values().sum::<usize>() < MAX_STRANGERS_JOBS
        };
        let admitted = served < MAX_BYTES_PER_PEER
            && self.jobs.get(&peer) < Some(&MAX_JOBS_PER_PEER)
            && (is_seated || has_share());
        if admitted {
            *self.jobs.entry(peer).or_default() += 1;
        }
        admitted
    }

    /// Counts the reply of an admitted job.
    pub(super) fn spend(&mut self, peer: PeerId, is_seated: bool, bytes: usize) {
        self.jobs.entry(peer).and_modify(|jobs| *jobs -= 1);
        self.jobs.retain(|_, jobs| *jobs > 0);
        *self.bytes.entry(peer).or_default() += bytes;
        self.strangers_bytes += if is_seated { 0 } else { bytes };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const REPLY: usize = 2 << 20;

    /// The bytes that a peer gets by asking a hundred times.
    fn drain(budget: &mut Budget, now: Millis, peer: u8, is_seated: bool) -> usize {
        let peer = PeerId([peer; 32]);
        let served = (0..100)
            .filter(|_| budget.admit(now, peer, is_seated).then(|| budget.spend(peer, is_seated, REPLY)).is_some());
        served.count() * REPLY
    }

    #[test]
    fn any_number_of_strangers_share_one_budget_and_leave_seat_holders_theirs() {
        let mut budget = Budget::default();
        let served: Vec<_> = (0..200).map(|peer| drain(&mut budget, 0, peer, false)).collect();
        assert_eq!((served[0], served.iter().sum()), (MAX_BYTES_PER_PEER, MAX_STRANGERS_BYTES));
        assert_eq!(drain(&mut budget, 0, 200, true), MAX_BYTES_PER_PEER);
        assert_eq!(drain(&mut budget, WINDOW, 199, false), MAX_BYTES_PER_PEER);
    }
}
