//! What a release stored opens whole in every later one.
//!
//! `0.1.0` is a lookup node's data directory as that release left it, and `0.1.0-testnet` a whole testnet folder. Both
//! lack RocksDB's own logs and options, and have made-up keys. Never write one again with a later release.

use rustix::process::Signal;
use sherd_primitives::{Address, Amount};

use crate::contracts::{deploy, deployed, line, word};
use crate::history::reconcile;
use crate::network::{Network, block, height, status};
use crate::sandbox::{Sandbox, wait_until};

const HERE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/processes/released");

/// Its chain has a hand-over to two shards, and transfers of both forms.
#[test]
fn the_data_of_0_1_0_passes_its_audit_and_is_served() {
    let sandbox = Sandbox::new();
    sandbox.run(&format!("cp -R '{HERE}/0.1.0' node"));
    let audit = sandbox.json("sherd audit --data node");
    assert_eq!(audit["block_hash"], "0x63d717c8a9f2abb38f614f362c684c56339bae25b7620210ddf7e0972cc91846");
    assert_eq!([&audit["height"], &audit["transfers"], &audit["accounts"]], [31, 68, 92]);

    let identity = sandbox.run("sherd identity --data node");
    for part in ["12D3KooWJWoaqZhDaoEFshF7Rh1bpY9ohihFhzcW6d69Lr2NASuq", "0xb039cdd40253894b", "0xfbda7d72ada35522"] {
        assert!(identity.contains(part), "{identity}");
    }

    let (mut process, node) = sandbox.node("node", "--lookup");
    assert_eq!((height(&node), block(&node, 31)), (31, (audit["block_hash"].clone(), audit["state_root"].clone())));
    assert!(process.end_with(Signal::TERM).success());
    assert_eq!(sandbox.json("sherd audit --data node"), audit);
}

/// U3, U4. It has a directory of four and a shard of one, and stopped in epoch 2 of rules 1. One directory member is an
/// epoch behind and another had just stopped, so three transfers to `PAYEE` are final and three are pending.
#[test]
fn a_testnet_of_0_1_0_resumes_loses_nothing_and_moves_to_rules_2() {
    const PAYEE: Address = Address([0x11; 20]);
    let sandbox = Sandbox::new();
    sandbox.run(&format!("cp -R '{HERE}/0.1.0-testnet' net"));
    let before = sandbox.json("sherd audit --data net/nodes/lookup");
    assert_eq!([&before["transfers"], &before["hand_overs"]], [3, 2]);

    let network = Network::up(&sandbox, "net", "");
    let rpc = network.rpc();
    wait_until("the pending transfers to be final", || rpc.balance(PAYEE).unwrap() == Amount::coins(6));
    wait_until("two hand-overs", || network.status().epoch >= 4);
    assert_eq!(status(&rpc)["rules"], 2);
    assert_eq!(block(&rpc, before["height"].as_u64().unwrap()).0, before["block_hash"]);
    network.assert_agreement();

    assert_eq!(reconcile(&sandbox, &rpc, PAYEE).len(), 6);

    let url = rpc.url();
    let proven = sandbox.run(&format!("sherd balance {PAYEE} --verify --genesis net/genesis.json --rpc {url}"));
    assert!(proven.starts_with('6'), "{proven}");
    let (mut process, lookup) = sandbox.node("lookup", &format!("--lookup --join {url}"));
    let tip = height(&rpc);
    wait_until("a new lookup to index the chain", || status(&lookup)["indexed_height"].as_u64() >= Some(tip));
    assert!(process.end_with(Signal::TERM).success());
    assert_eq!(sandbox.json("sherd audit --data lookup")["transfers"], 6);
    network.audit();
}

#[test]
fn a_testnet_of_0_1_0_refuses_a_contract_until_its_hand_over_and_then_runs_it() {
    let sandbox = Sandbox::new();
    sandbox.run(&format!("cp -R '{HERE}/0.1.0-testnet' net"));
    let network = Network { sandbox: &sandbox, dir: "net" };
    let key = network.keys().remove(0);
    // Alone, the lookup node stays before the hand-over.
    let (mut process, alone) = sandbox.node("net/nodes/lookup", "--lookup");
    assert_eq!(status(&alone)["rules"], 1);
    let refusal = deploy(&alone, &key).unwrap_err().to_string();
    assert!(refusal.contains("contracts need rules version 2"), "{refusal}");
    assert!(process.end_with(Signal::TERM).success());

    let rpc = Network::up(&sandbox, "net", "").rpc();
    wait_until("rules 2", || status(&rpc)["rules"] == 2);
    let (_, contract) = deployed(&rpc, &key);
    sandbox.run(&line(&rpc, &key, &format!("send {contract} 2 --form ethereum")));
    let proven = sandbox.json(&line(&rpc, &key, &format!("storage {contract} 0 --verify --genesis net/genesis.json")));
    assert_eq!(proven["value"], word(Amount::coins(2).0).to_string());
    network.assert_agreement();
    network.audit();
}
