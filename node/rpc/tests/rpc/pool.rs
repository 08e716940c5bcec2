//! What becomes of transfers between submission and a final block.

use std::time::Instant;

use serde_json::{Value, json};
use sherd_client::{Call, Fault, Stage};
use sherd_primitives::{Amount, EthereumPrice, Form, Signed, Transfer};
use sherd_shard::EntryPoolLimits;

use crate::network::{Node, PAYEE, Plan, RULES, TIMEOUT, halted, hex, key, pay, plain, solo, until};

/// A rival to `pay(from, Form::Ethereum, nonce)` at a multiple of the lowest price.
fn bid(from: u8, nonce: u64, times: u64, amount: Amount) -> Transfer {
    let price = EthereumPrice::Legacy(RULES.min_ethereum_price.checked_mul(times).unwrap());
    Transfer::from_ethereum(&key(from).sign_ethereum(PAYEE, amount, nonce, price, RULES.eth_chain_id()), &RULES)
        .unwrap()
}

fn refusal(node: &Node, transfer: &Transfer) -> Fault {
    node.rpc.send::<Value>(&Call::submit(transfer)).unwrap_err().fault().unwrap().clone()
}

fn codes(node: &Node, transfer: &Transfer) -> (Value, Value) {
    let mut status = node.ask("GetTransactionStatus", [plain(transfer.id())]);
    (status["modificationState"].take(), status["status"].take())
}

#[test]
fn a_burst_shuffled_over_several_nodes_applies_in_order_and_one_rival_wins() {
    let nodes = Plan { lookups: vec![false, false, true], ..Plan::default() }.start();
    let burst: Vec<_> = (0..100).map(|nonce| pay(1, Form::Ethereum, nonce)).collect();
    let rival = bid(1, 50, 1, Amount::coins(2));
    nodes[(50 + 1) % 3].accept(std::slice::from_ref(&rival));
    // Nonce 0 goes last, so both rivals are accepted before either can win.
    for at in (1..=100).map(|step| step * 37 % 100) {
        nodes[at % 3].accept(&burst[at..=at]);
    }
    let (lookup, sender) = (&nodes[2], key(1).ethereum_address());
    until("all apply", || (lookup.ask("eth_getTransactionCount", [sender]) == hex(100)).then_some(()));

    let decided =
        |node: &Node, transfer| until("it is decided", || node.stage(transfer).filter(|it| *it != Stage::Pending));
    let winner = match (decided(&nodes[50 % 3], &burst[50]), decided(&nodes[51 % 3], &rival)) {
        (Stage::Final, Stage::Dropped) => &burst[50],
        (Stage::Dropped, Stage::Final) => &rival,
        both => panic!("{both:?}"),
    };
    let position = |transfer: &Transfer| {
        let receipt =
            until("it is indexed", || lookup.ask("eth_getTransactionReceipt", [transfer.id()]).as_object().cloned());
        ["blockNumber", "transactionIndex"]
            .map(|field| u64::from_str_radix(&receipt[field].as_str().unwrap()[2..], 16).unwrap())
    };
    assert!(burst[..50].iter().chain([winner]).chain(&burst[51..]).map(position).is_sorted_by(|a, b| a < b));
    assert_eq!(lookup.rpc.balance(PAYEE).unwrap(), Amount::coins(99).saturating_add(winner.amount()));
}

#[test]
fn far_future_nonces_fill_only_their_own_room() {
    let limits = EntryPoolLimits { gapped: 24, gapped_per_sender: 16, ..Default::default() };
    let node = Plan { limits, ..Plan::default() }.start().remove(0);
    let far = |from| (1_000..1_020).map(|nonce| pay(from, Form::Ethereum, nonce)).collect::<Vec<_>>();
    for (from, accepted, words) in [(1, 16, "too many pending"), (2, 8, "pool is full")] {
        let outcomes = node.submit(&far(from));
        assert!(outcomes[..accepted].iter().all(Result::is_ok));
        assert!(outcomes[accepted..].iter().all(|it| it.as_ref().is_err_and(|it| it.message.contains(words))));
    }
    node.settle(&(0..40).map(|nonce| pay(1, Form::Ethereum, nonce)).collect::<Vec<_>>());
    assert_eq!(codes(&node, &far(1)[0]), (json!(1), json!(4)));
}

#[test]
fn a_full_pool_refuses_the_lowest_fee_before_checking_signatures() {
    let node = halted(EntryPoolLimits { runnable: 10, ..Default::default() });
    let run: Vec<_> = (0..12).map(|nonce| pay(1, Form::Ethereum, nonce)).collect();
    let accepted: Vec<_> = node.submit(&run[..11]).iter().map(Result::is_ok).collect();
    assert_eq!(accepted, [[true; 10].as_slice(), &[false]].concat());
    assert_eq!(node.rpc.next_nonce(key(1).ethereum_address()).unwrap(), 10, "the run has no hole");

    let Signed::Zilliqa(mut forged) = pay(2, Form::Zilliqa, 0).details().signed else { unreachable!() };
    forged.signature[40] ^= 1;
    assert!(node.refusal("CreateTransaction", [forged]).message.contains("pool is full"));
    assert!(refusal(&node, &run[11]).message.contains("pool is full"));
    node.accept(&run[..10]);
}

