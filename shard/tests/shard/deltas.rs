//! S6 and F2: a delta is exactly what its transfers do, and any other is refused.

use std::collections::BTreeMap;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use sherd_primitives::*;
use sherd_shard::*;

use crate::*;

#[test]
fn execution_matches_a_plain_ledger_that_pays_recipients_at_the_end() {
    let keys = [0, 1, 2, 3, 4].map(key);
    let addresses = keys.each_ref().map(AccountKey::zilliqa_address);
    let (mut applied, mut refused) = (0, 0);
    for seed in 0..40 {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let fund = |address| (address, Account { balance: Amount::coins(rng.random_range(0..40)), nonce: seed });
        let before = BTreeMap::from(addresses.map(fund));
        let (mut plain, mut owed, mut fees) = (before.clone(), Vec::new(), 0);
        let accounts = senders(|address: &Address| before.get(address).copied());
        let mut execution = Execution::new(&accounts);
        for _ in 0..50 {
            let (from, to) = (rng.random_range(0..5), addresses[rng.random_range(0..5)]);
            let sender = plain.get_mut(&addresses[from]).unwrap();
            let nonce = (sender.nonce + [0, 1, 1, 1, 2][rng.random_range(0..5)]).saturating_sub(1);
            let transfer = transfer(&keys[from], to, rng.random_range(0..8), nonce, rng.random_range(1..4));
            let cost = transfer.amount().0 + transfer.fee().0;
            let valid = nonce == sender.nonce && cost <= sender.balance.0;
            assert_eq!(execution.apply(&transfer), valid, "seed {seed}");
            if valid {
                *sender = Account { balance: Amount(sender.balance.0 - cost), nonce: nonce + 1 };
                owed.push((to, transfer.amount().0));
                fees += transfer.fee().0;
            }
            *if valid { &mut applied } else { &mut refused } += 1;
        }
        let delta = execution.finish();
        assert_eq!((delta.check(0, 1, owed.len() as u32), delta.fees.0), (Ok(()), fees), "seed {seed}");
        owed.into_iter().for_each(|(to, amount)| plain.get_mut(&to).unwrap().balance.0 += amount);
        for address in &addresses {
            assert_eq!(delta.effect_on(address, before[address]), plain[address], "seed {seed}");
        }
    }
    assert!(applied > 500 && refused > 500);
}

#[test]
fn a_sender_can_spend_its_last_unit_and_no_more() {
    let transfer = pay(0, 0);
    let applies =
        |balance| Execution::new(&senders(|_: &Address| Some(Account { balance, nonce: 0 }))).apply(&transfer);
    assert!(applies(transfer.cost()));
    assert!(!applies(Amount(transfer.cost().0 - 1)));
}

/// Only a captured shard's false credits make such balances, and the honest members that build on them must get no blame.
#[test]
fn no_delta_adds_up_to_more_than_an_amount_holds() {
    let half =
        |sender| key(sender).pay(sherd_primitives::Form::Ethereum, address(9), Amount(1 << 127), 0, &RULES).unwrap();
    let accounts = senders(|_: &Address| Some(Account { balance: Amount(u128::MAX), nonce: 0 }));
    let mut execution = Execution::new(&accounts);
    assert!(execution.apply(&half(0)) && !execution.apply(&half(1)));
    assert_eq!(execution.finish().check(0, 1, 1), Ok(()));
}

#[test]
fn only_a_transfer_that_would_apply_or_outbid_is_worth_a_batch() {
    let account = Account { balance: Amount::coins(100), nonce: 5 };
    let screen = |pool: &sherd_shard::BatchPool, offered: Vec<_>| {
        let kept = pool.screen(
            0,
            offered,
            &mut Default::default(),
            &senders(|sender: &Address| (*sender == address(0)).then_some(account)),
        );
        kept.iter().map(|transfer| transfer.id()).collect::<Vec<_>>()
    };
    let mut pool = sherd_shard::BatchPool::default();
    let (spent, gapped, foreign) = (pay(0, 4), pay(0, 8), pay(1, 5));
    let offered = vec![pay(0, 6), spent, gapped, foreign, pay(0, 5), pay(0, 5), pay(0, u64::MAX - 1)];
    assert_eq!(screen(&pool, offered), [pay(0, 5).id(), pay(0, 6).id()]);

    pool.insert(
        0,
        sherd_shard::CheckedBatch { digest: sherd_primitives::Hash::ZERO, transfers: vec![bid(0, 5, 3)] },
        0,
    );
    let offered = vec![bid(0, 5, 3), bid(0, 5, 2), bid(0, 5, 4), bid(0, 5, 10_000), pay(0, 6)];
    assert_eq!(screen(&pool, offered), [bid(0, 5, 4).id(), pay(0, 6).id()]);
}

