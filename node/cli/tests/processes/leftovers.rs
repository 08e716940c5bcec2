//! Whatever the last run left, the next one works or says what is in its way.

use std::fs;
use std::net::TcpListener;
use std::thread;

use rustix::process::Signal;
use sherd_primitives::Address;

use crate::network::{Network, TINY, block, height, status};
use crate::sandbox::{Sandbox, send_signal, wait_until};

#[test]
fn a_port_or_directory_in_use_is_named() {
    let sandbox = Sandbox::new();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    sandbox.refuse(&format!("sherd testnet up --dir net --rpc-port {port}"), &[&port, "--rpc-port"]);
    sandbox.refuse("sherd testnet up --dir net --rpc-port 0 --shards 60", &["at most 128"]);
    assert!(!sandbox.path("net").exists());

    let network = Network::up(&sandbox, "net", TINY);
    let node = "sherd node --join net/genesis.json";
    sandbox.refuse(&format!("{node} --data one --rpc-port {port}"), &[&port]);
    sandbox.refuse(&format!("{node} --data one --rpc-port 0 --listen /ip4/127.0.0.1/tcp/{port}"), &[&port]);
    sandbox.refuse(&format!("{node} --data net/nodes/lookup"), &["net/nodes/lookup", "another node"]);
    sandbox.refuse("sherd testnet up --dir net --rpc-port 0", &["net", "already running"]);
    assert_eq!(network.manifest().running().count(), 2);

    // A port that the user never chose is given up, and the rest are kept.
    let (before, lookup) = (network.node("node-1"), network.node("lookup"));
    network.run("down");
    sandbox.refuse("sherd testnet up --dir net --shards 3", &["made with --shards 0, not 3"]);
    let peer_port = before.address.as_ref().unwrap().split('/').nth(4).unwrap();
    let _squatter = TcpListener::bind(format!("127.0.0.1:{peer_port}")).unwrap();
    network.run("up --detach");
    assert_ne!(network.node("node-1").address, before.address);
    assert_eq!(network.node("lookup").address, lookup.address);
}

#[test]
fn a_signal_during_start_up_leaves_no_process_and_the_next_run_works() {
    let sandbox = Sandbox::new();
    let network = Network { sandbox: &sandbox, dir: "net" };
    let flags = "--shards 1 --epoch 4s";
    for (signal, started, detach) in [(Signal::INT, 1, ""), (Signal::TERM, 4, "--detach"), (Signal::HUP, 9, "")] {
        let mut up = sandbox.spawn("up", &format!("sherd testnet up --dir net --rpc-port 0 {flags} {detach}"));
        wait_until("nodes to start", || network.manifest().running().count() >= started);
        assert_eq!(up.end_with(signal).code(), Some(1), "{}", up.output());
        assert_eq!(sandbox.processes(), [0; 0]);
        assert_eq!(network.manifest().running().count(), 0);
    }
    Network::up(&sandbox, "net", flags).assert_agreement();
}

#[test]
fn two_testnets_never_mix() {
    let sandbox = Sandbox::new();
    let (one, other) = (Network::up(&sandbox, "one", TINY), Network::up(&sandbox, "other", TINY));
    assert_eq!([&one, &other].map(|network| status(&network.rpc())["peers"].as_u64()), [Some(1); 2]);
    assert_ne!(block(&one.rpc(), 1), block(&other.rpc(), 1));

    // As if the system had given the pids of one network's dead nodes to the other's.
    one.run("down");
    let mut stale = one.manifest();
    stale.nodes.iter_mut().for_each(|node| node.pid = other.node(&node.name).pid);
    for command in ["stop node-1 --kill", "down", "reset"] {
        fs::write(sandbox.path("one/network.json"), serde_json::to_vec(&stale).unwrap()).unwrap();
        one.run(command);
    }
    let before = height(&other.rpc());
    wait_until("the other network's next block", || height(&other.rpc()) > before + 1);
}

