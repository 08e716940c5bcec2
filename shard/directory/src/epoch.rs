//! All state of the final chain apart from accounts.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sherd_consensus::{Height, LeaderSchedule};
use sherd_pow::Difficulty;
use sherd_primitives::{
    Amount, BlsKey, Committee, FastMap, FastSet, Group, Hash, Member, MemberIndex, Millis, RulesVersion, extended,
};

use crate::accusation::place;
use crate::block::MAX_COUNT;
use crate::roster::is_shard;
use crate::{
    Committees, FinalHeader, Genesis, Governance, Profile, Roster, Seated, Service, Settings, Signals, Solution,
    Solutions, Term, Timing,
};

/// After this many leaders, one was honest but for odds of 3⁻²⁴.
pub(crate) const ENOUGH_LEADERS: u64 = 24;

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
    /// The least chain time that the phase takes, unless the epoch ends early.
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

/// Voting keys, sorted. Unlike a set, it has one encoding.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeySet(Vec<BlsKey>);

impl KeySet {
    /// Whether `key` is one of them.
    pub fn contains(&self, key: &BlsKey) -> bool {
        self.0.binary_search(key).is_ok()
    }

    pub(crate) fn extend(&mut self, keys: impl IntoIterator<Item = BlsKey>) {
        self.0.extend(keys);
        self.0.sort_unstable();
        self.0.dedup();
    }

    pub(crate) fn remove(&mut self, key: &BlsKey) {
        if let Ok(at) = self.0.binary_search(key) {
            self.0.remove(at);
        }
    }

    pub(crate) fn clear(&mut self) {
        self.0.clear();
    }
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
    /// The directory's term, then each shard's (R3). There are none under the first rules.
    pub terms: Vec<Term>,
    /// What members earned in this epoch's terms that have ended.
    pub past_service: Vec<Service>,
    /// Keys that did not answer an accusation, and that have not since answered, voted in the directory or won a seat (R2, R4).
    pub absent: KeySet,
    /// Whether the last draw could remove none of the directory's absent seats.
    pub absent_seats_stayed: bool,
    /// Changes that wait, and those that were made (R5).
    pub governance: Governance,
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
    } + { signals, terms, past_service, absent, absent_seats_stayed, governance }
);

impl EpochState {
    /// The state at block 0.
    pub(crate) fn founding(genesis: &Genesis, genesis_hash: Hash) -> Self {
        let roster = Arc::new(Roster::founding(genesis));
        let mut epoch_state = Self {
            roster: roster.clone(),
            next_roster: None,
            epoch_start: 0,
            epoch_parent: None,
            time: 0,
            phase: EpochPhase::Settled,
            phase_time: 0,
            phase_height: 0,
            beacon: genesis_hash,
            seed: Hash::ZERO,
            difficulty: genesis.seating.first_difficulty,
            solutions: Solutions::default(),
            directory: LeaderSchedule::of_size(0, 1),
            shards: Vec::new(),
            pot: Amount::ZERO,
            forfeited: Vec::new(),
            signals: Signals::default(),
            terms: Vec::new(),
            past_service: Vec::new(),
            absent: KeySet::default(),
            absent_seats_stayed: false,
            governance: Governance::default(),
        };
        epoch_state.begin_epoch(0, roster, genesis.first_rules());
        epoch_state
    }

    /// Whether its committees can be seated, and its settings used.
    pub(crate) fn is_well_formed(&self, rules: RulesVersion) -> bool {
        let is_seated =
            |term: &Term| if let Seated::Replaced(members) = &term.seated { is_shard(members) } else { true };
        std::iter::once(&self.roster).chain(&self.next_roster).all(|roster| roster.is_well_formed())
            && self.shards.len() == self.roster.shards.len().max(1)
            && self.terms.len() == if rules.replaces_absent_seats() { 1 + self.shards.len() } else { 0 }
            && self.terms.iter().all(is_seated)
            && self.terms.first().is_none_or(|directory| directory.number == 0)
            && self.solutions.as_slice().len() as u64 <= Genesis::MAX_SEATS
            && self
                .governance
                .amendment
                .is_none_or(|it| it.epoch <= self.epoch() && it.settings.validate(it.supply).is_ok())
    }