/// Three transfers from two senders to two recipients.
fn sound() -> Delta {
    let debit = |byte, steps: u64| Debit {
        address: Address([byte; 20]),
        old_nonce: 7,
        new_nonce: 7 + steps,
        amount: Amount(10),
    };
    let credit = |byte| Credit { address: Address([byte; 20]), amount: Amount(9) };
    Delta {
        debits: vec![debit(1, 1), debit(2, 2)],
        credits: vec![credit(3), credit(4)],
        fees: Amount(2),
        calls: Vec::new(),
    }
}

#[test]
fn each_way_to_break_a_delta_is_refused() {
    use DeltaError::*;
    let refused = |error, edit: fn(&mut Delta)| {
        let mut delta = sound();
        edit(&mut delta);
        assert_eq!(delta.check(0, 1, 3), Err(error), "{delta:?}");
    };
    assert_eq!(sound().check(0, 1, 3), Ok(()));
    refused(Unsorted, |delta| delta.debits.reverse());
    refused(Unsorted, |delta| delta.credits.reverse());
    refused(Unsorted, |delta| delta.debits[1].address = delta.debits[0].address);
    refused(Unsorted, |delta| delta.credits[1].address = delta.credits[0].address);
    refused(Miscounted, |delta| delta.debits[0].new_nonce += 1);
    refused(Miscounted, |delta| (delta.debits[0].new_nonce, delta.debits[1].new_nonce) = (7, 10));
    refused(Miscounted, |delta| (delta.debits[0].new_nonce, delta.debits[1].new_nonce) = (6, 11));
    refused(Miscounted, |delta| (delta.debits[0].new_nonce, delta.debits[1].new_nonce) = (u64::MAX, 18));
    refused(Miscounted, |delta| {
        delta.credits.extend([5, 6].map(|byte| Credit { address: Address([byte; 20]), amount: Amount::ZERO }))
    });
    refused(Unbalanced, |delta| delta.credits[0].amount.0 += 1);
    refused(Unbalanced, |delta| delta.fees.0 += 1);
    refused(Unbalanced, |delta| delta.fees.0 -= 1);
    // Sums that balance only by wrapping, on one side and on both.
    refused(Unbalanced, |delta| delta.credits.iter_mut().for_each(|credit| credit.amount.0 += 1 << 127));
    refused(Unbalanced, |delta| {
        delta.credits.iter_mut().for_each(|credit| credit.amount.0 += 1 << 127);
        delta.debits.iter_mut().for_each(|debit| debit.amount.0 += 1 << 127);
    });
}

#[test]
fn a_delta_may_debit_only_its_own_shard() {
    let accounts = senders(|_: &Address| Some(RICH));
    let mut execution = Execution::new(&accounts);
    assert!(execution.apply(&pay(0, 0)));
    let delta = execution.finish();
    for shard in 0..5 {
        let expected = if shard == address(0).shard(5) { Ok(()) } else { Err(DeltaError::Trespass(address(0))) };
        assert_eq!(delta.check(shard, 5, 1), expected);
    }
}

#[test]
fn a_debit_needs_the_ledgers_nonce_and_funds() {
    let debit = sound().debits[1];
    let apply = |balance, nonce| debit.apply(Account { balance: Amount(balance), nonce });
    assert_eq!(apply(10, 7), Ok(Account { balance: Amount::ZERO, nonce: 9 }));
    assert_eq!(apply(9, 7), Err(DeltaError::Overdrawn(debit.address)));
    assert_eq!(apply(10, 6), Err(DeltaError::WrongNonce(debit.address)));
    assert_eq!(apply(10, 9), Err(DeltaError::WrongNonce(debit.address)));
}
