//! All state of the final chain apart from accounts, and the phases that an epoch runs through.
//!
//! E3: phases run on chain time, the sum of capped timestamp steps, so a halt or a suspended machine skips no window.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sherd_consensus::{Height, LeaderSchedule};
use sherd_pow::Difficulty;
use sherd_primitives::{Amount, BlsKey, Hash, Millis, RulesVersion, extended};

use crate::block::MAX_COUNT;
use crate::{Committees, FinalHeader, Genesis, Profile, Roster, Signals, Solution, Solutions, Timing};

/// After this many leaders, one was honest but for odds of 3⁻²⁴.
const ENOUGH_LEADERS: u64 = 24;

/// The part of an epoch that the chain is in. Transfers flow through all of them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EpochPhase {
    /// Nothing but transfers.
    Settled,
    /// Solutions are recorded.
    Mining,
    /// The beacon that will order the seats is being mixed.
    Drawing,
    /// The next roster is known.
    Announced,
}

impl EpochPhase {
    /// The least chain time that the phase takes, unless a shard is silent.
    pub fn duration(self, timing: &Timing) -> Millis {
        match self {
            Self::Settled => timing.settled_ms(),
            Self::Mining => timing.mining_ms,
            Self::Drawing => timing.drawing_ms,
            Self::Announced => timing.announced_ms,
        }
    }
}

/// How far the final chain has merged one shard.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ShardTip {
    /// The shard's state of consensus after its last merged microblock.
    pub schedule: LeaderSchedule,
    /// The chain time of that merge, or of the epoch's start.
    pub merged_at: Millis,
    /// Transfers merged this epoch.
    pub transfers: u64,
}

/// The chain's state beside its accounts. Each header commits to it, so a snapshot can be checked.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct EpochState {
    /// This epoch's committees.
    pub roster: Arc<Roster>,
    /// The next epoch's, once announced.
    pub next_roster: Option<Arc<Roster>>,
    /// The height of the block that began this epoch.
    pub epoch_start: Height,
    /// That block's hash, once a later block can hold it. It is the parent of each shard's first microblock.
    pub epoch_parent: Option<Hash>,
    /// Chain time.
    pub time: Millis,
    /// The phase.
    pub phase: EpochPhase,
    /// The chain time at which it began.
    pub phase_time: Millis,
    /// The height at which it began.
    pub phase_height: Height,
    /// Every proposer's reveal so far, mixed (E4).
    pub beacon: Hash,
    /// The beacon that opened the latest mining window.
    pub seed: Hash,
    /// The difficulty of this epoch's window.
    pub difficulty: Difficulty,
    /// The best solutions recorded this epoch.
    pub solutions: Solutions,
    /// The directory's state of consensus.
    pub directory: LeaderSchedule,
    /// Each shard's.
    pub shards: Vec<ShardTip>,
    /// Fees, and rewards that were not paid out (E7).
    pub pot: Amount,
    /// Keys that voted twice this epoch (C7).
    pub forfeited: Vec<BlsKey>,
    /// Who knows later rules (U2).
    pub signals: Signals,
}

extended!(
    EpochState {
        roster,
        next_roster,
        epoch_start,
        epoch_parent,
        time,
        phase,
        phase_time,
        phase_height,
        beacon,
        seed,
        difficulty,
        solutions,
        directory,
        shards,
        pot,
        forfeited
    } + { signals }
);

impl EpochState {
    /// The state at block 0.
    pub(crate) fn founding(genesis: &Genesis, roster: Arc<Roster>, committees: &Committees) -> Self {
        let mut epoch_state = Self {
            roster: roster.clone(),
            next_roster: None,
            epoch_start: 0,
            epoch_parent: None,
            time: 0,
            phase: EpochPhase::Settled,
            phase_time: 0,
            phase_height: 0,
            beacon: committees.directory.domain(),
            seed: Hash::ZERO,
            difficulty: genesis.seating.first_difficulty,
            solutions: Solutions::default(),
            directory: LeaderSchedule::new(&committees.directory, 1),
            shards: Vec::new(),
            pot: Amount::ZERO,
            forfeited: Vec::new(),
            signals: Signals::default(),
        };
        epoch_state.begin_epoch(0, roster, committees);
        epoch_state
    }

    /// Whether this could be the epoch state after `header`. `committees` are its roster's.
    pub(crate) fn follows(&self, header: &FinalHeader, committees: &Committees) -> bool {
        let mut shards = self.shards.iter().zip(&committees.shards);
        self.next_roster.as_ref().is_none_or(|roster| roster.is_well_formed())
            && self.solutions.as_slice().len() as u64 <= Genesis::MAX_SEATS
            && self.next_roster.as_ref().is_none_or(|next| next.epoch.checked_sub(1) == Some(self.epoch()))
            && self.epoch() == header.next_epoch()
            && self.epoch() <= header.height
            && self.epoch_start.max(self.phase_height) <= header.height
            && self.phase_time <= self.time
            && self.time < MAX_COUNT
            && self.directory.fits(&committees.directory)
            && self.directory.height() - 1 == header.height
            && self.shards.len() == committees.shards.len()
            && shards.all(|(tip, committee)| {
                tip.schedule.fits(committee) && tip.merged_at <= self.time && tip.transfers < MAX_COUNT
            })
    }

