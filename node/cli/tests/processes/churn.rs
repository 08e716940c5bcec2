//! Members leave for good or restart, and the network carries on, or says why it cannot. Times are printed, not judged.

use std::fs;
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use sherd_client::Call;
use sherd_primitives::{AccountKey, Amount, Form, PeerId, TransferRules};
use sherd_testnet::{NodeEntry, RosterMember, RosterStatus};

use crate::network::{Network, TINY, height, status};
use crate::sandbox::{Sandbox, send_signal, wait_for, wait_until};
use crate::traffic::Traffic;

const LONG_EPOCH: &str = "--epoch 10m";

fn peers(members: &[RosterMember]) -> Vec<PeerId> {
    members.iter().map(|member| member.peer_id).collect()
}

fn node_of(network: &Network, peer: PeerId) -> NodeEntry {
    network.node(&network.manifest().name_of(peer))
}

fn kill(network: &Network, peer: PeerId) {
    send_signal(node_of(network, peer).pid.unwrap(), Signal::KILL);
}

fn times_logged(node: &NodeEntry, words: &str) -> usize {
    fs::read_to_string(&node.log).unwrap().matches(words).count()
}

/// Sends one transfer and waits until it is final. Gives how long that took, and the reasons for any delay.
fn pay(network: &Network, key: &AccountKey) -> (Duration, Vec<String>) {
    let (rpc, address, began) = (network.rpc(), key.zilliqa_address(), Instant::now());
    let (rules, nonce) = (TransferRules::new(network.manifest().chain_id), rpc.next_nonce(address).unwrap());
    let transfer = key.pay(Form::Zilliqa, key.ethereum_address(), Amount::coins(1), nonce, &rules).unwrap();
    rpc.send::<IgnoredAny>(&Call::submit(&transfer)).unwrap();
    let mut delays = Vec::new();
    rpc.follow_until_final(transfer.id(), Duration::from_secs(90), |status| {
        delays.extend(status.is_delayed.then(|| status.reason.clone()));
    })
    .unwrap();
    (began.elapsed(), delays)
}

fn shard_outlives(losses: usize) {
    let sandbox = Sandbox::new();
    let network = Network::up(&sandbox, "net", LONG_EPOCH);
    let before = network.wait_for_shards(2);
    let key = network.keys().into_iter().find(|key| key.zilliqa_address().shard(2) == 0).unwrap();
    let members = peers(&before.shards[0]);
    let (dead, alive) = members.split_at(losses);
    dead.iter().for_each(|&peer| kill(&network, peer));

    let (took, delays) = pay(&network, &key);
    println!("with {losses} of 4 members of its shard killed, a transfer was final in {took:.1?}");
    assert!(delays.iter().any(|reason| reason.contains("its shard is stalled")), "{delays:?}");
    let after = network.committees();
    assert_eq!((after.epoch, &after.terms[..]), (before.epoch, &[1, 0][..]));
    let seated = peers(&after.shards[0]);
    assert_eq!(seated.len(), 4, "each seat has a successor of its own");
    assert!(dead.iter().all(|peer| !seated.contains(peer)) && alive.iter().all(|peer| seated.contains(peer)));

    let log = network.run("logs lookup -n 1000");
    let replacements: Vec<_> = log.lines().filter(|line| line.contains("shard 0 begins term 1")).collect();
    assert_eq!(replacements.len(), 1, "{log}");
    for &peer in dead.iter().chain(seated.iter().filter(|peer| !alive.contains(peer))) {
        assert!(replacements[0].contains(&format!("{} ({peer})", node_of(&network, peer).name)), "{log}");
    }
    network.audit();
}

#[test]
fn a_shard_that_loses_two_members_gets_successors() {
    shard_outlives(2);
}

#[test]
fn a_shard_that_loses_every_member_gets_successors() {
    shard_outlives(4);
}

#[test]
fn the_directory_outlives_three_of_its_four_members() {
    let sandbox = Sandbox::new();
    let network = Network::up(&sandbox, "net", LONG_EPOCH);
    let (first, keys, mut longest) = (peers(&network.committees().directory), network.keys(), Duration::ZERO);
    let mut senders = keys.iter().cycle();
    for &victim in &first[..3] {
        let began = Instant::now();
        kill(&network, victim);
        wait_until("the dead member to leave the directory", || {
            longest = longest.max(pay(&network, senders.next().unwrap()).0);
            !peers(&network.committees().directory).contains(&victim)
        });
        println!("a dead member left the directory in {:.1?}", began.elapsed());
    }
    longest = keys.iter().map(|key| pay(&network, key).0).fold(longest, Duration::max);
    println!("the longest wait for a transfer was {longest:.1?}");
    assert_eq!(network.committees().directory.len(), 4);
    assert_eq!(times_logged(&network.node("lookup"), "the chain has halted"), 0);
    network.audit();
}

#[test]
fn short_epochs_outlive_the_newest_directory_member_five_times() {
    let sandbox = Sandbox::new();
    let network = Network::up(&sandbox, "net", "--epoch 5s");
    let (traffic, mut last, mut dead) = (Traffic::start(&network), network.committees(), Vec::new());
    for _ in 0..5 {
        let now = wait_for("the next epoch", || Some(network.committees()).filter(|now| now.epoch > last.epoch));
        // Long enough for it to have voted, which must not keep its seat for it.
        thread::sleep(Duration::from_millis(1_500));
        let alive = peers(&now.directory).into_iter().filter(|peer| !dead.contains(peer));
        let newest = alive.max_by_key(|peer| !peers(&last.directory).contains(peer)).unwrap();
        network.run(&format!("stop {}", node_of(&network, newest).name));
        network.run("add-miner");
        dead.push(newest);
        last = now;
    }
    wait_until("the dead to leave the directory", || {
        peers(&network.committees().directory).iter().all(|peer| !dead.contains(peer))
    });
    traffic.wait_for_progress();
    traffic.finish();
    assert_eq!(times_logged(&network.node("lookup"), "the chain has halted"), 0);
    network.assert_agreement();
    network.audit();
}