#[test]
fn status_tells_unknown_from_pending_from_dropped() {
    let node = halted(Default::default());
    let (first, waiting, higher) = (pay(1, Form::Ethereum, 0), pay(1, Form::Ethereum, 5), bid(1, 0, 2, Amount::ZERO));
    assert_eq!(node.refusal("GetTransactionStatus", [first.id()]).code, -20);
    assert_eq!(node.ask("eth_getTransactionByHash", [first.id()]), Value::Null);

    node.accept(&[first.clone(), waiting.clone(), first.clone()]);
    assert_eq!([codes(&node, &first), codes(&node, &waiting)], [(json!(0), json!(1)), (json!(1), json!(4))]);
    let pending = node.refusal("GetTransaction", [first.id()]);
    assert_eq!((pending.code, &*pending.message), (-20, "Txn Hash not Present"));
    assert_eq!(node.ask("eth_getTransactionReceipt", [first.id()]), Value::Null);
    let shown = node.ask("eth_getTransactionByHash", [first.id()]);
    assert_eq!([&shown["hash"], &shown["blockNumber"]], [&json!(first.id()), &Value::Null]);
    let listed = node.ask("GetPendingTxns", ())["Txns"].as_array().unwrap().clone();
    assert!(listed.len() == 2 && listed.contains(&json!({ "TxnHash": plain(waiting.id()), "code": 4 })));
    let nonce = |tag| node.ask("eth_getTransactionCount", (first.sender(), tag));
    assert_eq!([nonce("latest"), nonce("pending")], [hex(0), hex(1)]);

    assert!(refusal(&node, &bid(1, 0, 1, Amount::ZERO)).message.starts_with("replacement transaction underpriced"));
    // No owner parks a nonce this far ahead, so it has not left the node.
    let far = pay(1, Form::Ethereum, 5_000);
    node.accept(std::slice::from_ref(&far));
    node.accept(&[higher, bid(1, 5, 2, Amount::ZERO), bid(1, 5_000, 2, Amount::ZERO)]);
    assert_eq!(codes(&node, &first), (json!(0), json!(1)), "its shard has it, so it may still win");
    assert_eq!(codes(&node, &waiting), (json!(1), json!(4)), "its owner has parked it");
    assert_eq!(codes(&node, &far), (json!(2), json!(24)));
    assert!(node.rpc.transfer_status(far.id()).unwrap().unwrap().reason.contains("higher price"));
    assert_eq!(node.ask("eth_getTransactionByHash", [far.id()]), Value::Null);
}

#[test]
fn a_repeat_gets_the_same_answer_and_never_pays_twice() {
    let node = solo();
    let paid = [pay(1, Form::Ethereum, 0), pay(1, Form::Zilliqa, 0)];
    let spent = |form| key(1).pay(form, PAYEE, Amount::coins(5), 0, &RULES).unwrap();
    for _ in 0..2 {
        node.settle(&paid);
        assert!(refusal(&node, &spent(Form::Ethereum)).message.starts_with("nonce too low"));
        assert!(refusal(&node, &spent(Form::Zilliqa)).message.ends_with("its next nonce is 2"));
        assert!(refusal(&node, &pay(9, Form::Ethereum, 0)).message.starts_with("insufficient funds for gas * price"));
        assert!(refusal(&node, &pay(9, Form::Zilliqa, 0)).message.starts_with("The sender of the txn has no balance"));
    }
    node.settle(&[pay(1, Form::Ethereum, 1), pay(1, Form::Zilliqa, 1)]);
    assert_eq!(node.rpc.balance(PAYEE).unwrap(), Amount::coins(4));
}

#[test]
fn an_evicted_transfer_says_why_and_is_accepted_anew() {
    let node =
        Plan { limits: EntryPoolLimits { gap_wait: 200, ..Default::default() }, ..Plan::default() }.start().remove(0);
    let both = [pay(1, Form::Zilliqa, 0), pay(1, Form::Zilliqa, 1)];
    node.accept(&both[1..]);
    let evicted = node.rpc.wait_until_final(both[1].id(), TIMEOUT).unwrap_err();
    assert_eq!(evicted.to_string(), "was dropped: it waited too long for an earlier nonce");
    node.settle(&both);
    assert_eq!(node.rpc.balance(PAYEE).unwrap(), Amount::coins(2));
}

