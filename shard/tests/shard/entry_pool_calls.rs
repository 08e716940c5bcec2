//! X7: at an entry node, no load of calls shuts out plain transfers or other callers.

use sherd_primitives::*;
use sherd_shard::*;

use crate::entry_pool::{Indexed, OWNER_TIMEOUT, default_pool, offer};
use crate::*;

fn call_of(from: u8, nonce: u64, gas_limit: u64, data_bytes: usize) -> Transfer {
    priced(from, nonce, gas_limit, data_bytes, 1)
}

/// At `bid` times the minimum price.
fn priced(from: u8, nonce: u64, gas_limit: u64, data_bytes: usize, bid: u64) -> Transfer {
    let (sender, to, gas_price) = (Address::ZERO, Some(CONTRACT), RULES.min_ethereum_price.checked_mul(bid).unwrap());
    let data = vec![0; data_bytes].into();
    let call = Call { sender, nonce, to, value: Amount::ZERO, gas_limit, gas_price, data, access_list: Vec::new() };
    Transfer::from_ethereum(&key(from).sign_call(&call, RULES.eth_chain_id()), &RULES).unwrap()
}

fn routes() -> Routes {
    Routes { reachable: vec![vec![true]], rotation: 0, spread: 0, leaders: Vec::new() }
}

fn sent(entry_pool: &mut EntryPool) -> Vec<Transfer> {
    entry_pool.dispatch(0, &routes()).into_iter().flat_map(|forward| forward.transfers).collect()
}

#[test]
fn a_full_window_of_calls_holds_up_no_plain_transfer_and_the_next_caller_takes_turns() {
    let (mut entry_pool, hog) = (default_pool(), key(0).address(Form::Ethereum));
    (0..100).for_each(|nonce| assert!(offer(&mut entry_pool, &call_of(0, nonce, Call::MAX_GAS, 4)).is_ok()));
    assert_eq!(sent(&mut entry_pool).len() as u64 * Call::MAX_GAS, 4 * Delta::MAX_GAS);

    let (plain, small) = (pay(1, 0), call_of(2, 0, 50_000, 4));
    [&small, &plain].iter().for_each(|transfer| assert!(offer(&mut entry_pool, transfer).is_ok()));
    assert_eq!(sent(&mut entry_pool), [plain]);
    entry_pool.settle(0, hog, 2, &mut Vec::new());
    assert_eq!(sent(&mut entry_pool)[..2], [call_of(0, 64, Call::MAX_GAS, 4), small]);
}

#[test]
fn calls_fill_only_their_share_of_the_pool_and_large_ones_fill_it_sooner() {
    let mut entry_pool = Indexed::new(EntryPoolLimits { runnable: 64, ..Default::default() }, OWNER_TIMEOUT);
    let mut accepted = |from, data_bytes| {
        (0..64).take_while(|&nonce| offer(&mut entry_pool, &call_of(from, nonce, 100_000, data_bytes)).is_ok()).count()
    };
    assert_eq!([accepted(0, 4), accepted(1, 3_500), accepted(2, 4)], [48, 2, 0]);
    assert!(offer(&mut entry_pool, &pay(3, 0)).is_ok());

    let mut spent = Vec::new();
    entry_pool.settle(0, key(1).address(Form::Ethereum), 1, &mut spent);
    entry_pool.resolve(&spent[0], false);
    assert!(offer(&mut entry_pool, &call_of(2, 0, 100_000, 3_500)).is_ok());
}

#[test]
fn a_zilliqa_transfer_whose_recipient_became_a_contract_is_dropped_with_that_reason() {
    let (mut entry_pool, stuck) = (default_pool(), transfer(&key(0), CONTRACT, 1, 0, 1));
    offer(&mut entry_pool, &stuck).unwrap();
    sent(&mut entry_pool);
    entry_pool.review(OWNER_TIMEOUT, &routes(), &senders(|_| Some(RICH)));
    let dropped = PoolStatus::Dropped(DropReason::NoRoute(NoRoute::ZilliqaToContract));
    assert_eq!(entry_pool.index().find(&stuck.id()).map(|(_, status)| status), Some(dropped));
}

#[test]
fn calls_behind_a_gap_leave_most_of_the_room_and_a_full_share_still_takes_a_replacement() {
    let mut entry_pool = Indexed::new(EntryPoolLimits { runnable: 64, ..Default::default() }, OWNER_TIMEOUT);
    let mut accepted = |from, first| {
        (first..64).take_while(|&nonce| offer(&mut entry_pool, &call_of(from, nonce, 100_000, 4)).is_ok()).count()
    };
    assert_eq!([accepted(0, 1), accepted(1, 0), accepted(2, 0)], [16, 32, 8]);
    assert!(offer(&mut entry_pool, &priced(1, 0, 100_000, 4, 2)).is_ok());
}

#[test]
fn a_cancel_leaves_the_line_of_calls_at_once() {
    let mut entry_pool = default_pool();
    (0..100).for_each(|nonce| assert!(offer(&mut entry_pool, &call_of(0, nonce, Call::MAX_GAS, 4)).is_ok()));
    sent(&mut entry_pool);
    let cancel = priced(1, 0, 21_000, 0, 2);
    [&call_of(1, 0, 50_000, 4), &cancel].iter().for_each(|transfer| assert!(offer(&mut entry_pool, transfer).is_ok()));
    assert_eq!(sent(&mut entry_pool), [cancel]);
}

#[test]
fn a_call_that_has_no_room_does_not_hold_up_the_plain_transfer_that_it_outbids() {
    let mut pool = BatchPool::default();
    let plain = key(0).pay(Form::Ethereum, PAYEE, Amount(1), 0, &RULES).unwrap();
    pool.insert(0, checked(&[plain, priced(0, 0, 50_000, 4, 2)]), 0);
    let chosen = |gas| pool.snapshot().select(&senders(|_| Some(RICH)), CallRoom { gas, ..CallRoom::default() }).1;
    assert_eq!([0, Call::MAX_GAS].map(chosen).map(|delta| (delta.credits.len(), delta.calls.len())), [(1, 0), (0, 1)]);
}

#[test]
fn what_was_sent_behind_a_dropped_transfer_waits_anew_since_an_owner_may_have_parked_it() {
    let (mut entry_pool, behind) = (default_pool(), pay(0, 1));
    [&transfer(&key(0), CONTRACT, 1, 0, 1), &behind].iter().for_each(|it| assert!(offer(&mut entry_pool, it).is_ok()));
    sent(&mut entry_pool);
    let late = EntryPoolLimits::default().gap_wait;
    [late, late + 250].into_iter().for_each(|now| entry_pool.review(now, &routes(), &senders(|_| Some(RICH))));
    assert_eq!(entry_pool.index().find(&behind.id()).map(|(_, status)| status), Some(PoolStatus::Gapped));
}
