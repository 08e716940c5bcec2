//! F1 to F3: each microblock merges once and in order, and a captured shard can harm only its own accounts.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use sherd_directory::*;
use sherd_primitives::*;
use sherd_shard::*;

use crate::harness::*;

const NOT_NEXT: Result<(), BlockError> = Err(BlockError::Merge(MergeError::NotNext));

/// A shard's next microblocks, in each of which its funded account pays the other shard's.
fn run(chain: &Chain, shard: u16, amounts: &[u128]) -> Vec<VerifiedMicroblock> {
    let (from, to, mut run) = (chain.funded_account(shard), chain.funded_account(1 - shard), Vec::new());
    for (nonce, &amount) in (chain.ledger.account(&from).nonce..).zip(amounts) {
        run.push(chain.microblock(shard, run.last(), payment(from, nonce, to, amount)).unwrap());
    }
    run
}

/// An address in one of two shards that holds nothing yet.
fn new_account(shard: u16) -> Address {
    let mut addresses = (100..=u8::MAX).map(|byte| Address([byte; 20]));
    addresses.find(|address| address.shard(2) == shard).expect("some address is in the shard")
}

fn accounts(chain: &Chain) -> [(u128, u64); 2] {
    [0, 1]
        .map(|shard| chain.ledger.account(&chain.funded_account(shard)))
        .map(|account| (account.balance.0, account.nonce))
}

fn ids(microblocks: &[VerifiedMicroblock]) -> Vec<MicroblockId> {
    microblocks.iter().map(VerifiedMicroblock::id).collect()
}

#[test]
fn a_late_or_repeated_microblock_is_credited_exactly_once() {
    let mut chain = Chain::sharded();
    let (prompt, late) = (run(&chain, 0, &[10, 20]), run(&chain, 1, &[300]));
    chain.merge(&prompt).unwrap();
    assert_eq!(accounts(&chain), [(968, 2), (1_030, 0)]);
    chain.wait(1_000);
    assert!(chain.merge(&[late.clone(), late.clone()].concat()).is_err());
    chain.merge(&late).unwrap();
    assert_eq!((chain.merge(&late), chain.merge(&prompt[1..])), (NOT_NEXT, NOT_NEXT));
    assert_eq!((accounts(&chain), chain.ledger.header().total_transfers), ([(1_268, 2), (729, 1)], 3));
}

#[test]
fn microblocks_out_of_order_on_a_fork_or_misnamed_are_refused() {
    let mut chain = Chain::sharded();
    let (ours, fork, theirs) = (run(&chain, 0, &[1, 2, 3]), run(&chain, 0, &[4, 5]), run(&chain, 1, &[6]));
    assert_eq!(chain.merge(&ours[1..]), NOT_NEXT);
    assert_eq!(chain.merge(&[ours[0].clone(), ours[2].clone()]), NOT_NEXT);
    assert_eq!(chain.merge(&[ours[0].clone(), fork[1].clone()]), NOT_NEXT);
    for disordered in [[&ours[1], &ours[0]], [&theirs[0], &ours[0]]] {
        assert_eq!(
            chain.merge(&disordered.map(Clone::clone)),
            Err(BlockError::Broken("its microblocks are out of order"))
        );
    }
    let misnamed = chain.add(1, FinalBody { microblocks: ids(&ours[..1]), ..empty_body() }, &fork[..1]);
    assert_eq!(misnamed, Err(BlockError::Broken("it names other microblocks")));
    chain.merge(&[ours, theirs].concat()).unwrap();
}

#[test]
fn microblocks_unmerged_at_the_hand_over_are_void() {
    let mut chain = Chain::sharded();
    let (first, second) = (run(&chain, 0, &[1]), run(&chain, 1, &[1]));
    chain.finish_epoch();
    assert_eq!((chain.merge(&first), chain.merge(&second)), (NOT_NEXT, NOT_NEXT));
    let hand_over = chain.ledger.hash();
    for _ in 0..3 {
        assert_eq!(chain.ledger.next_microblock(0), Some((1, hand_over)));
        chain.wait(1);
    }
}

