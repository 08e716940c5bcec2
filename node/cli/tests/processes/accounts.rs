//! Moving coins from the command line.

use std::iter;
use std::time::Instant;

use sherd_client::Rpc;
use sherd_primitives::{AccountKey, Amount, Hash};

use crate::network::Network;
use crate::sandbox::Sandbox;

#[test]
fn coins_move_within_and_across_shards() {
    let sandbox = Sandbox::new();
    let network = Network::up(&sandbox, "net", "--shard-size 1 --directory-size 1");
    let rpc = network.rpc();
    let in_shard = |shard: u16| {
        let is_there = |key: &AccountKey| rpc.call("sherd_getShardOf", [key.zilliqa_address()]).ok() == Some(shard);
        iter::repeat_with(AccountKey::random).take(100).find(is_there).unwrap()
    };
    let (sender, near, far) = (in_shard(0), in_shard(0).zilliqa_address(), in_shard(1).zilliqa_address());
    let secret = Hash(sender.to_bytes());
    let sherd = |words: String| format!("export SHERD_PRIVATE_KEY={secret} SHERD_RPC={}; sherd {words}", rpc.url());

    network.run(&format!("fund {} 10", sender.zilliqa_address().to_bech32()));
    for to in [near, far] {
        let sent = sandbox.json(&sherd(format!("send {to} 1.5")));
        let found = sandbox.json(&sherd(format!("tx {}", sent["id"])));
        assert!(found["status"] == "final" && found["height"] == sent["height"], "{sent} {found}");
        assert!(found["amount"] == "1.5" && found["fee"] == "0.1" && found["nonce"] == sent["nonce"], "{found}");
        assert!(sandbox.run(&sherd(format!("balance {to}"))).contains("1.5"));
    }
    assert_eq!(rpc.balance(sender.zilliqa_address()).unwrap(), "6.8".parse::<Amount>().unwrap());
    sandbox.refuse(&sherd(format!("send {far} 7")), &["holds 6.8 coins"]);
    sandbox.refuse(&sherd(format!("send {far} 1 --fee 0.0001")), &["minimum of 0.1 coins", "--fee"]);
    sandbox.refuse(&sherd(format!("send {far} 1 --fee 2000000")), &["100 times", "--allow-high-fee"]);
    sandbox.refuse(&sherd(format!("send 1.5 {far}")), &["TO AMOUNT"]);
    sandbox.refuse(&sherd(format!("tx {}", Hash::ZERO)), &["check the id"]);
    sandbox.refuse(&sherd(format!("balance {far} --verify --genesis net/network.json")), &["genesis.json"]);
    sandbox.refuse("sherd wallet import net/nodes/lookup/reward.key", &["import NAME FILE"]);
    sandbox.refuse("sherd genesis --chain-id 77 --founder net/nodes/lookup", &["sherd identity"]);
    sandbox.refuse(&format!("sherd testnet fund {far} 200000000 --dir net"), &["ask for less"]);
    network.assert_agreement();
    network.audit();
}

#[test]
fn each_concurrent_send_is_a_payment_and_all_the_rest_reaches_an_ethereum_wallet() {
    let sandbox = Sandbox::new();
    let network = Network::up(&sandbox, "net", "--shard-size 1 --directory-size 1");
    let (rpc, payee) = (network.rpc(), AccountKey::random().zilliqa_address());
    let sherd = |words: &str| format!("export SHERD_PASSWORD_FILE=password SHERD_RPC={}; sherd {words}", rpc.url());
    sandbox.run("echo secret > password");
    sandbox.run(&sherd("wallet new mine"));
    network.run("fund mine 100");

    let senders = (0..8).map(|at| sandbox.spawn(&format!("send-{at}"), &sherd(&format!("send {payee} 1 --from mine"))));
    for mut sender in senders.collect::<Vec<_>>() {
        assert!(sender.wait().success(), "{}", sender.output());
    }
    assert_eq!(rpc.balance(payee).unwrap(), Amount::coins(8));

    let sent = sandbox.json(&sherd("send mine:ethereum all --from mine --fee 11 --allow-high-fee"));
    assert_eq!(sent["amount"], "80.2");
    assert_eq!(sandbox.json(&sherd("balance mine"))["wei"], "0");
    assert_eq!(sandbox.json(&sherd("wallet export mine --out mine.json"))["eth_address"], sent["to"]);
    assert_eq!(sandbox.json(&sherd("wallet import copy mine.json"))["eth_address"], sent["to"]);
    sandbox.run(&sherd(&format!("send {payee} all --from copy --form ethereum")));
    assert_eq!(sandbox.json(&sherd("balance mine:ethereum"))["wei"], "0");
    sandbox.refuse(&sherd("send copy all --from mine"), &["nothing to send"]);
    sandbox.refuse(&sherd("wallet export mine --out mine.json"), &["never overwritten"]);
    sandbox.refuse(&sherd("balance yours"), &["no wallet has that name"]);
}

