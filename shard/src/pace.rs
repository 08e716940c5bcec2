//! S7: when to send, seal, check and propose. It is told of load and round times, and knows nothing of view timers.
//!
//! A round costs every node several pairings, and a pass over every active sender, however little it holds. So a round
//! starts at once while blocks are small or rounds are quick. When rounds grow slow, because the machines are busy,
//! they are spaced and blocks grow. The node and the scale model both use this module.

use sherd_primitives::{Call, Millis};

use crate::Delta;

/// A microblock of this many transfers is worth its round, and a multiplication gains little from being larger.
pub const AMPLE: usize = 8_192;
/// Transfers in flight from one entry node to one shard: a full microblock and a half.
pub const ENTRY_WINDOW: usize = 24_576;
/// The gas of the calls among those, each of which counts for 65,536 a KiB at least.
pub const CALL_WINDOW: u64 = 4 * Delta::MAX_GAS;
/// An RPC queue this long for each checker takes milliseconds, which only a node that is short of time builds up.
pub const BACKLOG_PER_CHECKER: usize = 64;
/// Under load, transfers gather this long at most before they are sent, so that messages are fewer and larger.
pub const MAX_LINGER: Millis = 40;

/// While an entry node has a backlog, they gather for this long each, up to a limit or an ample microblock. Rounds
/// that would compete with the backlog are then few, and all shards take theirs together.
const HOLD_PER_TRANSFER: Millis = 64;
const MAX_HOLD: Millis = 2_000;
/// A backlog counts as lasting through a pause this long, in which its clients send their next requests.
const BACKLOG_PAUSE: Millis = 2 * MAX_LINGER;

/// The longest that a leader rests.
const MAX_REST: Millis = 500;
/// The longest that other members allow for it, since they may have seen the work sooner.
const MAX_ALLOWANCE: Millis = 800;
/// A rest lasts at most this many times as long as a round.
const RESTS_PER_ROUND: Millis = 8;
/// The eighths of a rest for which an owner gathers transfers, and for which a member then gathers batches.
const SEAL_EIGHTHS: Millis = 5;
const CHECK_EIGHTHS: Millis = 2;
/// A steady flow never pauses this long, so the transfers have stopped or a burst is over.
const LULL: Millis = 3 * MAX_LINGER;
/// A check this large is efficient, so it waits only for the rest of its burst: the messages that follow this closely.
const FAIR_CHECK: usize = 1_024;
const BURST_GAP: Millis = MAX_LINGER / 2;

/// How long an endorser waits for bodies that their owners should be sending, before it asks for them.
pub const BODIES_GRACE: Millis = 250;

/// V3: how long endorsers get for a microblock before the next ones step in. It allows for a machine at its limit.
pub fn endorsement_time(transfers: usize) -> Millis {
    200 + transfers as Millis / 8
}

/// X7: how long running calls that declare `gas` can take, if they are the slowest code on a slow core.
pub fn execution_time(gas: u64) -> Millis {
    gas / 25_000
}

/// X7: the *window* of gas that a shard's unmerged calls may declare, and so how long a plain transfer can wait behind
/// them. Gas says little of time, so the window follows how long merges take.
pub struct GasPace {
    window: u64,
    /// When a good part of the window was last in use. Unused, it halves each second.
    used_at: Millis,
    /// The shortest wait for a merge, which is the network's doing and not the calls'.
    quickest: Millis,
}

impl Default for GasPace {
    fn default() -> Self {
        Self { window: Call::MAX_GAS, used_at: 0, quickest: Millis::MAX }
    }
}

impl GasPace {
    /// How much longer than the quickest a merge may take.
    const DELAY: Millis = 300;

    /// Notes the merge of a microblock that was certified at `since`, when it brought the `unmerged` gas to that much.
    pub fn note_merge(&mut self, now: Millis, since: Millis, unmerged: u64) {
        let (waited, window) = (now - since, self.window(since));
        self.quickest = self.quickest.min(waited);
        if unmerged >= window / 4 {
            let fitting = unmerged.saturating_mul(self.quickest + Self::DELAY) / waited.max(1);
            (self.window, self.used_at) = (fitting.min(window.max(2 * unmerged)).min(2 * Delta::MAX_GAS), now);
        }
    }

    fn window(&self, now: Millis) -> u64 {
        Call::MAX_GAS.max(self.window >> (now.saturating_sub(self.used_at) / 1_000).min(63))
    }

