//! What real clients sent gives its stated result through the server.

use serde_json::{Value, json};
use sherd_primitives::{Address, Hash};

use crate::network::{FUNDS, Node, Plan, TIMEOUT, halted, hex};

const ZILLIQA: &str = include_str!("../../../../vectors/zilliqa.json");
const ETHEREUM: &str = include_str!("../../../../vectors/ethereum.json");

fn entries(file: &str, sections: &[&str]) -> Vec<Value> {
    let vectors: Value = serde_json::from_str(file).unwrap();
    sections.iter().flat_map(|section| vectors[section].as_array().unwrap().clone()).collect()
}

fn text<'a>(entry: &'a Value, field: &str) -> &'a str {
    entry[field].as_str().unwrap()
}

fn funding(file: &str, field: &str) -> Node {
    let address = |account: &Value| text(account, field).parse::<Address>().unwrap();
    Plan { also_funded: entries(file, &["accounts"]).iter().map(address).collect(), ..Plan::default() }
        .start()
        .remove(0)
}

#[track_caller]
fn assert_refused(reply: &Value, (code, words): (i64, &str), name: &str) {
    let message = reply["error"]["message"].as_str().unwrap_or_default();
    assert!(reply["error"]["code"] == code && message.contains(words), "{name}: {reply}");
}

#[test]
fn every_spelling_of_an_address_names_its_account() {
    let node = funding(ZILLIQA, "address_hex");
    for account in entries(ZILLIQA, &["accounts"]) {
        let padded = format!(" {}\n", text(&account, "address_hex").to_uppercase());
        let spellings = ["address_hex", "address_checksum", "address_bech32"].map(|field| text(&account, field));
        for address in spellings.into_iter().chain([&*padded]) {
            assert_eq!(node.ask("GetBalance", [address]), json!({ "balance": FUNDS.to_qa().to_string(), "nonce": 0 }));
            assert_eq!(node.ask("eth_getBalance", [address]), hex(FUNDS.0));
        }
        let unknown = node.refusal("GetBalance", [&account["ethereum_address_of_same_key"]]);
        assert_eq!((unknown.code, &*unknown.message), (-5, "Account is not created"));
    }
}

#[test]
fn zilliqa_requests_are_accepted_under_their_ids_or_refused_by_name() {
    let (node, accounts) = (funding(ZILLIQA, "address_hex"), entries(ZILLIQA, &["accounts"]));
    let mut taken = Vec::new();
    for entry in entries(ZILLIQA, &["transfers", "pyzil_transfers", "signed_but_refused", "mismatched_request"]) {
        let (name, reply) = (text(&entry, "name"), node.post(text(&entry, "request_body")));
        let refusal = match name {
            "amount 2^128-1, nonce 2^31" | "largest gas price and gas limit" => (-8, "more than any account"),
            "another chain id (1)" => (-26, "CHAIN_ID incorrect"),
            "format version 2" => (-26, "version is 2"),
            "recipient is the zero address" => (-5, "zero address"),
            "gas limit 49" | "gas limit 0" => (-8, "needs 50"),
            "client's default gas limit of 1, which Zilliqa refuses" => (-8, "needs 50"),
            "data field set" => (-8, "contract calls are not supported"),
            "nonce 2^32+5, signed as 5" => (-26, "Unable to verify transaction"),
            // Entries reuse nonces, and only the first to take one can have it.
            _ if taken.iter().any(|earlier| takes_nonce_of(earlier, &entry)) => (-8, "nonce"),
            _ => {
                assert_eq!(reply["result"]["TranID"], entry["id"], "{name}: {reply}");
                let status = node.ask("GetTransactionStatus", [&entry["id"]]);
                let sender = &accounts[entry["sender"].as_u64().unwrap() as usize]["address_hex"];
                assert_eq!([&status["senderAddr"], &status["toAddr"]], [sender, &entry["to"]], "{name}");
                assert_eq!([&status["amount"], &status["nonce"]], [&entry["amount"], &entry["nonce"]], "{name}");
                taken.push(entry.clone());
                continue;
            }
        };
        assert_refused(&reply, refusal, name);
    }
    assert!(taken.len() >= 10, "{}", taken.len());
    let first = &taken[0];
    node.rpc.wait_until_final(text(first, "id").parse().unwrap(), TIMEOUT).unwrap();
    let shown = node.ask("GetTransaction", [&first["id"]]);
    assert_eq!(text(&shown, "signature"), format!("0x{}", text(first, "signature").to_uppercase()));
    assert_eq!(text(&shown, "senderPubKey"), format!("0x{}", text(&accounts[0], "public_key").to_uppercase()));
}

