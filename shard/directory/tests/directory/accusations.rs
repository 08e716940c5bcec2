//! R2, R3: a shard that stops is accused, and its absent seats get successors in a new term.

use sherd_directory::*;
use sherd_primitives::*;
use sherd_shard::Delta;

use crate::harness::*;

fn sharded() -> Chain {
    Chain::sharded_from(slow_genesis(4))
}

fn term(chain: &Chain, shard: u16) -> &Term {
    chain.ledger.epoch_state().term(Group::Shard(shard)).unwrap()
}

fn is_accused(chain: &Chain, shard: u16) -> bool {
    term(chain, shard).accusation.is_some()
}

fn seats(chain: &Chain, shard: usize) -> FastSet<(BlsKey, u32)> {
    chain.ledger.committees().shards[shard].members().iter().map(|it| (it.identity.key, it.seats)).collect()
}

/// Accuses a shard, and gives the verdict once these members have answered.
fn judge(chain: &mut Chain, shard: u16, answering: &[MemberIndex]) {
    chain.accuse(1_000, &[shard]);
    chain.answer(Group::Shard(shard), answering);
    chain.give_verdict();
}

#[test]
fn a_shard_is_accused_only_after_a_quiet_that_is_shorter_if_it_is_named() {
    let mut chain = sharded();
    chain.wait(2_000);
    chain.idle(1, &[(0, ALL), (1, ALL)]);
    chain.accuse(999, &[0, u16::MAX]);
    assert!(!is_accused(&chain, 0) && chain.ledger.may_accuse(0));
    chain.accuse(1, &[0]);
    assert!(is_accused(&chain, 0) && !chain.ledger.may_accuse(0));
    [2_000, 2_000, 2_000, 999].into_iter().for_each(|elapsed| chain.wait(elapsed));
    assert!(!is_accused(&chain, 1));
    chain.wait(1);
    assert!(is_accused(&chain, 1));
    let many = FinalBody { accuses: vec![0; Genesis::MAX_SHARDS as usize + 1], ..empty_body() };
    assert_eq!(chain.add(1, many, &[]), Err(BlockError::Broken("it accuses too many shards")));
}

#[test]
fn a_merge_clears_an_accusation() {
    let mut chain = sharded();
    chain.accuse(1_000, &[0, 1]);
    chain.idle(1, &[(0, ALL)]);
    assert_eq!([0, 1].map(|shard| is_accused(&chain, shard)), [false, true]);
    chain.give_verdict();
    assert_eq!([0, 1].map(|shard| term(&chain, shard).number), [0, 1]);
}

#[test]
fn a_verdict_needs_witnesses_of_more_than_f_weight_that_waited() {
    let founders = (0..).zip([3, 2, 1, 1]).map(|(seed, seats)| Founder { permanent: true, ..founder(seed, seats) });
    let mut accused = Chain::sharded_from(Genesis { founders: founders.collect(), ..slow_genesis(4) });
    accused.accuse(1_000, &[0]);
    for (witnesses, terms) in [(&[2, 3][..], 0), (&[1, 1, 1], 0), (&[1, 2], 1), (&[0], 1)] {
        let mut chain = accused.clone();
        witnesses.iter().for_each(|&turn| chain.witness(turn, 1));
        assert_eq!(term(&chain, 0).number, terms, "{witnesses:?}");
    }
    let waited_for = accused.ledger.height() - 1;
    for turn in 0..4 {
        accused.turn = turn;
        accused.add(2_000, FinalBody { waited_for, ..empty_body() }, &[]).unwrap();
    }
    assert!(is_accused(&accused, 0) && term(&accused, 0).number == 0);
}

#[test]
fn an_answer_must_be_its_members_own_and_to_the_open_accusation() {
    let mut chain = sharded();
    chain.accuse(1_000, &[0]);
    let (ledger, shard) = (&chain.ledger, &chain.ledger.committees().shards[0]);
    let check = |accused_at, member| {
        let statement = Statement::Answers { committee: shard.id(), accused_at };
        let signature = Some(statement.sign(shard, signer_of(&shard.members()[0])));
        let attestations = Attestations { signers: vec![(statement, shard.bitmap([member]))], signature };
        let reveal = signer_of(&ledger.committees().directory.members()[0]).sign(&ledger.reveal_digest());
        let block = chain.preview(1, FinalBody { reveal, attestations, ..empty_body() }, &[])?.block;
        ledger.check_signatures(&block, |_| false)
    };
    assert_eq!(check(ledger.height(), 0), Ok(()));
    assert_eq!(check(ledger.height(), 1), Err(BlockError::Broken("its attestations are forged")));
    assert_eq!(check(ledger.height() - 1, 0), Err(BlockError::Broken("its attestations are malformed")));
}

