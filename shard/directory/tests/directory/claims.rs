//! E1 and E2: one seat per solution, and what follows when there are few.

use sherd_directory::*;
use sherd_primitives::*;

use crate::harness::*;

const USELESS: Result<(), BlockError> = Err(BlockError::Broken("it records a claim that wins nothing"));

fn shard_seats(chain: &Chain) -> Vec<u64> {
    chain.ledger.committees().shards.iter().map(|shard| shard.weight()).collect()
}

#[test]
fn the_block_that_closes_the_window_still_records() {
    let mut chain = Chain::mining(genesis(Profile::Open));
    let (in_time, late) = (chain.claim(MINER, 1), chain.claim(MINER + 1, 1));
    chain.wait(1_999);
    chain.record(vec![in_time]).unwrap();
    assert_eq!((chain.phase(), chain.ledger.epoch_state().solutions.as_slice().len()), (EpochPhase::Drawing, 1));
    assert_eq!(chain.record(vec![late]), Err(BlockError::Broken("it records a claim outside the mining window")));
}

#[test]
fn the_roster_follows_the_recorded_solutions_in_any_order() {
    let chain = Chain::mining(genesis(Profile::Open));
    let claims: Vec<_> = (MINER..MINER + 5).map(|seed| chain.claim(seed, 3)).collect();
    let [first, second] = [claims.clone(), claims.into_iter().rev().collect()].map(|claims| {
        let mut chain = chain.clone();
        chain.record(claims).unwrap();
        chain.finish_epoch();
        (chain.ledger.epoch_state().roster.clone(), chain.ledger.epoch_state().difficulty)
    });
    assert_eq!(first, second);
}

#[test]
fn with_too_few_solutions_or_none_the_directory_is_the_shard_and_transfers_flow() {
    let mut chain = Chain::sharded();
    for (nonce, miners) in (0..).zip([2, 0, 0]) {
        chain.wait_for(EpochPhase::Mining);
        chain.record((20..20 + miners).map(|seed| chain.claim(seed, 1)).collect()).unwrap();
        chain.finish_epoch();
        let Committees { directory, shards } = chain.ledger.committees();
        assert_eq!((shards.len(), shards[0].members()), (1, directory.members()));
        assert_ne!(shards[0].id(), directory.id());
        let delta = payment(chain.funded_account(0), nonce, Address([99; 20]), 5);
        chain.merge(&[chain.microblock(0, None, delta).unwrap()]).unwrap();
    }
    chain.wait_for(EpochPhase::Mining);
    chain.record((30..37).map(|seed| chain.claim(seed, 1)).collect()).unwrap();
    chain.finish_epoch();
    assert_eq!(shard_seats(&chain), [3, 4]);
}

#[test]
fn one_solution_is_one_seat_however_it_is_resubmitted() {
    let mut chain = Chain::mining(genesis(Profile::Open));
    let (one, two) = (chain.claim(MINER, 1), chain.claim(MINER, 2));
    let with = |nonces| Claim { nonces, ..one.clone() };
    let nonce = one.nonces[0];
    assert_eq!(chain.record(vec![one.clone(), one.clone()]), USELESS);
    assert_eq!(chain.record(vec![with(vec![nonce, nonce])]), Err(ClaimError::Malformed.into()));
    assert_eq!(chain.record(vec![with(vec![nonce, nonce + (1 << 58)])]), Err(ClaimError::NoWork.into()));
    chain.record(vec![one.clone()]).unwrap();
    assert_eq!(chain.record(vec![one]), USELESS);
    chain.record(vec![two]).unwrap();
    assert_eq!(chain.ledger.epoch_state().solutions.won_by(&identity(MINER).key), 2);
}

