//! What the parts of a node share during one step: the time, the peers, and the growing list of things to do.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use sherd_consensus::{Certified, Evidence, View};
use sherd_directory::{FinalBlock, Ledger, Transition};
use sherd_primitives::{Committee, FastMap, MemberIndex, Millis, PeerId};
use sherd_shard::{MicroHeader, Microblock};

use crate::job::JobResult;
use crate::{Action, Archive, Clock, Counters, Job, JobKind, Message, Request, RoundTimes, Step, StoreError, Write};

/// More than a node ever asks of one peer at once. Lost requests add up to no more than this.
const MAX_OWED: u32 = 64;
/// How many of the directory's next leaders get what is meant for its next block.
const LEADERS_TO_TRY: usize = 4;

/// When a part next has something to do, if no event comes first.
pub(crate) type Wake = Option<Millis>;

pub(crate) fn earliest(times: impl IntoIterator<Item = Wake>) -> Wake {
    times.into_iter().flatten().min()
}

/// What one part of a node tells the others. It is handled before the next event.
pub(crate) enum Internal {
    /// A message to itself, such as an entry node's transfers for a sender that it owns.
    Message(Message),
    /// The directory seat executed a block that is now certified. `led` says that it must publish it.
    FinalBlockDecided { transition: Box<Transition>, block: Arc<Certified<FinalBlock>>, led: bool },
    /// The same for a shard seat.
    MicroblockDecided { microblock: Arc<Microblock>, led: bool },
    /// A shard seat has checked and stored all that a header names, which is all that endorsing it takes.
    MicroblockChecked(Box<MicroHeader>),
    /// A seat saw a member vote twice.
    Evidence(Box<Evidence>),
    /// There is a new final block or microblock, so seats move on and held messages get another try.
    ChainGrew,
}

/// The member that leads Raft in one term.
#[derive(Clone, Copy)]
pub(crate) struct Leader {
    pub(crate) epoch: u64,
    pub(crate) term: View,
    pub(crate) peer: PeerId,
}

pub(crate) struct Effects {
    /// Monotonic time.
    pub(crate) now: Millis,
    pub(crate) unix: Millis,
    pub(crate) me: PeerId,
    pub(crate) peers: BTreeSet<PeerId>,
    /// The seat holders of this epoch and the next.
    pub(crate) seated: BTreeSet<PeerId>,
    /// The last one heard of, where a leader lasts for more than a block.
    pub(crate) leader: Option<Leader>,
    pub(crate) internal: VecDeque<Internal>,
    /// How many replies each peer may still send.
    owed: FastMap<PeerId, u32>,
    pub(crate) counters: Counters,
    pub(crate) round_times: RoundTimes,
    pub(crate) step: Step,
}

impl Effects {
    pub(crate) fn new(me: PeerId, clock: Clock) -> Self {
        Self {
            now: clock.monotonic,
            unix: clock.unix,
            me,
            peers: BTreeSet::new(),
            seated: BTreeSet::new(),
            leader: None,
            internal: VecDeque::new(),
            owed: FastMap::default(),
            counters: Counters::default(),
            round_times: RoundTimes::default(),
            step: Step::default(),
        }
    }

    pub(crate) fn act(&mut self, action: Action) {
        self.step.actions.push(action);
    }

    pub(crate) fn tell(&mut self, internal: Internal) {
        self.internal.push_back(internal);
    }

    pub(crate) fn run(
        &mut self,
        kind: JobKind,
        work: impl FnOnce(Archive) -> Result<JobResult, StoreError> + Send + 'static,
    ) {
        self.act(Action::Run(Job::new(kind, work)));
    }

    pub(crate) fn stop(&mut self, why: impl std::fmt::Display) {
        self.act(Action::Stop(why.to_string()));
    }

    pub(crate) fn write(&mut self, write: Write) {
        self.step.writes.push(write);
    }

    pub(crate) fn write_all(&mut self, writes: impl IntoIterator<Item = Write>) {
        self.step.writes.extend(writes);
    }

    /// For a promise: none of this step's actions happen until it would survive a power cut.
    pub(crate) fn write_synced(&mut self, write: Write) {
        self.write(write);
        self.sync();
    }

    /// The same for a promise about earlier writes.
    pub(crate) fn sync(&mut self) {
        self.step.sync = true;
    }

    pub(crate) fn send(&mut self, to: impl IntoIterator<Item = PeerId>, message: Message) {
        let (own, others): (Vec<_>, Vec<_>) = to.into_iter().partition(|&peer| peer == self.me);
        if !own.is_empty() {
            self.tell(Internal::Message(message.clone()));
        }
        if !others.is_empty() {
            self.act(Action::Send(others, message));
        }
    }

    pub(crate) fn send_to_leaders(&mut self, ledger: &Ledger, message: Message) {
        if let Some(leader) = self.leader {
            return self.send([leader.peer], message);
        }
        let (schedule, directory) = (&ledger.epoch_state().directory, &ledger.committees().directory);
        let views = (0..).take(LEADERS_TO_TRY.min(directory.members().len()));
        let leaders = views.filter_map(|view| directory.member(schedule.leader(directory, view)));
        self.send(leaders.map(|leader| leader.identity.peer_id), message);
    }

    pub(crate) fn ask(&mut self, peer: PeerId, request: Request) {
        let owed = self.owed.entry(peer).or_default();
        *owed = MAX_OWED.min(*owed + 1);
        self.send([peer], Message::Request(request));
    }

    /// Whether a reply from `peer` answers some request. Replies cost too much to look at otherwise.
    pub(crate) fn expects_reply(&mut self, peer: &PeerId) -> bool {
        match self.owed.get_mut(peer) {
            Some(owed @ 2..) => {
                *owed -= 1;
                true
            }
            _ => self.owed.remove(peer).is_some(),
        }
    }

    pub(crate) fn forget(&mut self, peer: &PeerId) {
        self.peers.remove(peer);
        self.owed.remove(peer);
    }

    pub(crate) fn penalize(&mut self, peer: PeerId, why: &'static str) {
        if peer != self.me {
            self.counters.forgeries += 1;
            self.act(Action::Penalize(peer, why));
        }
    }

    pub(crate) fn is_due(&self, time: Wake) -> bool {
        time.is_some_and(|time| time <= self.now)
    }

    pub(crate) fn is_seated(&self, peer: &PeerId) -> bool {
        *peer == self.me || self.seated.contains(peer)
    }

    /// Whether a member of `committee` seems to be up. With few connected, the rest are more likely not dialled yet.
    pub(crate) fn is_up<'a>(&'a self, committee: &'a Committee) -> impl Fn(MemberIndex) -> bool + 'a {
        let can_tell = self.reached(committee) >= committee.quorum();
        move |at| !can_tell || committee.member(at).is_some_and(|member| self.reaches(&member.identity.peer_id))
    }

    pub(crate) fn reaches(&self, peer: &PeerId) -> bool {
        *peer == self.me || self.peers.contains(peer)
    }

    /// The weight of a committee that is connected.
    pub(crate) fn reached(&self, committee: &Committee) -> u64 {
        let reached = (0..).zip(committee.peers()).filter(|(_, peer)| self.reaches(peer));
        committee.weigh(reached.map(|(index, _): (MemberIndex, _)| index))
    }
}
