//! R5: who can change the directory and the settings, and when a change takes effect.

use sherd_directory::*;
use sherd_primitives::*;

use crate::harness::*;

const RAISE: Change = Change::Set(Setting::EpochReward(Amount(5_000_011)));
const NEWCOMER: u8 = 50;

/// Four founders with two permanent seats each, which are a quorum beside three of miners.
fn governed() -> Chain {
    let founders = (0..4).map(|seed| Founder { permanent: true, ..founder(seed, 2) }).collect();
    Chain::settled(Genesis { founders, open_seats: Some(3), ..slow_genesis(4) })
}

fn add(seed: u8) -> Change {
    Change::AddMember(new_member(seed).into())
}

fn remove(seed: u8) -> Change {
    Change::RemoveMember(identity(seed).peer_id)
}

fn governance(chain: &Chain) -> &Governance {
    &chain.ledger.epoch_state().governance
}

fn approval(chain: &Chain, change: &Change, seed: u8) -> Approval {
    Approval::new(chain.ledger.committees().directory.domain(), governance(chain).counter, change.clone(), signer(seed))
}

/// Adds a block with these approvals, if voters would accept it.
fn record(chain: &mut Chain, approvals: Vec<Approval>) -> Result<(), BlockError> {
    let mut block = chain.preview(1, FinalBody { approvals, ..chain.body() }, &[])?.block;
    let proposer = chain.ledger.committees().directory.member(block.header.origin.proposer).unwrap();
    block.body.reveal = signer_of(proposer).sign(&chain.ledger.reveal_digest());
    chain.ledger.check_signatures(&block, |_| false)?;
    chain.add(1, block.body, &[])?;
    assert_restores(&chain.ledger);
    Ok(())
}

fn approve(chain: &mut Chain, change: &Change, seeds: impl IntoIterator<Item = u8>) -> Result<(), BlockError> {
    record(chain, seeds.into_iter().map(|seed| approval(chain, change, seed)).collect())
}

fn seat_miner(chain: &mut Chain, seed: u8) {
    chain.wait_for(EpochPhase::Mining);
    chain.record(vec![chain.claim(seed, 1)]).unwrap();
    chain.finish_epoch();
    assert!(sits(chain, seed));
}

fn sits(chain: &Chain, seed: u8) -> bool {
    chain.ledger.epoch_state().sits_in_directory(&signer(seed).key())
}

#[test]
fn a_change_needs_over_half_of_a_permanent_quorum_or_else_a_quorum_of_the_directory() {
    let mut permanent = slow_genesis(7);
    permanent.founders.iter_mut().for_each(|founder| founder.permanent = true);
    for (mut chain, needed) in [(governed(), 3), (Chain::settled(permanent), 4), (Chain::settled(slow_genesis(7)), 5)] {
        approve(&mut chain, &RAISE, 1..needed).unwrap();
        assert!(!chain.hands_over_early());
        approve(&mut chain, &RAISE, [0]).unwrap();
        assert_eq!(chain.ledger.settings().epoch_reward, REWARD);
        assert!(chain.hands_over_early());
        assert_eq!(chain.ledger.settings().epoch_reward, Amount(5_000_011));
    }
}

#[test]
fn an_approval_counts_once_and_only_at_its_counter() {
    let mut chain = governed();
    let approvals: Vec<_> = (0..3).map(|seed| approval(&chain, &RAISE, seed)).collect();
    let early = Approval::new(chain.ledger.genesis_hash(), 1, RAISE, signer(0));
    assert_eq!(record(&mut chain, vec![early]), Err(GovernanceError::WrongCounter { signed: 1, current: 0 }.into()));
    assert_eq!(approve(&mut chain, &RAISE, [0, 0, 0]), Err(GovernanceError::Repeated.into()));
    record(&mut chain, approvals.clone()).unwrap();
    assert!(chain.hands_over_early());
    approve(&mut chain, &Change::Set(Setting::EpochReward(REWARD)), 0..3).unwrap();
    assert!(chain.hands_over_early());
    assert_eq!(record(&mut chain, approvals), Err(GovernanceError::WrongCounter { signed: 0, current: 2 }.into()));
}

