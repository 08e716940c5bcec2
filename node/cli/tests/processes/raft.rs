//! Raft networks, as `sherd testnet up` lays them out.

use std::fs;
use std::time::UNIX_EPOCH;

use rustix::process::Signal;
use serde_json::{Value, json};
use sherd_client::Call;
use sherd_primitives::{Amount, Form, Hash, TransferRules};
use sherd_testnet::NodeEntry;

use crate::network::{Network, assert_agreement, block, height, status};
use crate::sandbox::{Sandbox, send_signal, wait_for, wait_until};
use crate::traffic::Traffic;

fn members(network: &Network) -> Vec<NodeEntry> {
    let manifest = network.manifest();
    network.committees().directory.iter().map(|member| network.node(&manifest.name_of(member.peer_id))).collect()
}

/// The member that says that it leads, and its term.
fn leader(network: &Network) -> (NodeEntry, u64) {
    let leads = |node: NodeEntry| {
        let seat = status(&node.pid.and(node.connect().ok())?)["seats"][0].take();
        (seat["leader"] == json!(node.peer_id)).then(|| (node, seat["view"].as_u64().unwrap()))
    };
    wait_for("a leader", || members(network).into_iter().find_map(leads))
}

fn approval(network: &Network, member: &NodeEntry, change: &str) -> String {
    format!("sherd govern {change} --data {} --rpc {}", member.data.display(), network.rpc().url())
}

/// Has a bare majority approve a change, and waits until it leaves `count` members.
fn govern(network: &Network, change: &str, count: usize) {
    let before = members(network);
    for member in &before[..=before.len() / 2] {
        network.sandbox.run(&approval(network, member, change));
    }
    wait_until("the new members", || members(network).len() == count);
}

#[track_caller]
fn assert_nothing_mined(text: &str) {
    let words = text.split(|c: char| !c.is_alphanumeric()).map(str::to_lowercase);
    let mined = ["shard", "miner", "mining", "mine", "seat", "view", "microblock"];
    let found: Vec<_> = words.filter(|word| mined.contains(&word.trim_end_matches('s'))).collect();
    assert!(found.is_empty(), "{found:?} in {text}");
}

#[test]
fn both_raft_layouts_pay_and_outlive_their_leader() {
    let sandbox = Sandbox::new();
    for (dir, flags, nodes) in [("three", "", 4), ("one", "--directory-size 1", 1)] {
        let network = Network::up(&sandbox, dir, &format!("--consensus raft {flags}"));
        let manifest = network.manifest();
        assert_eq!((manifest.nodes.len(), &status(&network.rpc())["consensus"]), (nodes, &"raft".into()));
        Traffic::start(&network).finish();

        let (leader, _) = leader(&network);
        let shown = sandbox.run(&format!("sherd status --rpc {}", leader.rpc.as_ref().unwrap()));
        assert!(shown.contains("Sync     following") && shown.contains("Role     the leader"), "{shown}");
        let listed = sandbox.run(&format!("sherd govern list --rpc {}", network.rpc().url()));
        assert_nothing_mined(&(shown + &listed + &network.run("status")));
        send_signal(leader.pid.unwrap(), Signal::KILL);
        if nodes > 1 {
            Traffic::start(&network).finish();
            assert_ne!(network.status().leader, Some(leader.peer_id));
        }
        network.run(&format!("stop {} --kill", leader.name));
        network.run(&format!("start {}", leader.name));
        Traffic::start(&network).finish();
        network.assert_agreement();
        network.audit();
        assert_nothing_mined(&(network.run("up --detach") + &network.run("logs -n 1000")));
        network.run("down");
    }
}

#[test]
fn a_raft_network_refuses_the_flags_of_mining() {
    let sandbox = Sandbox::new();
    sandbox.run("sherd identity --data a > a.json");
    let genesis = "sherd genesis --consensus raft --chain-id 77 --founder a.json";
    for flag in ["--shards 1", "--shard-size 4", "--permanent all", "--hash-rate 5", "--endorsement shard"] {
        sandbox.refuse(&format!("{genesis} {flag}"), &["no mining", flag.split(' ').next().unwrap()]);
    }
    sandbox.refuse("sherd testnet up --consensus raft --endorsement shard", &["drop --endorsement"]);
    assert_nothing_mined(&sandbox.run(genesis));
    sandbox.refuse("sherd node --data a --join genesis.json --mine", &["drop --mine"]);
    sandbox.refuse("sherd deploy compose --founder-data a --miners 1", &["drop --miners"]);
    sandbox.run("sherd deploy compose --founder-data a");
    assert_nothing_mined(&fs::read_to_string(sandbox.path("deploy/compose.yaml")).unwrap());
}

