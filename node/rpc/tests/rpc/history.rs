//! An address's history, page by page.

use serde_json::{Value, json};
use sherd_primitives::{Address, Amount, Form};

use crate::network::{FUNDS, PAYEE, RULES, key, pay, solo, until};

#[test]
fn pages_hold_each_transfer_once_before_and_after_the_index_takes_them() {
    let node = solo();
    let mut transfers: Vec<_> = (0..250).map(|nonce| pay(1, Form::Ethereum, nonce)).collect();
    let stranger = Address([8; 20]);
    transfers.push(key(1).pay(Form::Ethereum, stranger, Amount::ZERO, 250, &RULES).unwrap());
    let height = node.settle(&transfers);
    let check = || {
        let (mut entries, mut next) = (Vec::new(), Value::Null);
        for size in [100, 100, 50] {
            let mut page = node.ask("sherd_getHistory", (PAYEE, next));
            assert_eq!(page["entries"].as_array().unwrap().len(), size);
            entries.extend(page["entries"].as_array().unwrap().iter().map(|entry| entry["id"].clone()));
            next = page["next"].take();
        }
        assert_eq!(next, Value::Null);
        assert_eq!(entries, transfers[..250].iter().rev().map(|it| json!(it.id())).collect::<Vec<_>>());
        assert_eq!(node.ask("sherd_getHistory", [stranger])["entries"][0]["id"], json!(transfers[250].id()));
        let funded = key(2).ethereum_address();
        assert_eq!(
            node.ask("sherd_getHistory", [funded])["entries"],
            json!([{ "kind": "reward", "height": 0, "id": null, "from": null, "to": funded, "amount": FUNDS, "fee": "0" }])
        );
    };
    check();
    until("a run takes them", || (node.handle.archive().history_end().unwrap() > height).then_some(()));
    check();
    for cursor in ["", "x", "1-", "1-0", "1-0-", "1-4294967296-0", "18446744073709551615-0-0"] {
        assert_eq!(node.refusal("sherd_getHistory", (PAYEE, cursor)).code, -32602, "{cursor}");
    }
}