#[test]
fn work_is_bound_to_its_key_peer_reward_and_epoch() {
    let mut chain = Chain::mining(genesis(Profile::Open));
    let (claim, own, thief) = (chain.claim(MINER, 8), identity(MINER), identity(MINER + 1));
    let stolen = [
        Identity { key: thief.key, ..own },
        Identity { peer_id: thief.peer_id, ..own },
        Identity { reward_to: thief.reward_to, ..own },
    ];
    for identity in stolen {
        assert_eq!(chain.record(vec![Claim { identity, ..claim.clone() }]), Err(ClaimError::NoWork.into()));
    }
    chain.finish_epoch();
    chain.wait_for(EpochPhase::Mining);
    assert_eq!(chain.record(vec![claim.clone()]), Err(ClaimError::Malformed.into()));
    assert_eq!(chain.record(vec![Claim { epoch: 1, ..claim }]), Err(ClaimError::NoWork.into()));
}

#[test]
fn no_key_is_admitted_without_its_own_signature() {
    let chain = Chain::mining(genesis(Profile::Open));
    let (challenge, claim) = (chain.ledger.challenge().unwrap(), chain.claim(MINER, 2));
    let check = |claim| {
        let reveal = signer(0).sign(&chain.ledger.reveal_digest());
        let block = chain.preview(1, FinalBody { reveal, claims: vec![claim], ..empty_body() }, &[]).unwrap().block;
        chain.ledger.check_signatures(&block, |_| false)
    };
    assert_eq!(check(claim.clone()), Ok(()));
    let by_another =
        challenge.claim(&Claimant { signer: signer(MINER + 1).clone(), ..claimant(MINER) }, claim.nonces.clone());
    let trimmed = Claim { nonces: claim.nonces[..1].to_vec(), ..claim };
    assert_eq!([by_another, trimmed].map(check), [const { Err(BlockError::Claim(ClaimError::Forged)) }; 2]);
}

#[test]
fn only_the_best_solutions_keep_their_seats() {
    let mut chain = Chain::mining(genesis(Profile::Open));
    let (challenge, claims) = (chain.ledger.challenge().unwrap(), [MINER, MINER + 1].map(|seed| chain.claim(seed, 20)));
    let mut offered: Vec<_> = claims.iter().flat_map(|claim| challenge.check_work(claim).unwrap()).collect();
    offered.sort_by_key(|solution| solution.score);
    chain.record(claims.into()).unwrap();
    assert_eq!(chain.ledger.epoch_state().solutions.as_slice(), &offered[..16]);

    let Solution { identity, nonce, .. } = offered[16];
    assert_eq!(chain.record(vec![unsigned_claim(0, identity, vec![nonce])]), USELESS);
}

#[test]
fn claims_past_a_limit_are_refused() {
    let mut chain = Chain::mining(genesis(Profile::Open));
    for count in [0, Claim::MAX_NONCES + 1] {
        assert_eq!(chain.record(vec![chain.claim(MINER, count)]), Err(ClaimError::Malformed.into()));
    }
    let many = vec![chain.claim(MINER, 1); FinalBody::MAX_CLAIMS + 1];
    assert_eq!(chain.record(many), Err(BlockError::Broken("it records too many claims")));
}

#[test]
fn the_local_profile_gives_one_seat_a_key_none_to_the_directory_and_keeps_its_target() {
    let mut chain = Chain::mining(genesis(Profile::Local));
    assert_eq!(chain.record(vec![chain.claim(0, 1)]), USELESS);
    chain.record((MINER..MINER + 14).map(|seed| chain.claim(seed, 5)).collect()).unwrap();
    chain.finish_epoch();
    assert_eq!(shard_seats(&chain), [7, 7]);
    assert!(chain.ledger.committees().all().flat_map(|committee| committee.members()).all(|member| member.seats == 1));
    assert_eq!(chain.ledger.epoch_state().difficulty, chain.ledger.genesis().seating.first_difficulty);
}

#[test]
fn a_claim_counts_only_if_its_peer_id_agrees() {
    let chain = Chain::mining(genesis(Profile::Open));
    let (challenge, claim) = (chain.ledger.challenge().unwrap(), chain.claim(MINER, 1));
    assert_eq!(challenge.check_signature(&claim, &**CRYPTO), Ok(()));
    for binding in [None, Some(claimant(MINER + 1).binding)] {
        assert_eq!(challenge.check_signature(&Claim { binding, ..claim.clone() }, &**CRYPTO), Err(ClaimError::Unbound));
    }
}
