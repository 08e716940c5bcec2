//! Every API shows what a final call did and paid.

use alloy_primitives::{Bloom, BloomInput};
use serde_json::{Value, json};
use sherd_contracts::Slot;
use sherd_directory::{FinalBody, SlotProof};
use sherd_primitives::{Amount, Form, Hash, Transfer};

use crate::bytecode::*;
use crate::network::{Node, PAYEE, Plan, RULES, hex, pay, solo};
use crate::sockets::Socket;

/// Checks that a block's transfers, receipts, logs and totals agree, and gives how many transfers it has.
fn check_block(node: &Node, height: u64) -> usize {
    let (block, receipts) =
        (node.ask("eth_getBlockByNumber", (height, true)), node.ask("eth_getBlockReceipts", [height]));
    let (receipts, mut gas, mut fees, mut logs) = (receipts.as_array().unwrap(), 0, 0, Vec::new());
    let (mut bloom, read) = (Bloom::ZERO, |it: &Value| it["logsBloom"].as_str().unwrap().parse::<Bloom>().unwrap());
    assert_eq!(block["transactions"].as_array().unwrap().len(), receipts.len());
    for (at, receipt) in receipts.iter().enumerate() {
        gas += number(&receipt["gasUsed"]);
        fees += u128::from(number(&receipt["gasUsed"])) * u128::from(number(&receipt["effectiveGasPrice"]));
        assert_eq!([&receipt["cumulativeGasUsed"], &receipt["transactionIndex"]], [&hex(gas), &hex(at)]);
        assert_eq!(receipt["transactionHash"], block["transactions"][at]["hash"]);
        if at < 16 {
            assert_eq!(node.ask("eth_getTransactionReceipt", [&receipt["transactionHash"]]), *receipt);
        }
        logs.extend(receipt["logs"].as_array().unwrap().iter().cloned());
        bloom |= read(receipt);
    }
    assert!(logs.iter().enumerate().all(|(at, log)| log["logIndex"] == hex(at)));
    assert_eq!(node.ask("eth_getLogs", [json!({ "blockHash": block["hash"] })]), json!(logs));
    assert_eq!((&block["gasUsed"], &block["gasLimit"], read(&block)), (&hex(gas), &hex(FinalBody::GAS_LIMIT), bloom));
    let ratio = node.ask("eth_feeHistory", (1, height))["gasUsedRatio"][0].as_f64().unwrap();
    assert_eq!((ratio * FinalBody::GAS_LIMIT as f64).round() as u64, gas);
    assert_eq!(node.ask("GetTxBlock", [height])["header"]["TxnFees"], Amount(fees).to_qa().to_string());
    receipts.len()
}

#[test]
fn blocks_that_mix_calls_and_plain_transfers_add_up() {
    let (node, mut caller) = (solo(), Caller::default());
    let [store, revert] = caller.deploy(&node, [STORE, REVERT]);
    let next = |at: u64| match at % 400 {
        1 | 2 | 399 => caller.sign(Some(store), &word(at).0, |call| call.gas_price.0 += u128::from(at)),
        4 => caller.call(revert, []),
        _ => caller.sign(Some(PAYEE), &[], |call| call.gas_limit = 21_000),
    };
    let (sent, first): (Vec<_>, _) = ((0..2_500).map(next).collect(), node.height());
    // They wait for the first, and so come in large blocks.
    sent[1..].chunks(1_000).for_each(|part| node.accept(part));
    let last = node.settle(&[sent[0].clone(), sent[2_499].clone()]);
    assert_eq!((first + 1..=last).map(|height| check_block(&node, height)).sum::<usize>(), sent.len());
}

#[test]
fn a_creation_and_a_log_read_back_in_each_api() {
    let (node, mut caller) = (solo(), Caller::default());
    let creation = caller.sign(None, &init_code(STORE), |_| ());
    let (receipt, store) = (node.receipt_of(&creation), creation.recipient());
    assert_eq!([&receipt["to"], &receipt["contractAddress"]], [&Value::Null, &json!(store)]);
    let shown = node.ask("eth_getTransactionByHash", [creation.id()]);
    assert_eq!([&shown["to"], &shown["input"]], [&Value::Null, &data(init_code(STORE))]);
    assert_eq!(node.ask("GetTransaction", [creation.id()])["code"], shown["input"]);
    assert_eq!(node.ask("sherd_search", [creation.id()])["call"]["created"], store.to_eip55());
    assert_eq!(node.ask("sherd_search", [store])["code_bytes"], STORE.len() / 2);

    let call = caller.call(store, word(6).0);
    let bloom: Bloom = node.receipt_of(&call)["logsBloom"].as_str().unwrap().parse().unwrap();
    assert!([&store.0[..], &word(6).0].iter().all(|input| bloom.contains_input(BloomInput::Raw(input))));
    let logs = json!([{ "address": store.to_eip55(), "topics": [word(6)], "data": word(0) }]);
    assert_eq!(node.ask("sherd_search", [call.id()])["call"]["logs"], logs);

    let mut proved = node.ask("sherd_getProof", (store, "0x0"));
    let root = serde_json::from_value(proved["header"]["block"]["state_root"].take()).unwrap();
    let proof: SlotProof = serde_json::from_value(proved["slot"]["proof"].take()).unwrap();
    assert_eq!(proof.verify(root, &Slot { address: store, key: Hash::ZERO }), Ok(Some(word(6))));
    assert_eq!(proved["slot"]["value"], json!(word(6)));
}

