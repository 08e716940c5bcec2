//! Raft, from the `raft` crate, behind [`Ordering`]. Rules O2 to O5 of `docs/protocol.md`.
//!
//! Each epoch has a log of its own, with fixed members, and its hand-over is the last entry. So the library's changes of
//! configuration are not used, and neither are its snapshots: a member that fetched blocks moves its log up to them.

mod log;
mod message;

use std::sync::Arc;

use ::raft::{Config, RawNode, SnapshotStatus, StateRole, eraftpb};
use sherd_primitives::{Committee, MemberIndex, Millis, MultiSignature, Signer};

pub use self::log::{Entry, Logged, Position, TermVote};
use self::log::{Log, id_of, member_of};
pub use self::message::{Body, Message};
use crate::{Ballot, Candidate, Certificate, Consensus, Height, Ordering, Output, Phase, Timeliness, View};

/// The owner's timeout, in the library's ticks.
const TICKS_PER_TIMEOUT: Millis = 20;
const HEARTBEAT_TICKS: usize = 2;
/// How long a follower stays loyal to a silent leader, and a leader goes on without a majority.
const ELECTION_TICKS: usize = 10;
/// Members campaign this far apart, so that they rarely split the vote.
const STAGGER_TICKS: usize = 2;
/// For this long after it starts, a member that knows no leader does not wait for one to time out.
const EAGER_TICKS: u64 = 40;
/// The most entries on their way to one follower.
const MAX_IN_FLIGHT: usize = 16;

/// One change to what a member keeps on disk.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Change<B> {
    /// Replace the term and vote. O2: this is synced before any message leaves.
    Vote(TermVote),
    /// Store an entry at an index. So is this.
    Put(u64, Entry<B>),
    /// Drop the entry at an index. O5: this must not outlast a power cut that the owner's earlier writes do not.
    Remove(u64),
}

/// What a member had on disk when it started.
pub struct Saved<B> {
    /// The last [`Change::Vote`].
    pub vote: TermVote,
    /// The consecutive entries after the chain's last block.
    pub entries: Vec<Entry<B>>,
}

/// One member of one epoch's Raft group.
pub struct Raft<B: Logged> {
    committee: Arc<Committee>,
    me: MemberIndex,
    signer: Signer,
    node: RawNode<Log<B>>,
    tick: Millis,
    tick_at: Millis,
    ticks: u64,
    /// The term that it started in, until it hears of a leader.
    leaderless_in: Option<u64>,
    height: Height,
    /// The index of the chain's last block.
    applied: u64,
    is_block_due: bool,
    candidate: Option<Candidate<B>>,
    /// Whether the owner has approved or refused this height's block.
    is_judged: bool,
    changes: Vec<Change<B>>,
    outputs: Vec<Output<Message<B>>>,
}

fn start<B: Logged>(me: MemberIndex, log: Log<B>) -> RawNode<Log<B>> {
    let config = Config {
        id: id_of(me),
        election_tick: ELECTION_TICKS,
        max_election_tick: ELECTION_TICKS + STAGGER_TICKS * usize::from(log.members),
        heartbeat_tick: HEARTBEAT_TICKS,
        applied: log.base.index,
        // One entry to a message.
        max_size_per_msg: 0,
        max_inflight_msgs: MAX_IN_FLIGHT,
        check_quorum: true,
        pre_vote: true,
        ..Config::default()
    };
    RawNode::new(&config, log, &slog::Logger::root(slog::Discard, slog::o!())).expect("the settings are valid")
}

/// A term that a block shows has begun, whether or not this member heard of it.
fn catch_up_term(vote: TermVote, block: Position) -> TermVote {
    if vote.term < block.term { TermVote { term: block.term, vote: None } } else { vote }
}

impl<B: Logged> Raft<B> {
    /// Takes the seat of `signer`, if it has one, on a chain whose last block is at `tip` in this epoch's log.
    ///
    /// A dead leader is replaced in a little over half of `timeout`. Nothing is decided before [`Ordering::enter`].
    pub fn new(
        committee: Arc<Committee>,
        signer: Signer,
        timeout: Millis,
        tip: Position,
        Saved { vote, entries }: Saved<B>,
    ) -> Option<Self> {
        let (me, vote) = (committee.index_of(&signer.key())?, catch_up_term(vote, tip));
        let entries = entries.into_iter().take_while(|entry| entry.term >= tip.term).collect();
        Some(Self {
            node: start(me, Log { members: committee.indices().end, vote, base: tip, entries }),
            committee,
            me,
            signer,
            tick: (timeout / TICKS_PER_TIMEOUT).max(1),
            tick_at: 0,
            ticks: 0,
            leaderless_in: Some(vote.term),
            height: 0,
            applied: tip.index,
            is_block_due: false,
            candidate: None,
            is_judged: true,
            changes: Vec::new(),
            outputs: Vec::new(),
        })
    }