#[test]
fn a_transfer_is_never_unknown_on_its_way_and_its_receipt_never_outruns_the_chain() {
    let nodes = Plan { lookups: vec![false, true], ..Plan::default() }.start();
    for (node, from) in nodes.iter().zip(1..) {
        for nonce in 0..15 {
            let transfer = pay(from, Form::Ethereum, nonce);
            node.accept(std::slice::from_ref(&transfer));
            let start = Instant::now();
            // No pause, since the races are microseconds wide.
            let receipt = loop {
                assert!(start.elapsed() < TIMEOUT, "timed out waiting for the receipt");
                assert!(matches!(node.stage(&transfer), Some(Stage::Pending | Stage::Final)));
                match node.ask("eth_getTransactionReceipt", [transfer.id()]) {
                    Value::Null => {}
                    receipt => break receipt,
                }
            };
            let count = node.ask("eth_getTransactionCount", (transfer.sender(), &receipt["blockNumber"]));
            assert_eq!(count, hex(nonce + 1));
        }
    }
}

#[test]
fn a_full_pool_admits_a_replacement_and_answers_each_of_a_batch_in_its_place() {
    let node = halted(EntryPoolLimits { runnable: 2, ..Default::default() });
    let run: Vec<_> = (0..3).map(|nonce| pay(1, Form::Ethereum, nonce)).collect();
    assert!(node.submit(&run)[2].is_err());
    let batch = [run[2].clone(), bid(1, 1, 2, Amount::ZERO), run[0].clone(), bid(9, 0, 2, Amount::ZERO)];
    let outcomes = node.submit(&batch);
    assert!(outcomes[0].as_ref().is_err_and(|it| it.message.contains("pool is full")));
    assert!(outcomes[1].is_ok() && outcomes[2].is_ok());
    assert!(outcomes[3].as_ref().is_err_and(|it| it.message.starts_with("insufficient funds")));
    assert_eq!(node.stage(&batch[1]), Some(Stage::Pending));
}

#[test]
fn an_underpriced_replacement_is_told_the_lowest_price_that_works() {
    let node = halted(Default::default());
    let zilliqa = |price| {
        let signed = key(1).sign_zilliqa(PAYEE, Amount::ZERO, 0, price, RULES.chain_id).unwrap();
        Transfer::from_zilliqa(&signed, &RULES).unwrap()
    };
    let ethereum = |max_fee, tip| {
        let price = EthereumPrice::Eip1559 { max_fee: Amount(max_fee), tip: Amount(tip) };
        let raw = key(1).sign_ethereum(PAYEE, Amount::ZERO, 0, price, RULES.eth_chain_id());
        Transfer::from_ethereum(&raw, &RULES).unwrap()
    };
    node.accept(&[pay(1, Form::Zilliqa, 0), bid(1, 0, 2, Amount::ZERO)]);

    let message = refusal(&node, &zilliqa(RULES.min_zilliqa_price)).message;
    assert!(message.ends_with("raise gasPrice to at least 2000000001 Qa"), "{message}");
    let (price, tip) = (2 * RULES.min_ethereum_price.0 + 1, RULES.min_ethereum_price.0 + 1);
    let advice = format!("{price} wei, or maxFeePerGas to that and maxPriorityFeePerGas to at least {tip} wei");
    for short in [ethereum(price - 1, tip), ethereum(price, tip - 1)] {
        assert!(refusal(&node, &short).message.ends_with(&advice));
    }
    node.accept(&[zilliqa(Amount(2_000_000_001 * 1_000_000)), ethereum(price, tip)]);
}

#[test]
fn a_lookup_that_skipped_a_paid_transfer_calls_its_outcome_unknown() {
    let plan = || Plan { lookups: vec![false], keep_epochs: Some(1), ..Plan::default() };
    let (nodes, paid) = (plan().start(), pay(1, Form::Ethereum, 0));
    let height = nodes[0].settle(std::slice::from_ref(&paid));
    let first_height = |node: &Node| node.ask("sherd_status", ())["first_height"].as_u64().unwrap();
    until("it prunes", || (first_height(&nodes[0]) > height).then_some(()));
    let lookup = plan().add_lookup(&nodes);
    let last = until("it takes a snapshot", || first_height(&lookup).checked_sub(1));
    for method in ["GetTransaction", "GetTransactionStatus", "eth_getTransactionByHash", "eth_getTransactionReceipt"] {
        let Fault { code, message, .. } = lookup.refusal(method, [paid.id()]);
        assert!(code == -32002 && message.contains("unknown here"), "{method}: {message}");
        assert!(message.contains(&format!("blocks 1 to {last} ")), "{method}: {message}");
    }
    for refusal in
        [lookup.refusal("sherd_getHistory", [paid.sender()]), lookup.refusal("eth_getBalance", (paid.sender(), 1))]
    {
        assert!(refusal.code == -32002 && refusal.message.contains(&format!("blocks 1 to {last} ")), "{refusal:?}");
    }
    assert_eq!(lookup.ask("eth_getBalance", (paid.recipient(), 0)), "0x0");

    until("it has caught up", || (lookup.ask("eth_syncing", ()) == false).then_some(()));
    let waiting = pay(1, Form::Ethereum, 5);
    lookup.accept(std::slice::from_ref(&waiting));
    assert_eq!(lookup.ask("eth_getTransactionReceipt", [waiting.id()]), Value::Null);
}
