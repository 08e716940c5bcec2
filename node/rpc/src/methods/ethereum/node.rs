//! What Ethereum's tools ask about the node itself.

use alloy_primitives::{Bytes, keccak256};
use serde_json::json;

use super::format::quantity;
use crate::chain::Chain;
use crate::jsonrpc::{Answer, Param, Params, reply};
use crate::methods::definition::Method;
use crate::methods::definition::Run::{Blocking, Instant};
use crate::methods::version::CLIENT_VERSION;

pub(super) const METHODS: &[Method] = &[
    Method {
        name: "eth_syncing",
        summary: "False, or the node's height while it catches up or has yet to reach a peer.",
        params: &[],
        result: "boolean|object",
        run: Blocking(syncing),
    },
    Method {
        name: "net_version",
        summary: "The chain id that Ethereum's form signs, in decimal.",
        params: &[],
        result: "string",
        run: Instant(|chain, _| reply(chain.rules().eth_chain_id().to_string())),
    },
    Method {
        name: "net_listening",
        summary: "Whether peers can dial this node.",
        params: &[],
        result: "boolean",
        run: Instant(|chain, _| reply(!chain.node.network().addresses().is_empty())),
    },
    Method {
        name: "net_peerCount",
        summary: "How many peers are connected.",
        params: &[],
        result: "string",
        run: Instant(|chain, _| reply(quantity(chain.node.network().stats().peers))),
    },
    Method {
        name: "web3_sha3",
        summary: "The Keccak-256 hash of some bytes.",
        params: &[Param::new("data", "string", "The bytes, in hex.")],
        result: "string",
        run: Blocking(|_, params| reply(keccak256(params.required::<Bytes>(0)?))),
    },
    Method {
        name: "web3_clientVersion",
        summary: "This release of sherd.",
        params: &[],
        result: "string",
        run: Instant(|_, _| reply(CLIENT_VERSION)),
    },
];

fn syncing(chain: &Chain, _: &Params) -> Answer {
    let status = chain.node.status();
    if !chain.is_syncing(&status) {
        return reply(false);
    }
    // The highest block is the highest that the node has checked: what peers claim beyond it is unverified.
    reply(json!({
        "startingBlock": quantity(chain.visible.first_height),
        "currentBlock": quantity(chain.height()),
        "highestBlock": quantity(status.height),
    }))
}
