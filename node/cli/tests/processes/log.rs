//! Unread output never holds up a node or a testnet, and a log keeps its format to the end.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;

use rustix::fs::OFlags;
use rustix::process::Signal;
use serde_json::Value;

use crate::network::{Network, TINY, height};
use crate::sandbox::{Sandbox, wait_until};

/// Makes `pipe`, which takes no more while the result is held.
fn full_pipe(sandbox: &Sandbox) -> File {
    sandbox.run("mkfifo pipe");
    let nonblocking = OFlags::NONBLOCK.bits().cast_signed();
    let mut pipe = File::options().read(true).write(true).custom_flags(nonblocking).open(sandbox.path("pipe")).unwrap();
    assert!((0..1 << 20).any(|_| pipe.write_all(&[b'\n'; 16]).is_err()), "the pipe never filled");
    pipe
}

#[test]
fn a_node_whose_log_nobody_reads_follows_the_chain_and_stops_when_asked() {
    let sandbox = Sandbox::new();
    let network = Network::up(&sandbox, "net", TINY);
    let _pipe = full_pipe(&sandbox);

    let (mut process, node) = sandbox.node("node", &format!("--join {} 2>pipe", network.rpc().url()));
    let tip = height(&network.rpc());
    wait_until("a new block", || height(&node) > tip);
    assert!(process.end_with(Signal::TERM).success());
}

#[test]
fn a_testnet_whose_screen_nobody_reads_stops_when_asked() {
    let sandbox = Sandbox::new();
    let _pipe = full_pipe(&sandbox);
    let mut up = sandbox.spawn("up", &format!("sherd testnet up --dir net --rpc-port 0 {TINY} >pipe 2>&1"));
    let lookup = sandbox.connect("net/nodes/lookup");
    wait_until("blocks well past the welcome", || height(&lookup) > 12);
    up.end_with(Signal::TERM);
    assert!(sandbox.processes().is_empty());
}

#[test]
fn a_json_log_ends_with_its_error_as_json() {
    let sandbox = Sandbox::new();
    for (line, cause) in [
        ("sherd node --join missing.json", "missing.json"),
        ("sherd node --config missing.toml", "missing.toml"),
        ("export RUST_LOG=off; sherd node --join missing.json", "missing.json"),
        ("export RUST_LOG=sherd=loud; sherd node", "RUST_LOG"),
    ] {
        let mut process = sandbox.spawn("node", &format!("{line} --log-format json"));
        assert_eq!(process.wait().code(), Some(1));
        let events: Vec<Value> = process.output().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        let last = events.last().unwrap();
        assert!(last["level"] == "ERROR" && last["message"].as_str().unwrap().contains(cause), "{last}");
    }
}
