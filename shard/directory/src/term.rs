//! R1, R3: a committee's current term, and who has taken part in it.

use serde::{Deserialize, Serialize};
use sherd_consensus::{Height, Origin};
use sherd_primitives::{Identity, Member, MemberIndex, Millis};

use crate::{Accusation, Timing};

/// Who makes a shard's microblocks.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Seated {
    /// Those that the roster names.
    Drawn,
    /// These: the roster's, with successors for the absent (R2).
    Replaced(Vec<Member>),
    /// The directory's members, until the hand-over.
    Directory,
}

/// What the chain has seen of one member.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Presence {
    /// When an origin last showed it proposing or voting in this term.
    pub seen_at: Option<Millis>,
    /// The same, or when it last answered an accusation, or took its seat.
    pub heard_at: Millis,
    /// The time up to `seen_at` in which it took part.
    served: Millis,
}

/// One committee, from when it was seated. The directory has one term in each epoch, and a shard one for each replacement.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Term {
    /// Counts from 0 in each epoch.
    pub number: u32,
    /// Its members.
    pub seated: Seated,
    /// The chain time at which it began.
    pub began_at: Millis,
    /// X2: the oldest final block that a shard's next microblock may build on.
    pub least_base: Height,
    /// One for each member.
    pub presence: Vec<Presence>,
    /// The one that awaits a verdict, if any.
    pub accusation: Option<Accusation>,
}

/// What one member has earned in one committee: its seats, for this long.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Service {
    /// Who it is, and with how many seats.
    pub member: Member,
    /// The chain time in which it took part.
    pub served: Millis,
}

impl Term {
    /// A term that begins `now`, in which nobody has been seen.
    pub fn new(number: u32, seated: Seated, members: usize, now: Millis, least_base: Height) -> Self {
        let presence = vec![Presence { seen_at: None, heard_at: now, served: 0 }; members];
        Self { number, seated, began_at: now, least_base, presence, accusation: None }
    }

    /// Notes who a certified block shows. A captured committee can certify any origin, so nothing here trusts it.
    pub(crate) fn attend(&mut self, origin: &Origin, now: Millis, timing: &Timing) {
        for member in origin.attendees() {
            if let Some(presence) = self.presence.get_mut(usize::from(member)) {
                presence.served += since(presence.seen_at.unwrap_or(self.began_at), now, timing);
                (presence.seen_at, presence.heard_at) = (Some(now), now);
            }
        }
    }

    /// The members that the chain has not shown for `duration`.
    pub(crate) fn unseen_for(&self, duration: Millis, now: Millis) -> impl Iterator<Item = MemberIndex> + '_ {
        let is_unseen = move |presence: &Presence| presence.seen_at.is_none_or(|seen_at| now - seen_at >= duration);
        (0..).zip(&self.presence).filter(move |(_, presence)| is_unseen(presence)).map(|(member, _)| member)
    }

    /// What `members` have earned if the term ends now.
    pub(crate) fn close<'a>(
        &'a self,
        members: &'a [Member],
        now: Millis,
        timing: &'a Timing,
        is_absent: impl Fn(&Identity) -> bool + 'a,
    ) -> impl Iterator<Item = Service> + 'a {
        members.iter().zip(&self.presence).filter_map(move |(&member, presence)| {
            let last = presence.seen_at.filter(|_| !is_absent(&member.identity));
            let served = presence.served + last.map_or(0, |seen_at| since(seen_at, now, timing));
            (served > 0).then_some(Service { member, served })
        })
    }

    /// Whether this could be the term of a committee of `members` at chain time `now`.
    pub(crate) fn fits(&self, members: usize, directory: usize, now: Millis) -> bool {
        let is_past =
            |it: &Presence| it.seen_at <= Some(now) && it.heard_at <= now && it.served <= it.seen_at.unwrap_or(0);
        self.presence.len() == members
            && self.number < u32::MAX / 2
            && self.began_at <= now
            && self.presence.iter().all(is_past)
            && self.accusation.as_ref().is_none_or(|it| it.unanswered.fits(members) && it.witnesses.fits(directory))
    }
}

/// The time since a member was last seen counts as served, unless it is longer than chance explains.
fn since(seen_at: Millis, now: Millis, timing: &Timing) -> Millis {
    Some(now - seen_at).filter(|&gap| gap <= timing.attendance_gap_ms()).unwrap_or(0)
}
