//! E5: who sits where in an epoch. The next roster is a pure function of the chain.

use serde::{Deserialize, Serialize};
use sherd_primitives::codec::layout::FirstField;
use sherd_primitives::{BlsKey, Committee, FastMap, Hash, Identity, Member};

use crate::{Genesis, Seating, Solution};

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
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Roster {
    /// The epoch.
    pub epoch: u64,
    /// The directory's seats, oldest first.
    pub directory: Vec<DirectorySeat>,
    /// The shards' members. Empty when there are too few seats for one shard.
    pub shards: Vec<Vec<Member>>,
}

impl FirstField for Roster {
    type Rest = (Vec<DirectorySeat>, Vec<Vec<Member>>);

    fn join(epoch: u64, (directory, shards): Self::Rest) -> Self {
        Self { epoch, directory, shards }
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
        let seats = |shard: &Vec<Member>| {
            shard.iter().try_fold(0, |sum, member| (member.seats > 0).then(|| sum + u64::from(member.seats)))
        };
        (1..=Genesis::MAX_DIRECTORY).contains(&(self.directory.len() as u64))
            && self.shards.len() as u64 <= Genesis::MAX_SHARDS
            && self
                .shards
                .iter()
                .all(|shard| seats(shard).is_some_and(|seats| (1..=Genesis::MAX_SEATS).contains(&seats)))
    }

    /// The directory as a committee: one member per key.
    pub fn directory_members(&self) -> Vec<Member> {
        group_by_key(self.directory.iter().map(|seat| seat.identity))
    }

    /// The committees that make microblocks. Without shards of miners, the directory is the only shard.
    pub fn serving_shards(&self) -> Vec<Vec<Member>> {
        if self.shards.is_empty() { vec![self.directory_members()] } else { self.shards.clone() }
    }

    /// Draws the next roster from the `winners`, best first. `is_silent` says which directory keys took no part.
    pub fn draw(
        &self,
        seating: &Seating,
        winners: &[Solution],
        beacon: Hash,
        is_silent: impl Fn(&BlsKey) -> bool,
    ) -> Self {
        // E2: a key's best solution fixes its peer id and reward address, for all its seats.
        let best: FastMap<_, _> = winners.iter().rev().map(|winner| (winner.identity.key, winner.identity)).collect();
        let current = |identity: Identity| best.get(&identity.key).copied().unwrap_or(identity);

        let mut may_leave: Vec<_> = (0..self.directory.len()).filter(|&at| !self.directory[at].permanent).collect();
        may_leave.sort_by_key(|&at| !is_silent(&self.directory[at].identity.key));
        let (entrants, others) = self.choose_entrants(winners, may_leave.len());
        let leavers = &may_leave[..entrants.len()];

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
        let mut ring: Vec<_> = won.chain(left.filter(|(_, identity)| !is_silent(&identity.key))).collect();
        ring.sort_by_key(|(position, _)| *position);

        let count = (ring.len() / seating.min_shard_size as usize).min(seating.max_shards.into());
        let cut = |shard: usize| &ring[shard * ring.len() / count..(shard + 1) * ring.len() / count];
        let shards = (0..count).map(|shard| group_by_key(cut(shard).iter().map(|seat| current(seat.1)))).collect();
        Self { epoch: self.epoch + 1, directory, shards }
    }

    /// Splits off the very best winners for the directory: few enough that one lucky epoch cannot take it over.
    fn choose_entrants(&self, winners: &[Solution], vacancies: usize) -> (Vec<Solution>, Vec<Solution>) {
        let mut room = (self.directory.len() / 6).max(1).min(vacancies);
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
