//! A directory that is lost for good, and the recovery that restarts its chain.

use std::fs;

use serde_json::json;

use crate::founders::Founders;
use crate::network::{assert_agreement, block, height, status};
use crate::sandbox::{Sandbox, wait_until};

#[test]
fn a_recovery_keeps_every_surviving_block_and_is_followed_only_by_those_given_the_file() {
    let sandbox = Sandbox::new();
    let mut network = Founders::up(&sandbox);
    let (follower, traffic) = (network.join("follower", ""), network.traffic());
    traffic.wait_for_progress();
    wait_until("a hand-over", || network.epoch() > 0);

    // The surviving founder stops first, so that its own disk lacks the last blocks.
    let recover = "sherd recover --data a --founder a.json e.json --out recovery.json";
    sandbox.refuse(recover, &["another node"]);
    network.nodes.remove("a");
    sandbox.refuse(recover, &["still making blocks"]);
    traffic.wait_for_progress();
    for name in ["b", "c", "d"] {
        network.nodes.remove(name);
        fs::remove_dir_all(sandbox.path(name)).unwrap();
    }
    let all_final = traffic.stop();

    let made = sandbox.json(recover);
    let (hash, last) = (made["recovery"].as_str().unwrap(), made["height"].as_u64().unwrap());
    assert_eq!((made["answered"].as_array().unwrap().len(), &made["ahead"]), (2, &json!([])), "{made}");
    let held = [&network.lookup, &follower].map(|rpc| (height(rpc), block(rpc, height(rpc))));
    assert!(held.iter().all(|(height, _)| *height <= last), "{made} drops one of {held:?}");
    sandbox.refuse(recover, &["never overwritten"]);

    network.lookup = network.start("lookup", "--recovery recovery.json");
    fs::write(sandbox.path("e.toml"), "recovery = 'recovery.json'").unwrap();
    let founders = [network.join("a", "--recovery recovery.json"), network.join("e", "--config e.toml")];
    wait_until("new blocks", || height(&network.lookup) > last + 2);
    all_final(&network.lookup);
    assert_agreement(&[&founders[..], &[network.lookup.clone()]].concat());
    assert_eq!(block(&network.lookup, last).0, made["block_hash"]);
    for (height, kept) in held {
        assert_eq!(block(&network.lookup, height), kept);
    }

    let follower = network.join("follower", "");
    let why = format!("it follows recovery {hash}");
    network.nodes["follower"].wait_to_say(&why);
    let shown = sandbox.run(&format!("sherd status --rpc {}", follower.url()));
    assert!(shown.contains(&why) && shown.contains("--recovery FILE"), "{shown}");
    assert!(height(&follower) <= last && status(&follower)["peers"] == 0);

    let (payer, url) = (network.payer.zilliqa_address(), network.lookup.url());
    let balance = format!("sherd balance {payer} --verify --genesis genesis.json --rpc {url}");
    sandbox.refuse(&balance, &[&format!("error: the chain was restarted by the recovery {hash}"), "--recovery"]);
    let proven = sandbox.json(&format!("{balance} --recovery recovery.json"));
    assert!(
        proven["height"].as_u64().unwrap() > last && proven["wei"] == json!(network.lookup.balance(payer).unwrap())
    );

    // The data directory remembers the file, and the new founders govern under it.
    network.join("a", "");
    assert_eq!(sandbox.json(&network.govern("a", "set shards 2"))["stage"], "waiting");
    sandbox.refuse(&network.govern("follower", "set shards 2"), &["follower follows no recovery"]);
    drop(network);
    assert!(sandbox.json("sherd audit --data lookup")["height"].as_u64().unwrap() > last);
    fs::remove_file(sandbox.path("lookup/recovery.json")).unwrap();
    sandbox.refuse("sherd node --data lookup --rpc-port 0 --listen /ip4/127.0.0.1/tcp/0", &[hash, "--recovery"]);
}

#[test]
fn a_node_refuses_a_recovery_that_would_undo_its_blocks_and_does_not_remember_it() {
    let sandbox = Sandbox::new();
    sandbox.run("sherd identity --data a > a.json");
    sandbox.run("sherd genesis --chain-id 77 --founder a.json --epoch 3s");
    let (process, node) = sandbox.node("a", "--join genesis.json");
    wait_until("a block", || height(&node) > 0);
    drop(process);
    let said = sandbox.run("sherd recover --data a --founder a.json --out early.json");
    assert!(said.contains("no node answered") && said.contains("is lost"), "{said}");

    let (process, node) = sandbox.node("a", "");
    let beyond = height(&node) + 3;
    wait_until("later blocks", || height(&node) >= beyond);
    drop(process);
    let start = "sherd node --data a --rpc-port 0 --listen /ip4/127.0.0.1/tcp/0 --recovery";
    sandbox.refuse(&format!("{start} early.json"), &["would undo block"]);
    sandbox.refuse(&format!("{start} genesis.json"), &["not what `sherd recover` writes"]);
    assert!(!sandbox.path("a/recovery.json").exists());
}
