//! Real work at a modelled pace: nonces are scanned ahead, and each solution is reported when its turn would come.

use std::collections::{BinaryHeap, VecDeque};

use sherd_core::Event;
use sherd_pow::Work;

use super::{HostEvent, World};
use crate::{HostId, Micros};

const NONCES_PER_SCAN: u64 = 64;

pub(super) struct Miner {
    work: Work,
    /// Tells this search's turns from those of one before it.
    round: u64,
    started_at: Micros,
    scanned: u64,
    found: VecDeque<u64>,
    best_scores: BinaryHeap<u64>,
}

impl Miner {
    /// The solution whose turn has come, if it is among the best so far.
    fn report(&mut self) -> Option<u64> {
        let nonce = self.found.pop_front()?;
        let score = self.work.puzzle.score(nonce)?;
        self.best_scores.push(score);
        let displaced = (self.best_scores.len() > self.work.max_solutions).then(|| self.best_scores.pop()).flatten();
        (displaced != Some(score)).then_some(nonce)
    }

    /// When its next turn is, unless it is done.
    fn next_turn(&mut self, hash_rate: u64) -> Option<Micros> {
        if self.work.stop_when_full && self.best_scores.len() >= self.work.max_solutions {
            return None;
        }
        if self.found.is_empty() {
            let end = self.scanned + NONCES_PER_SCAN.max(hash_rate / 100);
            self.found = self.work.puzzle.scan(self.scanned..end, self.work.difficulty).into();
            self.scanned = end;
        }
        let tried = self.found.front().map_or(self.scanned, |nonce| nonce + 1);
        Some(self.started_at + (tried * 1_000_000).checked_div(hash_rate)?)
    }
}

impl World {
    pub(super) fn set_miner(&mut self, host: HostId, work: Option<Work>) {
        let (round, started_at, (found, best_scores)) = (self.serial, self.now, Default::default());
        self.process(host).miner = work.map(|work| Miner { work, round, started_at, scanned: 0, found, best_scores });
        self.mine(host, round);
    }

    pub(super) fn mine(&mut self, host: HostId, round: u64) {
        let hash_rate = self.hosts[host].spec.hash_rate;
        let Some(miner) = self.process(host).miner.as_mut().filter(|miner| miner.round == round) else { return };
        let (solution, next_turn) = (miner.report(), miner.next_turn(hash_rate));
        if let Some(nonce) = solution {
            self.enqueue(host, Event::Solved(nonce));
        }
        if let Some(time) = next_turn {
            self.schedule_on(time, host, HostEvent::Mine(round));
        }
    }
}
