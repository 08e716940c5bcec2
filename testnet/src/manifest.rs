//! `network.json`: what scripts need to know about a local network.

use std::path::PathBuf;

use anyhow::{Context, anyhow};
use serde::{Deserialize, Serialize};
use sherd_client::Rpc;
use sherd_primitives::PeerId;

use crate::status::POLL_TIMEOUT;
use crate::{FundedAccount, Layout};

/// A local network.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Manifest {
    /// The format of this file: [`Manifest::VERSION`].
    pub version: u32,
    /// The id that Zilliqa's form signs.
    pub chain_id: u16,
    /// The id that Ethereum's form signs.
    pub eth_chain_id: u64,
    /// The lookup node's URL, once it has run.
    pub rpc: Option<String>,
    /// The port asked for it. With 0, any will do.
    pub rpc_port: u16,
    /// The genesis file.
    pub genesis: PathBuf,
    /// Where an outside node can find the network.
    pub bootnodes: Vec<String>,
    /// What it was made with.
    pub layout: Layout,
    /// The accounts that started with coins.
    pub accounts: Vec<FundedAccount>,
    /// Every node, running or not.
    pub nodes: Vec<NodeEntry>,
}

/// One node of a local network.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct NodeEntry {
    /// What commands call it.
    pub name: String,
    /// What its peers call it.
    pub peer_id: PeerId,
    /// Whether it keeps every transfer. All others mine, if the network has mining.
    pub lookup: bool,
    /// Its process, while it runs.
    pub pid: Option<i32>,
    /// Where it last served JSON-RPC.
    pub rpc: Option<String>,
    /// Where it last listened for peers.
    pub address: Option<String>,
    /// Its data directory.
    pub data: PathBuf,
    /// Its log file.
    pub log: PathBuf,
}

impl Manifest {
    /// The format that this release writes and reads.
    pub const VERSION: u32 = 1;

    /// The place in [`Manifest::nodes`] of the node with this name or number.
    pub fn find(&self, name: &str) -> anyhow::Result<usize> {
        let wanted = name.trim().to_ascii_lowercase();
        let is_wanted = |node: &NodeEntry| node.name == wanted || node.name.strip_prefix("node-") == Some(&wanted);
        self.nodes.iter().position(is_wanted).ok_or_else(|| match self.nodes.len() - 1 {
            0 => anyhow!("there is no node named {name:?}; the only one is lookup"),
            last => anyhow!("there is no node named {name:?}; the names are lookup, and node-1 to node-{last}"),
        })
    }

    /// The nodes that run.
    pub fn running(&self) -> impl Iterator<Item = &NodeEntry> {
        self.nodes.iter().filter(|node| node.pid.is_some())
    }

    /// A connection to the lookup node, or to another while it is stopped.
    pub fn connect(&self) -> anyhow::Result<Rpc> {
        let node = self.running().min_by_key(|node| !node.lookup);
        node.context("the testnet is not running; start it with `sherd testnet up`")?.connect()
    }

    /// The name of a peer, or its id if it joined from outside.
    pub fn name_of(&self, peer: PeerId) -> String {
        self.nodes.iter().find(|node| node.peer_id == peer).map_or_else(|| peer.to_string(), |node| node.name.clone())
    }

    /// `text`, with each node's name before its peer id. An id that is part of an address stays as it is.
    pub fn name_peers(&self, text: &str) -> String {
        self.nodes.iter().fold(text.to_owned(), |text, NodeEntry { name, peer_id, .. }| {
            text.replace(&format!(" {peer_id}"), &format!(" {name} ({peer_id})"))
        })
    }
}

impl NodeEntry {
    /// A connection to it that gives up after a few seconds.
    pub fn connect(&self) -> anyhow::Result<Rpc> {
        let url = self.rpc.as_ref().with_context(|| format!("{} has not started yet", self.name))?;
        Ok(Rpc::new(url.parse()?).with_timeout(POLL_TIMEOUT))
    }
}
