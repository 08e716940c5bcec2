//! Calls are tried, estimated and traced as geth does it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde_json::{Value, json};
use sherd_client::Rpc;
use sherd_primitives::{Address, Amount, Form, Hash};
use sherd_rpc::limits::MAX_SLOW_QUERIES;

use crate::bytecode::*;
use crate::network::{PAYEE, RULES, hex, pay, solo, until};

#[test]
fn a_call_reads_any_recent_state_or_a_pretended_one_and_changes_nothing() {
    let (node, mut caller) = (solo(), Caller::default());
    let [store, observe] = caller.deploy(&node, [STORE, OBSERVE]);
    let height = node.settle(&[caller.call(store, word(7).0)]);
    let call = json!({ "to": store, "data": word(9) });
    for (block, value) in [(json!("latest"), 7), (hex(height), 7), (hex(height - 1), 0)] {
        assert_eq!(node.ask("eth_call", (&call, &block)), json!(word(value)));
        assert_eq!(node.ask("eth_getStorageAt", (store, "0x0", &block)), json!(word(value)));
    }
    assert_eq!(node.ask("eth_getCode", [store]), format!("0x{STORE}"));
    assert_eq!(node.ask("eth_getCode", (store, "earliest")), "0x");
    assert_eq!(node.ask("eth_call", [json!({ "input": data(init_code(LOOP)) })]), format!("0x{LOOP}"));

    let pretend = |account: Value| node.ask("eth_call", (&call, "latest", json!({ store.to_eip55(): account })));
    assert_eq!(pretend(json!({ "stateDiff": { word(0).to_string(): word(3) } })), json!(word(3)));
    assert_eq!(pretend(json!({ "stateDiff": {} })), json!(word(7)));
    assert_eq!(pretend(json!({ "state": {} })), json!(word(0)));
    assert_eq!(pretend(json!({ "code": "0x" })), "0x");

    let (rich, block) = (json!({ PAYEE.to_eip55(): { "balance": "0x5" } }), node.ask("eth_getBlockByNumber", [height]));
    let next = json!({ "number": hex(height + 1), "prevRandao": word(8) });
    let seen = node.ask("eth_call", (json!({ "from": PAYEE, "to": observe }), height, rich, next));
    let hash: Hash = serde_json::from_value(block["hash"].clone()).unwrap();
    assert_eq!(seen, data([word(height + 1).0, word(5).0, hash.0, word(8).0].concat()));
}

#[test]
fn an_estimate_is_enough_in_a_later_block_and_second() {
    let (node, mut caller) = (solo(), Caller::default());
    let [checkpoint] = caller.deploy(&node, [CHECKPOINT]);
    let call = json!({ "to": checkpoint });
    // The node may make a block at any moment, so only a try that none came into counts.
    let tried = (0..100).find_map(|_| {
        let latest = node.ask("eth_getBlockByNumber", ["latest"]);
        let [height, time] = ["number", "timestamp"].map(|field| word(number(&latest[field])).to_string());
        let set = json!({ checkpoint.to_eip55(): { "stateDiff": { height: word(1), time: word(1) } } });
        let blocks = [json!("latest"), json!("pending"), latest["number"].clone()];
        let estimates = blocks.map(|block| number(&node.ask("eth_estimateGas", (&call, block, &set))));
        (node.ask("eth_blockNumber", json!([])) == latest["number"]).then_some(estimates)
    });
    let [latest, pending, by_height] = tried.unwrap();
    let used = number(&node.receipt_of(&caller.call(checkpoint, []))["gasUsed"]);
    assert!(latest >= used && pending == latest && by_height < 30_000, "{tried:?} for {used}");
}

