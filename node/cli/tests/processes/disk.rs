//! A node whose disk fails it stops with the cause, and later goes on from what it had.

use std::fs::{self, File};

use rustix::process::Signal;

use crate::network::{Network, TINY, assert_agreement, block, height};
use crate::sandbox::Sandbox;
use crate::traffic::Traffic;

#[test]
fn a_failed_write_ends_the_node_with_its_cause_and_it_resumes() {
    let sandbox = Sandbox::new();
    let network = Network::up(&sandbox, "net", TINY);
    let join = format!("--lookup --join {}", network.rpc().url());
    // In blocks of 512 bytes: room to start, but not for the log of a few hundred transfers.
    let mut process = sandbox.spawn("limited", &format!("ulimit -f 400; sherd node --data node --rpc-port 0 {join}"));
    let known = block(&sandbox.connect("node"), 1);
    let traffic = Traffic::start(&network);
    assert_eq!(process.wait().code(), Some(1));
    let log = process.output();
    let last = log.lines().last().unwrap();
    assert!(last.starts_with("error: the node stopped") && last.contains("File too large"), "{log}");

    let assert_all_applied = traffic.stop();
    let (mut process, node) = sandbox.node("node", &join);
    assert!(!process.output().contains("height=0 "), "it began again: {}", process.output());
    assert_eq!(block(&node, 1), known);
    assert_all_applied(&node);
    assert_agreement(&[network.rpc(), node]);
    assert!(process.end_with(Signal::TERM).success());
    sandbox.run("sherd audit --data node");
}

#[test]
fn a_cut_write_ahead_log_reopens_at_an_earlier_height_and_catches_up() {
    let sandbox = Sandbox::new();
    let network = Network::up(&sandbox, "net", TINY);
    let traffic = Traffic::start(&network);
    (0..5).for_each(|_| traffic.wait_for_progress());
    traffic.finish();
    let tip = height(&network.rpc());
    let known = block(&network.rpc(), tip);
    network.run("stop lookup --kill");
    network.run("stop node-1");

    let files = fs::read_dir(network.node("lookup").data.join("db")).unwrap().map(|entry| entry.unwrap().path());
    let log = files.filter(|path| path.extension().is_some_and(|extension| extension == "log")).max().unwrap();
    let log = File::options().write(true).open(log).unwrap();
    log.set_len(log.metadata().unwrap().len() / 2).unwrap();

    network.run("start lookup");
    assert!((1..tip).contains(&height(&network.rpc())), "{} of {tip}", height(&network.rpc()));
    network.run("start node-1");
    assert_eq!(block(&network.rpc(), tip), known);
    Traffic::start(&network).finish();
    network.assert_agreement();
    network.audit();
}

#[test]
fn a_node_with_a_damaged_database_gives_advice_that_works() {
    let sandbox = Sandbox::new();
    let network = Network::up(&sandbox, "net", TINY);
    let known = block(&network.rpc(), 1);
    network.run("stop lookup");
    sandbox.run("for file in net/nodes/lookup/db/MANIFEST-*; do echo not a manifest > $file; done");
    sandbox.refuse("sherd testnet start lookup --dir net", &["damaged", "db folder away", "net/nodes/lookup/db"]);
    sandbox.run("mv net/nodes/lookup/db damaged");
    network.run("start lookup");
    assert_eq!(block(&network.rpc(), 1), known);
}
