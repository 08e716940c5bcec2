//! A committee of replicas whose messages, clock and power are in the test's hands.
//!
//! Every run checks that no two nodes decide differently, and that no node signs two blocks in one view and phase.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Serialize};
use sherd_consensus::*;
use sherd_primitives::*;

pub(crate) const TIMEOUT: Millis = 10_000;
pub(crate) const GENESIS: Hash = Hash([7; 32]);
pub(crate) const ID: CommitteeId = CommitteeId::directory(3);
/// The payload that every member refuses.
const INVALID: u64 = u64::MAX;
/// The most messages in one [`Net::deliver`], and timers in one [`Net::run`].
const MAX_EVENTS: usize = 100_000;

pub(crate) static CRYPTO: LazyLock<Arc<dyn Crypto>> = LazyLock::new(|| Arc::new(RealCrypto::default()));
static SIGNERS: LazyLock<Vec<Signer>> =
    LazyLock::new(|| (0..32).map(|seed| Signer::new(CRYPTO.clone(), BlsSecret([seed; 32]))).collect());

pub(crate) fn signer(member: MemberIndex) -> &'static Signer {
    &SIGNERS[usize::from(member)]
}

pub(crate) fn member(key: BlsKey, seats: u32) -> Member {
    Member { identity: Identity { key, peer_id: PeerId([0; 32]), reward_to: Address::ZERO }, seats }
}

pub(crate) fn committee_of(genesis: Hash, id: CommitteeId, weights: &[u32]) -> Arc<Committee> {
    let members = (0..).zip(weights).map(|(index, &seats)| member(signer(index).key(), seats)).collect();
    Arc::new(Committee::new(genesis, RulesVersion::LATEST, id, members, CRYPTO.clone()))
}

pub(crate) fn committee(weights: &[u32]) -> Arc<Committee> {
    committee_of(GENESIS, ID, weights)
}

