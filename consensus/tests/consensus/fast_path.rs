//! C8: every member's prepare vote in view 0 decides a block, and every later view keeps it.

use sherd_consensus::*;
use sherd_primitives::*;

use crate::harness::*;

/// Its leaders wait for every vote.
fn connected(size: usize) -> Net {
    let mut net = Net::of(size);
    net.running().into_iter().for_each(|node| net.replica(node).note_members(true));
    net
}

fn has_commit_phase(net: &Net) -> bool {
    net.history.iter().any(|envelope| envelope.certifies(Phase::Prepare))
}

#[test]
fn a_leader_waits_briefly_for_the_last_vote_and_then_takes_both_phases() {
    for dead in [0, 1] {
        let mut net = connected(4);
        (0..dead).for_each(|_| net.stop(net.leader(1)));
        assert_eq!(net.finish().origin.view, 0);
        assert_eq!((has_commit_phase(&net), net.now > 0), (dead > 0, dead > 0));
        assert!(net.now <= TIMEOUT / 8);
    }
}

#[test]
fn prepare_votes_commit_only_if_they_are_everyones_in_view_0_under_the_second_rules() {
    let commits = |rules, view, voters: &[MemberIndex]| {
        let at = Committee::new(GENESIS, rules, ID, committee(&[7, 1, 1, 1]).members().to_vec(), CRYPTO.clone());
        let ballot = Ballot { height: 1, view, phase: Phase::Prepare, block: Hash::ZERO };
        certificate(&at, ballot, voters).verify(&at, 1, Phase::Commit, Hash::ZERO).is_ok()
    };
    assert!(commits(RulesVersion::V2, 0, &[0, 1, 2, 3]));
    assert!(!commits(RulesVersion::V2, 0, &[0, 1, 2]));
    assert!(!commits(RulesVersion::V2, 1, &[0, 1, 2, 3]));
    assert!(!commits(RulesVersion::V1, 0, &[0, 1, 2, 3]));
}

#[test]
fn a_block_that_only_its_leader_saw_decided_survives_restarts_and_failed_views() {
    let mut net = connected(4);
    net.want_block();
    net.deliver(|envelope| !envelope.certifies(Phase::Commit));
    assert!(net.decision().is_some() && !has_commit_phase(&net));
    net.stop(net.leader(0));
    for _ in 0..4 {
        net.running().into_iter().for_each(|node| net.restart(node));
        net.run(2 * TIMEOUT, |envelope| !matches!(envelope.message, Message::Vote(_)));
    }
    assert!(net.replica(net.leader(1)).view() > 1);
    assert_eq!(net.finish(), net.blocks[0]);
    assert_eq!(net.blocks.len(), 1);
}

/// The leader of view 0 sends each of the other six one of two blocks. Five reports open a view.
#[test]
fn rival_voted_blocks_stall_no_view() {
    for first_voters in 0..=6 {
        let mut net = connected(7);
        let ([leader, members @ ..], rivals) = (net.leaders::<7>(), [net.new_block(0), net.new_block(0)]);
        net.stop(leader);
        for (at, member) in members.into_iter().enumerate() {
            net.inject(member, leader, net.proposal(0, &rivals[usize::from(at >= first_voters)], None));
        }
        assert!(rivals.contains(&net.finish()), "one has more than f of any five");
        assert_eq!((net.now, net.blamed.len()), (TIMEOUT, 0));
    }
}

/// With a clock that is ahead, one honest member and f liars could vote for a block that no quorum would.
#[test]
fn a_block_that_was_only_voted_for_is_judged_as_a_new_one() {
    let mut net = connected(4);
    let [leader, next, member, _] = net.leaders();
    net.want_block();
    net.deliver(|envelope| !envelope.certifies(Phase::Commit));
    net.stop(leader);
    net.run(TIMEOUT, |envelope| !matches!(envelope.message, Message::Proposal(_)));
    let again = net.history.iter().rfind(|envelope| matches!(envelope.message, Message::Proposal(_)));
    let (again, now) = (again.unwrap().message.clone(), net.now);
    net.replica(member).receive(now, next, again);
    let candidate = net.replica(member).candidate().map(|candidate| (candidate.hash, candidate.repeated));
    assert_eq!(candidate, Some((net.blocks[0].hash(), false)));
}

/// U3. Version 1 held a claim as `Option<(View, Hash)>`.
#[test]
fn a_version_1_record_with_a_view_proof_decodes_to_the_same_bytes() {
    let mut net = Net::of(4);
    let (block, at) = (net.new_block(0), net.committee.clone());
    let certificate = certificate(&at, net.ballot(0, Phase::Prepare, &block), &[0, 1, 2]);
    let (height, view, lock): (Height, View, Option<(View, Hash)>) = (1, 2, Some((0, block.hash())));
    let claims = vec![(None, at.bitmap([3])), (lock, at.bitmap([0, 1]))];
    let proof = (view, claims, BlsSignature([5; 48]), Some((block.hash(), &certificate)));
    let stored = codec::encode(&(height, view, Some(&proof), Some(&block), Some((&block, &certificate))));
    assert_eq!(codec::encode(&codec::decode::<Record<TestBlock>>(&stored).unwrap()), stored);

    let locks = [Lock::None, Lock::Prepared(0, block.hash())];
    let decoded: ViewProof = codec::decode(&codec::encode(&proof)).unwrap();
    assert!(decoded.claims.iter().map(|(lock, _)| *lock).eq(locks));
    for (old, new) in [None, lock].into_iter().zip(locks) {
        let signed = Hash::of("sherd/report", &(at.domain(), at.id(), height, view, old));
        assert_eq!(Report::<TestBlock>::digest(&at, height, view, new), signed);
    }
}