    /// The epoch that the next block belongs to.
    pub fn epoch(&self) -> u64 {
        self.roster.epoch
    }

    /// What a header commits to.
    pub fn hash(&self) -> Hash {
        Hash::of("sherd/agenda", self)
    }

    /// The directory's leader schedule, then each shard's, as [`Committees::all`] orders the committees.
    pub fn schedules(&self) -> impl Iterator<Item = &LeaderSchedule> {
        std::iter::once(&self.directory).chain(self.shards.iter().map(|shard| &shard.schedule))
    }

    /// The least chain time until the next phase.
    pub fn phase_time_left(&self, timing: &Timing) -> Millis {
        (self.phase_time + self.phase.duration(timing)).saturating_sub(self.time)
    }

    /// Whether a shard has gone so long without a merged microblock that it should be replaced (F1).
    pub fn is_silent(&self, shard: &ShardTip, timing: &Timing) -> bool {
        self.time - shard.merged_at >= timing.shard_silence_ms()
    }

    /// Adds those of `offered` that win a seat to `recorded`, and says whether there were any.
    pub fn record(&self, genesis: &Genesis, recorded: &mut Solutions, offered: &[Solution]) -> bool {
        let capacity = genesis.seating.max_seats as usize;
        let mut any = false;
        for solution in offered {
            let key = &solution.identity.key;
            let barred = genesis.profile == Profile::Local && (recorded.won_by(key) > 0 || self.sits_in_directory(key));
            if let Some(at) = recorded.place(solution, capacity).filter(|_| !barred) {
                recorded.insert(at, *solution, capacity);
                any = true;
            }
        }
        any
    }

    /// Whether the directory's members make this shard's microblocks.
    pub fn directory_serves(&self, _shard: u16) -> bool {
        self.roster.shards.is_empty()
    }

    /// Whether `key` holds a directory seat this epoch.
    pub fn sits_in_directory(&self, key: &BlsKey) -> bool {
        self.roster.directory.iter().any(|seat| seat.identity.key == *key)
    }

    /// Ends the phase with the block at `height` if it is due. Returns the next roster when that ends the epoch.
    pub(crate) fn turn_phase(
        &mut self,
        genesis: &Genesis,
        height: Height,
        committees: &Committees,
    ) -> Option<Arc<Roster>> {
        let timing = &genesis.timing;
        let time_is_up = self.phase_time_left(timing) == 0;
        // A lying leader may leave solutions out and knows its own reveal, so both windows outlast f leaders.
        let honest_leader_had_a_turn =
            height - self.phase_height > committees.directory.tolerance().min(ENOUGH_LEADERS);
        self.phase = match self.phase {
            EpochPhase::Settled
                if time_is_up || self.epoch() == 0 || self.shards.iter().any(|shard| self.is_silent(shard, timing)) =>
            {
                self.seed = self.beacon;
                EpochPhase::Mining
            }
            EpochPhase::Mining if time_is_up && honest_leader_had_a_turn => EpochPhase::Drawing,
            EpochPhase::Drawing if time_is_up && honest_leader_had_a_turn => {
                let is_silent =
                    |key: &BlsKey| committees.directory.index_of(key).is_none_or(|at| !self.directory.has_seen(at));
                let roster = self.roster.draw(&genesis.seating, self.solutions.as_slice(), self.beacon, is_silent);
                self.next_roster = Some(Arc::new(roster));
                EpochPhase::Announced
            }
            EpochPhase::Announced if time_is_up => return self.next_roster.take(),
            _ => return None,
        };
        (self.phase_time, self.phase_height) = (self.time, height);
        None
    }

    /// E6: the next window's difficulty follows the work seen in this one.
    pub(crate) fn retarget(&mut self, genesis: &Genesis, rules: RulesVersion) {
        if genesis.profile == Profile::Open {
            let seating = &genesis.seating;
            let scores: Vec<_> = self.solutions.as_slice().iter().map(|solution| solution.score).collect();
            self.difficulty = self.difficulty.next(
                rules,
                &scores,
                seating.max_seats as usize,
                seating.wanted_seats as usize,
                seating.min_difficulty,
            );
        }
    }

    /// Seats `roster` after the block at `height`.
    pub(crate) fn begin_epoch(&mut self, height: Height, roster: Arc<Roster>, committees: &Committees) {
        self.roster = roster;
        (self.epoch_start, self.epoch_parent) = (height, None);
        (self.phase, self.phase_time, self.phase_height) = (EpochPhase::Settled, self.time, height);
        self.solutions = Solutions::default();
        self.directory = LeaderSchedule::new(&committees.directory, height + 1);
        let fresh =
            |shard: &Arc<_>| ShardTip { schedule: LeaderSchedule::new(shard, 1), merged_at: self.time, transfers: 0 };
        self.shards = committees.shards.iter().map(fresh).collect();
        self.forfeited.clear();
    }
}