    /// Whether a well-formed state could be the one after `header`. `committees` are its own.
    pub(crate) fn follows(&self, header: &FinalHeader, committees: &Committees) -> bool {
        let (mut shards, mut terms) =
            (self.shards.iter().zip(&committees.shards), self.terms.iter().zip(committees.all()));
        let directory = committees.directory.members().len();
        self.next_roster.as_ref().is_none_or(|next| next.epoch.checked_sub(1) == Some(self.epoch()))
            && self.epoch() == header.next_epoch()
            && self.epoch() <= header.height
            && self.epoch_start.max(self.phase_height) <= header.height
            && self.phase_time <= self.time
            && self.time.max(self.governance.counter) < MAX_COUNT
            && self.directory.fits(&committees.directory)
            && self.directory.height() - 1 == header.height
            && shards.all(|(tip, it)| tip.schedule.fits(it) && tip.merged_at <= self.time && tip.transfers < MAX_COUNT)
            && terms.all(|(term, committee)| term.fits(committee.members().len(), directory, self.time))
            && self.terms.iter().all(|term| term.least_base <= header.height)
            && self.past_service.iter().all(|service| (1..=self.time).contains(&service.served))
            && self.governance.motions.iter().all(|motion| motion.since <= self.time)
    }

    /// The settings in force.
    pub(crate) fn settings(&self, genesis: &Genesis) -> Settings {
        self.governance.amendment.map_or_else(|| genesis.settings(), |amendment| amendment.settings)
    }

