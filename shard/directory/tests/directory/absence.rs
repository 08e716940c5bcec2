//! R4: directory seats that do not answer bring the hand-over early, and leave at it.

use sherd_directory::*;
use sherd_primitives::*;

use crate::harness::*;

fn assert_directory(chain: &Chain, seeds: impl IntoIterator<Item = u8>) {
    let expected: Vec<_> = seeds.into_iter().map(|seed| signer(seed).key()).collect();
    assert_eq!(keys(&chain.ledger.committees().directory), expected);
}

fn is_accused(ledger: &Ledger) -> bool {
    ledger.accusation(ledger.committees().directory.id()).is_some()
}

#[test]
fn a_silent_seat_is_accused_and_stays_if_it_answers_or_votes() {
    let mut accused = Chain { down: vec![6], ..Chain::settled(slow_genesis(7)) };
    let start = accused.time();
    accused.run_until(is_accused);
    assert_eq!(accused.time() - start, accused.ledger.timing().directory_silence_ms());
    let (mut answered, mut voted) = (accused.clone(), Chain { down: Vec::new(), ..accused });
    answered.answer(Group::Directory, &[6]);
    voted.wait(1);
    for mut chain in [answered, voted] {
        assert!(!is_accused(&chain.ledger) && !chain.ledger.epoch_state().absent.contains(&signer(6).key()));
        chain.down.clear();
        assert!(!chain.hands_over_early());
        assert_directory(&chain, 0..7);
    }
}

#[test]
fn absent_seats_leave_a_sixth_at_a_time_in_early_hand_overs() {
    let mut chain = Chain { down: vec![0, 1, 2], ..Chain::settled(slow_genesis(12)) };
    for (is_early, first) in [(true, 2), (true, 3), (false, 3)] {
        assert_eq!(chain.hands_over_early(), is_early);
        assert_directory(&chain, first..12);
    }
}

#[test]
fn four_members_remain_until_a_winner_takes_the_absent_seat() {
    let mut chain = Chain::settled(slow_genesis(5));
    for seed in [4, 3] {
        chain.down.push(seed);
        assert!(chain.hands_over_early());
        assert_directory(&chain, 0..4);
    }
    assert!(!chain.hands_over_early(), "hurrying again would change nothing");
    chain.run_until(|ledger| ledger.challenge().is_some());
    chain.record(vec![chain.claim(50, 1)]).unwrap();
    chain.finish_epoch();
    assert_directory(&chain, [0, 1, 2, 50]);
}

#[test]
fn an_absent_permanent_seat_stays_and_hurries_nothing() {
    let mut genesis = slow_genesis(7);
    genesis.founders[0].permanent = true;
    let mut chain = Chain { down: vec![0], ..Chain::settled(genesis) };
    chain.run_until(|ledger| ledger.epoch_state().absent.contains(&signer(0).key()));
    assert!(!chain.hands_over_early());
    assert_directory(&chain, 0..7);
}

#[test]
fn silence_counts_on_across_epochs_that_are_shorter_than_it() {
    let mut genesis = slow_genesis(7);
    genesis.timing.epoch_ms = 4_000;
    let mut chain = Chain { down: vec![6], ..Chain::settled(genesis) };
    chain.run_until(|ledger| ledger.epoch() == 5);
    assert_directory(&chain, 0..6);
}
