//! One member's part in deciding one height after another.

mod fast_path;
mod normal;
mod ordering;
mod view_change;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sherd_primitives::{BlsSignature, Committee, Hash, MemberIndex, Millis, Signer};

use crate::{
    Ballot, Block, Candidate, Certificate, Certified, Height, LeaderSchedule, Message, Ordering, Output, Phase, Report,
    View, ViewProof, Vote,
};

/// The timeout doubles with each view, this many times.
const MAX_DOUBLINGS: View = 3;
/// After a first view change, a leader that is not even connected gets this share of the first timeout.
const UNREACHABLE_DIVISOR: Millis = 4;
/// How often per timeout a member repeats what may have been lost.
const REPEATS: Millis = 3;

/// C4: how long the leader of `view` gets, if that of view 0 gets `first`.
pub fn view_timeout(first: Millis, view: View) -> Millis {
    first << view.min(MAX_DOUBLINGS)
}

/// Everything that a member has promised at one height. C6: it is on disk before any message that depends on it leaves.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record<B> {
    height: Height,
    /// It votes in no lower view.
    view: View,
    /// The proof of the highest view it saw open.
    opening: Option<ViewProof>,
    /// The one block it may vote for in `view`.
    voted: Option<B>,
    /// Its highest prepared block. Failing that, with a blank certificate, the block that it voted for in view 0 (C8).
    prepared: Option<Certified<B>>,
}

impl<B> Record<B> {
    /// The block that the others may have decided with this member's votes. Its certificate is blank unless it was prepared.
    pub fn into_locked(self) -> Option<Certified<B>> {
        self.prepared.or(self.voted.filter(|_| self.view == 0).map(Certified::by_nobody))
    }

    fn blank(height: Height) -> Self {
        Self { height, view: 0, opening: None, voted: None, prepared: None }
    }
}

/// What is forgotten at each change of view.
struct Round<B> {
    candidate: Option<Candidate<B>>,
    /// The hash of the block approved since this process started. A restarted member judges its block again first.
    approved: Option<Hash>,
    approved_at: Millis,
    /// When a leader that has a quorum's prepare votes stops waiting for the rest.
    last_votes_due: Option<Millis>,
    /// The first vote of each member that reached us: everyone's if we lead, else the leader's and our own.
    votes: BTreeMap<(Phase, MemberIndex), Vote>,
    /// The weight of the others that have voted in each phase, for whatever block. Short of a quorum, nothing is counted.
    heard: [u64; 2],
    /// A prepare certificate that came before we had approved its block.
    early: Option<(Hash, Certificate)>,
    /// Whether the owner has been given a commit certificate, so that checking more would only cost pairings.
    heard_commit: bool,
    deadline: Option<Millis>,
    /// An earlier deadline, which holds while the leader is out of reach.
    unreachable_until: Option<Millis>,
    /// What the leader gets beyond the deadline.
    allowance: Millis,
    repeat_at: Option<Millis>,
}

impl<B> Round<B> {
    fn new() -> Self {
        Self {
            candidate: None,
            approved: None,
            approved_at: 0,
            last_votes_due: None,
            votes: BTreeMap::new(),
            heard: [0; 2],
            early: None,
            heard_commit: false,
            deadline: None,
            unreachable_until: None,
            allowance: 0,
            repeat_at: None,
        }
    }
}

/// One member of one committee.
pub struct Replica<B> {
    committee: Arc<Committee>,
    me: MemberIndex,
    signer: Signer,
    timeout: Millis,
    schedule: LeaderSchedule,
    /// The leaders of this height's views, in order.
    leaders: Vec<MemberIndex>,
    record: Record<B>,
    unsaved: bool,
    round: Round<B>,
    /// Each member's highest report at this height.
    reports: BTreeMap<MemberIndex, Report<B>>,
    /// The weight of those reports, by view.
    asking: BTreeMap<View, u64>,
    /// Members caught lying at this height. Hearing them again would only cost more pairings.
    liars: BTreeSet<MemberIndex>,
    parent_certificate: Option<Certificate>,
    late_votes: BTreeMap<MemberIndex, BlsSignature>,
    are_all_connected: bool,
    /// This member's turns as leader since the last in which every member voted in time.
    misses: u32,
    decided: bool,
    outputs: Vec<Output<Message<B>>>,
}

