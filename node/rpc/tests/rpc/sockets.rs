//! Both WebSocket protocols, on the port and path of HTTP.

use std::time::Instant;

use serde_json::{Value, json};
use sherd_primitives::Form;
use sherd_rpc::limits::{MAX_REQUEST_BYTES, MAX_SUBSCRIPTIONS};
use soketto::handshake::{Client, ServerResponse};
use tokio::net::TcpStream;
use tokio_util::compat::{Compat, TokioAsyncReadCompatExt};

use crate::network::{Node, PAYEE, Plan, RUNTIME, TIMEOUT, halted, hex, pay, plain, solo};

pub(crate) struct Socket(soketto::Sender<Compat<TcpStream>>, soketto::Receiver<Compat<TcpStream>>);

impl Socket {
    pub(crate) fn open(node: &Node) -> Self {
        RUNTIME.block_on(async {
            let mut client = Client::new(TcpStream::connect(node.address).await.unwrap().compat(), "node", "/");
            let response = tokio::time::timeout(TIMEOUT, client.handshake()).await.unwrap();
            assert!(matches!(response.unwrap(), ServerResponse::Accepted { .. }));
            let (sender, receiver) = client.into_builder().finish();
            Self(sender, receiver)
        })
    }

    /// The next message, or `None` once the socket has closed.
    fn next(&mut self) -> Option<Value> {
        let mut message = Vec::new();
        let received =
            RUNTIME.block_on(async { tokio::time::timeout(TIMEOUT, self.1.receive_data(&mut message)).await });
        received.unwrap().ok().map(|_| serde_json::from_slice(&message).unwrap())
    }

    /// The next message that is `wanted`, or `None` once the socket has closed.
    pub(crate) fn find(&mut self, wanted: impl Fn(&Value) -> bool) -> Option<Value> {
        let start = Instant::now();
        while start.elapsed() < TIMEOUT {
            let message = self.next()?;
            if wanted(&message) {
                return Some(message);
            }
        }
        panic!("timed out: only other messages came");
    }

    /// Sends a message, and gives the next one that is not a notification.
    pub(crate) fn request(&mut self, message: &impl ToString) -> Option<Value> {
        RUNTIME.block_on(self.0.send_text(message.to_string())).ok()?;
        self.find(|it| it["type"] != "Notification" && it["method"].is_null())
    }

    pub(crate) fn call(&mut self, method: &str, params: Value) -> Value {
        self.request(&json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params })).unwrap()
    }
}

#[test]
fn ethereum_subscribers_get_every_head_in_order_until_they_unsubscribe() {
    let node = solo();
    let mut socket = Socket::open(&node);
    let id = socket.call("eth_subscribe", json!(["newHeads"]))["result"].take();
    node.settle(&[pay(1, Form::Ethereum, 0)]);
    let heads: Vec<_> = (0..5).map(|_| socket.next().unwrap()["params"].take()).collect();
    for pair in heads.windows(2) {
        assert_eq!([&pair[1]["subscription"], &pair[1]["result"]["parentHash"]], [&id, &pair[0]["result"]["hash"]]);
    }
    assert_eq!(socket.call("eth_unsubscribe", json!([id]))["result"], true);
    assert_eq!(socket.call("eth_unsubscribe", json!([id]))["result"], false);

    node.settle(&[pay(1, Form::Ethereum, 1)]);
    RUNTIME.block_on(socket.0.send_text(r#"{"id":2,"method":"eth_chainId"}"#)).unwrap();
    assert_eq!(socket.next().unwrap()["result"], hex(33_677), "no head came first");
}

#[test]
fn zilliqa_subscribers_get_blocks_and_their_own_transfers() {
    let (node, transfer) = (solo(), pay(1, Form::Zilliqa, 0));
    let mut socket = Socket::open(&node);
    for query in [json!({ "query": "NewBlock" }), json!({ "query": "TxnLog", "addresses": [PAYEE.to_bech32()] })] {
        assert_eq!(socket.request(&query), Some(query));
    }
    let height = node.settle(std::slice::from_ref(&transfer));
    let is_ours = |it: &Value| it["values"][0]["value"]["TxBlock"]["header"]["BlockNum"] == height.to_string().as_str();
    let values = socket.find(is_ours).unwrap()["values"].take();
    let (id, payee) = (plain(transfer.id()), PAYEE.to_plain());
    assert_eq!(values[0]["value"], json!({ "TxBlock": node.ask("GetTxBlock", [height]), "TxHashes": [[id], []] }));
    let log = json!({
        "ID": id, "fromAddr": transfer.sender().to_plain(), "toAddr": payee, "amount": "1000000000000", "success": true,
        "amountWei": "1000000000000000000", "height": height,
    });
    assert_eq!(values[1], json!({ "query": "TxnLog", "value": [{ "address": payee, "log": [log] }] }));

    let stop = json!({ "query": "Unsubscribe", "type": "NewBlock" });
    assert_eq!(socket.request(&stop), Some(stop));
    let ended = json!([{ "query": "TxnLog" }, { "query": "Unsubscribe", "value": ["NewBlock"] }]);
    assert_eq!(socket.next(), Some(json!({ "type": "Notification", "values": ended })));
    assert_eq!(socket.next().unwrap()["values"], json!([{ "query": "TxnLog" }]));
}

#[test]
fn bad_queries_get_errors_and_leave_the_socket_open() {
    let node = Plan { lookups: vec![false], ..Plan::default() }.start().remove(0);
    let mut socket = Socket::open(&node);
    for (query, words) in [
        (json!({ "query": "OldBlock" }), "invalid query field"),
        (json!({ "query": "Unsubscribe" }), "invalid type field"),
        (json!({ "query": "TxnLog", "addresses": [PAYEE] }), "ask a lookup node"),
    ] {
        assert!(socket.request(&query).unwrap()["error"].as_str().unwrap().contains(words), "{query}");
    }
    assert_eq!(socket.call("eth_subscribe", json!(["syncing"]))["error"]["code"], -32602);
    assert_eq!(socket.call("GetNetworkId", json!([]))["result"], "909");
}

#[test]
fn subscriptions_and_messages_have_limits() {
    let node = halted(Default::default());
    let mut socket = Socket::open(&node);
    let mut subscribe = || socket.call("eth_subscribe", json!(["newHeads"]));
    assert!((0..MAX_SUBSCRIPTIONS).all(|_| subscribe()["result"].is_string()));
    assert_eq!(subscribe()["error"]["code"], -32005);

    let mut socket = Socket::open(&node);
    let exchange = async {
        socket.0.send_text(" ".repeat(8 * MAX_REQUEST_BYTES)).await.unwrap();
        let soketto::Incoming::Closed(reason) = socket.1.receive(&mut Vec::new()).await.unwrap() else {
            panic!("open")
        };
        reason
    };
    let reason = RUNTIME.block_on(async { tokio::time::timeout(TIMEOUT, exchange).await }).unwrap();
    assert!(reason.code == 1009 && reason.descr.unwrap().contains("2097152 bytes"));
}