#[test]
fn a_call_that_fails_gets_the_error_that_geth_gives() {
    let (node, mut caller) = (solo(), Caller::default());
    let [revert, endless] = caller.deploy(&node, [REVERT, LOOP]);
    let price = hex(RULES.min_ethereum_price.0);
    for method in ["eth_call", "eth_estimateGas"] {
        let error = |input: &[u8]| node.error(method, json!([{ "to": revert, "data": data(input) }]));
        assert_eq!(
            error(&error_no()),
            json!({ "code": 3, "message": "execution reverted: no", "data": data(error_no()) })
        );
        assert_eq!(error(&[1]), json!({ "code": 3, "message": "execution reverted", "data": "0x01" }));
        for (call, code, words) in [
            (json!({ "from": PAYEE, "to": revert, "value": "0x1" }), -32000, "insufficient funds"),
            (json!({ "from": PAYEE, "to": revert, "maxFeePerGas": price }), -32000, "insufficient funds"),
            (json!({ "from": Caller::address(), "to": revert, "gasPrice": "0x1" }), -32000, "less than block base fee"),
            (json!({ "to": revert, "gasPrice": price, "maxFeePerGas": price }), -32000, "both gasPrice and"),
            (json!({ "to": revert, "chainId": "0x1" }), -32000, "chainId does not match"),
            (json!({ "data": "0xfe" }), -32000, "invalid opcode"),
            (json!({ "to": revert, "data": "0x01", "input": "0x02" }), -32602, "not equal"),
            (json!({ "to": "0x12" }), -32602, "parameter 1"),
        ] {
            node.assert_refuses(method, json!([call]), code, words);
        }
        node.assert_refuses(method, json!([{}, hex(u64::MAX)]), -32000, "header not found");
        let both = json!({ PAYEE.to_eip55(): { "state": {}, "stateDiff": {} } });
        node.assert_refuses(method, json!([{}, "latest", both]), -32602, "both 'state' and 'stateDiff'");
    }
    node.assert_refuses("eth_call", json!([{ "to": endless, "gas": hex(u64::MAX) }]), -32000, "out of gas");
    node.assert_refuses("eth_call", json!([{ "to": endless, "gas": "0x1" }]), -32000, "intrinsic gas too low");
    node.assert_refuses("eth_estimateGas", json!([{ "to": endless }]), -32000, "exceeds allowance (16777216)");
    let poor = json!({ PAYEE.to_eip55(): { "balance": hex(RULES.min_ethereum_price.0 * 30_000) } });
    let params = json!([{ "from": PAYEE, "to": endless, "gasPrice": price }, "latest", poor]);
    node.assert_refuses("eth_estimateGas", params, -32000, "allowance (30000): insufficient funds");
    node.assert_refuses("eth_getStorageAt", json!([revert, "0xg"]), -32602, "64 hex digits");
}

#[test]
fn an_estimate_is_enough_for_deep_calls_and_refunds_and_exact_for_a_plain_transfer() {
    let (node, mut caller) = (solo(), Caller::default());
    let [recurse, store] = caller.deploy(&node, [RECURSE, STORE]);
    let estimate = |call: Value| number(&node.ask("eth_estimateGas", [call]));
    for (to, input, slot, value) in [(recurse, 40, "0x1", 1), (store, 5, "0x0", 5), (store, 0, "0x0", 0)] {
        let gas = estimate(json!({ "from": Caller::address(), "to": to, "data": word(input) }));
        let receipt = node.receipt_of(&caller.sign(Some(to), &word(input).0, |call| call.gas_limit = gas));
        assert_eq!(node.ask("eth_getStorageAt", (to, slot)), json!(word(value)), "{receipt}");
        assert!(gas < number(&receipt["gasUsed"]) * 3 / 2, "{gas} for {receipt}");
    }
    assert_eq!(estimate(json!({ "from": PAYEE, "to": PAYEE, "data": "0x", "value": "0x1" })), 21_000);
    let list = json!([{ "address": PAYEE, "storageKeys": [Hash::ZERO] }]);
    assert_eq!(estimate(json!({ "to": PAYEE, "accessList": list })), 25_300);
    let mut identity = Address::ZERO;
    identity.0[19] = 4;
    assert!(estimate(json!({ "to": identity })) > 21_000);
}

