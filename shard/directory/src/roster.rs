//! E5: who sits where in an epoch. The next roster is a pure function of the chain.

use std::collections::BTreeMap;

use serde::de::SeqAccess;
use serde::{Deserialize, Serialize};
use sherd_primitives::codec::layout::{FirstField, field};
use sherd_primitives::{BlsKey, Committee, FastMap, FastSet, Hash, Identity, Member};

use crate::{Genesis, Settings, Solution};

/// R4: absent seats stay rather than leave the directory with fewer members than this.
const MIN_MEMBERS: usize = 4;

/// How a key has lately taken part, from worst to best.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Attendance {
    /// It did not answer an accusation. Its directory seats leave even if nobody takes them, and it wins none.
    Absent,
    /// The directory has not seen it. Its seats there are the next to leave, and get no place in a shard.
    Silent,
    /// Nothing is held against it.
    Present,
}

/// One unit of the directory's weight.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct DirectorySeat {
    /// Who holds it.
    pub identity: Identity,
    /// The first epoch it served.
    pub since: u64,
    /// Whether it never leaves (E8).
    pub permanent: bool,
}

/// The committees of one epoch.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Roster {
    /// The epoch.
    pub epoch: u64,
    /// The directory's seats, oldest first.
    pub directory: Vec<DirectorySeat>,
    /// The shards' members. Empty when there are too few seats for one shard.
    pub shards: Vec<Vec<Member>>,
}

impl FirstField for Roster {
    fn join<'de, A: SeqAccess<'de>>(epoch: u64, rest: &mut A) -> Result<Self, A::Error> {
        let (directory, shards) = field(rest)?;
        Ok(Self { epoch, directory, shards })
    }
}

impl Roster {
    /// Epoch 0: the founders, who also serve as the only shard.
    pub fn founding(genesis: &Genesis) -> Self {
        let seats = genesis.founders.iter().flat_map(|founder| {
            let seat = DirectorySeat { identity: founder.identity, since: 0, permanent: founder.permanent };
            std::iter::repeat_n(seat, founder.seats as usize)
        });
        Self { epoch: 0, directory: seats.collect(), shards: Vec::new() }
    }

    /// Whether every committee has members and a size that a genesis allows.
    pub(crate) fn is_well_formed(&self) -> bool {
        (1..=Genesis::MAX_DIRECTORY).contains(&(self.directory.len() as u64))
            && self.shards.len() as u64 <= Genesis::MAX_SHARDS
            && self.shards.iter().all(|shard| is_shard(shard))
    }

    /// The members that have permanent seats, each with those alone.
    pub fn permanent_members(&self) -> Vec<Member> {
        group_by_key(self.directory.iter().filter(|seat| seat.permanent).map(|seat| seat.identity))
    }

    pub(crate) fn permanent_seats(&self) -> u64 {
        self.directory.iter().filter(|seat| seat.permanent).count() as u64
    }

    /// Whether the permanent seats are a quorum even when miners hold all `open_seats`.
    pub fn has_permanent_quorum(&self, open_seats: u32) -> bool {
        self.permanent_seats() > 2 * u64::from(open_seats)
    }

    /// Gives each of `holders` this many more directory seats, from the next epoch.
    pub(crate) fn seat(&mut self, holders: impl IntoIterator<Item = Identity>, each: usize, permanent: bool) {
        let seats = |identity| std::iter::repeat_n(DirectorySeat { identity, since: self.epoch + 1, permanent }, each);
        self.directory.extend(holders.into_iter().flat_map(seats).collect::<Vec<_>>());
    }

    /// R5: shares the permanent seats evenly among `holders`, and so that they are a quorum whatever their number.
    pub(crate) fn share_permanent_seats(&mut self, holders: Vec<Identity>, genesis: &Genesis) {
        // Without miners there is nobody to outweigh, and one seat each will do.
        let founded = if genesis.consensus.has_mining() { genesis.seats(true) } else { 0 };
        let seats = founded.max(2 * u64::from(genesis.settings().open_seats) + 1) as usize;
        let (open, each) =
            (self.directory.extract_if(.., |seat| !seat.permanent).collect::<Vec<_>>(), seats.div_ceil(holders.len()));
        self.directory.clear();
        self.seat(holders, each, true);
        self.directory.extend(open);
    }

    /// The directory as a committee: one member per key.
    pub fn directory_members(&self) -> Vec<Member> {
        group_by_key(self.directory.iter().map(|seat| seat.identity))
    }

    /// The committees that make microblocks. Without shards of miners, the directory is the only shard.
    pub fn serving_shards(&self) -> Vec<Vec<Member>> {
        if self.shards.is_empty() { vec![self.directory_members()] } else { self.shards.clone() }
    }

