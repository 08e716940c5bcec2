//! Ethereum's methods agree with what happened.

use serde_json::{Value, json};
use sherd_primitives::{Amount, Form, Hash};

use crate::network::{PAYEE, Plan, RULES, hex, pay, solo, until};

#[test]
fn transfers_of_both_forms_read_back_with_their_blocks() {
    let node = solo();
    for form in [Form::Ethereum, Form::Zilliqa] {
        let transfer = pay(1, form, 0);
        let height = hex(node.settle(std::slice::from_ref(&transfer)));
        let (receipt, shown) = (
            node.ask("eth_getTransactionReceipt", [transfer.id()]),
            node.ask("eth_getTransactionByHash", [transfer.id()]),
        );
        let fields = ["status", "gasUsed", "cumulativeGasUsed", "transactionIndex"].map(|field| &receipt[field]);
        assert_eq!(fields, ["0x1", "0x5208", "0x5208", "0x0"]);
        assert_eq!(receipt["effectiveGasPrice"], hex(RULES.min_ethereum_price.0));
        assert_eq!(shown["gasPrice"], receipt["effectiveGasPrice"]);
        let fields = ["from", "to", "value", "nonce", "blockNumber"].map(|field| shown[field].clone());
        assert_eq!(fields, [json!(transfer.sender()), json!(PAYEE), hex(Amount::coins(1).0), hex(0), height.clone()]);

        let block = node.ask("eth_getBlockByNumber", (&height, false));
        assert_eq!([&block["hash"], &block["transactions"]], [&receipt["blockHash"], &json!([transfer.id()])]);
        assert_eq!(shown["blockTimestamp"], block["timestamp"]);
        assert_eq!(block["baseFeePerGas"], node.ask("eth_gasPrice", ()));
        assert_eq!(node.ask("eth_getBlockByHash", (&block["hash"], true))["transactions"], json!([shown]));
        assert_eq!(node.ask("eth_getTransactionByBlockNumberAndIndex", (&height, "0x0")), shown);
        assert_eq!(node.ask("eth_getTransactionByBlockHashAndIndex", (&block["hash"], u64::MAX)), Value::Null);
        assert_eq!(node.ask("eth_getBlockReceipts", [&height]), json!([receipt]));
        assert_eq!(node.ask("eth_getBlockTransactionCountByNumber", [&height]), "0x1");
    }
    assert_eq!(node.ask("eth_getBlockByNumber", [hex(u64::MAX)]), Value::Null);
    assert_eq!(node.ask("eth_getBlockByHash", [Hash::ZERO]), Value::Null);
}

#[test]
fn any_node_gives_a_recent_balance_however_many_blocks_ago() {
    let node = Plan { lookups: vec![false], ..Plan::default() }.start().remove(0);
    let height = node.settle(&[pay(1, Form::Ethereum, 0)]);
    let hash = node.ask("sherd_getBlock", [height - 1])["hash"].take();
    for before in [hex(height - 1), json!({ "blockHash": hash }), json!("earliest")] {
        assert_eq!(node.ask("eth_getBalance", (PAYEE, before)), "0x0");
    }
    for after in [hex(height), json!("safe"), json!("finalized"), json!("pending"), Value::Null] {
        assert_eq!(node.ask("eth_getBalance", (PAYEE, after)), hex(Amount::coins(1).0));
    }
    assert!(node.refusal("eth_getBalance", (PAYEE, hex(u64::MAX))).message.starts_with("header not found"));

    // Each transfer brings a block at once, which is quicker than waiting for idle ones.
    let mut nonces = 1..;
    until("many blocks pass", || {
        node.accept(&[pay(1, Form::Ethereum, nonces.next()?)]);
        (node.height() > height + 140).then_some(())
    });
    assert_eq!(node.ask("eth_getBalance", (PAYEE, hex(height))), hex(Amount::coins(1).0));
    assert_eq!(node.ask("eth_getTransactionCount", (pay(1, Form::Ethereum, 0).sender(), hex(height))), hex(1));
}

#[test]
fn fee_queries_give_the_fixed_base_fee() {
    let node = solo();
    let (height, base) = (node.settle(&[pay(1, Form::Ethereum, 0)]), hex(RULES.min_ethereum_price.0));
    let history = node.ask("eth_feeHistory", ("0x2", hex(height), [25, 75]));
    assert_eq!([&history["oldestBlock"], &history["baseFeePerGas"]], [&hex(height - 1), &json!([base, base, base])]);
    assert_eq!(history["reward"], json!([["0x0", "0x0"], ["0x0", "0x0"]]));
    assert!(history["gasUsedRatio"][0] == 0.0 && history["gasUsedRatio"][1].as_f64() > Some(0.0));
    assert_eq!(node.ask("eth_feeHistory", (u64::MAX, "latest"))["oldestBlock"], "0x0");
    for percentiles in [[75, 25], [0, 101]] {
        node.assert_refuses("eth_feeHistory", json!([1, "latest", percentiles]), -32602, "invalid reward percentile");
    }
}

#[test]
fn a_schnorr_signature_is_shown_with_a_low_s() {
    let node = solo();
    let transfers: Vec<_> = (0..64).map(|nonce| pay(1, Form::Zilliqa, nonce)).collect();
    assert!(transfers.iter().any(|transfer| transfer.details().signature[32] >= 0x80));
    node.settle(&transfers);
    for transfer in transfers {
        let shown = node.ask("eth_getTransactionByHash", [transfer.id()]);
        assert!(!shown["s"].as_str().unwrap().parse::<alloy_primitives::U256>().unwrap().bit(255), "{shown}");
    }
}