impl<B: Block> Replica<B> {
    /// Takes the seat of `signer`, if it has one. `saved` is the last record that [`Ordering::drain`] handed over.
    ///
    /// The replica does nothing until [`Replica::enter`] gives it a height.
    pub fn new(committee: Arc<Committee>, signer: Signer, timeout: Millis, saved: Option<Record<B>>) -> Option<Self> {
        let schedule = LeaderSchedule::new(&committee, 0);
        Some(Self {
            me: committee.index_of(&signer.key())?,
            leaders: schedule.succession(&committee),
            schedule,
            committee,
            signer,
            timeout,
            record: saved.unwrap_or(Record::blank(0)),
            unsaved: false,
            round: Round::new(),
            reports: BTreeMap::new(),
            asking: BTreeMap::new(),
            liars: BTreeSet::new(),
            parent_certificate: None,
            late_votes: BTreeMap::new(),
            are_all_connected: false,
            misses: 0,
            decided: true,
            outputs: Vec::new(),
        })
    }

    /// Starts on the height that `schedule` is at. `parent_certificate` is a verified one for the block before.
    pub fn enter(&mut self, now: Millis, schedule: LeaderSchedule, parent_certificate: Option<Certificate>) {
        let is_new = self.record.height < schedule.height();
        let before = is_new.then(|| std::mem::replace(&mut self.record, Record::blank(schedule.height())));
        // A record from a later height means that this one is long decided, and our promises in it are forgotten.
        self.decided = self.record.height > schedule.height();
        self.parent_certificate = parent_certificate.filter(|_| schedule.parent().is_some());
        self.leaders = schedule.succession(&self.committee);
        self.schedule = schedule;
        self.round = Round::new();
        self.reports.clear();
        self.asking.clear();
        self.liars.clear();
        self.late_votes.clear();
        if self.decided {
            return;
        }
        before.inspect(|before| self.vote_late(before));
        let from = self.me;
        self.round.candidate =
            self.record.voted.clone().map(|block| Candidate { hash: block.hash(), block, from, repeated: true });
        if self.record.view > 0 || self.record.voted.is_some() {
            self.expect_block(now);
            self.speak(now);
        }
    }

    /// The committee.
    pub fn committee(&self) -> &Arc<Committee> {
        &self.committee
    }

    /// Who leads that view.
    pub fn leader(&self) -> MemberIndex {
        self.leader_of(self.record.view)
    }

    fn leader_of(&self, view: View) -> MemberIndex {
        self.leaders[view as usize % self.leaders.len()]
    }

    fn is_open(&self) -> bool {
        self.record.view == self.record.opening.as_ref().map_or(0, |proof| proof.view)
    }

    fn ballot(&self, phase: Phase, block: Hash) -> Ballot {
        Ballot { height: self.height(), view: self.record.view, phase, block }
    }

    fn deadline(&self) -> Option<Millis> {
        let allowed = self.round.deadline.map(|deadline| deadline + self.round.allowance);
        allowed.into_iter().chain(self.round.unreachable_until).min()
    }

    fn restart_timer(&mut self, now: Millis) {
        self.round.unreachable_until = None;
        self.round.deadline = Some(now + view_timeout(self.timeout, self.record.view));
    }

    /// Says the latest thing that this member has to say, and arranges to say it again.
    fn speak(&mut self, now: Millis) {
        // Reports go to everyone, so they are repeated less often.
        self.round.repeat_at = Some(now + if self.is_open() { self.timeout / REPEATS } else { self.timeout });
        match self.round.approved {
            Some(block) => self.cast_votes(now, block),
            None if self.record.view > 0 => self.send_report(now),
            None => {}
        }
    }

    fn others(&self) -> impl Iterator<Item = MemberIndex> + use<B> {
        let me = self.me;
        self.committee.indices().filter(move |&member| member != me)
    }

    fn send(&mut self, to: impl IntoIterator<Item = MemberIndex>, message: Message<B>) {
        let to: Vec<_> = to.into_iter().filter(|&member| member != self.me).collect();
        if !to.is_empty() {
            self.outputs.push(Output::Send(to, message));
        }
    }

    /// Stops hearing a member for this height.
    fn blame(&mut self, member: MemberIndex, why: &'static str) {
        self.disregard(member);
        self.outputs.push(Output::Misbehaved(member, why));
    }

    fn disregard(&mut self, member: MemberIndex) {
        self.liars.insert(member);
        self.drop_report(member);
        self.late_votes.remove(&member);
        self.round.votes.retain(|(_, voter), _| *voter != member);
    }
}