/// The sum of these members' votes, whether or not they are a quorum.
pub(crate) fn certificate(committee: &Committee, ballot: Ballot, voters: &[MemberIndex]) -> Certificate {
    let votes: Vec<_> = voters.iter().map(|&voter| ballot.sign(committee, signer(voter)).signature).collect();
    let signers = committee.bitmap(voters.iter().copied());
    Certificate { view: ballot.view, votes: MultiSignature { signers, signature: CRYPTO.aggregate(&votes).unwrap() } }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct TestBlock {
    pub(crate) origin: Origin,
    pub(crate) payload: u64,
}

impl Block for TestBlock {
    fn hash(&self) -> Hash {
        Hash::of("test/block", self)
    }

    fn origin(&self) -> &Origin {
        &self.origin
    }
}

/// A message between two nodes. A member's first node has the member's index.
#[derive(Debug, Clone)]
pub(crate) struct Envelope {
    pub(crate) from: MemberIndex,
    pub(crate) to: MemberIndex,
    pub(crate) message: Message<TestBlock>,
}

impl Envelope {
    pub(crate) fn certifies(&self, wanted: Phase) -> bool {
        matches!(self.message, Message::Certificate { phase, .. } if phase == wanted)
    }

    pub(crate) fn avoids(&self, node: MemberIndex) -> bool {
        self.from != node && self.to != node
    }
}

pub(crate) fn all(_: &Envelope) -> bool {
    true
}

/// Cuts a node's power in its next step with outputs, after `steps` such steps.
pub(crate) struct PowerCut {
    pub(crate) steps: usize,
    pub(crate) record_reaches_disk: bool,
}

#[derive(Default)]
pub(crate) struct Node {
    member: MemberIndex,
    replica: Option<Replica<TestBlock>>,
    disk: Option<Vec<u8>>,
    signed: BTreeMap<(Height, View, Phase), Hash>,
    /// Once this is set the node rests, as if its owner had fetched the block at once.
    pub(crate) decided: Option<(Hash, Certificate)>,
    pub(crate) proposes_invalid_blocks: bool,
    pub(crate) power_cut: Option<PowerCut>,
}

pub(crate) struct Net {
    pub(crate) committee: Arc<Committee>,
    pub(crate) schedule: LeaderSchedule,
    pub(crate) now: Millis,
    pub(crate) queue: VecDeque<Envelope>,
    /// Every message ever sent.
    pub(crate) history: Vec<Envelope>,
    /// Every block ever made.
    pub(crate) blocks: Vec<TestBlock>,
    pub(crate) evidence: Vec<Evidence>,
    pub(crate) blamed: Vec<(MemberIndex, &'static str)>,
    nodes: Vec<Node>,
    parent: Option<Certificate>,
}

impl Net {
    /// `size` members of one seat each.
    pub(crate) fn of(size: usize) -> Self {
        Self::new(committee(&vec![1; size]))
    }

    /// At height 1, with no block due yet. Members whose keys the harness lacks stay stopped.
    pub(crate) fn new(committee: Arc<Committee>) -> Self {
        let mut net = Self {
            schedule: LeaderSchedule::new(&committee, 1),
            nodes: committee.indices().map(|member| Node { member, ..Node::default() }).collect(),
            committee,
            now: 0,
            queue: VecDeque::new(),
            history: Vec::new(),
            blocks: Vec::new(),
            evidence: Vec::new(),
            blamed: Vec::new(),
            parent: None,
        };
        net.committee.indices().for_each(|node| net.restart(node));
        net
    }

    pub(crate) fn node(&mut self, node: MemberIndex) -> &mut Node {
        &mut self.nodes[usize::from(node)]
    }

    pub(crate) fn replica(&mut self, node: MemberIndex) -> &mut Replica<TestBlock> {
        self.node(node).replica.as_mut().expect("the node runs")
    }

    pub(crate) fn leader(&self, view: View) -> MemberIndex {
        self.schedule.leader(&self.committee, view)
    }

    /// The members in the order of the views they lead.
    pub(crate) fn leaders<const N: usize>(&self) -> [MemberIndex; N] {
        std::array::from_fn(|view| self.leader(view as View))
    }

    pub(crate) fn running(&self) -> Vec<MemberIndex> {
        (0..).zip(&self.nodes).filter(|(_, node)| node.replica.is_some()).map(|(index, _)| index).collect()
    }

    /// Starts a second node with a member's key.
    pub(crate) fn twin(&mut self, member: MemberIndex) -> MemberIndex {
        self.nodes.push(Node { member, ..Node::default() });
        let twin = self.nodes.len() as MemberIndex - 1;
        self.restart(twin);
        twin
    }

    pub(crate) fn stop(&mut self, node: MemberIndex) {
        self.node(node).replica = None;
    }

    /// Starts a node from nothing but its disk.
    pub(crate) fn restart(&mut self, index: MemberIndex) {
        let node = &mut self.nodes[usize::from(index)];
        let saved = node.disk.as_deref().map(|bytes| codec::decode(bytes).unwrap());
        node.replica = Replica::new(self.committee.clone(), signer(node.member).clone(), TIMEOUT, saved);
        node.decided = None;
        if let Some(replica) = &mut node.replica {
            replica.enter(self.now, self.schedule.clone(), self.parent.clone());
        }
        self.poll(index);
    }

    /// Tells every running node that a block is due.
    pub(crate) fn want_block(&mut self) {
        for node in self.running() {
            let now = self.now;
            self.replica(node).expect_block(now);
            self.poll(node);
        }
    }

    /// Does an owner's duties: judge, tick, propose, save, send.
    fn poll(&mut self, index: MemberIndex) {
        let node = &mut self.nodes[usize::from(index)];
        let (Some(replica), None) = (&mut node.replica, &node.decided) else { return };
        replica.tick(self.now);
        match replica.candidate().map(|candidate| candidate.block.payload) {
            Some(INVALID) => replica.refuse(),
            Some(_) => replica.approve(self.now),
            None => {}
        }
        if replica.must_propose() {
            let payload = if node.proposes_invalid_blocks { INVALID } else { self.blocks.len() as u64 };
            let block = TestBlock { origin: replica.origin(), payload };
            self.blocks.push(block.clone());
            replica.propose(self.now, block);
        }
        let mut record = None;
        let outputs = replica.drain(|changed| record = Some(codec::encode(changed)));
        let cut = node.power_cut.take_if(|power_cut| !outputs.is_empty() && power_cut.steps == 0);
        if cut.as_ref().is_none_or(|power_cut| power_cut.record_reaches_disk) {
            node.disk = record.or(node.disk.take());
        }
        if cut.is_some() {
            return self.stop(index);
        }
        if let Some(power_cut) = node.power_cut.as_mut().filter(|_| !outputs.is_empty()) {
            power_cut.steps -= 1;
        }
        outputs.into_iter().for_each(|output| self.carry_out(index, output));
    }

    fn carry_out(&mut self, from: MemberIndex, output: Output<Message<TestBlock>>) {
        match output {
            Output::Send(members, message) => {
                self.note_signature(from, &message);
                for (to, _) in (0..).zip(&self.nodes).filter(|(_, node)| members.contains(&node.member)) {
                    self.queue.push_back(Envelope { from, to, message: message.clone() });
                    self.history.push(Envelope { from, to, message: message.clone() });
                }
            }
            Output::Decided { block, certificate, .. } => {
                assert!(self.decision().is_none_or(|earlier| earlier.hash() == block), "two blocks were decided");
                assert!(self.node(from).decided.replace((block, certificate)).is_none(), "decided twice");
            }
            Output::Behind(_) => unreachable!("PBFT tells that from a message's height"),
            Output::Evidence(evidence) => self.evidence.push(*evidence),
            Output::Misbehaved(member, why) => self.blamed.push((member, why)),
        }
    }

    fn note_signature(&mut self, node: MemberIndex, message: &Message<TestBlock>) {
        let Ballot { height, view, phase, block } = match message {
            Message::Vote(vote) | Message::LateVote(vote) => vote.ballot,
            Message::Proposal(offer) => {
                Ballot { height: offer.height, view: offer.view, phase: Phase::Prepare, block: offer.block.hash() }
            }
            _ => return,
        };
        let first = *self.node(node).signed.entry((height, view, phase)).or_insert(block);
        assert_eq!(first, block, "node {node} signed two blocks in view {view}");
    }

    /// Hands one node a message as if `from` had sent it.
    pub(crate) fn inject(&mut self, to: MemberIndex, from: MemberIndex, message: Message<TestBlock>) {
        let now = self.now;
        if let Node { replica: Some(replica), decided: None, .. } = self.node(to) {
            replica.receive(now, from, message);
        }
        self.poll(to);
    }

    /// Delivers the queue, and all that it causes, in no time. Messages that `passes` refuses are lost.
    pub(crate) fn deliver(&mut self, mut passes: impl FnMut(&Envelope) -> bool) {
        for _ in 0..MAX_EVENTS {
            let Some(envelope) = self.queue.pop_front() else { return };
            if !passes(&envelope) {
                continue;
            }
            let (Envelope { from, to, message }, height) = (envelope, self.schedule.height());
            let node = self.node(to);
            match (node.decided.clone().filter(|_| node.replica.is_some()), &message) {
                // C4: the owner answers a message for a finished height.
                (Some((block, certificate)), Message::Proposal(_) | Message::Report(_)) => {
                    let message = Message::Certificate { height, phase: Phase::Commit, block, certificate };
                    self.queue.push_back(Envelope { from: to, to: from, message });
                }
                _ => self.inject(to, self.nodes[usize::from(from)].member, message),
            }
        }
        panic!("the nodes still send after {MAX_EVENTS} messages in no time");
    }

    /// Lets up to `duration` pass, or less if no timer is left.
    pub(crate) fn run(&mut self, duration: Millis, mut passes: impl FnMut(&Envelope) -> bool) {
        let end = self.now + duration;
        for _ in 0..MAX_EVENTS {
            self.deliver(&mut passes);
            let undecided = self.nodes.iter().filter(|node| node.decided.is_none());
            let Some(next) = undecided.filter_map(|node| node.replica.as_ref()?.wake_at()).min() else { return };
            assert!(next > self.now, "a timer is due, and ticking did not clear it");
            self.now = next.min(end);
            if next > end {
                return;
            }
            self.running().into_iter().for_each(|node| self.poll(node));
        }
        panic!("more than {MAX_EVENTS} timers fired in {duration} ms");
    }

    /// The block that some node has decided.
    pub(crate) fn decision(&self) -> Option<TestBlock> {
        let (hash, _) = self.nodes.iter().find_map(|node| node.decided.as_ref())?;
        Some(self.blocks.iter().find(|block| block.hash() == *hash).expect("someone made the block").clone())
    }

    /// Runs on a perfect network until every running node has decided.
    pub(crate) fn finish(&mut self) -> TestBlock {
        self.want_block();
        self.run(100 * TIMEOUT, all);
        for node in self.running() {
            assert!(self.node(node).decided.is_some(), "node {node} did not decide");
        }
        self.decision().unwrap()
    }

    /// Moves every running node past the decided block.
    pub(crate) fn next_height(&mut self) {
        let block = self.decision().unwrap();
        self.parent = self.nodes.iter().find_map(|node| Some(node.decided.clone()?.1));
        self.schedule.advance(&self.committee, block.hash(), &block.origin);
        self.nodes.iter_mut().for_each(|node| node.decided = None);
        for node in self.running() {
            let (now, schedule, parent) = (self.now, self.schedule.clone(), self.parent.clone());
            self.replica(node).enter(now, schedule, parent);
            self.poll(node);
        }
    }

    pub(crate) fn ballot(&self, view: View, phase: Phase, block: &TestBlock) -> Ballot {
        Ballot { height: self.schedule.height(), view, phase, block: block.hash() }
    }

    /// A block that the leader of `view` could have made.
    pub(crate) fn new_block(&mut self, view: View) -> TestBlock {
        let origin = Origin { proposer: self.leader(view), view, attendance: None };
        self.blocks.push(TestBlock { origin, payload: self.blocks.len() as u64 });
        self.blocks.last().unwrap().clone()
    }

    /// A proposal signed by the leader of `view`.
    pub(crate) fn proposal(&self, view: View, block: &TestBlock, opening: Option<ViewProof>) -> Message<TestBlock> {
        let vote = self.ballot(view, Phase::Prepare, block).sign(&self.committee, signer(self.leader(view)));
        let (height, block, signature) = (self.schedule.height(), block.clone(), vote.signature);
        Message::Proposal(Box::new(Proposal { height, view, block, signature, opening }))
    }

    /// A report signed by `from`, without a block.
    pub(crate) fn report(&self, from: MemberIndex, view: View, prepared: Option<Prepared>) -> Report<TestBlock> {
        let height = self.schedule.height();
        let digest = Report::<TestBlock>::digest(
            &self.committee,
            height,
            view,
            prepared.as_ref().map_or(Lock::None, Prepared::lock),
        );
        Report { height, view, prepared, block: None, signature: signer(from).sign(&digest), opening: None }
    }

    /// The votes that a node has sent.
    pub(crate) fn votes_of(&self, node: MemberIndex) -> Vec<Ballot> {
        let ballot =
            |envelope: &Envelope| if let Message::Vote(vote) = envelope.message { Some(vote.ballot) } else { None };
        self.history.iter().filter(|envelope| envelope.from == node).filter_map(ballot).collect()
    }
}