#[test]
fn each_absent_seat_gets_a_different_successor_that_was_lately_heard_from() {
    for live in [[0, 1], [0, 2], [1, 2]] {
        let mut chain = sharded();
        let [ours, theirs] = [0, 1].map(|shard| keys(&chain.ledger.committees().shards[shard]));
        (0..6).for_each(|_| chain.idle(2_000, &[(0, ALL), (1, &live)]));
        judge(&mut chain, 0, &[1]);
        let successors = live.map(|at| theirs[usize::from(at)]);
        assert_eq!(seats(&chain, 0), [ours[1], successors[0], successors[1]].map(|key| (key, 1)).into_iter().collect());
        assert_eq!(keys(&chain.ledger.committees().shards[1]), theirs, "successors keep their own seats");
    }
}

#[test]
fn a_seat_that_was_found_absent_succeeds_nobody() {
    for (absent, live) in [(0, [1, 2]), (1, [0, 2]), (2, [0, 1])] {
        let mut chain = sharded();
        let gone = keys(&chain.ledger.committees().shards[0])[absent];
        judge(&mut chain, 0, &live);
        judge(&mut chain, 1, &[0]);
        assert!(matches!(term(&chain, 1).seated, Seated::Replaced(_)));
        assert!(seats(&chain, 1).len() == 3 && !seats(&chain, 1).contains(&(gone, 1)));
    }
}

#[test]
fn with_nobody_left_the_directory_serves_until_the_hand_over() {
    let mut chain = sharded();
    chain.accuse(1_000, &[0, 1]);
    chain.give_verdict();
    for shard in [0, 1] {
        let Committees { directory, shards } = chain.ledger.committees();
        assert_eq!(shards[usize::from(shard)].members(), directory.members());
        let delta = payment(chain.funded_account(shard), 0, Address([99; 20]), 5);
        let microblock = chain.microblock(shard, None, delta).unwrap();
        assert!(!chain.ledger.needs_endorsement(&microblock.header));
        chain.merge(&[microblock]).unwrap();
        chain.accuse(2_000, &[shard]);
        assert!(!is_accused(&chain, shard) && !chain.ledger.may_accuse(shard));
    }
    chain.wait_for(EpochPhase::Mining);
    chain.record((20..26).map(|seed| chain.claim(seed, 1)).collect()).unwrap();
    chain.finish_epoch();
    assert_eq!([0, 1].map(|shard| chain.ledger.epoch_state().directory_serves(shard)), [false; 2]);
}

#[test]
fn a_shard_that_answers_and_makes_nothing_is_left_alone_until_patience_runs_out() {
    let mut chain = sharded();
    let deadline = chain.time() + chain.ledger.timing().shard_patience_ms(&chain.ledger.committees().shards[0]);
    while chain.time() < deadline {
        assert_eq!((term(&chain, 0).number, &term(&chain, 0).seated), (0, &Seated::Drawn));
        chain.idle(1, &[(1, ALL)]);
        judge(&mut chain, 0, ALL);
    }
    assert_eq!((term(&chain, 0).number, &term(&chain, 0).seated), (1, &Seated::Directory));
}

#[test]
fn a_microblock_of_an_old_term_is_void() {
    let mut chain = sharded();
    let old = chain.microblock(0, None, Delta::default()).unwrap();
    judge(&mut chain, 0, &[0, 1]);
    let new = chain.microblock(0, None, Delta::default()).unwrap();
    assert_eq!((old.header.height, old.header.parent), (new.header.height, new.header.parent));
    assert!(chain.choose(&[vec![old.clone()]]).is_empty());
    assert_eq!(chain.merge(&[old]), Err(MergeError::NotNext.into()));
    assert_eq!(chain.merge(&[new]), Ok(()));
}

#[test]
fn the_first_rules_accuse_nobody() {
    let mut chain = Chain::sharded_from(in_format(1, slow_genesis(4)));
    let shard = chain.ledger.committees().shards[0].id();
    chain.accuse(2_000, &[0]);
    assert_eq!((chain.ledger.accusation(shard), chain.ledger.may_accuse(0)), (None, false));
}
