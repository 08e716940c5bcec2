//! X4, X5: no call spoils a block, and receipts account for every coin.

use std::collections::BTreeMap;

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::*;

#[test]
fn a_call_that_revm_will_not_start_pays_its_gas_keeps_its_value_and_spoils_nothing() {
    let good = Call { value: Amount(5), ..call(Some(CONTRACT), Vec::new()) };
    let flawed = [
        Call { gas_limit: 20_999, ..good.clone() },
        Call { gas_limit: u64::MAX, ..good.clone() },
        Call { gas_price: Amount(1), ..good.clone() },
    ];
    for flawed in flawed {
        let (receipts, changes) = run("6001 5f 55", &[flawed.clone(), Call { nonce: 1, ..good.clone() }]);
        assert!(matches!(receipts[0].outcome, Outcome::Failed(_)) && receipts[1].succeeded());
        assert_eq!((receipts[0].gas_used, receipts[0].moves.len()), (flawed.gas_limit, 0));
        let refund = good.gas_price.0 * u128::from(good.gas_limit - receipts[1].gas_used);
        assert_eq!(changes.after.account(&SENDER), Some(Account { balance: Amount(5 + refund), nonce: 2 }));
        assert_eq!(changes.after.account(&CONTRACT).unwrap().balance, Amount(1_005));
    }
}

#[test]
fn revert_data_is_cut_short_and_a_write_that_is_undone_is_no_change() {
    let to_contract = |nonce, data: &[u8]| Call { nonce, ..call(Some(CONTRACT), data.to_vec()) };
    let (receipts, _) = run("611000 5f fd", &[to_contract(0, &[])]);
    assert_eq!(receipts[0].outcome, Outcome::Reverted(vec![0; Outcome::MAX_DATA].into()));
    let slots = |calls: &[Call]| run("5f35 5f 55", calls).1.after.slots.len();
    assert_eq!([slots(&[to_contract(0, &[1])]), slots(&[to_contract(0, &[1]), to_contract(1, &[0])])], [1, 0]);
}

/// Code that pays, creates, destroys and reverts at random. It leaves its last child's address on the stack.
fn program(rng: &mut ChaCha8Rng, depth: u32) -> String {
    let payee = |rng: &mut ChaCha8Rng| *["30", "32", "33", "41", "6077", "80"].choose(rng).unwrap();
    let mut code = String::from("32");
    for _ in 0..rng.random_range(0..4) {
        let wei: u8 = rng.random_range(0..40);
        code += &if depth > 0 && rng.random() {
            let child = bytes(&program(rng, depth - 1));
            let store = |(at, byte): (usize, &u8)| format!("60{byte:02x} 61{at:04x} 53");
            let stores: String = child.iter().enumerate().map(store).collect();
            format!("{stores} 61{:04x} 5f 60{:02x} f0", child.len(), 4 * wei)
        } else {
            format!("5f5f5f5f 60{wei:02x} {} 61ffff f1 50", payee(rng).replace("80", "85"))
        };
    }
    code + &match rng.random_range(0..8) {
        0 => "5f5f fd".into(),
        1 | 2 => format!("{} ff", payee(rng)),
        // As a creation, it leaves code that destroys itself when it is paid.
        3..6 => format!("61{}ff 5f52 6002 601e f3", ["30", "32"].choose(rng).unwrap()),
        _ => "00".into(),
    }
}

#[test]
fn moves_and_fees_sum_to_every_change_of_balance() {
    let (mut rng, mut moved, mut burnt) = (ChaCha8Rng::seed_from_u64(0), 0, 0);
    for _ in 0..500 {
        let make = |nonce| {
            let creation = call(None, bytes(&program(&mut rng, 2)));
            Call { nonce, value: Amount(500), to: rng.random_bool(0.3).then_some(CONTRACT), ..creation }
        };
        let calls = [0, 1, 2].map(make);
        let code = program(&mut rng, 1);
        let (receipts, Changes { before, after }) = run(&code, &calls);
        let mut unexplained = BTreeMap::<Address, i128>::new();
        for ((address, old), (_, new)) in before.accounts.iter().zip(&after.accounts) {
            unexplained.insert(*address, new.balance.0 as i128 - old.balance.0 as i128);
        }
        let mut explain = |address, wei: i128| *unexplained.entry(address).or_default() -= wei;
        for (call, receipt) in calls.iter().zip(&receipts) {
            explain(SENDER, (call.cost().unwrap().0 - call.gas_price.0 * u128::from(receipt.gas_used)) as i128);
            assert!(receipt.succeeded() || receipt.moves.is_empty());
            for Move { from, to, amount } in &receipt.moves {
                explain(*from, -(amount.0 as i128));
                to.iter().for_each(|to| explain(*to, amount.0 as i128));
                *if to.is_some() { &mut moved } else { &mut burnt } += 1;
            }
        }
        assert!(unexplained.values().all(|wei| *wei == 0), "{unexplained:?} after {receipts:?} of {calls:?} on {code}");
    }
    assert!(moved > 1_000 && burnt > 50, "{moved} moves and {burnt} to the pot");
}

#[test]
fn the_stated_size_of_changes_is_their_encodings_but_for_its_prefixes() {
    let contract = Contract { code: Code::new(vec![1; Code::MAX_BYTES].into()), since: u64::MAX };
    let leaves = Leaves {
        accounts: vec![(SENDER, Account { balance: Amount(u128::MAX), nonce: u64::MAX }); 100],
        slots: vec![(Slot { address: CONTRACT, key: Hash([255; 32]) }, Hash([255; 32])); 100],
        contracts: vec![(CONTRACT, contract); 100],
    };
    assert!(codec::encode(&leaves).len() <= leaves.bytes() + 64);
}