#[test]
fn neither_an_outsider_nor_a_miner_has_a_say_beside_a_permanent_quorum() {
    let mut chain = governed();
    seat_miner(&mut chain, 20);
    for seed in [20, 21] {
        assert_eq!(approve(&mut chain, &RAISE, [seed]), Err(GovernanceError::NoSay.into()));
    }
}

#[test]
fn a_forged_approval_is_refused() {
    let mut chain = governed();
    let domain = chain.ledger.genesis_hash();
    let adding = |member: NewMember| approval(&chain, &Change::AddMember(member.into()), 0);
    let forgeries = [
        Approval { key: signer(1).key(), ..approval(&chain, &RAISE, 0) },
        Approval { change: remove(1), ..approval(&chain, &RAISE, 0) },
        Approval { counter: 0, ..Approval::new(domain, 1, RAISE, signer(0)) },
        Approval::new(Hash::ZERO, 0, RAISE, signer(0)),
        adding(NewMember { possession: new_member(0).possession, ..new_member(NEWCOMER) }),
        adding(NewMember { binding: new_member(0).binding, ..new_member(NEWCOMER) }),
    ];
    for forged in forgeries {
        assert_eq!(record(&mut chain, vec![forged]), Err(BlockError::Broken("an approval in it is forged")));
    }
}

#[test]
fn a_newcomer_is_seated_only_once_it_has_signed_too() {
    let mut chain = governed();
    assert_eq!(approve(&mut chain, &add(NEWCOMER), [NEWCOMER]), Err(GovernanceError::NoSay.into()));
    approve(&mut chain, &add(NEWCOMER), 0..4).unwrap();
    assert!(!chain.hands_over_early() && !sits(&chain, NEWCOMER));
    approve(&mut chain, &add(NEWCOMER), [NEWCOMER]).unwrap();
    assert!(chain.hands_over_early());
    assert_eq!(
        chain.ledger.electorate().members,
        [0, 1, 2, 3, NEWCOMER].map(|seed| Member { identity: identity(seed), seats: 2 })
    );
}

#[test]
fn a_change_that_leaves_no_live_quorum_is_refused_or_put_off() {
    let mut chain = governed();
    approve(&mut chain, &remove(1), 0..3).unwrap();
    chain.down = vec![3];
    chain.wait(2_000);
    chain.finish_epoch();
    assert!(sits(&chain, 1), "founder 3 went down before the draw");
    (0..2).for_each(|_| chain.wait(2_000));
    assert_eq!(approve(&mut chain, &remove(0), [0]), Err(GovernanceError::NoLiveQuorum.into()));
    approve(&mut chain, &remove(3), 0..3).unwrap();
    assert!(chain.hands_over_early() && sits(&chain, 1) && !sits(&chain, 3));
}

#[test]
fn removing_founders_never_lifts_miners_above_f_and_the_last_one_stays() {
    let mut chain = governed();
    (20..23).for_each(|seed| seat_miner(&mut chain, seed));
    for seed in [3, 2, 1] {
        approve(&mut chain, &remove(seed), 0..=seed).unwrap();
        assert!(chain.hands_over_early() && !sits(&chain, seed));
        let miners = chain.ledger.epoch_state().roster.directory.iter().filter(|seat| !seat.permanent).count();
        assert!(miners == 3 && chain.ledger.committees().directory.tolerance() >= 3);
    }
    assert_eq!(approve(&mut chain, &remove(0), [0]), Err(GovernanceError::Unworkable("no permanent member").into()));
}