fn takes_nonce_of(earlier: &Value, later: &Value) -> bool {
    let same = |field: &str| earlier[field] == later[field];
    same("sender") && same("nonce") && !(same("id") && same("hash"))
}

#[test]
fn altered_zilliqa_signatures_are_refused() {
    let node = halted(Default::default());
    let original: Value = serde_json::from_str(text(&entries(ZILLIQA, &["transfers"])[0], "request_body")).unwrap();
    for entry in entries(ZILLIQA, &["invalid_signatures"]) {
        let mut request = original.clone();
        let transfer = &mut request["params"][0];
        transfer["pubKey"] = entry["public_key"].clone();
        transfer["signature"] = entry["signature"].clone();
        // The message ends with the gas limit.
        transfer["gasLimit"] = const_hex::decode(text(&entry, "message")).unwrap().pop().unwrap().to_string().into();
        assert_refused(&node.post(&request.to_string()), (-26, "Unable to verify transaction"), text(&entry, "name"));
    }
}

fn send_raw(node: &Node, entry: &Value) -> Value {
    node.post(&json!({ "id": 1, "method": "eth_sendRawTransaction", "params": [entry["raw"]] }).to_string())
}

#[test]
fn ethereum_transfers_are_accepted_and_read_back_field_for_field() {
    let (node, all) = (funding(ETHEREUM, "address"), entries(ETHEREUM, &["transfers"]));
    for (at, entry) in all.iter().enumerate() {
        let name = text(entry, "name");
        // An entry whose nonce is taken gets a chain of its own.
        let fresh =
            all[..at].iter().any(|earlier| takes_nonce_of(earlier, entry)).then(|| funding(ETHEREUM, "address"));
        let node = fresh.as_ref().unwrap_or(&node);
        assert_eq!(send_raw(node, entry)["result"], entry["hash"], "{name}");
        assert_eq!(node.ask("eth_getRawTransactionByHash", [&entry["hash"]]), entry["raw"], "{name}");

        let shown = node.ask("eth_getTransactionByHash", [&entry["hash"]]);
        for (ours, theirs) in [("from", "sender"), ("to", "to"), ("input", "data")] {
            assert_eq!(text(&shown, ours), text(entry, theirs).to_lowercase(), "{name}");
        }
        for field in ["r", "s"] {
            assert_eq!(text(&shown, field)[2..], *text(entry, field)[2..].trim_start_matches('0'), "{name}");
        }
        let numbers = [
            ("type", "type"),
            ("chainId", "chain_id"),
            ("nonce", "nonce"),
            ("value", "value"),
            ("v", "v"),
            ("gas", "gas_limit"),
            ("gasPrice", "gas_price"),
            ("maxFeePerGas", "max_fee_per_gas"),
            ("maxPriorityFeePerGas", "max_priority_fee_per_gas"),
        ];
        for (ours, theirs) in numbers.into_iter().filter(|(_, theirs)| !entry[theirs].is_null()) {
            let number: u128 = entry[theirs].to_string().trim_matches('"').parse().unwrap();
            assert_eq!(shown[ours], hex(number), "{ours} of {name}");
        }
        let draft = json!({ "to": shown["to"], "accessList": shown["accessList"] });
        assert_eq!(node.ask("eth_estimateGas", [draft]), shown["gas"], "{name}");
    }
    node.rpc.wait_until_final(text(&all[0], "hash").parse::<Hash>().unwrap(), TIMEOUT).unwrap();
}

#[test]
fn an_ethereum_transaction_that_can_never_apply_is_refused_by_name_and_costs_nothing() {
    let node = funding(ETHEREUM, "address");
    for entry in entries(ETHEREUM, &["signed_but_not_plain_transfers", "malformed"]) {
        let words = match text(&entry, "name") {
            "legacy without a chain id" => "only replay-protected (EIP-155)",
            "signed for 909 instead of 33677" => "invalid chain id",
            "contract creation" | "call data set" => continue,
            "value 2^256-1" => "more than any account",
            "gas limit 20999" => "intrinsic gas too low",
            "high s with parity flipped (EIP-2)" => "does not verify",
            _ => "not the canonical encoding",
        };
        assert_refused(&send_raw(&node, &entry), (-32000, words), text(&entry, "name"));
    }
    assert_eq!(node.ask("GetPendingTxns", ()), json!({ "Txns": [] }));
    for account in entries(ETHEREUM, &["accounts"]) {
        assert_eq!(node.ask("eth_getBalance", [&account["address"]]), hex(FUNDS.0));
    }
}
