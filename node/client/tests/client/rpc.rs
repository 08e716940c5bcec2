//! The client against a node that follows a script.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use serde_json::{Value, json};
use sherd_client::{Batch, Call, Rpc, RpcFailure, RpcUrl, WaitError};
use sherd_primitives::{AccountKey, Address, Amount, Form, Hash, Transfer, TransferRules};

const TIMEOUT: Duration = Duration::from_secs(20);

/// Answers requests in turn and gives them back. It takes one connection, so every test also proves keep-alive.
fn scripted(replies: Vec<(u16, Value)>) -> (Rpc, JoinHandle<Vec<Value>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let rpc = Rpc::new(listener.local_addr().unwrap().to_string().parse().unwrap());
    let node = thread::spawn(move || {
        let mut stream = BufReader::new(listener.accept().unwrap().0);
        let answer = |(status, reply): (u16, Value)| {
            let head: Vec<_> =
                stream.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
            let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
            let request = serde_json::from_reader(stream.by_ref().take(length.parse().unwrap())).unwrap();
            let body = reply.to_string();
            let response = format!("HTTP/1.1 {status} X\r\ncontent-length: {}\r\n\r\n{body}", body.len());
            stream.get_mut().write_all(response.as_bytes()).unwrap();
            request
        };
        replies.into_iter().map(answer).collect()
    });
    (rpc, node)
}

fn result(id: usize, result: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "result": result })
}

fn fault(id: Option<usize>, code: i64, message: &str) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "error": { "code": code, "message": message } })
}

fn status(state: u8, status: u8, reason: &str) -> (u16, Value) {
    let address = Address([1; 20]).to_plain();
    let fields = json!({
        "modificationState": state, "status": status, "epochUpdated": "12", "senderAddr": address, "toAddr": address,
        "reason": reason,
    });
    (200, result(0, fields))
}

#[test]
fn urls_are_read_as_people_type_them() {
    let cases = [
        ("4300", "http://127.0.0.1:4300", true),
        (" localhost\n", "http://localhost:4201", true),
        ("[::1]:80", "http://[::1]:80", true),
        ("WS://127.0.0.1:1/", "http://127.0.0.1:1", true),
        ("https://me:secret@node.example/rpc", "https://node.example/rpc", false),
    ];
    for (typed, shown, local) in cases {
        let url: RpcUrl = typed.parse().unwrap();
        assert_eq!((url.to_string().as_str(), url.is_local()), (shown, local));
    }
    for typed in ["", "http://", "ftp://node.example", "localhost:99999", "localhost:port", "two words"] {
        assert!(typed.parse::<RpcUrl>().is_err(), "{typed}");
    }
}

#[test]
fn a_submitted_transfer_of_either_form_reaches_the_node_intact() {
    let (rules, key) = (TransferRules::new(909), AccountKey::random());
    let [zilliqa, ethereum] = [Form::Zilliqa, Form::Ethereum]
        .map(|form| key.pay(form, Address([1; 20]), Amount::coins(1), 0, &rules).unwrap());
    let (rpc, node) = scripted(vec![(200, json!([fault(Some(1), -32000, "nonce too low"), result(0, json!("ok"))]))]);
    let outcomes = rpc.batch::<String>(&Batch::new(&[Call::submit(&zilliqa), Call::submit(&ethereum)])).unwrap();
    assert_eq!(outcomes[0].as_deref(), Ok("ok"), "outcomes follow the calls, not the replies");
    assert_eq!(outcomes[1].as_ref().unwrap_err().code, -32000);

    let calls = &node.join().unwrap()[0];
    let first = serde_json::from_value(calls[0]["params"][0].clone()).unwrap();
    assert_eq!(Transfer::from_zilliqa(&first, &rules), Ok(zilliqa));
    let second = const_hex::decode(calls[1]["params"][0].as_str().unwrap()).unwrap();
    assert_eq!(Transfer::from_ethereum(&second, &rules), Ok(ethereum));
}

#[test]
fn a_bad_reply_is_an_error_that_names_the_node_and_cannot_steer_a_terminal() {
    let (rpc, _node) = scripted(vec![
        (200, fault(Some(0), -8, "no\u{1b}[2J\nway\u{202e}")),
        (200, json!({})),
        (502, json!("gateway")),
        (413, fault(None, -32007, "too big")),
        (200, json!([result(0, json!(1)), result(0, json!(1))])),
    ]);
    let call = || rpc.call::<Value>("any", ()).unwrap_err();
    assert_eq!(call().to_string(), format!("the node at {} refused: no[2J way (code -8)", rpc.url()));
    assert!(matches!(call().failure, RpcFailure::Unreadable(_)));
    assert!(matches!(call().failure, RpcFailure::Status(502)));
    let batch = || rpc.batch::<Value>(&Batch::new(&vec![Call::new("any", ()); 2])).unwrap_err();
    assert_eq!(batch().fault().unwrap().code, -32007);
    assert!(matches!(batch().failure, RpcFailure::Unreadable(_)));
}

#[test]
fn a_silent_node_times_out() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let rpc = Rpc::new(listener.local_addr().unwrap().to_string().parse().unwrap());
    let error = rpc.with_timeout(Duration::from_millis(50)).chain_id().unwrap_err();
    assert!(matches!(error.failure, RpcFailure::Timeout), "{error}");
}

#[test]
fn waiting_outlasts_failures_and_ends_only_on_a_verdict_or_the_deadline() {
    let unknown = (200, fault(Some(0), -20, "Txn Hash not Present"));
    let (rpc, _node) = scripted(vec![
        unknown,
        (503, json!("")),
        status(1, 2, ""),
        status(2, 3, ""),
        status(2, 21, "low balance"),
        status(1, 4, "an earlier nonce"),
    ]);
    assert_eq!(rpc.wait_until_final(Hash::ZERO, TIMEOUT).unwrap().height, Some(12));
    let dropped = rpc.wait_until_final(Hash::ZERO, TIMEOUT);
    assert!(matches!(dropped, Err(WaitError::Dropped(reason)) if reason.contains("balance")));
    let late = rpc.wait_until_final(Hash::ZERO, Duration::ZERO);
    assert!(matches!(late, Err(WaitError::TimedOut(reason)) if reason.contains("earlier nonce")));
}
