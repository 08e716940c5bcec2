//! The pool chooses what applies, within every limit, and forgets what never will.

use sherd_primitives::*;
use sherd_shard::*;

use crate::*;

fn rich(_: &Address) -> Option<Account> {
    Some(RICH)
}

fn pool_of<'a>(batches: impl IntoIterator<Item = &'a [Transfer]>) -> BatchPool {
    let mut pool = BatchPool::default();
    batches.into_iter().for_each(|batch| pool.insert(0, checked(batch), 0));
    pool
}

fn chosen(pool: &BatchPool, accounts: impl Fn(&Address) -> Option<Account>) -> Vec<Transfer> {
    let (selections, _) = pool.snapshot().select(&senders(accounts), CallRoom::default());
    let transfers = |selection: &Selection| -> Vec<_> {
        selection.applied.iter().map(|at| pool.get(&selection.batch).unwrap().transfers[at].clone()).collect()
    };
    selections.iter().flat_map(transfers).collect()
}

#[test]
fn a_transfer_in_two_batches_applies_once() {
    let [first, second] = [pay(0, 0), pay(0, 1)];
    let both = [first.clone(), second];
    let pool = pool_of([&[first][..], &both, &both]);
    assert_eq!(chosen(&pool, rich), both);
    assert_eq!((pool.pending(), pool.load(0), pool.digests().count()), (2, 3, 2));
}

#[test]
fn the_higher_bid_takes_a_nonce_whichever_came_first() {
    let (low, high) = ([bid(0, 0, 1)], [bid(0, 0, 2)]);
    assert_eq!(chosen(&pool_of([&low[..], &high]), rich), high);
    assert_eq!(chosen(&pool_of([&high[..], &low]), rich), high);
}

#[test]
fn a_bid_that_cannot_be_paid_does_not_hold_up_its_nonce() {
    let batch = [pay(0, 0), pay(0, 1), bid(0, 1, 10)];
    let three_coins = |_: &Address| Some(Account { balance: Amount::coins(3), nonce: 0 });
    assert_eq!(chosen(&pool_of([&batch[..]]), three_coins), batch[..2]);
}

#[test]
fn under_load_a_higher_price_goes_first_and_the_rest_follow_in_order() {
    let eager = [bid(0, 0, 2)];
    let mut pool = pool_of(MANY_TRANSFERS.chunks(Batch::MAX_TRANSFERS).chain([&eager[..]]));
    let first = chosen(&pool, rich);
    assert_eq!(first[0], eager[0]);
    assert!(first[1..] == MANY_TRANSFERS[..MicroHeader::MAX_TRANSFERS - 1]);

    let (selections, delta) = pool.snapshot().select(&senders(rich), CallRoom::default());
    pool.retire(&selections);
    let after = |address: &Address| Some(delta.effect_on(address, RICH));
    assert!(chosen(&pool, after) == MANY_TRANSFERS[MicroHeader::MAX_TRANSFERS - 1..]);
    pool.retire(&pool.snapshot().select(&senders(after), CallRoom::default()).0);
    assert_eq!((pool.pending(), pool.load(0), pool.digests().count()), (0, 0, 0));
}

#[test]
fn a_microblock_names_only_so_many_batches_and_transfers() {
    assert_eq!(
        pool_of(MANY_TRANSFERS[..3_000].chunks(1)).snapshot().select(&senders(rich), CallRoom::default()).0.len(),
        MicroHeader::MAX_BATCHES
    );

    let padding = vec![pay(0, 9); Batch::MAX_TRANSFERS - 1];
    let padded: Vec<_> = MANY_TRANSFERS[..200].chunks(1).map(|one| [one, &padding].concat()).collect();
    let (selections, _) =
        pool_of(padded.iter().map(Vec::as_slice)).snapshot().select(&senders(rich), CallRoom::default());
    assert_eq!(selections.len() * Batch::MAX_TRANSFERS, MicroHeader::MAX_NAMED);
}

#[test]
fn nonces_that_came_out_of_order_apply_in_the_next_microblock() {
    let (early, late) = ([pay(0, 1)], [pay(0, 0)]);
    let mut pool = pool_of([&early[..]]);
    assert!(!pool.has_runnable(&senders(rich), true));
    pool.insert(0, checked(&late), 1);
    assert!(pool.has_runnable(&senders(rich), true));
    assert_eq!(chosen(&pool, rich), late);
    assert_eq!(chosen(&pool, |_| Some(Account { nonce: 1, ..RICH })), early);
}

#[test]
fn a_sweep_drops_spent_nonces_soon_stuck_batches_later_and_runnable_ones_never() {
    let [spent, runnable, stuck, foreign] = [pay(0, 0), pay(0, 1), pay(0, 7), pay(1, 1)];
    let batches = [vec![spent.clone(), runnable.clone(), foreign.clone()], vec![stuck.clone()]];
    let mut pool = pool_of(batches.iter().map(Vec::as_slice));
    let accounts = |sender: &Address| (*sender == address(0)).then_some(Account { nonce: 1, ..RICH });
    let mut held_at = |now| {
        pool.sweep(now, &senders(accounts));
        ([&spent, &foreign, &stuck, &runnable].map(|transfer| pool.has_transfer(&transfer.id())), pool.load(0))
    };
    assert_eq!(held_at(1_000), ([false, false, true, true], 4));
    assert_eq!(held_at(5_000), ([false, false, false, true], 3));
    assert_eq!(held_at(3_600_000), ([false, false, false, true], 3));
}
