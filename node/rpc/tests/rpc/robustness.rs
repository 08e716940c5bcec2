//! Bad requests get proper errors, and no amount of asking stops the chain.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use serde_json::{Value, json};
use sherd_client::{Batch, Call, Rpc};
use sherd_primitives::Form;
use sherd_rpc::limits::{MAX_BATCH, MAX_CONNECTIONS, MAX_QUEUED_TRANSFERS, MAX_REQUEST_BYTES};

use crate::network::{PAYEE, RUNTIME, TIMEOUT, halted, pay, solo, until};

fn exchange(address: std::net::SocketAddr, head: &str, body: &[u8]) -> String {
    let (mut stream, mut reply) = (TcpStream::connect(address).unwrap(), String::new());
    stream.set_read_timeout(Some(TIMEOUT)).unwrap();
    stream.set_write_timeout(Some(TIMEOUT)).unwrap();
    write!(stream, "{head}\r\nhost: node\r\nconnection: close\r\ncontent-length: {}\r\n\r\n", body.len()).unwrap();
    stream.write_all(body).unwrap();
    stream.read_to_string(&mut reply).unwrap();
    reply
}

#[test]
fn any_valid_id_is_echoed_as_written_and_a_notification_gets_nothing() {
    let node = solo();
    for id in ["0", "-1", "1.50", "18446744073709551616", "null", r#""1""#, r#""\u0041<""#] {
        let reply = node.rpc.post(format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"GetNetworkId"}}"#).as_bytes());
        assert_eq!(reply.unwrap(), format!(r#"{{"jsonrpc":"2.0","id":{id},"result":"909"}}"#).as_bytes());
    }
    assert!(node.rpc.post(br#"{"jsonrpc":"2.0","method":"GetNetworkId"}"#).unwrap().is_empty());
    assert_eq!(node.post("\u{feff}\r\n{\"id\":1,\"method\":\"GetNetworkId\"}\r\n")["result"], "909");
}

#[test]
fn bad_requests_get_errors_that_name_the_cause() {
    let node = solo();
    let deep =
        format!(r#"{{"id":1,"method":"eth_getBlockByNumber","params":[{}{}]}}"#, "[".repeat(9_999), "]".repeat(9_999));
    for (body, code, words) in [
        ("", -32700, "not JSON"),
        (r#"{"id":1,"#, -32700, "not JSON"),
        ("[]", -32600, "empty"),
        ("7", -32600, "is an object"),
        (r#"{"id":[1],"method":"GetNetworkId"}"#, -32600, "an id is"),
        (r#"{"id":1,"jsonrpc":"1.0","method":"GetNetworkId"}"#, -32600, "2.0"),
        (r#"{"id":1,"method":5}"#, -32600, "needs a method"),
        (r#"{"id":1,"method":"eth_fillTransaction"}"#, -32601, "rpc.discover"),
        (r#"{"id":1,"method":"GetDSBlock"}"#, -32601, "GetDsBlock"),
        (r#"{"id":1,"method":"GetSmartContractState"}"#, -32601, "contracts are not supported"),
        (r#"{"id":1,"method":"eth_sendTransaction"}"#, -32601, "holds no keys"),
        (r#"{"id":1,"method":"eth_subscribe","params":["newHeads"]}"#, -32601, "WebSocket"),
        (r#"{"id":1,"method":"GetBalance"}"#, -32602, "(address): it is missing"),
        (r#"{"id":1,"method":"GetBalance","params":{"address":"00"}}"#, -32602, "array"),
        (r#"{"id":1,"method":"GetBalance","params":["0x12"]}"#, -32602, "40 hex digits"),
        (r#"{"id":1,"method":"GetTxBlock","params":[-1]}"#, -32602, "whole number"),
        (r#"{"id":1,"method":"eth_sendRawTransaction","params":["0xf"]}"#, -32602, "hex digits"),
        (r#"{"id":1,"method":"CreateTransaction","params":[{}]}"#, -8, "missing field"),
        (&deep, -32602, "(block)"),
    ] {
        let error = node.post(body)["error"].take();
        assert!(error["code"] == code && error["message"].as_str().unwrap().contains(words), "{body:.80}: {error}");
    }
}

#[test]
fn a_mixed_batch_is_answered_in_order() {
    let (node, transfer) = (solo(), pay(1, Form::Ethereum, 0));
    let submit: Value = serde_json::from_slice(&Call::submit(&transfer).encode()).unwrap();
    let batch = json!([
        { "id": 9, "method": "GetTxBlock", "params": ["0"] },
        { "method": "eth_chainId" },
        [1, "2.0", "eth_chainId", []],
        { "id": 8, "method": "eth_sendRawTransaction", "params": ["0x00"] },
        submit,
        { "id": 7, "method": "eth_chainId" },
    ]);
    let replies = node.post(&batch.to_string()).as_array().unwrap().clone();
    assert_eq!(replies.iter().map(|reply| reply["id"].clone()).collect::<Value>(), json!([9, null, 8, 0, 7]));
    assert_eq!([&replies[1]["error"]["code"], &replies[2]["error"]["code"]], [-32600, -32000]);
    assert_eq!([&replies[3]["result"], &replies[4]["result"]], [&json!(transfer.id()), &json!("0x838d")]);
}

#[test]
fn a_huge_batch_or_body_is_refused_with_its_limit() {
    let node = solo();
    let batch = |calls| node.rpc.batch::<Value>(&Batch::new(&vec![Call::new("eth_chainId", ()); calls]));
    assert_eq!(batch(MAX_BATCH).unwrap().len(), MAX_BATCH);
    assert!(batch(MAX_BATCH + 1).unwrap_err().fault().unwrap().message.contains("the limit is 2000"));
    let reply = exchange(node.address, "POST / HTTP/1.1", &vec![b' '; MAX_REQUEST_BYTES + 1]);
    assert!(reply.starts_with("HTTP/1.1 413") && reply.contains("over the limit of 2097152 bytes"), "{reply}");
}

#[test]
fn a_client_that_is_still_sending_gets_its_refusal() {
    let (node, huge) = (halted(Default::default()), vec![b' '; 16 * MAX_REQUEST_BYTES]);
    let error = node.rpc.post(&huge).unwrap_err().to_string();
    assert!(error.contains("over the limit of 2097152 bytes"), "{error}");
    assert!(exchange(node.address, "PUT / HTTP/1.1", &huge).starts_with("HTTP/1.1 404"));
}

#[test]
fn a_connection_too_many_is_told_so() {
    let node = halted(Default::default());
    let held: Vec<_> = (0..MAX_CONNECTIONS).map(|_| TcpStream::connect(node.address).unwrap()).collect();
    let newcomer = Rpc::new(node.rpc.url().clone());
    for bytes in [1, MAX_REQUEST_BYTES] {
        let error = newcomer.post(&vec![b' '; bytes]).unwrap_err().to_string();
        assert!(error.contains("too many connections: this node serves 512 at once"), "{error}");
    }
    drop(held);
    until("there is room again", || newcomer.call::<Value>("GetNetworkId", ()).ok());
}

#[test]
fn browsers_and_bare_curl_may_call() {
    let node = solo();
    let head = "OPTIONS / HTTP/1.1\r\norigin: http://app.example\r\naccess-control-request-method: POST\r\n\
        access-control-request-headers: content-type";
    let preflight = exchange(node.address, head, b"");
    assert!(preflight.starts_with("HTTP/1.1 200") && preflight.contains("access-control-allow-headers: content-type"));
    let reply = exchange(node.address, "POST / HTTP/1.1", br#"{"id":1,"method":"GetNetworkId"}"#);
    assert!(reply.contains("access-control-allow-origin: *") && reply.ends_with(r#""result":"909"}"#), "{reply}");
}

#[test]
fn transfers_become_final_while_clients_poll_hard() {
    const TRANSFERS: u32 = 10;
    let (node, done) = (solo(), AtomicBool::new(false));
    let calls = [
        Call::new("sherd_status", ()),
        Call::new("GetLatestTxBlock", ()),
        Call::new("eth_getBlockByNumber", ("latest", true)),
        Call::new("eth_getTransactionByHash", [sherd_primitives::Hash::ZERO]),
        Call::new("eth_getTransactionCount", (PAYEE, "pending")),
    ];
    let batch = Batch::new(&calls.iter().cycle().take(100).cloned().collect::<Vec<_>>());
    let deadline = Instant::now() + TRANSFERS * TIMEOUT;
    std::thread::scope(|scope| {
        let sender = scope
            .spawn(|| (0..u64::from(TRANSFERS)).for_each(|nonce| _ = node.settle(&[pay(1, Form::Zilliqa, nonce)])));
        for _ in 0..16 {
            scope.spawn(|| {
                while !done.load(Ordering::Relaxed) {
                    assert!(Instant::now() < deadline, "timed out waiting for the sender");
                    assert!(node.rpc.batch::<Value>(&batch).unwrap().iter().all(Result::is_ok));
                }
            });
        }
        let sent = sender.join();
        done.store(true, Ordering::Relaxed);
        sent.unwrap();
    });
    assert_eq!(node.ask("sherd_status", ())["view_changes"], 0);
}

#[test]
fn a_halted_node_still_answers_and_shows_the_stall() {
    let node = halted(Default::default());
    let stalled = |status: &Value| status["last_block_age_ms"].as_u64() > Some(1_000) && status["peers"] == 0;
    let status = until("the stall shows", || Some(node.ask("sherd_status", ())).filter(stalled));
    assert_eq!(status["seats"][0]["committee"], "directory");
    assert_eq!(status["seats"][0]["height"], status["height"].as_u64().unwrap() + 1);
    assert_eq!(node.ask("sherd_getBlock", ())["hash"], status["block_hash"]);
    node.accept(&[pay(1, Form::Zilliqa, 0)]);
}

#[test]
fn a_port_in_use_is_named() {
    let first = RUNTIME.block_on(sherd_rpc::bind(([127, 0, 0, 1], 0).into())).unwrap();
    let error = RUNTIME.block_on(sherd_rpc::bind(first.address())).unwrap_err().to_string();
    assert!(error.contains(&format!("port {} is in use", first.address().port())), "{error}");
}

#[test]
fn a_flood_of_batches_is_refused_whole_while_a_wallet_gets_in() {
    let (node, refused) = (solo(), AtomicBool::new(false));
    let mut calls = vec![Call::submit(&pay(1, Form::Ethereum, 0)); MAX_BATCH - 1];
    calls.push(Call::new("GetNetworkId", ()));
    let batch = Batch::new(&calls);
    let flood = || {
        until("a batch is refused", || {
            let mut outcomes = node.rpc.batch::<Value>(&batch).unwrap();
            assert_eq!(outcomes.pop().unwrap().unwrap(), "909", "queries are answered all the same");
            assert!(outcomes.iter().all(|outcome| *outcome == outcomes[0]));
            if let Err(fault) = &outcomes[0] {
                assert_eq!(
                    (fault.code, &*fault.message),
                    (-32000, "the node is busy checking transfers; try again shortly")
                );
                node.accept(&[pay(2, Form::Zilliqa, 0)]);
                refused.store(true, Ordering::Relaxed);
            }
            refused.load(Ordering::Relaxed).then_some(())
        })
    };
    std::thread::scope(|scope| (0..MAX_QUEUED_TRANSFERS / MAX_BATCH + 8).for_each(|_| drop(scope.spawn(flood))));
    assert!(node.rpc.batch::<Value>(&batch).unwrap().iter().all(Result::is_ok), "the queue has emptied");
}