    /// The coins in existence, the unpaid pot included (E7).
    pub(crate) fn supply(&self, genesis: &Genesis) -> Amount {
        match self.governance.amendment {
            Some(amendment) => amendment.settings.supply_after(amendment.supply, self.epoch() - amendment.epoch),
            None => genesis.settings().supply_after(genesis.supply(), self.epoch()),
        }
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

    /// Adds those of `offered` that win a seat to `recorded`, and says whether there were any.
    pub fn record(&self, settings: &Settings, recorded: &mut Solutions, offered: &[Solution]) -> bool {
        let capacity = settings.seating.max_seats as usize;
        let mut any = false;
        for solution in offered {
            let key = &solution.identity.key;
            let barred =
                settings.profile == Profile::Local && (recorded.won_by(key) > 0 || self.sits_in_directory(key));
            if let Some(at) = recorded.place(solution, capacity).filter(|_| !barred) {
                recorded.insert(at, *solution, capacity);
                any = true;
            }
        }
        any
    }

    /// A committee's current term, under rules that have terms.
    pub fn term(&self, group: Group) -> Option<&Term> {
        self.terms.get(place(group))
    }

    /// Whether the directory's members make this shard's microblocks.
    pub fn directory_serves(&self, shard: u16) -> bool {
        self.roster.shards.is_empty()
            || self.term(Group::Shard(shard)).is_some_and(|term| term.seated == Seated::Directory)
    }

    /// Who makes them now.
    pub(crate) fn shard_members(&self, shard: u16) -> Vec<Member> {
        match self.term(Group::Shard(shard)).map(|term| &term.seated) {
            _ if self.directory_serves(shard) => self.roster.directory_members(),
            Some(Seated::Replaced(members)) => members.clone(),
            _ => self.roster.shards[usize::from(shard)].clone(),
        }
    }

    /// Whether the chain has shown a member of a committee in its current term.
    pub fn has_seen(&self, group: Group, member: MemberIndex) -> bool {
        match self.term(group) {
            Some(term) => term.presence.get(usize::from(member)).is_some_and(|presence| presence.seen_at.is_some()),
            None => self.schedules().nth(place(group)).is_some_and(|schedule| schedule.has_seen(member)),
        }
    }

    /// The directory's keys that are absent, or that it has not seen for as long as mining and drawing take.
    pub(crate) fn missing_from_directory(&self, directory: &Committee, timing: &Timing) -> FastSet<BlsKey> {
        let lately = timing.directory_silence_ms().min(timing.mining_ms + timing.drawing_ms + timing.idle_block_ms);
        let is_missing = |(at, member): &(MemberIndex, &Member)| match self.terms.first() {
            Some(term) => {
                // Silence from before the hand-over counts, or a member that is down would seem up after each one.
                let presence = &term.presence[usize::from(*at)];
                let seen_at = presence.seen_at.unwrap_or(term.began_at.min(presence.heard_at));
                self.time - seen_at >= lately || self.absent.contains(&member.identity.key)
            }
            None => !self.directory.has_seen(*at),
        };
        (0..).zip(directory.members()).filter(is_missing).map(|(_, member)| member.identity.key).collect()
    }

    /// How many of a directory's seats are absent and could leave.
    pub(crate) fn absent_seats(&self, roster: &Roster) -> usize {
        roster.directory.iter().filter(|seat| !seat.permanent && self.absent.contains(&seat.identity.key)).count()
    }

    /// What has been earned if the epoch ends now. Under the first rules, being seen once counts for all of it.
    pub(crate) fn service(&self, timing: &Timing) -> Vec<Service> {
        let shards = (0..self.shards.len() as u16).map(|shard| (Group::Shard(shard), self.shard_members(shard)));
        let mut service = self.past_service.clone();
        for (group, members) in std::iter::once((Group::Directory, self.roster.directory_members())).chain(shards) {
            match self.term(group) {
                Some(term) => {
                    service.extend(term.close(&members, self.time, timing, |it| self.absent.contains(&it.key)))
                }
                None => {
                    let seen = (0..).zip(members).filter(|(at, _)| self.has_seen(group, *at));
                    service.extend(seen.map(|(_, member)| Service { member, served: 1 }));
                }
            }
        }
        service
    }

    /// R1: has the next proposers show each member again once its last showing is `interval` old.
    pub(crate) fn call_roll(&mut self, interval: Millis) {
        let schedules =
            std::iter::once(&mut self.directory).chain(self.shards.iter_mut().map(|shard| &mut shard.schedule));
        for (schedule, term) in schedules.zip(&self.terms) {
            term.unseen_for(interval, self.time).for_each(|member| schedule.forget(member));
        }
    }

    /// Whether `key` holds a directory seat this epoch.
    pub fn sits_in_directory(&self, key: &BlsKey) -> bool {
        self.roster.directory.iter().any(|seat| seat.identity.key == *key)
    }

    /// Seats `roster` after the block at `height`, for an epoch under `rules`.
    pub(crate) fn begin_epoch(&mut self, height: Height, roster: Arc<Roster>, rules: RulesVersion) {
        // R4: a directory member's silence counts on across a hand-over, or short epochs would never notice it.
        let old =
            self.roster.directory_members().into_iter().zip(self.terms.iter().take(1).flat_map(|term| &term.presence));
        let heard_at: FastMap<_, _> = old.map(|(member, presence)| (member.identity.key, presence.heard_at)).collect();
        let (directory, shards, now) = (roster.directory_members(), roster.serving_shards(), self.time);
        self.absent.0.retain(|key| directory.iter().any(|member| member.identity.key == *key));
        self.terms.clear();
        if rules.replaces_absent_seats() {
            self.terms.extend(
                [&directory].into_iter().chain(&shards).map(|it| Term::new(0, Seated::Drawn, it.len(), now, height)),
            );
            for (member, presence) in directory.iter().zip(&mut self.terms[0].presence) {
                presence.heard_at = heard_at.get(&member.identity.key).copied().unwrap_or(now);
            }
        }
        self.roster = roster;
        (self.epoch_start, self.epoch_parent) = (height, None);
        (self.phase, self.phase_time, self.phase_height) = (EpochPhase::Settled, now, height);
        self.solutions = Solutions::default();
        self.directory = LeaderSchedule::of_size(directory.len(), height + 1);
        let fresh = |shard: &Vec<_>| ShardTip {
            schedule: LeaderSchedule::of_size(shard.len(), 1),
            merged_at: now,
            transfers: 0,
        };
        self.shards = shards.iter().map(fresh).collect();
        self.forfeited.clear();
        self.past_service.clear();
    }
}
