//! Networks made with `sherd identity` and `sherd genesis`, and nodes that join them.

use std::fs;

use rustix::process::Signal;
use serde_json::Value;
use sherd_client::Rpc;
use sherd_primitives::{AccountKey, Amount};

use crate::network::{Network, TINY, assert_agreement, earned, height, status};
use crate::sandbox::{Sandbox, wait_until};

/// Makes `NAME.genesis`, whose one founder has its keys in `NAME`, and gives its hash.
fn found(sandbox: &Sandbox, name: &str) -> String {
    sandbox.run(&format!("sherd identity --data {name} > {name}.json"));
    let sizes = "--shard-size 4 --directory-size 4 --epoch 3s --hash-rate 1000000";
    let made = sandbox.json(&format!("sherd genesis --chain-id 77 --founder {name}.json --out {name}.genesis {sizes}"));
    made["hash"].as_str().unwrap().to_owned()
}

fn address(rpc: &Rpc) -> String {
    status(rpc)["addresses"][0].as_str().unwrap().to_owned()
}

#[test]
fn a_miner_that_knows_one_url_wins_seats_is_paid_and_outlives_the_url() {
    let sandbox = Sandbox::new();
    found(&sandbox, "founder");
    let (_founder, founder) = sandbox.node("founder", "--join founder.genesis");
    let (gateway_process, gateway) = sandbox.node("gateway", &format!("--lookup --join {}", founder.url()));

    let payee = AccountKey::random().zilliqa_address();
    let flags = format!("--join {} --mine --threads 1 --reward-to {payee}", gateway.url());
    let (mut process, miner) = sandbox.node("miner", &flags);
    process.wait_to_say(&format!("rewards go to {}", payee.to_bech32()));
    wait_until("seats", || status(&miner)["seats"] != Value::Array(Vec::new()));
    wait_until("a reward", || gateway.balance(payee).unwrap() > Amount::ZERO && earned(&miner) > Amount::ZERO);
    let shown = sandbox.run(&format!("sherd status --rpc {}", miner.url()));
    assert!(shown.contains("hashes a second") && shown.contains(&payee.to_bech32()), "{shown}");
    assert_agreement(&[founder.clone(), gateway, miner]);

    // With the node that it joined through gone, it must find the others by itself.
    drop(gateway_process);
    assert!(process.end_with(Signal::TERM).success());
    for flags in [flags.as_str(), ""] {
        let (mut process, miner) = sandbox.node("miner", flags);
        let next = height(&founder) + 2;
        wait_until("the miner to follow the chain", || height(&miner) >= next);
        assert!(process.end_with(Signal::INT).success());
    }
}

#[test]
fn a_wrong_network_is_named_with_both_hashes() {
    let sandbox = Sandbox::new();
    let (ours, theirs) = (found(&sandbox, "ours"), found(&sandbox, "theirs"));
    let (_stranger, stranger) = sandbox.node("theirs", "--join theirs.genesis");
    let (process, node) = sandbox.node("ours", &format!("--join ours.genesis --bootnode {}", address(&stranger)));
    let names_both = |text: String| text.lines().any(|line| line.contains(&ours) && line.contains(&theirs));
    wait_until("the log to name both", || names_both(process.output()));
    assert!(names_both(sandbox.run(&format!("sherd status --rpc {}", node.url()))));
    assert_eq!(status(&node)["peers"], 0);

    drop(process);
    for source in [stranger.url().to_string(), "theirs.genesis".to_owned()] {
        sandbox.refuse(&format!("sherd node --data ours --join {source}"), &[&ours, &theirs]);
    }
}

#[test]
fn nodes_with_default_flags_share_a_machine() {
    let sandbox = Sandbox::new();
    let network = Network::up(&sandbox, "net", TINY);
    let join = format!("sherd node --join {}", network.rpc().url());
    let _first = sandbox.spawn("first", &join);
    let first = sandbox.connect("home/node");
    sandbox.refuse(&join, &["another node", "--data"]);

    fs::create_dir(sandbox.path("etc")).unwrap();
    fs::write(sandbox.path("etc/node.toml"), "\u{feff}data = 'second'\r\nlog_format = 'JSON'\r\n").unwrap();
    let process = sandbox.spawn("second", &format!("{join} --config etc/node.toml"));
    let second = sandbox.connect("etc/second");
    assert_ne!(first.url(), second.url());
    process.wait_to_say(&format!("sherd status --rpc {}", second.url()));
    let log = process.output();
    assert!(log.lines().all(|line| serde_json::from_str::<Value>(line).is_ok()), "{log}");
    assert_agreement(&[network.rpc(), first, second]);
}

#[test]
fn genesis_keeps_a_quorum_permanent_and_refuses_what_would_hurt() {
    let sandbox = Sandbox::new();
    sandbox.run("for name in a b c d; do (sherd identity --data $name > $name.json); done");
    let genesis = "sherd genesis --chain-id 77 --founder a.json b.json c.json d.json";
    for well_known in ["zil19nehntq5pu2n04rfpxaeg6a84y842px739rnvy", "0xf39Fd6e51aad88F6F4ce6aB8827279cffFb92266"] {
        sandbox.refuse(&format!("{genesis} --account {well_known}=5"), &["everyone knows"]);
    }
    sandbox.refuse(&format!("{genesis} a.json"), &["listed twice"]);
    sandbox.refuse(&format!("{genesis} a/identity.json"), &["not what `sherd identity` prints"]);
    sandbox.refuse(&format!("{genesis} --shards 64 --shard-size 600"), &["--shard-size"]);
    sandbox.refuse(&format!("{genesis} --bootnode example.org:4301"), &["/dns/NAME/tcp/PORT"]);
    sandbox.refuse("sherd genesis --founder a.json", &["--chain-id"]);

    let made = sandbox.json(&format!("{genesis} --shards 1 --shard-size 4"));
    assert_eq!(made["permanent"].as_array().unwrap().len(), 4);
    let quarter = made["odds"].as_array().unwrap().iter().find(|row| row["attacker_percent"] == 25).unwrap();
    assert!((quarter["owns_a_shard"].as_f64().unwrap() - 13.0 / 256.0).abs() < 1e-12, "{quarter}");
    let written = sandbox.run("cat genesis.json");
    sandbox.refuse(genesis, &["never overwritten"]);
    assert_eq!(sandbox.run("cat genesis.json"), written);

    sandbox.refuse("sherd deploy compose --founder-data a b", &["too few to make a block"]);
    sandbox.refuse("sherd deploy compose --founder-data a b c a", &["given twice"]);
    sandbox.run("sherd deploy compose --founder-data a b c");
    sandbox.refuse("sherd deploy compose --founder-data a b c", &["exists"]);
    let (_process, node) = sandbox.node("volume", "--join deploy/genesis.json --keys deploy/keys/sherd-founder-2");
    assert_eq!(status(&node)["peer_id"], sandbox.json("sherd identity --data b")["peer_id"]);
}
