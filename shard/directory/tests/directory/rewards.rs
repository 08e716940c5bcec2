//! E7 and C7: who is paid. The harness checks the exact supply after every block.

use sherd_consensus::{Ballot, Evidence, Phase};
use sherd_directory::*;
use sherd_primitives::*;

use crate::harness::*;

fn earned(chain: &Chain) -> [u128; 4] {
    [0, 1, 2, 3].map(|seed| chain.ledger.account(&identity(seed).reward_to).balance.0)
}

fn double_vote(chain: &Chain, member: MemberIndex) -> Evidence {
    let committee = &chain.ledger.committees().directory;
    let signer = signer_of(committee.member(member).unwrap());
    let ballot = |byte| Ballot { height: 1, view: 0, phase: Phase::Prepare, block: Hash([byte; 32]) };
    Evidence { committee: committee.id(), member, votes: [1, 2].map(|byte| ballot(byte).sign(committee, signer)) }
}

fn accuse(chain: &mut Chain, evidence: Vec<Evidence>) -> Result<(), BlockError> {
    chain.add(1, FinalBody { evidence, ..empty_body() }, &[])
}

#[test]
fn seats_that_took_part_share_by_weight_and_the_remainder_carries_over() {
    let founders = vec![founder(0, 4), founder(1, 2), founder(2, 1), founder(3, 1)];
    let mut chain = Chain { absent: vec![3], ..Chain::new(Genesis { founders, ..genesis(Profile::Open) }) };
    chain.finish_epoch();
    let share = REWARD.0 / 7;
    assert_eq!((earned(&chain), chain.ledger.epoch_state().pot.0), ([4 * share, 2 * share, share, 0], REWARD.0 % 7));
    chain.finish_epoch();
    assert_eq!(earned(&chain)[2], 2 * REWARD.0 / 7);
}

#[test]
fn fees_join_the_reward_and_a_shard_that_made_nothing_gets_nothing() {
    let mut chain = Chain::sharded();
    let mut delta = payment(chain.funded_account(0), 0, chain.funded_account(1), 700);
    (delta.fees, delta.credits[0].amount) = (Amount(701), Amount::ZERO);
    let pot = chain.ledger.epoch_state().pot.0 + 701 + REWARD.0;
    chain.merge(&[chain.microblock(0, None, delta).unwrap()]).unwrap();

    let working = chain.ledger.committees().all().take(2).flat_map(|committee| committee.members());
    let payout =
        |member: &Member| Payout { key: member.identity.key, to: member.identity.reward_to, amount: Amount(pot / 7) };
    let expected: Vec<_> = working.map(payout).collect();
    chain.finish_epoch();
    assert_eq!(chain.payouts, expected);
}

#[test]
fn a_double_voter_forfeits_one_epoch_in_every_committee_and_its_share_carries_over() {
    let mut chain = Chain::mining(genesis(Profile::Open));
    chain.merge(&[chain.microblock(0, None, Default::default()).unwrap()]).unwrap();
    let evidence = double_vote(&chain, 1);
    accuse(&mut chain, vec![evidence]).unwrap();
    chain.finish_epoch();
    let share = 2 * (REWARD.0 / 8);
    assert_eq!((earned(&chain), chain.ledger.epoch_state().pot.0), ([share, 0, share, share], REWARD.0 - 3 * share));
    chain.finish_epoch();
    assert_eq!(earned(&chain)[1], (2 * REWARD.0 - 3 * share) / 4);
}

#[test]
fn evidence_counts_once_in_its_own_epoch_and_must_be_real() {
    let mut chain = Chain::mining(genesis(Profile::Open));
    let (evidence, unused) = (double_vote(&chain, 1), double_vote(&chain, 2));
    let check = |evidence| {
        let reveal = signer(0).sign(&chain.ledger.reveal_digest());
        let body = FinalBody { reveal, evidence: vec![evidence], ..empty_body() };
        chain.ledger.check_signatures(&chain.preview(1, body, &[]).unwrap().block, |_| false)
    };
    assert_eq!(check(evidence.clone()), Ok(()));
    assert_eq!(check(Evidence { member: 2, ..evidence.clone() }), Err(BlockError::Broken("its evidence is forged")));

    let stale = Err(BlockError::Broken("it records stale evidence"));
    assert_eq!(accuse(&mut chain, vec![Evidence { member: MemberIndex::MAX, ..evidence.clone() }]), stale);
    assert_eq!(accuse(&mut chain, vec![evidence.clone(); 2]), stale);
    accuse(&mut chain, vec![evidence.clone()]).unwrap();
    assert_eq!(accuse(&mut chain, vec![evidence]), stale);
    chain.finish_epoch();
    assert_eq!(accuse(&mut chain, vec![unused]), stale);
}