#[test]
fn under_load_raft_grows_from_one_to_five_and_shrinks_to_three_without_its_leaders() {
    let sandbox = Sandbox::new();
    let network = Network::up(&sandbox, "net", "--consensus raft --directory-size 1 --epoch 1h");
    let traffic = Traffic::start(&network);
    for count in 2..=5 {
        let name = sandbox.json("sherd testnet add-node --dir net")["name"].take();
        sandbox.run(&format!("sherd identity --data net/nodes/{} > new.json", name.as_str().unwrap()));
        govern(&network, "add-member new.json", count);
        traffic.wait_for_progress();
    }
    let mut removed = Vec::new();
    for count in [4, 3] {
        let (leader, _) = leader(&network);
        govern(&network, &format!("remove-member {}", leader.peer_id), count);
        traffic.wait_for_progress();
        removed.push(leader);
    }

    // Those that were removed keep running. They follow the chain, take transfers, and start no election.
    let standing = |(leader, term): (NodeEntry, u64)| (leader.name, term);
    let before = standing(leader(&network));
    traffic.finish();
    for node in &removed {
        let rpc = node.connect().unwrap();
        network.assert_agreement();
        Traffic::through(rpc.clone(), network.keys(), network.manifest().chain_id).finish();
        assert_eq!(status(&rpc)["seats"], json!([]));
        sandbox.refuse(&approval(&network, node, "set epoch 1m"), &["no say in governance"]);
    }
    assert_eq!(standing(leader(&network)), before);
    network.assert_agreement();
    network.audit();
}

#[test]
fn a_stopped_raft_leader_hands_over_and_no_change_may_cost_the_majority() {
    let sandbox = Sandbox::new();
    let network = Network::up(&sandbox, "net", "--consensus raft");
    Traffic::start(&network).finish();
    let (old, _) = leader(&network);
    network.run(&format!("stop {}", old.name));
    // After a mere timeout, the old leader would never have heard of the new one.
    let (new, term) = leader(&network);
    let log = fs::read_to_string(&old.log).unwrap();
    assert!(log.contains(&format!("the leader is {} term={term}", new.peer_id)), "{log}");

    wait_until("the lookup to miss it", || status(&network.rpc())["peers"] == 2);
    let own_removal = approval(&network, &new, &format!("remove-member {}", new.peer_id));
    sandbox.refuse(&own_removal, &["without a quorum of members that are up"]);
    sandbox.refuse(&approval(&network, &new, "set shards 3"), &["no shards"]);
    let said = sandbox.run(&approval(&network, &new, "set epoch 1m"));
    assert!(said.contains("with 1 of the 2 approvals needed"), "{said}");
}

#[test]
fn on_an_idle_raft_chain_an_estimate_sees_the_present() {
    let sandbox = Sandbox::new();
    let rpc = Network::up(&sandbox, "net", "--consensus raft --directory-size 1").rpc();
    let (now, made) = (|| UNIX_EPOCH.elapsed().unwrap().as_secs(), UNIX_EPOCH.elapsed().unwrap().as_secs());
    wait_until("the last block to be old", || now() > made + 1);
    // Creation code that stops if TIMESTAMP > made + 1, and is otherwise invalid.
    let code = format!("0x64{:010x}4211600c57fe5b00", made + 1);
    rpc.call::<String>("eth_estimateGas", [json!({ "data": code })]).unwrap();
    assert!(rpc.call::<String>("eth_call", [json!({ "data": code })]).is_err());
}

#[test]
fn a_raft_receipt_that_is_asked_for_at_once_waits_for_its_block() {
    let sandbox = Sandbox::new();
    let network = Network::up(&sandbox, "net", "--consensus raft");
    let (rpc, key, rules) = (network.rpc(), &network.keys()[0], TransferRules::new(network.manifest().chain_id));
    let receipt = |id: Hash| rpc.call::<Value>("eth_getTransactionReceipt", [id]).unwrap();
    for nonce in 0..20 {
        let transfer = key.pay(Form::Ethereum, key.zilliqa_address(), Amount::coins(1), nonce, &rules).unwrap();
        rpc.send::<Value>(&Call::submit(&transfer)).unwrap();
        assert_eq!(receipt(transfer.id())["status"], "0x1");
    }
    assert_eq!(receipt(Hash::ZERO), Value::Null);
}

#[test]
fn a_raft_network_that_lost_its_majority_is_recovered() {
    let sandbox = Sandbox::new();
    let network = Network::up(&sandbox, "net", "--consensus raft");
    Traffic::start(&network).finish();
    network.run("stop node-1");
    leader(&network);
    sandbox.run("sherd identity --data net/nodes/node-1 > a.json");
    sandbox.run("sherd identity --data b > b.json");
    let survivor = network.node("lookup").address.unwrap();
    let recover = &format!(
        "sherd recover --data net/nodes/node-1 --bootnode {survivor} --founder a.json b.json --out recovery.json"
    );
    sandbox.refuse(recover, &["still has a leader"]);

    // The survivor's own disk lacks these blocks.
    let traffic = Traffic::start(&network);
    traffic.wait_for_progress();
    for name in ["node-2", "node-3"] {
        network.run(&format!("stop {name} --kill"));
        fs::remove_dir_all(network.node(name).data).unwrap();
    }
    let all_final = traffic.stop();
    let said = sandbox.run(recover);
    assert!(said.contains("more than half of the new founders"), "{said}");
    let last = height(&network.rpc());
    let kept = block(&network.rpc(), last);

    network.run("stop lookup");
    let (process, lookup) = sandbox.node("net/nodes/lookup", "--recovery recovery.json");
    let flags = format!("--join {} --recovery recovery.json", lookup.url());
    let founders = ["net/nodes/node-1", "b"].map(|data| sandbox.node(data, &flags));
    all_final(&lookup);
    Traffic::through(lookup.clone(), network.keys(), network.manifest().chain_id).finish();
    assert_eq!(block(&lookup, last), kept);
    assert_agreement(&[lookup, founders[0].1.clone(), founders[1].1.clone()]);
    drop((process, founders));
    sandbox.run("sherd audit --data net/nodes/lookup");
}
