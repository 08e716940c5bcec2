//! What a release stored opens whole in every later one.
//!
//! Each folder here is a lookup node's data directory as that release left it, less RocksDB's own log and options, and
//! with made-up keys. Never write one again with a later release.

use rustix::process::Signal;

use crate::network::{block, height};
use crate::sandbox::Sandbox;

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
