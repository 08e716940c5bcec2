//! What is wrong now, in words that name who is missing and what would end it.

use serde::Serialize;
use sherd_core::{Problem, Status};
use sherd_primitives::{PeerId, Transfer};

use crate::chain::Chain;

#[derive(Serialize)]
pub(crate) struct ProblemReport {
    kind: &'static str,
    message: String,
    missing: Vec<PeerId>,
}

impl ProblemReport {
    /// This node's own problem first, since it can make a live chain look halted. Then the network's, the worst first.
    pub(crate) fn all(chain: &Chain, status: Option<&Status>) -> Vec<Self> {
        let in_use = chain.node.network().stats().identity_in_use;
        let own = in_use.map(|message| Self { kind: "identity_in_use", message, missing: Vec::new() });
        let report = |problem: &Problem| Self {
            kind: problem.kind(),
            message: problem.describe(&|peer| chain.node.name(peer)),
            missing: problem.missing().to_vec(),
        };
        own.into_iter().chain(status.iter().flat_map(|status| &status.problems).map(report)).collect()
    }
}

/// The kind of problem that holds up a pending transfer, and the reason to give its sender.
pub(crate) fn delay(chain: &Chain, transfer: &Transfer) -> Option<(&'static str, String)> {
    let own_shard = transfer.sender().shard(chain.latest().committees().shards.len());
    chain.node.status().problems.iter().find_map(|problem| {
        let reason = match *problem {
            Problem::Halted { height, .. } => {
                format!("the chain has halted at block {height}; `sherd status` says who is missing")
            }
            Problem::ShardStalled { shard, .. } if shard == own_shard => {
                format!("its shard is stalled; it goes on once the members of shard {shard} answer or are replaced")
            }
            _ => return None,
        };
        Some((problem.kind(), reason))
    })
}
