//! What an entry node refuses unless it is meant, and what it refuses on request.

use serde_json::Value;
use sherd_client::{Call, SubmitOptions};
use sherd_primitives::{Amount, Form, TransferRules};
use sherd_rpc::limits::MAX_PRICE_MULTIPLE;

use crate::network::{PAYEE, RULES, halted, key, pay, solo};

#[test]
fn a_price_far_above_the_minimum_is_refused_unless_it_is_meant() {
    let node = solo();
    for form in [Form::Zilliqa, Form::Ethereum] {
        let bid = |nonce, times| {
            let price = RULES.min_price(form).checked_mul(times).unwrap();
            let rules = TransferRules { min_zilliqa_price: price, min_ethereum_price: price, ..RULES };
            key(1).pay(form, PAYEE, Amount::coins(1), nonce, &rules).unwrap()
        };
        node.accept(&[bid(0, MAX_PRICE_MULTIPLE)]);
        let high = bid(1, MAX_PRICE_MULTIPLE + 1);
        let refusal = node.rpc.send::<Value>(&Call::submit(&high)).unwrap_err().to_string();
        assert!(refusal.contains(&format!("{} coins", high.fee())) && refusal.contains("allowHighFee"), "{refusal}");
        assert_eq!(node.stage(&high), None);
        let meant = SubmitOptions { allow_high_fee: true, ..Default::default() };
        node.rpc.send::<Value>(&Call::submit_with(&high, meant)).unwrap();
    }
}

#[test]
fn of_equal_transfers_that_require_a_free_nonce_only_one_is_accepted() {
    let options = SubmitOptions { require_free_nonce: true, ..Default::default() };
    for (node, form) in [(solo(), Form::Zilliqa), (halted(Default::default()), Form::Ethereum)] {
        let (call, rpc) = (Call::submit_with(&pay(1, form, 0), options), &node.rpc);
        let outcomes = std::thread::scope(|scope| {
            [(); 8].map(|()| scope.spawn(|| rpc.send::<Value>(&call))).map(|thread| thread.join().unwrap())
        });
        let taken = outcomes.iter().filter(|outcome| outcome.as_ref().is_err_and(|error| error.is_nonce_taken()));
        assert_eq!((outcomes.iter().flatten().count(), taken.count()), (1, 7), "{outcomes:?}");
    }
}