#[test]
fn a_failed_call_shows_its_reason_and_the_fee_that_it_paid_even_off_a_lookup() {
    let (node, mut caller) = (Plan { lookups: vec![false], ..Plan::default() }.start().remove(0), Caller::default());
    let [revert, endless] = caller.deploy(&node, [REVERT, LOOP]);
    let balance = || node.handle.visible().latest().account(&Caller::address()).balance.0;
    for (to, outcome, reason) in [(revert, "reverted", "no"), (endless, "failed", "out of gas")] {
        let (before, call) = (balance(), caller.sign(Some(to), &error_no(), |call| call.value = Amount::coins(1)));
        let (receipt, status) = (node.receipt_of(&call), node.ask("GetTransactionStatus", [call.id()]));
        let (fee, found) = (before - balance(), node.ask("sherd_search", [call.id()]));
        assert_eq!(u128::from(number(&receipt["gasUsed"])) * RULES.min_ethereum_price.0, fee);
        assert_eq!([&status["feeWei"], &found["transfer"]["fee"]], [&json!(Amount(fee)); 2]);
        assert_eq!([&receipt["status"], &found["call"]["outcome"], &found["call"]["reason"]], ["0x0", outcome, reason]);
        assert_eq!([&status["success"], &status["call"]], [&json!(false), &found["call"]]);
        let zilliqa = node.ask("GetTransaction", [call.id()])["receipt"].take();
        assert_eq!(zilliqa["cumulative_gas"], number(&receipt["gasUsed"]).div_ceil(420).to_string());
        assert_eq!(zilliqa["success"], false);
    }
}

#[test]
fn a_node_without_a_blocks_receipts_says_so_and_hides_no_log() {
    let (nodes, mut caller) = (Plan { lookups: vec![true, false], ..Plan::default() }.start(), Caller::default());
    let [store] = caller.deploy(&nodes[0], [STORE]);
    let height = nodes[0].settle(&[caller.call(store, word(1).0)]);
    assert_eq!(nodes[1].receipt_of(&pay(2, Form::Ethereum, 0))["gasUsed"], "0x5208");
    let range = json!([{ "fromBlock": hex(height), "toBlock": hex(height) }]);
    nodes[1].assert_refuses("eth_getLogs", range, -32002, "ask a lookup node");
    nodes[1].assert_refuses("eth_newFilter", json!([{}]), -32002, "ask a lookup node");
    let fees = |node: &Node| node.ask("GetTxBlock", [height])["header"]["TxnFees"].take();
    assert_eq!(fees(&nodes[1]), fees(&nodes[0]));
}

#[test]
fn a_watcher_of_an_address_sees_coins_that_a_contract_sends_and_none_from_a_failed_call() {
    let (node, mut caller) = (solo(), Caller::default());
    let ([forward, revert], mut socket) = (caller.deploy(&node, [FORWARD, REVERT]), Socket::open(&node));
    socket.request(&json!({ "query": "TxnLog", "addresses": [PAYEE, revert] }));
    for (to, amount, success) in [(forward, "5", true), (revert, "0", false)] {
        node.settle(&[caller.sign(Some(to), &forwarding(0, PAYEE), |call| call.value = Amount(5))]);
        let log = socket.find(|it| it["values"][0]["value"].is_array()).unwrap()["values"][0]["value"][0]["log"].take();
        assert_eq!(
            [&log[0]["amountWei"], &log[0]["success"], &log[1]],
            [&json!(amount), &json!(success), &Value::Null]
        );
    }
}

#[test]
fn a_call_at_a_very_high_price_is_refused_with_the_most_that_it_could_pay() {
    let (node, price) = (solo(), Amount(RULES.min_ethereum_price.0 * 101));
    let call: Transfer = Caller::default().sign(Some(PAYEE), &[1], |call| call.gas_price = price);
    let refusal = node.submit(&[call]).remove(0).unwrap_err().message;
    assert!(refusal.starts_with(&format!("tx fee ({} coins)", Amount(price.0 * 500_000))), "{refusal}");
}
