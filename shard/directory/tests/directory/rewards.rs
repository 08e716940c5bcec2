//! E7, R1 and C7: who is paid. The harness checks the exact supply after every block.

use sherd_consensus::{Ballot, Evidence, Phase};
use sherd_directory::*;
use sherd_primitives::*;

use crate::harness::*;

fn earned(chain: &Chain) -> [u128; 4] {
    [0, 1, 2, 3].map(|seed| chain.ledger.account(&identity(seed).reward_to).balance.0)
}

fn work_out_the_epoch(chain: &mut Chain, shards: &[(u16, &[MemberIndex])]) {
    let hands_over = (0..MAX_WAIT_BLOCKS).any(|_| {
        chain.idle(2_000, shards);
        chain.ledger.header().hands_over
    });
    assert!(hands_over);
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
    // The first rules pay a whole epoch for one microblock. Later ones pay for as long as they keep coming.
    assert_working_committees_share_evenly(1, Chain::finish_epoch);
    assert_working_committees_share_evenly(2, |chain| work_out_the_epoch(chain, &[(0, ALL)]));
}

fn assert_working_committees_share_evenly(version: u32, finish_epoch: fn(&mut Chain)) {
    let mut chain = Chain::sharded_from(in_format(version, genesis(Profile::Local)));
    let mut delta = payment(chain.funded_account(0), 0, chain.funded_account(1), 700);
    (delta.fees, delta.credits[0].amount) = (Amount(701), Amount::ZERO);
    let pot = chain.ledger.epoch_state().pot.0 + 701 + REWARD.0;
    chain.merge(&[chain.microblock(0, None, delta).unwrap()]).unwrap();

    let working = chain.ledger.committees().all().take(2).flat_map(|committee| committee.members());
    let payout =
        |member: &Member| Payout { key: member.identity.key, to: member.identity.reward_to, amount: Amount(pot / 7) };
    let expected: Vec<_> = working.map(payout).collect();
    finish_epoch(&mut chain);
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

#[test]
fn pay_follows_the_time_served_and_overlooks_a_short_gap() {
    let mut genesis = slow_genesis(4);
    // Drawing takes two blocks, and the epoch must end on the dot.
    genesis.timing.drawing_ms = 1_000;
    let mut chain = Chain::settled(genesis);
    let pot = chain.ledger.epoch_state().pot.0 + REWARD.0;
    for time in (500..=120_000).step_by(500) {
        let away = [(1, (50_000..59_000).contains(&time)), (2, time < 60_000), (3, time > 30_000)];
        chain.down = away.iter().filter(|(_, is_away)| *is_away).map(|(seed, _)| *seed).collect();
        chain.wait(500);
    }
    let paid: Vec<_> = chain.payouts.iter().map(|payout| payout.amount.0).collect();
    assert_eq!(paid, [4, 4, 2, 1].map(|quarters| quarters * (pot / 11)));
}

#[test]
fn an_absent_seat_is_paid_until_it_was_last_seen_and_its_successor_from_the_new_term() {
    let mut chain = Chain::sharded_from(Genesis { epoch_reward: Amount::coins(1), ..slow_genesis(4) });
    let (start, old) = (chain.time(), keys(&chain.ledger.committees().shards[0]));
    (0..10).for_each(|_| chain.idle(2_000, &[(0, ALL), (1, ALL)]));
    chain.accuse(2_000, &[0]);
    chain.answer(Group::Shard(0), &[0, 1]);
    chain.give_verdict();
    let (replaced_at, successor) = (chain.time(), keys(&chain.ledger.committees().shards[0])[2]);
    work_out_the_epoch(&mut chain, &[(0, ALL), (1, ALL)]);

    let paid = |key| chain.payouts.iter().filter(|it| it.key == key).map(|it| it.amount.0).sum::<u128>();
    let whole = chain.time() - start;
    for (key, served) in [(old[0], whole), (old[2], 20_000), (successor, whole + chain.time() - replaced_at)] {
        assert_eq!(paid(key) * u128::from(whole), paid(signer(1).key()) * u128::from(served));
    }
}
