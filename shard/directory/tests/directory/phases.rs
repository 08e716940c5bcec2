//! E3 and E4: phases follow chain time, and a header is exactly what its block gives.

use sherd_directory::EpochPhase::*;
use sherd_directory::*;
use sherd_primitives::*;
use sherd_shard::Delta;

use crate::harness::*;

/// The phases of epoch 1, each with the blocks it took when they came `step` apart.
fn blocks_per_phase(mut chain: Chain, step: Millis) -> Vec<(EpochPhase, usize)> {
    chain.finish_epoch();
    let mut phases = Vec::new();
    while chain.ledger.epoch() == 1 {
        assert!((phases.len() as u64) < MAX_WAIT_BLOCKS, "no hand-over in {MAX_WAIT_BLOCKS} blocks");
        phases.push(chain.phase());
        assert_eq!(chain.ledger.challenge().is_some(), chain.phase() == Mining);
        assert_eq!(chain.ledger.epoch_state().next_roster.is_some(), chain.phase() == Announced);
        chain.wait(step);
        assert_eq!((chain.ledger.header().epoch, chain.ledger.header().hands_over), (1, chain.ledger.epoch() == 2));
    }
    phases.chunk_by(|a, b| a == b).map(|run| (run[0], run.len())).collect()
}

#[test]
fn each_phase_lasts_its_chain_time() {
    let phases = blocks_per_phase(Chain::new(genesis(Profile::Open)), 100);
    assert_eq!(phases, [(Settled, 85), (Mining, 20), (Drawing, 5), (Announced, 10)]);
}

#[test]
fn a_halt_of_a_day_between_blocks_skips_no_window() {
    let phases = blocks_per_phase(Chain::new(genesis(Profile::Open)), 86_400_000);
    assert_eq!(phases, [(Settled, 5), (Mining, 2), (Drawing, 2), (Announced, 1)]);
}

#[test]
fn mining_and_drawing_outlast_f_leaders_up_to_a_cap() {
    for (seats, blocks) in [(31, 11), (300, 25)] {
        let chain = Chain::new(Genesis { founders: vec![founder(0, seats)], ..genesis(Profile::Open) });
        assert_eq!(blocks_per_phase(chain, 2_000)[1..3], [(Mining, blocks), (Drawing, blocks)]);
    }
}

#[test]
fn under_the_first_rules_a_silent_shard_opens_mining_early_and_an_idle_one_does_not() {
    let mut genesis = in_format(1, genesis(Profile::Open));
    genesis.timing.epoch_ms = 600_000;
    let silence = genesis.timing.shard_silence_ms();
    let mut chain = Chain::new(genesis);
    chain.finish_epoch();
    for _ in 0..silence / 1_000 {
        chain.wait(2_000);
        chain.merge(&[chain.microblock(0, None, Delta::default()).unwrap()]).unwrap();
    }
    let last_heard = chain.ledger.epoch_state().time;
    assert_eq!(chain.phase(), Settled);
    chain.wait_for(Mining);
    assert_eq!(chain.ledger.epoch_state().time - last_heard, silence);
}

#[test]
fn the_seed_follows_the_reveals_and_not_the_timestamps_or_attendance() {
    let seed = |elapsed, reveal, absent| {
        let chain = Chain { absent, ..Chain::new(genesis(Profile::Open)) };
        chain.preview(elapsed, FinalBody { reveal, ..empty_body() }, &[]).unwrap().ledger.challenge().unwrap().seed
    };
    assert_eq!(seed(1, UNSIGNED, vec![]), seed(2, UNSIGNED, vec![3]));
    assert_ne!(seed(1, UNSIGNED, vec![]), seed(1, BlsSignature([1; 48]), vec![]));
}