#[test]
fn nodes_killed_from_outside_are_revived() {
    let sandbox = Sandbox::new();
    let network = Network::up(&sandbox, "net", TINY);
    let kill = |name: &str| {
        send_signal(network.node(name).pid.unwrap(), Signal::KILL);
        wait_until("the node to be listed as stopped", || {
            network.run("status");
            network.node(name).pid.is_none()
        });
    };
    kill("node-1");
    network.run("start node-1");
    let (revived, tip) = (network.node("node-1"), height(&network.rpc()) + 2);
    let known = block(&network.rpc(), tip);
    network.run("start node-1");
    assert_eq!(network.node("node-1").pid, revived.pid);

    kill("node-1");
    kill("lookup");
    network.run("up --detach");
    assert_eq!(block(&network.rpc(), tip), known);
}

#[test]
fn a_node_whose_folder_is_deleted_is_listed_for_as_long_as_it_runs() {
    let sandbox = Sandbox::new();
    let network = Network::up(&sandbox, "net", TINY);
    let before = network.node("lookup");
    // Frozen, it cannot notice and stop by itself.
    send_signal(before.pid.unwrap(), Signal::STOP);
    fs::remove_dir_all(&before.data).unwrap();
    network.run("status");
    assert_eq!(network.node("lookup").pid, before.pid);
    network.run("stop lookup --kill");
    assert!(!sandbox.processes().contains(&before.pid.unwrap()));

    network.run("start lookup");
    let after = network.node("lookup");
    assert_ne!(after.peer_id, before.peer_id);
    assert_eq!(status(&network.rpc())["peer_id"], after.peer_id.to_string());
    fs::rename(&after.data, sandbox.path("moved")).unwrap();
    network.run("down");
    assert_eq!(sandbox.processes(), [0; 0]);
}

#[test]
fn deleting_a_whole_testnet_ends_its_nodes() {
    let sandbox = Sandbox::new();
    Network::up(&sandbox, "net", TINY);
    sandbox.run("mv net/logs logs && mv net gone");
    wait_until("the folder to be deleted", || fs::remove_dir_all(sandbox.path("gone")).is_ok());
    wait_until("the nodes to end", || sandbox.processes().is_empty());
    assert!(sandbox.run("tail -n 1 logs/lookup.log").contains("was deleted"));
}

#[test]
fn commands_at_once_all_take_effect() {
    let sandbox = Sandbox::new();
    let network = Network::up(&sandbox, "net", TINY);
    let fund = "fund 0x1111111111111111111111111111111111111111 2";
    thread::scope(|scope| {
        for command in ["add-miner", fund, "add-miner", "status", fund, "add-miner"] {
            scope.spawn(|| network.run(command));
        }
    });
    let names: Vec<_> = network.manifest().running().map(|node| node.name.clone()).collect();
    assert_eq!(names, ["node-1", "lookup", "node-2", "node-3", "node-4"]);
    assert_eq!(network.rpc().balance(Address([0x11; 20])).unwrap().to_string(), "4");
}

#[test]
fn reset_deletes_only_what_is_a_testnets() {
    let sandbox = Sandbox::new();
    sandbox.run("mkdir -p mine/logs net && touch mine/logs/diary net/notes");
    sandbox.refuse("sherd testnet up --dir mine --rpc-port 0", &["not a testnet's"]);
    sandbox.run("sherd testnet reset --dir mine");
    assert!(sandbox.path("mine/logs/diary").exists());

    let network = Network::up(&sandbox, "net", TINY);
    fs::write(sandbox.path("net/network.json"), "{").unwrap();
    sandbox.refuse("sherd testnet status --dir net", &["network.json", "reset"]);
    network.run("reset");
    assert_eq!(sandbox.processes(), [0; 0]);
    assert_eq!(sandbox.run("ls -A net"), "notes\n");
}