#[test]
fn a_node_that_has_reached_no_peer_gives_no_balance_and_the_true_age_of_its_block() {
    let sandbox = Sandbox::new();
    let founder = |name: &str| sandbox.run(&format!("sherd identity --data {name} > {name}.json"));
    founder("absent");
    founder("alone");
    sandbox.run("sherd genesis --chain-id 77 --founder absent.json --out genesis.json");
    let written = Instant::now();
    sandbox.run("sherd genesis --chain-id 78 --founder alone.json --out alone-genesis.json");
    let balance = |rpc: &Rpc| format!("sherd balance {} --rpc {}", AccountKey::random().zilliqa_address(), rpc.url());

    let (_alone, rpc) = sandbox.node("alone", "--join alone-genesis.json");
    sandbox.run(&balance(&rpc));

    let least_age = written.elapsed().as_millis() as u64;
    let (_stranger, rpc) = sandbox.node("stranger", "--join genesis.json");
    assert!(rpc.is_syncing().unwrap());
    sandbox.refuse(&balance(&rpc), &["has not reached a peer"]);
    let status = sandbox.json(&format!("sherd status --rpc {}", rpc.url()));
    assert!(status["syncing"] == true && status["last_block_age_ms"].as_u64() >= Some(least_age), "{status}");
    assert_ne!(status["health"], "live");
    assert!(matches!(ureq::get(format!("{}/health", rpc.url())).call(), Err(ureq::Error::StatusCode(503))));
}

#[test]
fn a_wallet_name_stands_for_its_address_in_a_genesis_and_in_a_config_file() {
    let sandbox = Sandbox::new();
    sandbox.run("echo secret > password; sherd wallet new mine --password-file password");
    sandbox.run("sherd identity --data alone > alone.json");
    let genesis = "sherd genesis --chain-id 78 --founder alone.json --out genesis.json";
    sandbox.refuse(&format!("{genesis} --account yours=7"), &["no wallet has that name"]);
    sandbox.run(&format!("{genesis} --account mine=777 --account mine:ethereum=888"));
    sandbox.run("echo \"reward-to = 'mine'\" > node.toml");
    let (_node, rpc) = sandbox.node("alone", "--join genesis.json --mine --threads 1 --config node.toml");
    let ask = |command: &str| sandbox.run(&format!("sherd {command} --rpc {}", rpc.url()));
    assert!(ask("balance mine").contains("777") && ask("balance mine:ethereum").contains("888"));
    let (status, wallets) = (ask("status"), sandbox.run("sherd wallet list"));
    let payee = status.split_whitespace().skip_while(|word| *word != "earned,").nth(3).expect(&status);
    assert!(wallets.contains(payee), "{payee} is not in {wallets}");
}

#[test]
fn a_passphrase_that_looks_like_a_slip_imports_nothing() {
    let sandbox = Sandbox::new();
    sandbox.run(&format!("echo {}about > phrase; echo secret > password", "abandon ".repeat(11)));
    let import = |name: &str, passphrase: &str| {
        let flags = "--password-file password --passphrase-file extra";
        format!("echo '{passphrase}' > extra; sherd wallet import {name} phrase {flags}")
    };
    sandbox.refuse(&import("a", ""), &["is empty"]);
    sandbox.refuse(&import("a", "word "), &["--keep-spaces"]);
    let spaced = sandbox.json(&(import("a", "word ") + " --keep-spaces"));
    assert_ne!(spaced["address"], sandbox.json(&import("b", "word"))["address"]);
}
