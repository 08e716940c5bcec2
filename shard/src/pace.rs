//! S7: when to send and propose. The node and the scale model both use this module, which knows nothing of view timers.
//!
//! **A node passes its work on as soon as nothing that goes before it or with it is still under way.** So blocks grow
//! because rounds take time. A full load goes at once, and each wait has a limit, for what never finishes.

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
/// A backlog counts as lasting through a pause this long, in which its clients send their next requests.
const BACKLOG_PAUSE: Millis = 10;
/// The longest that transfers wait for a backlog to end: for each of them or of the backlog if that is fewer, and in all.
const BACKLOG_WAIT_EACH: Millis = 32;
const MAX_BACKLOG_WAIT: Millis = 2_000;
/// How long they wait for earlier ones to be final, besides the time that those queue and half the time to check them. A
/// longer wait is due to distance or to a fault, and then nothing is saved by waiting.
const FINAL_WAIT: Millis = 100;
const MAX_QUEUING: Millis = 200;
const MAX_FINAL_WAIT: Millis = 1_000;

/// How long a member waits for others' word that they have checked something, besides the time for that.
const MIN_PATIENCE: Millis = 200;
const MAX_PATIENCE: Millis = 1_000;

/// How long an endorser waits for bodies that their owners should be sending, before it asks for them.
pub const BODIES_GRACE: Millis = 250;

