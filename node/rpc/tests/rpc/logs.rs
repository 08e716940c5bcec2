//! Logs, filters and subscriptions, and the pool as Ethereum shows it.

use serde_json::{Value, json};
use sherd_primitives::{Form, Hash};
use sherd_rpc::limits::{MAX_FILTER_TERMS, MAX_LOGS};

use crate::bytecode::*;
use crate::network::{PAYEE, halted, hex, pay, solo, until};
use crate::sockets::Socket;

fn topics(logs: Value) -> Vec<u64> {
    logs.as_array().unwrap().iter().map(|log| number(&log["topics"][0])).collect()
}

#[test]
fn logs_are_found_by_address_topic_and_range() {
    let (node, mut caller) = (solo(), Caller::default());
    let [one, other] = caller.deploy(&node, [STORE, STORE]);
    let heights = [(one, 1), (other, 2), (one, 3)].map(|(to, topic)| node.settle(&[caller.call(to, word(topic).0)]));
    until("the range is long", || (node.height() > 20).then_some(()));
    for (filter, expected) in [
        (json!({ "fromBlock": "earliest" }), vec![1, 2, 3]),
        (json!({ "fromBlock": "0x0", "address": one, "topics": [null] }), vec![1, 3]),
        (json!({ "fromBlock": "0x0", "address": [PAYEE, other], "topics": [] }), vec![2]),
        (json!({ "fromBlock": "0x0", "address": null, "topics": [[word(3), word(2)]] }), vec![2, 3]),
        (json!({ "fromBlock": "0x0", "topics": [word(1), null] }), vec![]),
        (json!({ "fromBlock": hex(heights[1]), "toBlock": hex(heights[1]) }), vec![2]),
    ] {
        assert_eq!(topics(node.ask("eth_getLogs", [&filter])), expected, "{filter}");
    }
    for (filter, code, words) in [
        (json!({ "fromBlock": "0x2", "toBlock": "0x1" }), -32602, "invalid block range"),
        (json!({ "toBlock": hex(u64::MAX) }), -32602, "beyond current head"),
        (json!({ "blockHash": Hash::ZERO, "fromBlock": "0x1" }), -32602, "cannot specify both"),
        (json!({ "blockHash": Hash::ZERO }), -32000, "not found"),
        (json!({ "topics": vec![Value::Null; 5] }), -32602, "max topics"),
        (json!({ "topics": ["0x12"] }), -32602, "parameter 1"),
        (json!({ "address": vec![PAYEE; MAX_FILTER_TERMS + 1] }), -32005, "at most 1000"),
    ] {
        node.assert_refuses("eth_getLogs", json!([filter]), code, words);
    }
}

#[test]
fn too_many_logs_are_refused_with_a_range_that_fits_and_a_filter_pages_them() {
    let (node, mut caller) = (solo(), Caller::default());
    let ([logs], filter) = (caller.deploy(&node, [LOGS]), node.ask("eth_newFilter", [json!({})]));
    node.settle(&[caller.sign(Some(logs), &word(MAX_LOGS as u64 + 1).0, |call| call.gas_limit = 5_000_000)]);
    let fits = node.settle(&[caller.call(logs, word(1).0)]) - 1;
    node.assert_refuses("eth_getLogs", json!([{ "fromBlock": "0x0" }]), -32005, &format!("[0x0, {fits:#x}]"));
    let count = |logs: Value| logs.as_array().unwrap().len();
    assert_eq!(count(node.ask("eth_getLogs", [json!({ "fromBlock": "0x0", "toBlock": hex(fits) })])), MAX_LOGS + 1);
    assert_eq!([(); 3].map(|()| count(node.ask("eth_getFilterChanges", [&filter]))), [MAX_LOGS + 1, 1, 0]);
}

#[test]
fn filters_and_subscriptions_report_each_new_thing_once() {
    let (node, mut caller) = (solo(), Caller::default());
    let ([store], mut socket) = (caller.deploy(&node, [STORE]), Socket::open(&node));
    node.settle(&[caller.call(store, word(1).0)]);
    let wanted = json!({ "fromBlock": "0x0", "topics": [[word(1), word(3)]] });
    let (logs, blocks) = (node.ask("eth_newFilter", [&wanted]), node.ask("eth_newBlockFilter", ()));
    let pending = node.ask("eth_newPendingTransactionFilter", ());
    let subscription = socket.call("eth_subscribe", json!(["logs", wanted]))["result"].take();

    let sent = [2, 3].map(|topic| caller.call(store, word(topic).0));
    node.settle(&sent);
    let log = node.ask("eth_getTransactionReceipt", [sent[1].id()])["logs"][0].take();
    let changes = |filter: &Value| node.ask("eth_getFilterChanges", [filter]);
    assert_eq!([changes(&logs), changes(&logs)], [json!([log]), json!([])]);
    assert_eq!([changes(&pending), changes(&pending)], [json!(sent.map(|it| it.id())), json!([])]);
    let has_block = || changes(&blocks).as_array().unwrap().contains(&log["blockHash"]);
    assert_eq!([has_block(), has_block()], [true, false]);
    assert_eq!(topics(node.ask("eth_getFilterLogs", [&logs])), [1, 3]);
    assert_eq!(socket.find(|_| true).unwrap()["params"], json!({ "subscription": subscription, "result": log }));

    assert_eq!([(); 2].map(|()| node.ask("eth_uninstallFilter", [&logs])), [true, false]);
    node.assert_refuses("eth_getFilterChanges", json!([logs]), -32000, "filter not found");
    node.assert_refuses("eth_getFilterLogs", json!([blocks]), -32000, "filter not found");
}

#[test]
fn accepted_transfers_reach_subscribers_and_the_pool_methods_without_a_block() {
    let node = halted(Default::default());
    let (mut ids, mut whole) = (Socket::open(&node), Socket::open(&node));
    ids.call("eth_subscribe", json!(["newPendingTransactions"]));
    whole.call("eth_subscribe", json!(["newPendingTransactions", true]));
    let sent = [0, 2].map(|nonce| pay(1, Form::Ethereum, nonce));
    node.accept(&sent);
    let shown = sent.each_ref().map(|transfer| node.ask("eth_getTransactionByHash", [transfer.id()]));
    for transfer in &shown {
        assert_eq!(ids.find(|_| true).unwrap()["params"]["result"], transfer["hash"]);
        assert_eq!(whole.find(|_| true).unwrap()["params"]["result"], *transfer);
    }
    assert_eq!(node.ask("txpool_status", ()), json!({ "pending": "0x1", "queued": "0x1" }));
    let (sender, pending, queued) = (sent[0].sender().to_eip55(), json!({ "0": shown[0] }), json!({ "2": shown[1] }));
    assert_eq!(
        node.ask("txpool_content", ()),
        json!({ "pending": { &sender: pending }, "queued": { &sender: queued } })
    );
    assert_eq!(node.ask("txpool_contentFrom", [sender]), json!({ "pending": pending, "queued": queued }));
    assert_eq!(node.ask("txpool_contentFrom", [PAYEE]), json!({ "pending": {}, "queued": {} }));
}
