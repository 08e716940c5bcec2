//! A `sherd genesis` network with default permanence: the founders `a` to `d`, and a lookup node.

use std::collections::BTreeMap;

use serde_json::Value;
use sherd_client::Rpc;
use sherd_primitives::AccountKey;

use crate::network::status;
use crate::sandbox::{Process, Sandbox};
use crate::traffic::Traffic;

const CHAIN_ID: u16 = 77;

pub(crate) struct Founders<'a> {
    sandbox: &'a Sandbox,
    /// The running nodes by name. Removing one kills it.
    pub(crate) nodes: BTreeMap<String, Process>,
    pub(crate) lookup: Rpc,
    pub(crate) payer: AccountKey,
}

impl<'a> Founders<'a> {
    /// Also makes `e.json`, the identity of a node that is no founder.
    pub(crate) fn up(sandbox: &'a Sandbox) -> Self {
        let payer = AccountKey::random();
        sandbox.run("for name in a b c d e; do (sherd identity --data $name > $name.json); done");
        sandbox.run(&format!(
            "sherd genesis --chain-id {CHAIN_ID} --founder a.json b.json c.json d.json --account {}=1000000 \
             --shards 1 --shard-size 4 --epoch 3s --hash-rate 200000",
            payer.zilliqa_address()
        ));
        let (process, lookup) = sandbox.node("lookup", "--join genesis.json --lookup");
        let mut network = Self { sandbox, nodes: [("lookup".to_owned(), process)].into(), lookup, payer };
        for name in ["a", "b", "c", "d"] {
            network.join(name, "");
        }
        network
    }

    /// Starts a node that finds the others through the lookup.
    pub(crate) fn join(&mut self, name: &str, flags: &str) -> Rpc {
        self.start(name, &format!("--join {} {flags}", self.lookup.url()))
    }

    /// Starts a node, after killing any that runs under that name.
    pub(crate) fn start(&mut self, name: &str, flags: &str) -> Rpc {
        self.nodes.remove(name);
        let (process, rpc) = self.sandbox.node(name, flags);
        self.nodes.insert(name.to_owned(), process);
        rpc
    }

    pub(crate) fn traffic(&self) -> Traffic {
        Traffic::through(self.lookup.clone(), vec![self.payer.clone()], CHAIN_ID)
    }

    pub(crate) fn epoch(&self) -> u64 {
        status(&self.lookup)["epoch"].as_u64().unwrap()
    }

    pub(crate) fn peer_id(&self, name: &str) -> String {
        self.sandbox.json(&format!("sherd identity --data {name}"))["peer_id"].as_str().unwrap().to_owned()
    }

    /// The line with which `member` approves `change`.
    pub(crate) fn govern(&self, member: &str, change: &str) -> String {
        format!("sherd govern {change} --data {member} --rpc {}", self.lookup.url())
    }

    pub(crate) fn governance(&self) -> Value {
        self.lookup.call("sherd_getGovernance", ()).unwrap()
    }

    /// The directory's members that have seats of this kind.
    pub(crate) fn holders(&self, seats: &str) -> Vec<String> {
        let governance = self.governance();
        let holders = governance["members"].as_array().unwrap().iter().filter(|member| member[seats] != 0);
        holders.map(|member| member["peer_id"].as_str().unwrap().to_owned()).collect()
    }
}