    /// Draws the next roster from the `winners`, best first.
    pub fn draw(
        &self,
        settings: &Settings,
        winners: &[Solution],
        beacon: Hash,
        attendance: impl Fn(&BlsKey) -> Attendance,
    ) -> Self {
        let seating = &settings.seating;
        let winners: Vec<_> =
            winners.iter().filter(|it| attendance(&it.identity.key) > Attendance::Absent).copied().collect();
        // E2: a key's best solution fixes its peer id and reward address, for all its seats.
        let best: FastMap<_, _> = winners.iter().rev().map(|winner| (winner.identity.key, winner.identity)).collect();
        let current = |identity: Identity| best.get(&identity.key).copied().unwrap_or(identity);

        let mut may_leave: Vec<_> = (0..self.directory.len()).filter(|&at| !self.directory[at].permanent).collect();
        may_leave.sort_by_key(|&at| attendance(&self.directory[at].identity.key));
        let room = (self.directory.len() / 6).max(1);
        let vacancies = (settings.open_seats as usize).saturating_sub(may_leave.len());
        let (entrants, others) = self.choose_entrants(&winners, room.min(vacancies + may_leave.len()));
        let absent = may_leave
            .iter()
            .take(room)
            .take_while(|&&at| attendance(&self.directory[at].identity.key) == Attendance::Absent);
        let members_without = |leavers: &[usize]| {
            let staying =
                (0..).zip(&self.directory).filter(|(at, _)| !leavers.contains(at)).map(|(_, seat)| seat.identity.key);
            staying.chain(entrants.iter().map(|entrant| entrant.identity.key)).collect::<FastSet<_>>().len()
        };
        let (displaced, fewest) = (entrants.len().saturating_sub(vacancies), MIN_MEMBERS.min(members_without(&[])));
        let evicted = (displaced..=absent.count()).rfind(|&count| members_without(&may_leave[..count]) >= fewest);
        let leavers = &may_leave[..evicted.unwrap_or(displaced)];

        let staying = self.directory.iter().enumerate().filter(|(at, _)| !leavers.contains(at)).map(|(_, seat)| *seat);
        let entering = entrants.iter().map(|winner| DirectorySeat {
            identity: winner.identity,
            since: self.epoch + 1,
            permanent: false,
        });
        let directory =
            staying.chain(entering).map(|seat| DirectorySeat { identity: current(seat.identity), ..seat }).collect();

        let won = others.iter().map(|winner| (Hash::of("sherd/ring/winner", &(beacon, winner)), winner.identity));
        let left = leavers
            .iter()
            .map(|&at| (Hash::of("sherd/ring/leaver", &(beacon, at as u64)), self.directory[at].identity));
        let mut ring: Vec<_> =
            won.chain(left.filter(|(_, identity)| attendance(&identity.key) == Attendance::Present)).collect();
        ring.sort_by_key(|(position, _)| *position);

        let count = (ring.len() / seating.min_shard_size as usize).min(seating.max_shards.into());
        let cut = |shard: usize| &ring[shard * ring.len() / count..(shard + 1) * ring.len() / count];
        let shards = (0..count).map(|shard| group_by_key(cut(shard).iter().map(|seat| current(seat.1)))).collect();
        Self { epoch: self.epoch + 1, directory, shards }
    }

    /// R2: a shard's members, with a successor for each absent seat, or `None` if there are too few.
    ///
    /// All shards' seats stand on one ring. A successor is the next seat of another shard that is neither absent, nor
    /// `doubtful`, nor a successor here already. It keeps its own seat too.
    pub(crate) fn with_successors(
        &self,
        shard: u16,
        seed: Hash,
        is_absent: impl Fn(&BlsKey) -> bool,
        doubtful: &FastSet<BlsKey>,
    ) -> Option<Vec<Member>> {
        let (mut staying, mut vacant, mut ring) = (Vec::new(), Vec::new(), BTreeMap::new());
        for (index, members) in (0..).zip(&self.shards) {
            for (Member { identity, .. }, seat) in
                members.iter().flat_map(|it| (0..it.seats).map(move |seat| (it, seat)))
            {
                let position = Hash::of("sherd/ring/seat", &(seed, index, identity.key, seat));
                match (index == shard, is_absent(&identity.key)) {
                    (true, true) => vacant.push(position),
                    (true, false) => staying.push(*identity),
                    (false, false) if !doubtful.contains(&identity.key) => _ = ring.insert(position, *identity),
                    (false, _) => {}
                }
            }
        }
        for position in vacant {
            let next = *ring.range(position..).chain(&ring).next()?.0;
            staying.extend(ring.remove(&next));
        }
        Some(group_by_key(staying.into_iter()))
    }

    /// Splits off the very best winners for the directory: few enough that one lucky epoch cannot take it over.
    fn choose_entrants(&self, winners: &[Solution], mut room: usize) -> (Vec<Solution>, Vec<Solution>) {
        let most_per_key = Committee::tolerance_of(self.directory.len() as u64).max(1);
        let mut held = FastMap::<BlsKey, u64>::default();
        self.directory.iter().for_each(|seat| *held.entry(seat.identity.key).or_default() += 1);
        winners.iter().partition(|winner| {
            let seats = held.entry(winner.identity.key).or_default();
            let enters = room > 0 && *seats < most_per_key;
            if enters {
                (room, *seats) = (room - 1, *seats + 1);
            }
            enters
        })
    }
}

/// E1: a key signs once and counts with all its seats. Members keep the order of their first seats.
fn group_by_key(seats: impl Iterator<Item = Identity>) -> Vec<Member> {
    let (mut members, mut places) = (Vec::<Member>::new(), FastMap::default());
    for identity in seats {
        let at = *places.entry(identity.key).or_insert(members.len());
        match members.get_mut(at) {
            Some(member) => member.seats += 1,
            None => members.push(Member { identity, seats: 1 }),
        }
    }
    members
}

/// Whether a shard could have these members.
pub(crate) fn is_shard(members: &[Member]) -> bool {
    let seats = members.iter().try_fold(0, |sum, member| (member.seats > 0).then(|| sum + u64::from(member.seats)));
    seats.is_some_and(|seats| (1..=Genesis::MAX_SEATS + Genesis::MAX_DIRECTORY).contains(&seats))
}