#[test]
fn an_access_list_names_what_a_call_touches_and_gives_its_gas() {
    let (node, mut caller) = (solo(), Caller::default());
    let [forward, store, revert] = caller.deploy(&node, [FORWARD, STORE, REVERT]);
    let input = forwarding(1, store);
    let found = node.ask("eth_createAccessList", [json!({ "to": forward, "data": data(&input) })]);
    assert_eq!(found["accessList"], json!([{ "address": store, "storageKeys": [Hash::ZERO] }]));
    let listed = caller.sign(Some(forward), &input, |call| call.access_list = vec![(store, vec![Hash::ZERO])]);
    assert_eq!(node.receipt_of(&listed)["gasUsed"], found["gasUsed"]);
    assert_eq!(node.ask("eth_createAccessList", [json!({ "to": revert })])["error"], "execution reverted");
}

/// The logs of a frame, then those of its calls.
fn logs_in(frame: &Value) -> Vec<Value> {
    let list = |field| frame[field].as_array().cloned().unwrap_or_default();
    list("logs").into_iter().chain(list("calls").iter().flat_map(logs_in)).collect()
}

#[test]
fn a_trace_leaves_out_the_logs_of_a_call_that_reverts() {
    let (node, tracer) = (solo(), json!({ "tracer": "callTracer", "tracerConfig": { "withLog": true } }));
    // Each creation emits an empty log, and then stops or reverts.
    let logs = |code| logs_in(&node.ask("debug_traceCall", (json!({ "data": code }), "latest", &tracer))).len();
    assert_eq!(["0x5f5fa000", "0x5f5fa05f5ffd"].map(logs), [1, 0]);
}

#[test]
fn a_trace_shows_what_each_call_of_a_block_saw_and_did() {
    let (node, mut caller) = (solo(), Caller::default());
    let [forward, store, observe, revert] = caller.deploy(&node, [FORWARD, STORE, OBSERVE, REVERT]);
    let tracer = json!({ "tracer": "callTracer", "tracerConfig": { "withLog": true } });
    let plain = caller.sign(Some(PAYEE), &[], |call| (call.gas_limit, call.value) = (21_000, Amount(3)));
    let (first, nested) = (caller.call(store, word(1).0), caller.call(forward, forwarding(2, store)));
    let sent = [first, plain, nested, caller.call(observe, []), caller.call(revert, error_no())];
    node.settle(&sent);
    let traced = sent.map(|transfer| {
        let receipt = node.ask("eth_getTransactionReceipt", [transfer.id()]);
        let trace = node.ask("debug_traceTransaction", (transfer.id(), &tracer));
        let expected = [&receipt["gasUsed"], &receipt["to"], &hex(transfer.gas_limit())];
        assert_eq!([&trace["gasUsed"], &trace["to"], &trace["gas"]], expected);
        let of_block = node.ask("debug_traceBlockByNumber", (&receipt["blockNumber"], &tracer));
        let at = number(&receipt["transactionIndex"]) as usize;
        assert_eq!(of_block[at], json!({ "txHash": transfer.id(), "result": trace }));
        let indices = |logs: Vec<Value>, field| logs.iter().map(|log| log[field].clone()).collect::<Vec<_>>();
        assert_eq!(indices(logs_in(&trace), "index"), indices(receipt["logs"].as_array().unwrap().clone(), "logIndex"));
        (trace, receipt)
    });
    let [_, (plain, _), (nested, _), (observed, receipt), (reverted, _)] = traced;
    assert_eq!([&plain["type"], &plain["value"]], ["CALL", "0x3"]);
    let inner = &nested["calls"][0];
    assert_eq!([&inner["output"], &inner["logs"][0]["topics"][0]], [&json!(word(1)), &json!(word(2))]);
    assert_eq!(observed["output"], receipt["logs"][0]["data"]);
    let block = node.ask("eth_getBlockByHash", [&receipt["blockHash"]]);
    let tail = [&block["parentHash"], &block["mixHash"]].map(|hash| &hash.as_str().unwrap()[2..]).concat();
    assert!(observed["output"].as_str().unwrap().ends_with(&tail));
    assert_eq!([&reverted["error"], &reverted["revertReason"]], ["execution reverted", "no"]);

    let tried =
        node.ask("debug_traceCall", (json!({ "to": forward, "data": data(forwarding(3, store)) }), "latest", &tracer));
    assert_eq!(tried["calls"][0]["output"], json!(word(2)));
    node.assert_refuses("debug_traceTransaction", json!([Hash::ZERO, tracer]), -32000, "transaction not found");
    for other in [json!({ "tracer": "prestateTracer" }), json!({}), Value::Null] {
        node.assert_refuses("debug_traceTransaction", json!([Hash::ZERO, other]), -32602, "only the call tracer");
    }
}