    /// The gas for the next microblock's calls. It is none while the window has too little room to be worth a round.
    pub fn room(&self, now: Millis, unmerged: u64) -> u64 {
        let window = self.window(now);
        if unmerged > window / 2 { 0 } else { Delta::MAX_GAS.min(window - unmerged) }
    }
}

/// When an entry node sends transfers on to their shards.
#[derive(Default)]
pub struct SendPace {
    sent_at: Millis,
    backlog_until: Millis,
    /// When the oldest of the transfers that could be sent became ready.
    ready_since: Option<Millis>,
}

impl SendPace {
    /// Notes that users' transfers are queuing for their first check.
    pub fn note_backlog(&mut self, now: Millis) {
        self.backlog_until = now + BACKLOG_PAUSE;
    }

    /// Notes that all that was ready has been sent.
    pub fn note_sent(&mut self, now: Millis) {
        (self.sent_at, self.ready_since) = (now, None);
    }

    /// When to send, if anything is `ready`: the most transfers that wait for any one shard.
    pub fn send_at(&mut self, now: Millis, ready: Option<usize>, in_flight: usize, epoch: Millis) -> Option<Millis> {
        self.ready_since = ready.and(self.ready_since.or(Some(now)));
        let hold = match ready? {
            AMPLE.. => 0,
            // What is still unmerged at a hand-over starts again, so a hold must leave most of an epoch.
            ready => MAX_HOLD.min(epoch / 4).min(HOLD_PER_TRANSFER * ready as Millis),
        };
        let linger = MAX_LINGER.min(in_flight as Millis / 32);
        Some(self.backlog_until.min(self.ready_since? + hold).max(self.sent_at + linger))
    }
}

/// Transfers that wait to be checked together.
#[derive(Debug, Clone, Copy, Default)]
pub struct Waiting {
    /// How many.
    pub transfers: usize,
    /// When the first came.
    pub oldest: Millis,
    /// When the last came.
    pub newest: Millis,
}

/// What a shard member knows of the work for its next microblock.
#[derive(Debug, Clone, Copy)]
pub struct ShardLoad {
    /// Checked transfers in its pool.
    pub pooled: usize,
    /// When the oldest of those came.
    pub pooled_since: Millis,
    /// Whether more are about to reach the pool.
    pub is_checking: bool,
    /// When the last check ended, if nothing is left to check.
    pub idle_since: Option<Millis>,
}

/// When one member of one committee expects the next round to start.
#[derive(Default)]
pub struct RoundPace {
    entered_at: Millis,
    /// When the first work of this height came. The rest counts from then, so that a burst stays in one block.
    resting_since: Option<Millis>,
    allowance: Millis,
    proposed_at: Option<Millis>,
    /// A moving average of the time from a proposal with transfers to the next height.
    round: Millis,
}

/// The longest rest for blocks of this many transfers. With a square root, it settles in proportion to the load.
fn allowance(transfers: usize) -> Millis {
    MAX_ALLOWANCE.min((6_400 * transfers.saturating_sub(8) as Millis).isqrt())
}

impl RoundPace {
    /// Starts on the height after a block of `transfers`.
    pub fn enter(&mut self, now: Millis, transfers: usize) {
        if let Some(began) = self.proposed_at.take().filter(|_| transfers > 0) {
            self.round = (self.round + (now - began).min(MAX_ALLOWANCE)) / 2;
        }
        (self.entered_at, self.resting_since, self.allowance) = (now, None, allowance(transfers));
    }

    /// Notes how many transfers wait for this height, or `None` if there is no work for it at all.
    pub fn note_work(&mut self, now: Millis, transfers: Option<usize>) {
        self.resting_since = transfers.and(self.resting_since.or(Some(now)));
        self.allowance = self.allowance.max(transfers.map_or(0, allowance));
    }

    /// Notes that a proposal for this height is made or seen.
    pub fn note_proposal(&mut self, now: Millis) {
        self.proposed_at.get_or_insert(now);
    }

    /// When this height began.
    pub fn entered_at(&self) -> Millis {
        self.entered_at
    }

    /// The longest that any leader could rest at this height, as far as this member can tell.
    pub fn allowance(&self) -> Millis {
        self.allowance
    }