    /// Has the member that is furthest along, of those that are up, take over from this one if it leads.
    ///
    /// Says whether there is such a member. This one then proposes nothing for an election timeout.
    pub fn transfer_leadership(&mut self, is_up: impl Fn(MemberIndex) -> bool) -> bool {
        let others = self.committee.indices().filter(|&member| self.leads() && member != self.me && is_up(member));
        let heir = others.max_by_key(|&member| self.node.raft.prs().get(id_of(member)).map(|it| it.matched));
        if let Some(heir) = heir {
            self.node.transfer_leader(id_of(heir));
            self.settle(None);
        }
        heir.is_some()
    }

    /// The first block after the chain's last, up to the index `end`.
    fn next_block(&self, end: u64) -> Option<&B> {
        (self.applied + 1..=end).find_map(|index| self.node.store().get(index)?.block.as_ref())
    }

    /// Takes all that the library has ready. `block` belongs to the entry that it was just given.
    ///
    /// The library is told at once that its writes are done. That holds, since no output precedes them ([`Self::drain`]).
    fn settle(&mut self, mut block: Option<B>) {
        while self.node.has_ready() {
            let mut ready = self.node.ready();
            let vote = TermVote { term: self.node.raft.term, vote: member_of(self.node.raft.vote) };
            if std::mem::replace(&mut self.node.mut_store().vote, vote) != vote {
                self.changes.push(Change::Vote(vote));
            }
            for eraftpb::Entry { index, term, .. } in ready.take_entries() {
                let entry = Entry { term, block: block.take() };
                self.changes.extend((index + 1..=self.node.store().last()).map(Change::Remove));
                self.changes.push(Change::Put(index, entry.clone()));
                self.node.mut_store().put(index, entry);
            }
            let mut messages = [ready.take_messages(), ready.take_persisted_messages()].concat();
            messages.extend(self.node.advance(ready).take_messages());
            messages.iter().for_each(|message| self.send(message));
        }
        self.leaderless_in.take_if(|term| *term != self.node.raft.term || self.node.raft.leader_id != 0);
        if self.candidate.is_none() && !self.is_judged {
            // O3: nothing is executed, and so nothing shown, before it is committed.
            self.candidate = self.next_block(self.node.raft.raft_log.committed).map(|block| Candidate {
                hash: block.hash(),
                block: block.clone(),
                from: block.origin().proposer,
                repeated: true,
            });
        }
    }

    fn send(&mut self, message: &eraftpb::Message) {
        if let Some((to, sent)) = member_of(message.to).zip(Message::from_library(message, self.node.store())) {
            if matches!(sent.body, Body::Sync) {
                // The library then asks again after the next heartbeat, rather than wait for ever.
                self.node.report_snapshot(message.to, SnapshotStatus::Failure);
            }
            self.outputs.push(Output::Send(vec![to], sent));
        }
    }

    /// O5: starts the log anew after a block that it lacks. Nothing that it held from there on can ever be committed.
    fn jump_to(&mut self, tip: Position) {
        let log = self.node.store();
        let vote = catch_up_term(log.vote, tip);
        self.changes.extend((self.applied + 1..=log.last()).map(Change::Remove));
        // The sync covers the block, which this member is about to tell its leader that it holds.
        self.changes.push(Change::Vote(vote));
        self.node = start(self.me, Log { members: log.members, vote, base: tip, entries: Default::default() });
    }
}

impl<B: Logged> Ordering for Raft<B> {
    type Block = B;
    type Message = Message<B>;
    /// The height of the chain's last block, and its place in this epoch's log.
    type Tip = (Height, Position);
    type Origin = Position;
    type Record = Vec<Change<B>>;

    fn committee(&self) -> &Committee {
        &self.committee
    }

    fn me(&self) -> MemberIndex {
        self.me
    }

    fn quorum(&self) -> u64 {
        self.committee.weight() - Consensus::Raft.tolerance(self.committee.weight())
    }

    fn height(&self) -> Height {
        self.height
    }

    fn view(&self) -> View {
        self.node.raft.term.try_into().unwrap_or(View::MAX)
    }

    fn leader(&self) -> Option<MemberIndex> {
        member_of(self.node.raft.leader_id)
    }

    fn leads(&self) -> bool {
        self.node.raft.state == StateRole::Leader
    }

    fn enter(&mut self, _: Millis, (height, tip): Self::Tip) {
        if self.node.raft.raft_log.match_term(tip.index, tip.term) {
            self.node.raft.raft_log.commit_to(tip.index);
            self.changes.extend((self.applied + 1..=tip.index).map(Change::Remove));
        } else {
            self.jump_to(tip);
        }
        (self.height, self.applied) = (height + 1, tip.index);
        (self.candidate, self.is_judged, self.is_block_due) = (None, false, false);
        self.settle(None);
        self.node.mut_store().compact(tip.index);
    }