#[test]
fn a_trace_names_a_contract_that_destroys_itself_in_its_own_favour() {
    let (node, mut caller) = (solo(), Caller::default());
    let [forward, destroy] = caller.deploy(&node, [FORWARD, DESTROY]);
    for balance in [5_u64, 10] {
        let call = caller.sign(Some(forward), &forwarding(0, destroy), |call| call.value = Amount(5));
        let id = node.receipt_of(&call)["transactionHash"].take();
        let trace = node.ask("debug_traceTransaction", (id, json!({ "tracer": "callTracer" })));
        let shown = ["type", "from", "to", "value"].map(|field| &trace["calls"][0]["calls"][0][field]);
        assert_eq!(json!(shown), json!(["SELFDESTRUCT", destroy, destroy, hex(balance)]));
    }
}

#[test]
fn the_deepest_trace_is_given_and_a_huge_one_is_refused() {
    let (node, mut caller) = (solo(), Caller::default());
    let ([recurse, chatter], tracer) = (caller.deploy(&node, [RECURSE, CHATTER]), json!({ "tracer": "callTracer" }));
    let deep = json!({ "id": 1, "method": "debug_traceCall", "params": [{ "to": recurse, "data": word(2_000) }, "latest", tracer] });
    let reply = String::from_utf8(node.rpc.post(deep.to_string().as_bytes()).unwrap()).unwrap();
    assert!(reply.matches("\"calls\"").count() > 400);
    node.assert_refuses(
        "debug_traceCall",
        json!([{ "to": chatter }, "latest", tracer]),
        -32005,
        "trace is over the limit",
    );
    let id = node.receipt_of(&caller.call(chatter, []))["transactionHash"].take();
    node.assert_refuses("debug_traceTransaction", json!([id, tracer]), -32005, "trace is over the limit");
}

#[test]
fn a_flood_of_calls_is_refused_past_its_limit_while_reads_and_transfers_go_on() {
    let (node, mut caller) = (solo(), Caller::default());
    let ([endless], was_refused, done) = (caller.deploy(&node, [LOOP]), AtomicBool::new(false), AtomicBool::new(false));
    std::thread::scope(|scope| {
        for _ in 0..MAX_SLOW_QUERIES + 8 {
            scope.spawn(|| {
                let (rpc, call) = (Rpc::new(node.rpc.url().clone()), json!({ "to": endless, "gas": hex(500_000) }));
                for _ in (0..1_000).take_while(|_| !done.load(Relaxed)) {
                    let error = rpc.call::<Value>("eth_call", [&call]).unwrap_err();
                    if error.fault().is_some_and(|fault| fault.code == -32005) {
                        return was_refused.store(true, Relaxed);
                    }
                }
            });
        }
        until("a call is refused", || was_refused.load(Relaxed).then_some(()));
        assert_eq!(node.ask("eth_estimateGas", [json!({ "to": PAYEE })]), "0x5208");
        assert_eq!(node.receipt_of(&pay(2, Form::Ethereum, 0))["status"], "0x1");
        done.store(true, Relaxed);
    });
}