    /// When a shard whose pool has something to apply makes its microblock.
    pub fn microblock_at(&self, load: ShardLoad, leads: bool) -> Millis {
        if load.pooled >= AMPLE {
            0
        } else if !leads {
            self.rested_at(false)
        } else if load.is_checking {
            // The other members need as long for the same checks.
            load.pooled_since.max(self.resting_since()) + self.allowance.min(MAX_REST)
        } else {
            // The end of a burst does not wait out a rest that was meant to gather more.
            load.idle_since.map_or(Millis::MAX, |since| since + LULL).min(self.rested_at(true))
        }
    }

    /// When the directory merges. `runs` counts the microblocks that each shard has waiting, one at least in all.
    ///
    /// Shards pace themselves, so it rests only to let them share a block: until each has one waiting, or one has two.
    /// It never rests on calls, whose `gas` takes up their shard's window.
    pub fn final_block_at(&self, runs: &[usize], gas: u64, leads: bool) -> Millis {
        if leads && (gas > 0 || !runs.contains(&0) || runs.iter().any(|&run| run > 1)) {
            0
        } else {
            self.rested_at(leads)
        }
    }

    /// When an owner checks and seals what entry nodes have sent it. It last did so at `sealed_at`.
    ///
    /// A sender's repeated key costs nothing within one multiplication. So owners gather for most of the rest and all
    /// seal at the same moment, which leaves the others just the time to check those batches before the proposal.
    pub fn seal_at(&self, forwarded: Waiting, sealed_at: Millis) -> Millis {
        let pause = if forwarded.transfers >= FAIR_CHECK { BURST_GAP } else { LULL };
        (self.resting_since().max(sealed_at) + self.rest() * SEAL_EIGHTHS / 8).min(forwarded.newest + pause)
    }

    /// When a member checks other owners' batches, unless a vote waits for them. `all_sealed` says that each has sent one.
    pub fn check_at(&self, sealed: Waiting, all_sealed: bool) -> Millis {
        let gathered_at = sealed.oldest + self.rest() * CHECK_EIGHTHS / 8;
        if all_sealed { gathered_at.min(sealed.newest + BURST_GAP) } else { gathered_at }
    }

    fn resting_since(&self) -> Millis {
        self.resting_since.unwrap_or(self.entered_at)
    }

    /// The rest that this member would take as leader.
    fn rest(&self) -> Millis {
        self.allowance.min(MAX_REST).min(RESTS_PER_ROUND * self.round)
    }

    /// Members time rounds differently, so all but the leader allow for the longest rest.
    fn rested_at(&self, leads: bool) -> Millis {
        self.resting_since() + if leads { self.rest() } else { self.allowance }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// After rounds of `round` ms with 4,000 transfers each, at time 10,000 with as many waiting.
    fn busy(round: Millis) -> RoundPace {
        let mut pace = RoundPace { round, ..RoundPace::default() };
        pace.enter(10_000, 4_000);
        pace.note_work(10_000, Some(4_000));
        pace
    }

    #[test]
    fn a_rest_follows_the_round_time_and_no_member_expects_the_block_before_its_leader_makes_it() {
        let load = ShardLoad { pooled: 4_000, pooled_since: 10_000, is_checking: false, idle_since: None };
        for (round, rest) in [(0, 0), (20, 160), (400, MAX_REST)] {
            assert_eq!(busy(round).microblock_at(load, true), 10_000 + rest);
            assert_eq!(busy(round).microblock_at(load, false), 10_000 + MAX_ALLOWANCE);
            assert_eq!(busy(round).microblock_at(ShardLoad { pooled: AMPLE, ..load }, true), 0);
        }
    }

    #[test]
    fn the_directory_rests_only_until_the_shards_have_had_their_turns() {
        let due = |runs| busy(20).final_block_at(runs, 0, true);
        assert_eq!([due(&[1, 0]), due(&[1, 1]), due(&[2, 0])], [10_160, 0, 0]);
    }

    #[test]
    fn an_entry_node_holds_transfers_only_while_it_has_a_backlog() {
        let mut pace = SendPace::default();
        assert_eq!(pace.send_at(1_000, None, 0, 60_000), None);
        assert_eq!(pace.send_at(1_000, Some(10), 0, 60_000), Some(0));
        pace.note_backlog(1_000);
        assert_eq!(pace.send_at(1_000, Some(10), 0, 60_000), Some(1_000 + BACKLOG_PAUSE));
        assert_eq!(pace.send_at(1_000, Some(AMPLE), 0, 60_000), Some(1_000));
    }
}