#[test]
fn a_rolling_restart_costs_no_seat_and_no_transfer() {
    let sandbox = Sandbox::new();
    let network = Network::up(&sandbox, "net", LONG_EPOCH);
    let (before, began) = (network.wait_for_shards(2), Instant::now());
    let restart = |node: &NodeEntry| {
        let tip = height(&network.rpc());
        network.run(&format!("stop {}", node.name));
        network.run(&format!("start {}", node.name));
        let (rpc, others) = (network.node(&node.name).connect().unwrap(), network.manifest().nodes.len() - 1);
        wait_until("the node to be back", || status(&rpc)["peers"] == others && height(&rpc) > tip);
    };
    let traffic = Traffic::start(&network);
    network.manifest().nodes.iter().filter(|node| !node.lookup).for_each(restart);
    // The traffic enters at the lookup, which restarts with the last of it still pending.
    let assert_all_final = traffic.stop();
    restart(&network.node("lookup"));
    assert_all_final(&network.rpc());
    println!("every node was restarted in {:.1?}", began.elapsed());

    let shown = |roster: &RosterStatus| serde_json::to_value(roster).unwrap();
    assert_eq!(shown(&network.committees()), shown(&before));
    assert_eq!(times_logged(&node_of(&network, before.shards[1][0].peer_id), "leaves 1 seat in shard 1"), 1);
    network.assert_agreement();
}

fn health(network: &Network) -> (u16, Value) {
    let request = ureq::get(format!("{}/health", network.manifest().rpc.unwrap()));
    let config = request.config().proxy(None).timeout_global(Some(Duration::from_secs(10)));
    let mut response = config.http_status_as_error(false).build().call().unwrap();
    (response.status().as_u16(), serde_json::from_str(&response.body_mut().read_to_string().unwrap()).unwrap())
}

#[test]
fn a_halt_is_logged_once_and_explained() {
    let sandbox = Sandbox::new();
    let network = Network::up(&sandbox, "net", &format!("--shards 0 {LONG_EPOCH}"));
    let (manifest, lookup) = (network.manifest(), network.node("lookup"));
    let (url, members) = (manifest.rpc.as_ref().unwrap(), peers(&network.committees().directory));
    let gone: Vec<_> = members[..2].iter().map(|&peer| node_of(&network, peer)).collect();
    for (node, outcome) in gone.iter().zip(["A quick restart costs nothing", "the chain halts"]) {
        network.run(&format!("stop {}", node.name));
        assert_eq!((times_logged(node, "leaves 1 seat in the directory"), times_logged(node, outcome)), (1, 1));
    }
    let (began, key, to) = (Instant::now(), manifest.accounts[0].private_key, &manifest.accounts[1].bech32);
    let mut send = sandbox.spawn("send", &format!("SHERD_PRIVATE_KEY={key} sherd send {to} 1 --rpc {url}"));
    send.wait_to_say("is waiting: the chain has halted");
    println!("a halt was reported after {:.1?}", began.elapsed());
    let id = send.output().split(' ').nth(1).unwrap().to_owned();
    assert!(sandbox.run(&format!("sherd tx {id} --rpc {url}")).starts_with("Pending: the chain has halted"));

    let (shown, testnet) = (sandbox.run(&format!("sherd status --rpc {url}")), network.run("status"));
    assert!(shown.contains("with 1 seat are back") && shown.contains("`sherd recover`"), "{shown}");
    assert!(!shown.contains("following"), "{shown}");
    for NodeEntry { name, peer_id, address, .. } in &gone {
        let address = address.as_ref().unwrap().split("/p2p").next().unwrap();
        assert!(shown.contains(&format!("{peer_id} at {address}")), "{shown}");
        assert!(testnet.contains(&format!("{name} ({peer_id})")), "{testnet}");
    }
    let (_, report) = wait_for("health to fail", || Some(health(&network)).filter(|(code, _)| *code == 503));
    let halt = &report["problems"][0];
    assert_eq!((&halt["kind"], &halt["missing"]), (&json!("halted"), &json!(members[..2])));

    network.run(&format!("start {}", gone[0].name));
    assert!(send.wait().success(), "{}", send.output());
    assert_eq!(send.output().matches("is waiting: the chain has halted").count(), 1);
    wait_until("the end of the halt to be logged", || times_logged(&lookup, "the chain goes on, after a halt") == 1);
    assert_eq!((times_logged(&lookup, "the chain has halted"), health(&network).0), (1, 200));
}

#[test]
fn a_copy_of_a_running_node_says_once_that_its_identity_is_in_use() {
    let sandbox = Sandbox::new();
    let network = Network::up(&sandbox, "net", TINY);
    sandbox.run("mkdir copy && cp net/nodes/lookup/identity.json net/nodes/lookup/reward.key copy");
    let voter = network.node("node-1").address.unwrap();
    let (copy, rpc) = sandbox.node("copy", &format!("--join net/genesis.json --bootnode {voter}"));
    let kinds = || Vec::from_iter(status(&rpc)["problems"].as_array().unwrap().iter().map(|it| it["kind"].clone()));
    // By the time it takes its loneliness for a halt, it has been refused many times.
    wait_until("both problems", || kinds() == ["identity_in_use", "halted"]);
    assert_eq!(copy.output().matches("stop one of the two").count(), 1);
    pay(&network, &network.keys()[0]);
}
