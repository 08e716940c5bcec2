//! A shard whose quorum is hostile can certify rivals. That must cost its honest members nothing.

use sherd_consensus::*;
use sherd_primitives::*;

use crate::harness::*;

fn shard() -> Net {
    Net::new(committee_of(GENESIS, CommitteeId { group: Group::Shard(0), ..ID }, &[1; 4]))
}

#[test]
fn a_proposal_on_a_rival_parent_is_ignored_without_blame() {
    let mut net = shard();
    net.want_block();
    let Envelope { from, to, message } = net.queue.pop_front().unwrap();
    // Under another parent's schedule, another member leads.
    let other = (0..4).find(|member| ![from, to].contains(member)).unwrap();
    net.inject(to, other, message);
    assert!(net.blamed.is_empty() && net.votes_of(to).is_empty());
}

#[test]
fn no_late_vote_contradicts_a_commit_vote() {
    let mut net = shard();
    net.want_block();
    net.deliver(|envelope| !envelope.certifies(Phase::Commit));
    let mut next = net.schedule.clone();
    next.advance(&net.committee, Hash::ZERO, &net.blocks[0].origin);
    let member = (0..4).find(|member| ![net.leader(0), next.leader(&net.committee, 0)].contains(member)).unwrap();
    let others: Vec<_> = (0..4).filter(|&other| other != member).collect();
    let mut saved = None;
    let mut replica = Replica::<TestBlock>::new(net.committee.clone(), signer(member).clone(), TIMEOUT, None).unwrap();
    replica.enter(0, net.schedule.clone(), None);
    for envelope in net.history.iter().filter(|it| it.to == member && !it.certifies(Phase::Commit)) {
        replica.receive(0, envelope.from, envelope.message.clone());
        replica.approve(0);
        replica.drain(|record| saved = Some(record.clone())).into_iter().for_each(drop);
    }
    for (block, votes) in [(net.blocks[0].hash(), true), (Hash::ZERO, false)] {
        let mut replica = Replica::new(net.committee.clone(), signer(member).clone(), TIMEOUT, saved.clone()).unwrap();
        let ballot = Ballot { height: 1, view: 0, phase: Phase::Commit, block };
        replica.enter(0, next.clone().with_parent(block), Some(certificate(&net.committee, ballot, &others)));
        let is_late_vote = |output| matches!(output, Output::Send(_, Message::LateVote(_)));
        assert_eq!(replica.drain(|_| {}).into_iter().any(is_late_vote), votes, "{block}");
    }
}
