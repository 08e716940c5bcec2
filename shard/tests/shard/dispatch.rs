//! S4: transfers go to one owner at a time, and to the next when that one fails.

use std::collections::BTreeSet;

use sherd_primitives::*;
use sherd_shard::*;

use crate::entry_pool::{Indexed, OWNER_TIMEOUT, default_pool, finalise, offer};
use crate::*;

/// Reviews and dispatches to one shard of four, and returns the owners that were sent something.
fn owners(entry_pool: &mut EntryPool, now: Millis, unreachable: Option<MemberIndex>) -> Vec<MemberIndex> {
    let reachable = vec![(0..4).map(|member| Some(member) != unreachable).collect()];
    let routes = Routes { reachable, rotation: 0, spread: 0, leaders: Vec::new() };
    entry_pool.review(now, &routes, &senders(|_| Some(RICH)));
    entry_pool.dispatch(now, &routes).iter().map(|dispatch| dispatch.owner).collect()
}

/// An entry pool that has sent one transfer at time 0, and the owner it went to.
fn waiting() -> (Indexed, MemberIndex) {
    let mut entry_pool = default_pool();
    offer(&mut entry_pool, &pay(0, 0)).unwrap();
    let owner = owners(&mut entry_pool, 0, None)[0];
    (entry_pool, owner)
}

#[test]
fn silent_owners_are_tried_in_turn_with_a_capped_back_off() {
    let ((mut entry_pool, first), mut now) = (waiting(), 0);
    for (tried, wait) in (1..).zip([1, 2, 4, 4, 4]) {
        now += wait * OWNER_TIMEOUT;
        assert!(owners(&mut entry_pool, now - 1, None).is_empty());
        assert_eq!(owners(&mut entry_pool, now, None), [(first + tried) % 4]);
    }
}

#[test]
fn a_silent_owner_is_avoided_for_a_while_and_then_preferred_again() {
    let (mut entry_pool, first) = waiting();
    owners(&mut entry_pool, OWNER_TIMEOUT, None);
    for (nonce, now, owner) in [(1, 2 * OWNER_TIMEOUT, (first + 1) % 4), (2, 60_000, first)] {
        finalise(&mut entry_pool, now, address(0), nonce, &[]);
        entry_pool.accept(now, &pay(0, nonce), Account { nonce, ..RICH }, 0).unwrap();
        assert_eq!(owners(&mut entry_pool, now, None), [owner]);
    }
}

#[test]
fn an_owner_that_disconnects_is_replaced_at_once() {
    let (mut entry_pool, first) = waiting();
    assert!(owners(&mut entry_pool, 1, Some((first + 1) % 4)).is_empty());
    assert_eq!(owners(&mut entry_pool, 2, Some(first)), [(first + 1) % 4]);
}

#[test]
fn an_owner_that_makes_progress_keeps_the_sender() {
    let (mut entry_pool, first) = waiting();
    offer(&mut entry_pool, &pay(0, 1)).unwrap();
    let rotated =
        entry_pool.dispatch(0, &Routes { reachable: vec![vec![true; 4]], rotation: 1, spread: 0, leaders: Vec::new() });
    assert_eq!(rotated[0].owner, first);
    finalise(&mut entry_pool, OWNER_TIMEOUT - 1, address(0), 1, &[]);
    assert!(owners(&mut entry_pool, 2 * OWNER_TIMEOUT - 2, None).is_empty());
}

#[test]
fn entry_nodes_share_the_owners_of_a_small_shard_and_each_uses_a_few_of_a_large_one() {
    let owners = |members, spread| -> Vec<_> {
        let mut entry_pool = default_pool();
        (0..90).for_each(|sender| assert!(offer(&mut entry_pool, &pay(sender, 0)).is_ok()));
        let forwards = entry_pool
            .dispatch(0, &Routes { reachable: vec![vec![true; members]], rotation: 0, spread, leaders: Vec::new() });
        forwards.into_iter().map(|forward| (forward.owner, forward.transfers)).collect()
    };
    assert_eq!(owners(OWNERS_PER_ENTRY, 0), owners(OWNERS_PER_ENTRY, 5));
    let members = |spread| owners(600, spread).into_iter().map(|(owner, _)| owner).collect::<Vec<_>>();
    assert_eq!(members(100), Vec::from_iter(100..116));
    assert_eq!(members(597), Vec::from_iter((0..13).chain(597..600)));
}

#[test]
fn a_new_epoch_sends_everything_again_to_its_own_shard_and_spreads_the_owners() {
    let mut entry_pool = default_pool();
    (0..90).for_each(|sender| assert!(offer(&mut entry_pool, &pay(sender, 0)).is_ok()));
    owners(&mut entry_pool, 0, None);
    entry_pool.reshard(3);
    assert_eq!(entry_pool.in_flight(), 0);

    let dispatches = entry_pool
        .dispatch(0, &Routes { reachable: vec![vec![true; 2]; 3], rotation: u64::MAX, spread: 0, leaders: Vec::new() });
    assert_eq!(dispatches.iter().map(|dispatch| (dispatch.shard, dispatch.owner)).collect::<BTreeSet<_>>().len(), 6);
    for Forward { shard, transfers, .. } in &dispatches {
        assert!(transfers.iter().all(|transfer| transfer.sender().shard(3) == *shard));
    }
    assert_eq!(entry_pool.in_flight(), 90);
}

#[test]
fn a_full_window_holds_the_rest_back_and_the_highest_fee_goes_next() {
    let mut entry_pool = default_pool();
    MANY_TRANSFERS.iter().for_each(|transfer| assert!(offer(&mut entry_pool, transfer).is_ok()));
    owners(&mut entry_pool, 0, None);
    let window = MicroHeader::MAX_TRANSFERS * 3 / 2;
    assert!((window..window + 256).contains(&entry_pool.in_flight()));

    let (patient, eager) = (bid(0, 0, 1), bid(1, 0, 2));
    offer(&mut entry_pool, &patient).unwrap();
    offer(&mut entry_pool, &eager).unwrap();
    assert!(!entry_pool.can_dispatch());
    let room_for_one = (entry_pool.in_flight() - window + 1) as u64;
    finalise(&mut entry_pool, 0, MANY_TRANSFERS[0].sender(), room_for_one, &[]);
    let next =
        entry_pool.dispatch(0, &Routes { reachable: vec![vec![true; 4]], rotation: 0, spread: 0, leaders: Vec::new() });
    assert_eq!(next.into_iter().flat_map(|dispatch| dispatch.transfers).collect::<Vec<_>>(), [eager]);
}
