//! The OpenRPC document, the manual and the server all describe the same methods.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use sherd_client::Call;
use sherd_directory::{Approval, Change, Setting};
use sherd_node::Keys;
use sherd_primitives::{Amount, Form, Signer, Transfer};

use crate::network::{Node, PAYEE, pay, solo};
use crate::sockets::Socket;

const MANUAL: &str = include_str!("../../../../docs/rpc.md");

fn first_param(transfer: &Transfer) -> Value {
    serde_json::from_slice::<Value>(&Call::submit(transfer).encode()).unwrap()["params"][0].take()
}

/// The only founder's approval of another reward.
fn approval(node: &Node) -> Approval {
    let ledger = node.handle.visible().latest().clone();
    let signer = Signer::new(ledger.crypto().clone(), Keys::load(node.folder.path()).unwrap().voting);
    let change = Change::Set(Setting::EpochReward(Amount::coins(11)));
    Approval::new(ledger.genesis_hash(), ledger.epoch_state().governance.counter, change, &signer)
}

/// A good value for a parameter, on a node where `transfer` is final at `height`.
pub(crate) fn example(node: &Node, transfer: &Transfer, height: u64, param: &Value) -> Value {
    match param["name"].as_str().unwrap() {
        "address" => json!(PAYEE),
        "text" => json!(height.to_string()),
        "id" => json!(transfer.id()),
        "hash" => node.ask("sherd_getBlock", [height])["hash"].take(),
        "height" | "block" => json!(height),
        "page" if param["required"] == true => json!(1),
        "epoch" | "shard" | "page" | "index" | "count" | "after" | "from" => json!(0),
        "transfer" => first_param(&pay(2, Form::Zilliqa, 0)),
        "transaction" => first_param(transfer),
        "call" => json!({ "to": PAYEE, "data": "0x01" }),
        "filter" => json!({ "address": PAYEE }),
        "filterId" => node.ask("eth_newFilter", [json!({})]),
        "stateOverrides" => json!({ PAYEE.to_eip55(): { "nonce": "0x1" } }),
        "blockOverrides" => json!({ "number": "0x1", "time": "0x1", "gasLimit": "0x1", "baseFeePerGas": "0x1" }),
        "tracer" => json!({ "tracer": "callTracer" }),
        "data" => json!("0x01"),
        "slot" | "subscription" => json!("0x0"),
        "percentiles" => json!([50]),
        "approval" => json!(approval(node)),
        "cursor" => json!("0-0-0"),
        "whole" => json!(true),
        "kind" => json!("logs"),
        "options" => json!({ "allowHighFee": true }),
        other => panic!("give this test an example of {other}"),
    }
}

fn fits(value: &Value, schema: &Value) -> bool {
    schema["type"].as_array().unwrap().iter().any(|name| match name.as_str().unwrap() {
        "null" => value.is_null(),
        "boolean" => value.is_boolean(),
        "integer" => value.is_u64(),
        "number" => value.is_number(),
        "string" => value.is_string(),
        "array" => value.is_array(),
        "object" => value.is_object(),
        other => panic!("JSON has no type {other}"),
    })
}

#[test]
fn every_documented_method_takes_its_parameters_and_gives_its_result() {
    let (node, transfer) = (solo(), pay(1, Form::Ethereum, 0));
    let height = node.settle(std::slice::from_ref(&transfer));
    let example = |param: &Value| example(&node, &transfer, height, param);
    let mut socket = Socket::open(&node);
    for method in node.ask("rpc.discover", ())["methods"].as_array().unwrap() {
        let (name, params) = (method["name"].as_str().unwrap(), method["params"].as_array().unwrap());
        assert!(params.iter().all(|param| fits(&example(param), &param["schema"])), "{name}");
        let required = params.iter().filter(|param| param["required"] == true).count();
        for given in 0..=params.len() {
            let reply = socket.call(name, params[..given].iter().map(example).collect());
            match reply.get("result") {
                Some(result) => {
                    assert!(given >= required && fits(result, &method["result"]["schema"]), "{name}: {reply}")
                }
                None => assert!(given < required && reply.to_string().contains("it is missing"), "{name}: {reply}"),
            }
        }
    }
}

#[test]
fn an_approval_with_a_false_signature_is_refused() {
    let node = solo();
    let forged = Approval { change: Change::Set(Setting::EpochReward(Amount::coins(12))), ..approval(&node) };
    let refusal = node.rpc.call::<bool>("sherd_approve", [forged]).unwrap_err().to_string();
    assert!(refusal.contains("a signature in the approval is false"), "{refusal}");
}

#[test]
fn the_manual_names_exactly_the_served_methods() {
    let methods = solo().ask("rpc.discover", ())["methods"].take();
    let served: Vec<_> = methods.as_array().unwrap().iter().map(|method| method["name"].as_str().unwrap()).collect();
    let method_tables = MANUAL.split("\n| Method |").skip(1).map(|rest| rest.split("\n\n").next().unwrap());
    let first_cells = method_tables.flat_map(str::lines).filter_map(|row| row.strip_prefix("| `")?.split(" | ").next());
    let named: BTreeSet<_> = first_cells.flat_map(|cell| cell.split(", ")).map(|name| name.trim_matches('`')).collect();
    assert_eq!(named, served.iter().copied().collect());
    assert_eq!(named.len(), served.len(), "a name is served twice");
}