#[test]
fn each_hand_over_carries_out_one_change_oldest_first() {
    let mut chain = governed();
    approve(&mut chain, &Change::Set(Setting::Shards(5)), 0..3).unwrap();
    approve(&mut chain, &remove(3), 0..3).unwrap();
    approve(&mut chain, &Change::Set(Setting::Epoch(60_000)), 0..3).unwrap();
    for expected in [(5, true, 120_000), (5, false, 120_000), (5, false, 60_000)] {
        assert!(chain.hands_over_early());
        let Settings { seating, timing, .. } = chain.ledger.settings();
        assert_eq!((seating.max_shards, sits(&chain, 3), timing.epoch_ms), expected);
    }
    assert!(!chain.hands_over_early());
}

#[test]
fn a_new_reward_is_minted_from_the_epoch_after_the_change() {
    let mut chain = governed();
    let mut supply = 8 * FUNDS.0 + REWARD.0;
    for (change, minted) in [(RAISE, REWARD.0), (Change::Set(Setting::Shards(5)), 5_000_011), (remove(3), 5_000_011)] {
        approve(&mut chain, &change, 0..3).unwrap();
        assert!(chain.hands_over_early());
        supply += minted;
        assert_eq!(chain.ledger.supply().0, supply);
    }
}

#[test]
fn pointless_unworkable_and_too_many_changes_are_refused() {
    let mut chain = governed();
    for change in [add(0), remove(NEWCOMER), Change::Set(Setting::EpochReward(REWARD))] {
        assert!(matches!(approve(&mut chain, &change, [0]), Err(BlockError::Approval(GovernanceError::Pointless(_)))));
    }
    let extremes = [Setting::Epoch(0), Setting::Epoch(u64::MAX), Setting::Shards(0), Setting::ShardSize(u32::MAX)];
    for setting in extremes.into_iter().chain([Setting::EpochReward(Amount(u128::MAX))]) {
        for mut chain in [chain.clone(), Chain::new(genesis(Profile::Open))] {
            let outcome = approve(&mut chain, &Change::Set(setting), [0]);
            assert!(matches!(outcome, Err(BlockError::Approval(GovernanceError::Setting(_)))), "{setting}");
        }
    }
    let many: Vec<_> = (3..20).map(|count| approval(&chain, &Change::Set(Setting::Shards(count)), 0)).collect();
    assert_eq!(record(&mut chain, many.clone()), Err(BlockError::Broken("it records too many approvals")));
    assert_eq!(record(&mut chain, many[..9].to_vec()), Err(GovernanceError::TooMany.into()));
    assert_eq!(record(&mut chain, many[..8].to_vec()), Ok(()));
}

#[test]
fn a_motion_lapses_after_a_day_and_its_approvals_with_it() {
    let mut genesis = slow_genesis(4);
    genesis.timing =
        Timing { epoch_ms: 30 * Governance::LIFETIME, mining_ms: 60_000, idle_block_ms: 60_000, ..genesis.timing };
    let mut chain = Chain::settled(genesis);
    let old = approval(&chain, &RAISE, 0);
    record(&mut chain, vec![old.clone()]).unwrap();
    for _ in 0..Governance::LIFETIME / 120_000 {
        assert_eq!(governance(&chain).motions.len(), 1);
        chain.wait(120_000);
    }
    assert_eq!(governance(&chain).motions, []);
    assert_eq!(record(&mut chain, vec![old]), Err(GovernanceError::WrongCounter { signed: 0, current: 1 }.into()));
}

#[test]
fn the_first_rules_have_no_governance() {
    let mut chain = Chain::new(in_format(1, genesis(Profile::Local)));
    assert_eq!(approve(&mut chain, &RAISE, [0]), Err(GovernanceError::TooEarly.into()));
}

#[test]
fn a_hand_over_does_not_make_a_member_that_is_down_seem_up() {
    let mut chain = governed();
    chain.down = vec![3];
    chain.wait(1_500);
    approve(&mut chain, &remove(1), 0..3).unwrap();
    // Blocks this quick would reach a second draw before founder 3 is accused.
    (0..100).for_each(|turn| chain.witness(turn, 100));
    assert_eq!((chain.ledger.epoch(), sits(&chain, 1)), (2, true));
}
