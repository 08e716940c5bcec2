//! A local testnet in a sandbox, and what must hold of every network.

use std::fs;

use serde_json::Value;
use sherd_client::Rpc;
use sherd_primitives::{AccountKey, Amount};
use sherd_testnet::{ChainStatus, Manifest, NodeEntry, RosterStatus};

use crate::sandbox::{Sandbox, wait_for};

/// The flags of the smallest network: one voter and the lookup.
pub(crate) const TINY: &str = "--shards 0 --directory-size 1";

pub(crate) struct Network<'a> {
    pub(crate) sandbox: &'a Sandbox,
    pub(crate) dir: &'a str,
}

impl<'a> Network<'a> {
    #[track_caller]
    pub(crate) fn up(sandbox: &'a Sandbox, dir: &'a str, flags: &str) -> Self {
        let network = Self { sandbox, dir };
        network.run(&format!("up --detach --rpc-port 0 {flags}"));
        network
    }

    /// Runs `sherd testnet WORDS` on this network.
    #[track_caller]
    pub(crate) fn run(&self, words: &str) -> String {
        self.sandbox.run(&format!("sherd testnet {words} --dir {}", self.dir))
    }

    /// `network.json` as a script would read it, once it exists.
    #[track_caller]
    pub(crate) fn manifest(&self) -> Manifest {
        let bytes = wait_for("network.json", || fs::read(self.sandbox.path(self.dir).join("network.json")).ok());
        serde_json::from_slice(&bytes).unwrap()
    }

    pub(crate) fn node(&self, name: &str) -> NodeEntry {
        self.manifest().nodes.into_iter().find(|node| node.name == name).unwrap()
    }

    pub(crate) fn rpc(&self) -> Rpc {
        Rpc::new(self.manifest().rpc.unwrap().parse().unwrap())
    }

    pub(crate) fn keys(&self) -> Vec<AccountKey> {
        self.manifest().accounts.iter().map(|account| AccountKey::from_bytes(account.private_key.0).unwrap()).collect()
    }

    pub(crate) fn status(&self) -> ChainStatus {
        ChainStatus::read(&self.rpc()).unwrap()
    }

    pub(crate) fn committees(&self) -> RosterStatus {
        RosterStatus::read(&self.rpc(), self.status().epoch).unwrap()
    }

    #[track_caller]
    pub(crate) fn wait_for_shards(&self, count: usize) -> RosterStatus {
        wait_for("the shard count", || Some(self.committees()).filter(|now| now.miner_shards().len() == count))
    }

    /// Every running node has the same newest block and state.
    #[track_caller]
    pub(crate) fn assert_agreement(&self) {
        assert_agreement(&self.manifest().running().map(|node| node.connect().unwrap()).collect::<Vec<_>>());
    }

    /// Stops the network and replays its chain, which checks every block and that coins are conserved.
    #[track_caller]
    pub(crate) fn audit(&self) {
        self.run("down");
        self.sandbox.run(&format!("sherd audit --data {}/nodes/lookup", self.dir));
    }
}

pub(crate) fn status(rpc: &Rpc) -> Value {
    rpc.call("sherd_status", ()).unwrap()
}

pub(crate) fn height(rpc: &Rpc) -> u64 {
    status(rpc)["height"].as_u64().unwrap()
}

pub(crate) fn earned(rpc: &Rpc) -> Amount {
    serde_json::from_value(status(rpc)["miner"]["earned"].take()).unwrap()
}

/// The hash and state root of a block, once the node has it.
#[track_caller]
pub(crate) fn block(rpc: &Rpc, height: u64) -> (Value, Value) {
    let mut block: Value = wait_for("a node to reach a block", || rpc.call("sherd_getBlock", [height]).ok());
    (block["hash"].take(), block["state_root"].take())
}

#[track_caller]
pub(crate) fn assert_agreement(nodes: &[Rpc]) {
    let tip = nodes.iter().map(height).max().unwrap();
    let blocks: Vec<_> = nodes.iter().map(|rpc| block(rpc, tip)).collect();
    assert!(blocks.iter().all(|block| block.0.is_string() && *block == blocks[0]), "at {tip}: {blocks:?}");
}
