//! C1 and C7: members that vote on both sides split nothing, and leave evidence.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use sherd_consensus::*;
use sherd_primitives::*;

use crate::harness::*;

fn weightings() -> impl Iterator<Item = Vec<u32>> {
    let unequal = [vec![3, 1, 1, 1], vec![1, 2, 2], vec![5, 4, 3, 2, 1], vec![2, 2, 2, 1, 1, 1], vec![10, 1, 1]];
    (1..=20).map(|size| vec![1; size]).chain(unequal)
}

/// As many of the first leaders as f weight allows.
fn faulty(net: &Net) -> Vec<MemberIndex> {
    let mut chosen = Vec::new();
    for member in net.committee.indices().map(|view| net.leader(view.into())) {
        if net.committee.weigh(chosen.iter().copied().chain([member])) <= net.committee.tolerance() {
            chosen.push(member);
        }
    }
    chosen
}

#[test]
fn at_most_one_side_of_a_split_certifies_while_f_vote_on_both() {
    for weights in weightings() {
        let mut net = Net::new(committee(&weights));
        let faulty = faulty(&net);
        let mut sides = [faulty.clone(), faulty.iter().map(|&member| net.twin(member)).collect()];
        let mut weight = [0, 0];
        for member in net.committee.indices().filter(|member| !faulty.contains(member)) {
            let lighter = usize::from(weight[1] < weight[0]);
            weight[lighter] += net.committee.weigh([member]);
            sides[lighter].push(member);
        }
        net.want_block();
        net.deliver(|envelope| sides[0].contains(&envelope.from) == sides[0].contains(&envelope.to));

        let certified = sides.map(|side| side.iter().any(|&node| net.node(node).decided.is_some()));
        assert_ne!(certified, [true, true], "weights {weights:?}");
        if weights.len() % 3 == 1 && weights.iter().all(|&seats| seats == 1) {
            assert!(certified[0], "with {} members the larger side is a quorum", weights.len());
        }
    }
}

#[test]
fn a_committee_of_any_size_goes_on_with_f_silent() {
    for weights in weightings() {
        let mut net = Net::new(committee(&weights));
        // One silent leader makes the rest change view. More would only take longer.
        let mut silent = faulty(&net);
        if weights.iter().all(|&seats| seats == 1) {
            (1..).zip(silent.iter_mut().skip(1)).for_each(|(view, member)| *member = net.leader(view + 1));
        }
        silent.iter().for_each(|&member| net.stop(member));
        assert!(!silent.contains(&net.finish().origin.proposer), "weights {weights:?}");
    }
}

#[test]
fn any_two_quorums_share_more_than_f() {
    for weight in 1..=1_000 {
        let committee = committee(&[weight]);
        assert!(2 * committee.quorum() - committee.weight() > committee.tolerance());
        assert_eq!(committee.tolerance(), u64::from(weight - 1) / 3);
    }
}

#[test]
fn a_leader_that_runs_twice_is_named_by_evidence() {
    let mut net = Net::of(4);
    let leader = net.leader(0);
    net.twin(leader);
    net.finish();
    assert!(!net.evidence.is_empty());
    assert!(net.evidence.iter().all(|evidence| evidence.member == leader && evidence.holds(&net.committee)));
}

#[test]
fn a_key_that_runs_twice_splits_nothing_under_shifting_partitions() {
    for seed in 0..20 {
        println!("seed {seed}");
        let (mut rng, mut net) = (ChaCha8Rng::seed_from_u64(seed), Net::of(4));
        let doubled = net.leader(rng.random_range(0..2));
        let twin = net.twin(doubled);
        net.want_block();
        for _ in 0..6 {
            let sides: [bool; 5] = rng.random();
            let together = |envelope: &Envelope| sides[usize::from(envelope.from)] == sides[usize::from(envelope.to)];
            net.run(TIMEOUT, |envelope| together(envelope) && rng.random_bool(0.8));
        }
        // The operator notices, and stops both.
        net.stop(twin);
        net.stop(doubled);
        net.finish();
        assert!(net.evidence.iter().all(|evidence| evidence.member == doubled && evidence.holds(&net.committee)));
    }
}

#[test]
fn two_votes_at_the_leader_are_evidence() {
    let mut net = Net::of(4);
    let [leader, voter] = net.leaders();
    net.want_block();
    for block in [net.blocks[0].clone(), net.new_block(0)] {
        let vote = net.ballot(0, Phase::Prepare, &block).sign(&net.committee, signer(voter));
        net.inject(leader, voter, Message::Vote(vote));
    }
    assert_eq!(net.evidence.iter().map(|evidence| evidence.member).collect::<Vec<_>>(), [voter]);
    assert_eq!(net.finish(), net.blocks[0]);
}

#[test]
fn evidence_cannot_be_made_of_an_honest_members_votes() {
    let committee = committee(&[1; 4]);
    let first = Ballot { height: 1, view: 0, phase: Phase::Prepare, block: Hash([1; 32]) };
    let rival = Ballot { block: Hash([2; 32]), ..first };
    let against = |member, second: Ballot, second_signer| Evidence {
        committee: ID,
        member,
        votes: [first.sign(&committee, signer(0)), second.sign(&committee, signer(second_signer))],
    };
    assert!(against(0, rival, 0).holds(&committee));
    let innocent = [
        against(0, first, 0),
        against(0, Ballot { view: 1, ..rival }, 0),
        against(0, Ballot { height: 2, ..rival }, 0),
        against(0, Ballot { phase: Phase::Commit, ..rival }, 0),
        against(0, rival, 1),
        against(1, rival, 0),
        against(MemberIndex::MAX, rival, 0),
        Evidence { committee: CommitteeId { epoch: 4, ..ID }, ..against(0, rival, 0) },
    ];
    for evidence in innocent {
        assert!(!evidence.holds(&committee), "{evidence:?}");
    }
}