    /// A block waits until its parent is applied. So a log holds one block at most that the chain on disk lacks, which
    /// bounds a slow member's memory and is all that a recovery can adopt (R6).
    fn timeliness(&self, message: &Message<B>) -> Timeliness {
        let Body::Append { after, entry: Some(Entry { block: Some(_), .. }), .. } = &message.body else {
            return Timeliness::Current;
        };
        let holds_parent = message.is_well_formed() && self.node.raft.raft_log.match_term(after.index, after.term);
        if holds_parent && self.next_block(after.index).is_some() { Timeliness::Early } else { Timeliness::Current }
    }

    fn receive(&mut self, _: Millis, from: MemberIndex, message: Message<B>) {
        if from == self.me || self.committee.member(from).is_none() || !message.is_well_formed() {
            return self.outputs.push(Output::Misbehaved(from, "sent a malformed Raft message"));
        }
        let last_index = self.node.store().last();
        if matches!(message.body, Body::Sync) || matches!(message.body, Body::Heartbeat(commit) if commit > last_index)
        {
            self.outputs.push(Output::Behind(from));
        }
        let (message, block) = message.into_library(last_index);
        // The library refuses only what it has no use for.
        drop(self.node.step(eraftpb::Message { from: id_of(from), to: id_of(self.me), ..message }));
        self.settle(block);
    }

    fn expect_block(&mut self, _: Millis) {
        self.is_block_due = true;
    }

    /// Heartbeats tell whether the leader is up, and no execution holds them up.
    fn note_leader(&mut self, _: Millis, _: bool, _: Millis) {}

    fn tick(&mut self, now: Millis) {
        if self.wake_at().is_none_or(|time| now < time) {
            return;
        }
        let (members, me) = (self.committee.members().len() as u64, u64::from(self.me));
        if self.leaderless_in.is_some() && self.ticks < EAGER_TICKS && self.ticks % members == me {
            // A pre-vote disturbs no leader that this member has yet to hear of.
            drop(self.node.campaign());
        } else {
            // The library draws this timeout from the system's generator, which no simulation could repeat.
            let turn = ((me + self.node.raft.term) % members) as usize;
            self.node.raft.set_randomized_election_timeout(ELECTION_TICKS + 1 + STAGGER_TICKS * turn);
            self.node.tick();
        }
        // Ticks that a stalled process missed are not made up for: its leader's heartbeats may be waiting to be read.
        (self.tick_at, self.ticks) = (now + self.tick, self.ticks + 1);
        self.settle(None);
    }

    fn wake_at(&self) -> Option<Millis> {
        (self.committee.members().len() > 1 || !self.leads()).then_some(self.tick_at)
    }

    /// O3: a leader builds on the chain alone, so all that it inherited or proposed must first be committed and applied.
    fn must_propose(&self) -> bool {
        let (raft, last) = (&self.node.raft, self.node.store().last());
        let is_settled = raft.raft_log.committed == last && self.next_block(last).is_none();
        self.is_block_due && self.leads() && raft.lead_transferee.is_none() && is_settled
    }

    fn origin(&mut self) -> Position {
        Position { term: self.node.raft.term, index: self.node.store().last() + 1 }
    }

    fn propose(&mut self, _: Millis, block: B) {
        if self.must_propose()
            && block.position() == Some(self.origin())
            && self.node.propose(Vec::new(), Vec::new()).is_ok()
        {
            self.settle(Some(block));
        }
    }

    fn candidate(&self) -> Option<&Candidate<B>> {
        self.candidate.as_ref()
    }

    /// O4: the only place where a member signs a block, and a candidate is committed.
    fn approve(&mut self, _: Millis) {
        let Some(Candidate { hash: block, .. }) = self.candidate.take() else { return };
        self.is_judged = true;
        let vote =
            Ballot { height: self.height, view: 0, phase: Phase::Commit, block }.sign(&self.committee, &self.signer);
        let votes = MultiSignature { signers: self.committee.bitmap([self.me]), signature: vote.signature };
        let from = self.leader().unwrap_or(self.me);
        self.outputs.push(Output::Decided { block, certificate: Certificate { view: 0, votes }, from });
    }

    fn refuse(&mut self) {
        (self.candidate, self.is_judged) = (None, true);
    }

    fn drain(&mut self, save: impl FnOnce(&Self::Record)) -> Vec<Output<Message<B>>> {
        if !self.changes.is_empty() {
            save(&std::mem::take(&mut self.changes));
        }
        std::mem::take(&mut self.outputs)
    }
}
