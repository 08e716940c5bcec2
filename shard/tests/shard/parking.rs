//! S4: gapped transfers meet at one owner, within its limits, and none outlives its drop.

use sherd_primitives::*;
use sherd_shard::*;

use crate::entry_pool::{default_pool, offer, pool_status};
use crate::*;

fn screen(parking: &mut Parking, now: Millis, account: Account, offered: &[Transfer]) -> Vec<Transfer> {
    BatchPool::default().screen(now, offered.to_vec(), parking, &senders(|_| Some(account)))
}

fn routes(rotation: u64, spread: u16) -> Routes {
    Routes { reachable: vec![vec![true; 100]], rotation, spread, leaders: Vec::new() }
}

fn gapped(entry_pool: &mut EntryPool, now: Millis, rotation: u64) -> Vec<Transfer> {
    entry_pool.review(now, &routes(rotation, 0), &senders(|_| Some(RICH)));
    entry_pool.dispatch_gapped(now, &routes(rotation, 0)).into_iter().flat_map(|it| it.transfers).collect()
}

#[test]
fn the_highest_parked_bids_follow_the_nonce_that_closes_their_gap() {
    let mut parking = Parking::default();
    assert_eq!(screen(&mut parking, 0, RICH, &[pay(0, 1), pay(0, 3), pay(0, 5)]), []);
    assert_eq!(screen(&mut parking, 0, RICH, &[bid(0, 1, 5), pay(0, 1)]), []);
    let sealed = screen(&mut parking, 0, RICH, &[pay(0, 0), pay(0, 1), pay(0, 2)]);
    assert_eq!((sealed, parking.parked()), (vec![pay(0, 0), bid(0, 1, 5), pay(0, 2), pay(0, 3)], 1));
}

#[test]
fn another_owners_batch_closes_a_gap_too() {
    let (mut parking, mut pool, batch) = (Parking::default(), BatchPool::default(), [pay(0, 0), pay(0, 1)]);
    screen(&mut parking, 0, RICH, &[bid(0, 1, 5), pay(0, 2)]);
    pool.insert(0, checked(&batch), 1);
    parking.wake(&batch);
    assert_eq!(pool.screen(0, Vec::new(), &mut parking, &senders(|_| Some(RICH))), [bid(0, 1, 5), pay(0, 2)]);
}

#[test]
fn only_funded_and_near_nonces_are_parked_and_not_for_long() {
    let (mut parking, poor) = (Parking::default(), Account { balance: Amount::coins(3), nonce: 0 });
    screen(&mut parking, 0, poor, &[pay(0, 1), pay(0, 2), pay(0, 3), pay(1, 1_024), pay(1, u64::MAX - 1)]);
    assert_eq!(parking.parked(), 2);
    assert_eq!((screen(&mut parking, 45_000, poor, &[pay(0, 0)]), parking.parked()), (vec![pay(0, 0)], 0));
}

#[test]
fn a_transfer_that_is_unfunded_in_its_turn_does_not_wait_for_a_top_up() {
    let (mut parking, run) = (Parking::default(), [0, 1].map(|nonce| transfer(&key(0), PAYEE, 8, nonce, 1)));
    let account = Account { balance: Amount::coins(10), nonce: 0 };
    screen(&mut parking, 0, account, &run[1..]);
    assert_eq!((screen(&mut parking, 0, account, &run[..1]), parking.parked()), (run[..1].to_vec(), 0));

    screen(&mut parking, 0, account, &run[1..]);
    parking.settle(address(0), 1);
    assert_eq!(parking.parked(), 0, "even if this owner never saw the nonce before it");
}

#[test]
fn a_flood_fills_only_so_much_and_shuts_nobody_out() {
    let mut parking = Parking::default();
    let flood: Vec<_> = MANY_TRANSFERS.iter().filter(|transfer| transfer.nonce() > 0).cloned().collect();
    screen(&mut parking, 0, RICH, &flood);
    screen(&mut parking, 0, RICH, &[pay(0, 1)]);
    assert_eq!(parking.parked(), 16_384);
    assert_eq!(screen(&mut parking, 0, RICH, &[pay(0, 0)]), [pay(0, 0), pay(0, 1)]);
}

#[test]
fn entry_nodes_pick_one_owner_for_a_gap_and_the_run_that_closes_it_in_a_large_shard() {
    let owners = [3, 40].map(|spread| {
        let mut entry_pool = default_pool();
        offer(&mut entry_pool, &pay(0, 1)).unwrap();
        let parker = entry_pool.dispatch_gapped(0, &routes(7, spread))[0].owner;
        offer(&mut entry_pool, &pay(0, 0)).unwrap();
        [parker, entry_pool.dispatch(0, &routes(7, spread))[0].owner]
    });
    assert_eq!(owners, [[owners[0][0]; 2]; 2]);
}

#[test]
fn a_gapped_transfer_goes_once_to_each_owner_and_is_not_dropped_while_it_could_pay() {
    let (mut entry_pool, low, high) = (default_pool(), pay(0, 1), bid(0, 1, 2));
    offer(&mut entry_pool, &low).unwrap();
    assert_eq!([0, 0, 1].map(|rotation| gapped(&mut entry_pool, 0, rotation).len()), [1, 0, 1]);
    offer(&mut entry_pool, &high).unwrap();
    assert_eq!(gapped(&mut entry_pool, 0, 1), std::slice::from_ref(&high));
    assert_eq!(pool_status(&mut entry_pool, &low), Some(PoolStatus::Gapped), "an owner has it");

    assert_eq!(gapped(&mut entry_pool, 500_000, 2), [], "it is too near its expiry");
    gapped(&mut entry_pool, 600_000, 2);
    assert_eq!(pool_status(&mut entry_pool, &high), Some(PoolStatus::Gapped), "blocks not seen here may hold it");
    gapped(&mut entry_pool, 600_000, 5);
    assert_eq!(pool_status(&mut entry_pool, &high), Some(PoolStatus::Dropped(DropReason::Expired)));
    assert!(entry_pool.is_empty());
}