#[test]
fn a_captured_shard_cannot_mint_trespass_overdraw_or_replay() {
    let mut chain = Chain::sharded();
    let (own, other) = (chain.funded_account(0), chain.funded_account(1));
    let minting = Delta { fees: Amount(2), ..payment(own, 0, other, 5) };
    assert_eq!(chain.microblock(0, None, minting).err(), Some(DeltaError::Unbalanced.into()));
    assert_eq!(chain.microblock(0, None, payment(other, 0, own, 5)).err(), Some(DeltaError::Trespass(other).into()));

    let overdrawn = Err(MergeError::Delta(DeltaError::Overdrawn(own)).into());
    assert_eq!(chain.merge(&run(&chain, 0, &[1_000])), overdrawn);
    assert_eq!(chain.merge(&run(&chain, 0, &[500, 499])), overdrawn);
    assert_eq!(chain.merge(&[chain.microblock(0, None, payment(own, 0, own, 5_000)).unwrap()]), overdrawn);
    assert_eq!(chain.merge(&[run(&chain, 0, &[1_000]), run(&chain, 1, &[500])].concat()), overdrawn);

    chain.merge(&run(&chain, 0, &[500, 498])).unwrap();
    assert_eq!(accounts(&chain)[0], (0, 2));
    let replayed = chain.microblock(0, None, payment(own, 1, other, 0)).unwrap();
    assert_eq!(chain.merge(&[replayed]), Err(MergeError::Delta(DeltaError::WrongNonce(own)).into()));
}

#[test]
fn a_run_may_spend_what_its_earlier_microblocks_credited() {
    let mut chain = Chain::sharded();
    let from = chain.funded_account(0);
    let via = new_account(0);
    let first = chain.microblock(0, None, payment(from, 0, via, 900)).unwrap();
    let second = chain.microblock(0, Some(&first), payment(via, 0, from, 800)).unwrap();
    chain.merge(&[first, second]).unwrap();
    assert_eq!((accounts(&chain)[0], chain.ledger.account(&via).balance), ((899, 1), Amount(99)));
}

#[test]
fn an_invalid_delta_ends_its_shards_run_and_no_other() {
    let mut chain = Chain::sharded();
    let chains = [run(&chain, 0, &[1, 5_000, 1]), run(&chain, 1, &[1, 1, 1])];
    let chosen = chain.choose(&chains);
    assert_eq!(ids(&chosen), [ids(&chains[0][..1]), ids(&chains[1])].concat());
    chain.merge(&chosen).unwrap();
}

/// A block checks debits while it walks the tree, and `mergeable` reads each sender. They must never disagree.
#[test]
fn a_block_accepts_exactly_the_runs_that_are_mergeable_apart() {
    let (chain, mut rng, mut outcomes) = (Chain::sharded(), ChaCha8Rng::seed_from_u64(1), [0, 0]);
    let people = [0, 1].map(|shard| [chain.funded_account(shard), new_account(shard)]);
    for _ in 0..120 {
        let chains = [0, 1].map(|shard| {
            let (mut run, mut nonces) = (Vec::new(), [0, 0]);
            for at in 0..rng.random_range(0..4) {
                let (from, to) = (usize::from(at > 0 && rng.random()), people.as_flattened()[rng.random_range(0..4)]);
                let nonce = nonces[from] + u64::from(rng.random_bool(0.05));
                let delta =
                    payment(people[usize::from(shard)][from], nonce, to, rng.random_range(0..700 >> (2 * from)));
                run.push(chain.microblock(shard, run.last(), delta).unwrap());
                nonces[from] = nonce + 1;
            }
            run
        });
        let valid = chains.each_ref().map(|run| chain.ledger.mergeable(run)).concat();
        let whole = valid.len() == chains.concat().len();
        assert_eq!(chain.clone().merge(&chains.concat()).is_ok(), whole);
        assert_eq!(ids(&chain.choose(&chains)), ids(&valid));
        outcomes[usize::from(whole)] += 1;
    }
    assert!(outcomes.iter().all(|&count| count > 20), "{outcomes:?}");
}

#[test]
fn full_shards_share_a_full_block_evenly() {
    let mut chain = Chain::sharded();
    let full = MicroHeader::MAX_TRANSFERS as u64;
    let chains = [0, 1].map(|shard| {
        let mut run = Vec::new();
        for at in 0..4 {
            let mut delta = payment(chain.funded_account(shard), at * full, Address([99; 20]), 1);
            delta.debits[0].new_nonce = (at + 1) * full;
            run.push(chain.microblock(shard, run.last(), delta).unwrap());
        }
        run
    });
    assert_eq!(
        chain.merge(&chains.concat()),
        Err(BlockError::Broken("it merges too many microblocks, transfers or calls"))
    );
    let chosen = chain.choose(&chains);
    assert_eq!(ids(&chosen), [ids(&chains[0][..3]), ids(&chains[1][..3])].concat());
    chain.merge(&chosen).unwrap();
}