#[test]
fn a_reveal_must_be_the_proposers_own_for_this_height() {
    let mut chain = Chain::new(genesis(Profile::Open));
    let stale = signer(0).sign(&chain.ledger.reveal_digest());
    chain.wait(1);
    let check = |reveal| {
        let block = chain.preview(1, FinalBody { reveal, ..empty_body() }, &[]).unwrap().block;
        chain.ledger.check_signatures(&block, |_| false)
    };
    assert_eq!(check(signer(0).sign(&chain.ledger.reveal_digest())), Ok(()));
    for forged in [stale, signer(1).sign(&chain.ledger.reveal_digest())] {
        assert_eq!(check(forged), Err(BlockError::Broken("its reveal is forged")));
    }
}

#[test]
fn a_header_with_any_field_doctored_does_not_replay() {
    let chain = Chain::mining(genesis(Profile::Open));
    let block = chain.preview(5, empty_body(), &[]).unwrap().block;
    let edits: [fn(&mut FinalBlock); 15] = [
        |it| it.header.height = u64::MAX,
        |it| it.header.epoch += 1,
        |it| it.header.parent = Hash::ZERO,
        |it| it.header.timestamp -= 5,
        |it| it.header.timestamp = u64::MAX,
        |it| it.header.origin.view = u32::MAX,
        |it| it.header.transfers += 1,
        |it| it.header.total_transfers += 1,
        |it| it.header.state_root = Hash::ZERO,
        |it| it.header.epoch_state = Hash::ZERO,
        |it| it.header.hands_over = true,
        |it| it.header.next_directory = Hash::ZERO,
        |it| it.header.recovery = Some(Hash::ZERO),
        |it| it.header.restarts = true,
        |it| it.body.reveal.0[0] ^= 1,
    ];
    for (at, edit) in edits.into_iter().enumerate() {
        let mut doctored = block.clone();
        edit(&mut doctored);
        assert_ne!(sherd_consensus::Block::hash(&doctored), block.header.hash());
        assert!(chain.ledger.replay(&doctored, Vec::new()).is_err(), "edit {at}");
    }
}

#[test]
fn a_ledger_restored_from_its_parts_goes_on_alike_and_other_parts_are_refused() {
    let chain = Chain::sharded();
    let ledger = &chain.ledger;
    let restore = |epoch_state, state| {
        Ledger::restore(ledger.genesis().clone(), CRYPTO.clone(), ledger.header().clone(), epoch_state, state)
    };
    let epoch_state: EpochState = codec::decode(&codec::encode(ledger.epoch_state())).unwrap();
    let restored = Chain { ledger: restore(epoch_state.clone(), ledger.state().clone()).unwrap(), ..chain.clone() };
    let [first, second] = [restored, chain.clone()].map(|mut chain| {
        chain.merge(&[chain.microblock(1, None, Delta::default()).unwrap()]).unwrap();
        chain.finish_epoch();
        chain.ledger.hash()
    });
    assert_eq!(first, second);
    assert!(restore(EpochState { pot: FUNDS, ..epoch_state.clone() }, ledger.state().clone()).is_none());
    assert!(restore(epoch_state, StateTree::default()).is_none());
}

#[test]
fn a_certified_state_that_mints_or_makes_no_sense_is_not_restored() {
    let ledger = Chain::sharded().ledger;
    let restores = |epoch_state: EpochState, state: StateTree| {
        let header =
            FinalHeader { epoch_state: epoch_state.hash(), state_root: state.root(), ..ledger.header().clone() };
        Ledger::restore(ledger.genesis().clone(), CRYPTO.clone(), header, epoch_state, state).is_some()
    };
    let (epoch_state, state) = (ledger.epoch_state(), ledger.state());
    assert!(restores(epoch_state.clone(), state.clone()));
    let minted = state
        .update(&[(Address([9; 20]), ())], |(), _| Ok::<_, ()>(Account { balance: Amount(1), nonce: 0 }))
        .unwrap()
        .0;
    assert!(!restores(epoch_state.clone(), minted));
    assert!(!restores(EpochState { shards: Vec::new(), ..epoch_state.clone() }, state.clone()));
    let nobody = Roster { epoch: epoch_state.epoch() + 1, directory: Vec::new(), shards: Vec::new() };
    assert!(!restores(EpochState { next_roster: Some(nobody.into()), ..epoch_state.clone() }, state.clone()));
}