/// How long checking the signatures of this many transfers can take, on a machine at its limit.
pub fn checking_time(transfers: usize) -> Millis {
    transfers as Millis / 8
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

/// Times one load after another from sending to final. The quickest shows the distance, and any more is queuing.
#[derive(Default)]
struct Queuing {
    in_flight: usize,
    /// When the load that is being timed was sent, and how many transfers are yet to be final until it is.
    timed: Option<(Millis, usize)>,
    quickest: Option<Millis>,
    /// How much longer than that the last one took.
    delay: Millis,
}

impl Queuing {
    fn note_in_flight(&mut self, now: Millis, in_flight: usize) {
        let settled = std::mem::replace(&mut self.in_flight, in_flight).saturating_sub(in_flight);
        self.timed = match self.timed {
            Some((sent_at, left)) if left > settled => Some((sent_at, left - settled)),
            Some((sent_at, _)) => {
                let taken = now - sent_at;
                self.delay = taken - *self.quickest.insert(taken.min(self.quickest.unwrap_or(taken)));
                None
            }
            None => None,
        };
    }

    fn note_sent(&mut self, now: Millis, in_flight: usize) {
        self.timed = self.timed.or((in_flight > self.in_flight).then_some((now, in_flight)));
        self.in_flight = in_flight;
    }
}

/// When an entry node sends transfers on to their shards.
///
/// Those that it sent earlier go before them, and those that it is still checking go with them.
#[derive(Default)]
pub struct SendPace {
    sent_at: Millis,
    queuing: Queuing,
    backlog_until: Millis,
    /// The most transfers in a backlog since the last were sent.
    backlog: usize,
    /// When the oldest of the transfers that could be sent became ready.
    ready_since: Option<Millis>,
}

impl SendPace {
    /// Notes that `depth` of users' transfers are queuing for their first check.
    pub fn note_backlog(&mut self, now: Millis, depth: usize) {
        (self.backlog_until, self.backlog) = (now + BACKLOG_PAUSE, self.backlog.max(depth));
    }

    /// Notes that all that was ready has been sent, which makes this many `in_flight`.
    pub fn note_sent(&mut self, now: Millis, in_flight: usize) {
        self.queuing.note_sent(now, in_flight);
        (self.sent_at, self.ready_since, self.backlog) = (now, None, 0);
    }

    /// When to send, if anything is `ready`: the most transfers that wait for any one shard.
    pub fn send_at(&mut self, now: Millis, ready: Option<usize>, in_flight: usize, epoch: Millis) -> Option<Millis> {
        self.queuing.note_in_flight(now, in_flight);
        self.ready_since = ready.and(self.ready_since.or(Some(now)));
        let (ready, since) = ready.zip(self.ready_since)?;
        if ready >= AMPLE {
            return Some(0);
        }
        // What is still unmerged at a hand-over starts again, so a wait must leave most of an epoch.
        let backlog_wait = MAX_BACKLOG_WAIT.min(epoch / 4).min(BACKLOG_WAIT_EACH * ready.min(self.backlog) as Millis);
        let longest = FINAL_WAIT + self.queuing.delay.min(MAX_QUEUING) + checking_time(in_flight / 2);
        let final_wait = if in_flight == 0 { 0 } else { longest.min(MAX_FINAL_WAIT) };
        Some(self.backlog_until.min(since + backlog_wait).max(self.sent_at + final_wait))
    }
}

/// How long one committee's rounds take, as one member sees them, and when the next should start.
#[derive(Default)]
pub struct RoundPace {
    entered_at: Millis,
    /// When there was first something for this height's block.
    ready_since: Option<Millis>,
    /// The most transfers that were being checked since then.
    most_checking: usize,
    proposed_at: Option<Millis>,
    /// Moving averages of a round's time and of its deviation, in eighths of a millisecond, as TCP keeps them.
    mean: Millis,
    deviation: Millis,
    quickest: Option<Millis>,
}

impl RoundPace {
    /// Starts on the next height. Returns how long the last one's round took, if it was seen from its proposal on.
    pub fn enter(&mut self, now: Millis) -> Option<Millis> {
        (self.entered_at, self.ready_since, self.most_checking) = (now, None, 0);
        let round = now - self.proposed_at.take()?;
        if self.quickest.is_none() {
            self.mean = 8 * round;
        }
        self.deviation = (3 * self.deviation + self.mean.abs_diff(8 * round)) / 4;
        self.mean = self.mean - self.mean / 8 + round;
        self.quickest = Some(round.min(self.quickest.unwrap_or(round)));
        Some(round)
    }

    /// Notes that a proposal for this height is made or seen.
    pub fn note_proposal(&mut self, now: Millis) {
        self.proposed_at.get_or_insert(now);
    }

    /// Notes that the leader was given up on. Such a round says nothing of how long one takes.
    pub fn note_failure(&mut self) {
        self.proposed_at = None;
    }

    /// When this height began.
    pub fn entered_at(&self) -> Millis {
        self.entered_at
    }

    /// Longer than nearly every round has taken lately.
    pub fn slow_round(&self) -> Millis {
        (self.mean + 4 * self.deviation) / 8
    }

    /// When a shard whose pool has something to apply makes its microblock. The transfers that this member is still
    /// `checking` go with those that it has `pooled`.
    pub fn microblock_at(&mut self, now: Millis, pooled: usize, checking: usize) -> Millis {
        self.most_checking = self.most_checking.max(checking);
        let since = *self.ready_since.get_or_insert(now);
        if pooled >= AMPLE || checking == 0 { since } else { since + checking_time(self.most_checking) }
    }

    /// When a directory that has something to merge makes its block. A microblock that is `expected` from a shard with
    /// none waiting goes with it, unless that takes longer than a round of its own would.
    pub fn final_block_at(&mut self, now: Millis, expected: bool) -> Millis {
        *self.ready_since.get_or_insert(now) + if expected { self.mean.div_ceil(8) } else { 0 }
    }

    /// V3, S9: how long others get to check this many transfers, before this member steps in. Liars can slow the rounds,
    /// so there is a limit.
    pub fn patience(&self, transfers: usize) -> Millis {
        self.slow_round().clamp(MIN_PATIENCE, MAX_PATIENCE) + checking_time(transfers)
    }

    /// S9: whether hearing that others have checked a batch is likely to be sooner than checking it, on these links.
    pub fn is_worth_a_message(&self, transfers: usize) -> bool {
        checking_time(transfers) >= self.quickest.unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after_rounds(rounds: impl IntoIterator<Item = Millis>) -> RoundPace {
        let mut pace = RoundPace::default();
        for round in rounds {
            pace.note_proposal(0);
            assert_eq!(pace.enter(round), Some(round));
        }
        pace
    }

    #[test]
    fn an_entry_node_waits_only_for_earlier_transfers_and_for_a_backlog() {
        let mut pace = SendPace::default();
        pace.note_sent(1_000, 0);
        let mut send_at = |ready, in_flight| pace.send_at(1_000, ready, in_flight, 60_000);
        assert_eq!([send_at(None, 0), send_at(Some(10), 0), send_at(Some(10), 1)], [None, Some(1_000), Some(1_100)]);
        assert_eq!([send_at(Some(10), ENTRY_WINDOW), send_at(Some(AMPLE), 1)], [Some(2_000), Some(0)]);
        pace.note_backlog(1_000, 2);
        assert_eq!(pace.send_at(1_000, Some(10), 0, 60_000), Some(1_000 + BACKLOG_PAUSE));
        for (depth, limit) in [(2, 2 * BACKLOG_WAIT_EACH), (500, 10 * BACKLOG_WAIT_EACH)] {
            pace.note_backlog(5_000, depth);
            assert_eq!(pace.send_at(5_000, Some(10), 0, 60_000), Some(1_000 + limit));
        }
    }

    #[test]
    fn an_entry_node_waits_longer_for_queues_and_not_for_distance() {
        let (mut pace, mut now) = (SendPace::default(), 0);
        let waits = [500, 500, 580, 5_000, 300].map(|taken| {
            pace.note_sent(now, 10);
            pace.send_at(now + taken / 2, None, 4, 60_000);
            now += taken;
            pace.send_at(now, None, 0, 60_000);
            pace.queuing.delay
        });
        assert_eq!(waits, [0, 0, 80, 4_500, 0]);
    }

    #[test]
    fn a_shard_waits_only_for_checks_under_way() {
        let mut pace = RoundPace::default();
        let times = [(1, 800), (700, 100), (AMPLE, 100), (801, 0)]
            .map(|(pooled, checking)| pace.microblock_at(50, pooled, checking));
        assert_eq!(times, [150, 150, 50, 50]);
    }

    #[test]
    fn the_directory_waits_for_an_expected_microblock_for_one_round_at_most() {
        let mut pace = after_rounds([20; 9]);
        assert_eq!(
            [pace.final_block_at(500, true), pace.final_block_at(510, true), pace.final_block_at(510, false)],
            [520, 520, 500]
        );
    }

    #[test]
    fn patience_follows_the_rounds_within_limits() {
        assert_eq!([10, 300, 8_000].map(|round| after_rounds([round; 50]).patience(800)), [300, 400, 1_100]);
    }

    #[test]
    fn a_slow_round_follows_both_the_mean_and_the_spread() {
        assert_eq!(after_rounds([300; 50]).slow_round(), 300);
        assert!(after_rounds([10, 10, 10, 900]).slow_round() > 900);
        assert!(after_rounds([900].into_iter().chain([10; 60])).slow_round() < 20);
    }
}
