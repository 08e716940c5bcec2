//! A miner's epoch: work while the window is open, claim what was found, and say how it went.

use std::fmt;

use serde::Serialize;
use sherd_consensus::Height;
use sherd_directory::{Challenge, Claim, Claimant, EpochPhase, Ledger, Profile, Solution};
use sherd_pow::Work;
use sherd_primitives::Millis;

use crate::effects::{Effects, Wake, earliest};
use crate::{Action, Gossip, Message};

/// A miner sends at most this many rounds of claims per window, since every node pays a pairing for each.
const CLAIMS_PER_WINDOW: Millis = 32;

/// What a miner is doing, or why it won no seat.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum MinerState {
    /// Started without `--mine`.
    Off,
    /// No window has opened since it caught up.
    Waiting,
    /// The window is open.
    Mining,
    /// The local profile keeps directory keys from mining.
    InDirectory,
    /// It found nothing in the last window.
    NoSolution,
    /// Its solutions reached the directory after the window closed.
    Late,
    /// Better solutions took every seat.
    Outranked,
    /// Its solutions are recorded, and the roster is not drawn yet.
    Recorded,
    /// Its solutions were recorded, but the winners were too few for a shard.
    TooFewSeats,
    /// It won seats in the last window.
    Won,
}

impl fmt::Display for MinerState {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Off => "not mining; start the node with --mine to win seats",
            Self::Waiting => "waiting for the next mining window",
            Self::Mining => "mining",
            Self::InDirectory => "not mining: on a local testnet, directory members do not",
            Self::NoSolution => "no seat won: no solution was found in time; trying again next epoch",
            Self::Late => {
                "no seat won: the solution reached the directory after the window closed; trying again next epoch"
            }
            Self::Outranked => "no seat won: better solutions took the last seat; trying again next epoch",
            Self::Recorded => "solutions recorded; waiting for the roster",
            Self::TooFewSeats => "no seat won: too few seats were won to form a shard; trying again next epoch",
            Self::Won => "won seats in the last mining window",
        })
    }
}

struct Window {
    challenge: Challenge,
    unclaimed: Vec<u64>,
    claims: Vec<(Claim, Vec<Solution>)>,
    claim_at: Millis,
    resend_at: Millis,
    /// The height at the last resending. A halted directory can record nothing, so it is not sent more.
    resent_on: Height,
}

impl Window {
    fn claim_at(&self) -> Wake {
        (!self.unclaimed.is_empty()).then_some(self.claim_at)
    }

    fn resend_at(&self, ledger: &Ledger) -> Wake {
        (!self.claims.is_empty() && self.resent_on < ledger.height()).then_some(self.resend_at)
    }
}

pub(crate) struct Mining {
    keys: Claimant,
    window: Option<Window>,
    state: MinerState,
}

impl Mining {
    pub(crate) fn new(keys: Claimant, enabled: bool) -> Self {
        Self { keys, window: None, state: if enabled { MinerState::Waiting } else { MinerState::Off } }
    }

    pub(crate) fn state(&self) -> MinerState {
        self.state
    }

    pub(crate) fn on_solved(&mut self, nonce: u64) {
        let Some(window) = &mut self.window else { return };
        // A nonce can be left over from the window before.
        if window
            .challenge
            .puzzle(&self.keys.identity)
            .score(nonce)
            .is_some_and(|score| window.challenge.difficulty.admits(score))
        {
            window.unclaimed.push(nonce);
        }
    }

    /// Follows the chain, and claims what was found. A node that is `syncing` sees only windows that are long closed.
    pub(crate) fn advance(&mut self, fx: &mut Effects, ledger: &Ledger, syncing: bool) -> Wake {
        let challenge = ledger.challenge().filter(|_| self.state != MinerState::Off);
        if let Some(window) = self.window.take_if(|window| Some(window.challenge) != challenge) {
            fx.act(Action::Mine(None));
            self.report(self.outcome(ledger, &window));
        }
        if self.state == MinerState::Recorded && ledger.epoch_state().phase != EpochPhase::Drawing {
            self.report(self.seating(ledger));
        }
        if let Some(challenge) = challenge.filter(|_| self.window.is_none() && !syncing) {
            self.open(fx, ledger, challenge);
        }
        self.resend(fx, ledger);
        self.claim(fx, ledger);
        self.window.as_ref().and_then(|window| earliest([window.claim_at(), window.resend_at(ledger)]))
    }

