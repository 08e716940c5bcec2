//! Whose turn it is, and who has taken part: a pure function of a committee's chain.
//!
//! C5: leaders rotate by height, in proportion to seats. A member that the chain shows to have missed its turn is
//! benched for a while, so a dead member costs a timeout now and then and not every round.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};
use sherd_primitives::{Bitmap, Committee, Hash, MemberIndex, gcd};

use crate::{Height, Origin, Phase, View};

/// Heights that a first miss costs. Each further miss in the epoch doubles it.
const BENCH_HEIGHTS: Height = 64;
const MAX_DOUBLINGS: u8 = 5;

/// The state of one committee's chain, as far as consensus cares.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct LeaderSchedule {
    height: Height,
    /// `None` until this committee has made a block.
    parent: Option<Hash>,
    seen: Bitmap,
    misses: Vec<u8>,
    /// Members and the heights at which they lead again, oldest first. They hold at most f weight.
    benched: Vec<(MemberIndex, Height)>,
}

impl LeaderSchedule {
    /// For a committee whose first block will be at `height`.
    pub fn new(committee: &Committee, height: Height) -> Self {
        Self::of_size(committee.members().len(), height)
    }

    /// The same, given only how many members it has.
    pub fn of_size(members: usize, height: Height) -> Self {
        Self { height, parent: None, seen: Bitmap::new(members), misses: vec![0; members], benched: Vec::new() }
    }

    /// Whether this could be a state of `committee`, which must itself have members, each with a seat.
    pub fn fits(&self, committee: &Committee) -> bool {
        let (members, benched) = (committee.members().len(), self.benched.iter().map(|bench| bench.0));
        (1..=Height::MAX / 2).contains(&self.height)
            && self.seen.fits(members)
            && self.misses.len() == members
            && self.misses.iter().all(|&misses| misses <= MAX_DOUBLINGS)
            && committee.weigh(benched) <= committee.tolerance()
    }

    /// The height of the next block.
    pub fn height(&self) -> Height {
        self.height
    }

    /// The hash of this committee's last block.
    pub fn parent(&self) -> Option<Hash> {
        self.parent
    }

    /// Fills in the last block's hash, for a leader schedule that is itself part of that block and so could not hold it.
    pub fn with_parent(mut self, block: Hash) -> Self {
        self.parent = self.parent.map(|_| block);
        self
    }

    /// Whether the chain shows this member proposing or voting.
    pub fn has_seen(&self, member: MemberIndex) -> bool {
        self.seen.contains(member.into())
    }

    /// R1: has the next proposers show this member again, as if the chain never had.
    pub fn forget(&mut self, member: MemberIndex) {
        self.seen.remove(member.into());
    }

    /// Whether this member is being passed over as leader.
    pub fn is_benched(&self, member: MemberIndex) -> bool {
        self.benched.iter().any(|bench| bench.0 == member)
    }

    /// Who leads `view` of the next height.
    pub fn leader(&self, committee: &Committee, view: View) -> MemberIndex {
        let line = self.succession(committee);
        line[view as usize % line.len()]
    }

    /// Every member once, in the order of the views they lead. The benched come last.
    pub(crate) fn succession(&self, committee: &Committee) -> Vec<MemberIndex> {
        let (benched, mut line): (Vec<_>, Vec<_>) = committee.indices().partition(|&member| self.is_benched(member));
        let seats = committee.weigh(line.iter().copied());
        let first = committee.holder_of(&line, self.height % seats * stride(seats) % seats);
        line.rotate_left(first);
        if committee.rules().orders_views_by_weight() {
            // Heaviest first, so that each failed view uses up as much of f as it can. Equals are spread over the list,
            // since neighbours there tend to leave together.
            let (count, stride) = (line.len(), stride(line.len() as u64) as usize);
            line = (0..count).map(|at| line[at * stride % count]).collect();
            line[1..].sort_by_key(|&member| Reverse(committee.weigh([member])));
        }
        line.extend(benched);
        line
    }

    /// Whether the next block may have this origin.
    pub fn admits(&self, committee: &Committee, origin: &Origin) -> bool {
        origin.proposer == self.leader(committee, origin.view)
            && origin.attendance.as_ref().is_none_or(|certificate| {
                self.parent
                    .is_some_and(|parent| certificate.verify(committee, self.height - 1, Phase::Commit, parent).is_ok())
            })
    }

    /// Moves past a certified block. A captured committee can certify any origin, so nothing here trusts it.
    pub fn advance(&mut self, committee: &Committee, block: Hash, origin: &Origin) {
        for member in origin.attendees().map(usize::from).filter(|&member| member < self.misses.len()) {
            self.seen.insert(member);
        }
        let missed = self.succession(committee).into_iter().take(origin.view as usize);
        for member in missed.filter(|&member| member != origin.proposer) {
            self.bench(committee, member);
        }
        self.height += 1;
        self.parent = Some(block);
        self.benched.retain(|bench| bench.1 > self.height);
    }

    fn bench(&mut self, committee: &Committee, member: MemberIndex) {
        if committee.weigh([member]) > committee.tolerance() {
            return;
        }
        let misses = &mut self.misses[usize::from(member)];
        self.benched.retain(|bench| bench.0 != member);
        self.benched.push((member, self.height + (BENCH_HEIGHTS << *misses)));
        *misses = MAX_DOUBLINGS.min(*misses + 1);
        // With more than f benched, liars who stall honest leaders could keep the lead among themselves.
        while committee.weigh(self.benched.iter().map(|bench| bench.0)) > committee.tolerance() {
            self.benched.remove(0);
        }
    }
}

/// How many seats the lead moves on with each height.
///
/// Being coprime to `seats`, it visits each seat once per round. Being near the golden section, it spreads a member's
/// turns evenly, so that no key leads through a whole mining or drawing window (E3).
fn stride(seats: u64) -> u64 {
    (seats * 618 / 1000..seats).find(|&stride| gcd(seats, stride) == 1).unwrap_or(1)
}