    fn report(&mut self, state: MinerState) {
        if std::mem::replace(&mut self.state, state) != state {
            tracing::info!("miner: {state}");
        }
    }

    fn open(&mut self, fx: &mut Effects, ledger: &Ledger, challenge: Challenge) {
        let settings = ledger.settings();
        let local = settings.profile == Profile::Local;
        if local && ledger.epoch_state().sits_in_directory(&self.keys.identity.key) {
            return self.report(MinerState::InDirectory);
        }
        let max_solutions = if local { 1 } else { settings.seating.max_seats as usize };
        let puzzle = challenge.puzzle(&self.keys.identity);
        fx.act(Action::Mine(Some(Work {
            puzzle,
            difficulty: challenge.difficulty,
            max_solutions,
            stop_when_full: local,
        })));
        self.window = Some(Window {
            challenge,
            unclaimed: Vec::new(),
            claims: Vec::new(),
            claim_at: 0,
            resend_at: 0,
            resent_on: 0,
        });
        self.report(MinerState::Mining);
    }

    fn claim(&mut self, fx: &mut Effects, ledger: &Ledger) {
        let Some(window) = self.window.as_mut().filter(|window| fx.is_due(window.claim_at())) else { return };
        let timing = ledger.timing();
        window.claim_at = fx.now + timing.mining_ms / CLAIMS_PER_WINDOW;
        if window.claims.is_empty() {
            window.resend_at = fx.now + timing.idle_block_ms / 2;
        }
        let mut nonces = std::mem::take(&mut window.unclaimed);
        nonces.sort_unstable();
        nonces.dedup();
        for part in nonces.chunks(Claim::MAX_NONCES) {
            let claim = Box::new(window.challenge.claim(&self.keys, part.to_vec()));
            window.claims.push((*claim.clone(), window.challenge.check_work(&claim).unwrap_or_default()));
            fx.send([fx.me], Message::Claim(claim.clone()));
            fx.act(Action::Publish(Gossip::Claim(claim)));
        }
    }

    /// Gossip will not carry the same bytes twice, so claims that are still unrecorded go straight to the next leaders.
    fn resend(&mut self, fx: &mut Effects, ledger: &Ledger) {
        let Some(window) = self.window.as_mut().filter(|window| fx.is_due(window.resend_at(ledger))) else { return };
        window.resend_at = fx.now + ledger.timing().idle_block_ms / 2;
        window.resent_on = ledger.height();
        let epoch_state = ledger.epoch_state();
        let mut recorded = epoch_state.solutions.clone();
        for (claim, _) in window
            .claims
            .iter()
            .filter(|(_, solutions)| epoch_state.record(ledger.settings(), &mut recorded, solutions))
        {
            fx.send_to_leaders(ledger, Message::Claim(Box::new(claim.clone())));
        }
    }

    fn outcome(&self, ledger: &Ledger, window: &Window) -> MinerState {
        let epoch_state = ledger.epoch_state();
        let mut recorded = epoch_state.solutions.clone();
        let would_have_won =
            window.claims.iter().any(|(_, solutions)| epoch_state.record(ledger.settings(), &mut recorded, solutions));
        if window.claims.is_empty() && window.unclaimed.is_empty() {
            MinerState::NoSolution
        } else if ledger.epoch() != window.challenge.epoch {
            // The node fell behind and missed the draw, so the roster is all there is to go by.
            if self.seating(ledger) == MinerState::Won { MinerState::Won } else { MinerState::Late }
        } else if epoch_state.solutions.won_by(&self.keys.identity.key) > 0 {
            MinerState::Recorded
        } else if would_have_won || window.claims.is_empty() {
            MinerState::Late
        } else {
            MinerState::Outranked
        }
    }

    fn seating(&self, ledger: &Ledger) -> MinerState {
        let roster = ledger.epoch_state().next_roster.as_ref().unwrap_or(&ledger.epoch_state().roster);
        let in_shard = roster.shards.iter().flatten().any(|member| member.identity.key == self.keys.identity.key);
        let entered = roster
            .directory
            .iter()
            .any(|seat| seat.identity.key == self.keys.identity.key && seat.since == roster.epoch);
        if in_shard || entered { MinerState::Won } else { MinerState::TooFewSeats }
    }
}
