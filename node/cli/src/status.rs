//! `sherd status`: what one node is doing. Its words are a stranger's, and are cleaned before they are shown.

use std::fmt::Display;
use std::time::Duration;

use anyhow::Context;
use humantime::format_duration;
use serde::Deserialize;
use serde_json::Value;
use sherd_client::{printable, printable_up_to};
use sherd_directory::Consensus;
use sherd_primitives::{Address, Amount, Hash, PeerId};
use sherd_testnet::ProblemStatus;

use crate::output::Format;
use crate::rpc_option::RpcOption;

/// Room for a dozen members with their addresses, and for the advice that follows them.
const MAX_PROBLEM_CHARS: usize = 2_400;
const MAX_PROBLEMS: usize = 64;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    rpc: RpcOption,
    #[command(flatten)]
    format: Format,
}

#[derive(Deserialize)]
struct Status {
    health: String,
    problems: Vec<ProblemStatus>,
    peer_id: PeerId,
    chain_id: u16,
    genesis_hash: Hash,
    height: u64,
    block_hash: Hash,
    last_block_age_ms: u64,
    epoch: u64,
    rules: u32,
    consensus: Consensus,
    leader: Option<PeerId>,
    endorsement: String,
    phase: String,
    phase_ms_left: u64,
    shards: Vec<Value>,
    total_transfers: u64,
    syncing: bool,
    snapshot: Option<Snapshot>,
    lookup: bool,
    first_height: u64,
    indexed_height: u64,
    seats: Vec<Seat>,
    miner: Miner,
    peers: u64,
    last_refusal: Option<String>,
    clock_skew_ms: Option<i64>,
}

#[derive(Deserialize)]
struct Snapshot {
    held: u64,
    total: u64,
}

#[derive(Deserialize)]
struct Seat {
    /// "directory", or a shard's index.
    committee: Value,
    seats: u32,
    /// Under Raft, the term.
    view: u32,
}

#[derive(Deserialize)]
struct Miner {
    text: String,
    hash_rate: u64,
    reward_to: Address,
    earned: Amount,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let rpc = args.rpc.connect();
    let json: Value = rpc.call("sherd_status", ())?;
    let status = Status::deserialize(&json).ok();
    let status = status.with_context(|| format!("the node at {} gave a status that cannot be read", rpc.url()))?;
    let lines = status.rows().into_iter().map(|(label, text)| format!("{label:<8} {}", printable(&text)));
    let problems = status.problems.iter().take(MAX_PROBLEMS);
    let problems = problems.map(|problem| format!("Problem  {}", printable_up_to(&problem.message, MAX_PROBLEM_CHARS)));
    args.format.report(&json, problems.chain(lines).collect::<Vec<_>>().join("\n"))
}

fn seconds(ms: u64) -> impl Display {
    format_duration(Duration::from_secs(ms / 1_000))
}

impl Status {
    fn rows(&self) -> Vec<(&'static str, String)> {
        let Self { height, miner, .. } = self;
        let mut rows = vec![
            ("Node", self.peer_id.to_string()),
            ("Chain", format!("{}, with genesis {}", self.chain_id, self.genesis_hash)),
            ("Block", format!("{height}, {} ago: {}", seconds(self.last_block_age_ms), self.block_hash)),
        ];
        rows.extend(if self.consensus.has_mining() { self.mining_rows() } else { self.member_rows() });
        rows.push(("Rewards", format!("{} coins earned, paid to {}", miner.earned, miner.reward_to.to_bech32())));
        rows.extend(self.last_refusal.clone().map(|refusal| ("Refused", refusal)));
        rows.extend(self.clock_skew_ms.map(|skew| {
            let way = if skew > 0 { "ahead of" } else { "behind" };
            ("Clock", format!("{} {way} the network's; correct it", seconds(skew.unsigned_abs())))
        }));
        rows
    }

    fn mining_rows(&self) -> Vec<(&'static str, String)> {
        let Self { epoch, phase, miner, .. } = self;
        let mut rows = vec![
            ("Epoch", format!("{epoch}, {phase} for another {}", seconds(self.phase_ms_left))),
            ("Rules", format!("version {}, with endorsement by the {}", self.rules, self.endorsement)),
            ("Shards", format!("{}, with {} transfers so far", self.shards.len(), self.total_transfers)),
            ("Sync", self.sync()),
            ("Peers", self.peers.to_string()),
            ("Seats", self.seats()),
            ("Miner", miner.text.clone()),
        ];
        if miner.hash_rate > 0 {
            rows.push(("Work", format!("{:.1} million hashes a second", miner.hash_rate as f64 / 1e6)));
        }
        rows
    }

    fn member_rows(&self) -> Vec<(&'static str, String)> {
        let role = match self.seats.first() {
            Some(Seat { view: term, .. }) if self.leads() => format!("the leader, in term {term}"),
            Some(Seat { view: term, .. }) => format!("a member, in term {term}"),
            None => "not a member".to_owned(),
        };
        vec![
            ("Epoch", format!("{}, with {} transfers so far", self.epoch, self.total_transfers)),
            ("Rules", format!("version {}, ordered by {}", self.rules, self.consensus)),
            ("Sync", self.sync()),
            ("Peers", self.peers.to_string()),
            ("Role", role),
            ("Leader", self.leader.map_or_else(|| "none that this node hears of".into(), |peer| peer.to_string())),
        ]
    }

    fn leads(&self) -> bool {
        self.leader == Some(self.peer_id)
    }

    fn sync(&self) -> String {
        match &self.snapshot {
            Some(Snapshot { held, total }) => format!("downloading a snapshot: {held} of {total} chunks"),
            // A lone member needs none.
            _ if self.peers == 0 && !self.leads() => "no peer to follow; check the bootnodes".to_owned(),
            _ if self.syncing => "catching up".to_owned(),
            _ if self.problems.iter().any(|problem| problem.kind == "halted") => "halted".to_owned(),
            // A node that restarts into a halt knows only that its last block is old.
            _ if self.health == "stalled" => format!("stalled: no {} lately", self.consensus.sign_of_life()),
            _ if self.lookup => format!("following, as a lookup indexed to block {}", self.indexed_height),
            _ => format!("following, with blocks kept from {}", self.first_height),
        }
    }

    fn seats(&self) -> String {
        let describe = |Seat { committee, seats, .. }: &Seat| match committee.as_u64() {
            Some(shard) => format!("{seats} in shard {shard}"),
            None => format!("{seats} in the directory"),
        };
        if self.seats.is_empty() {
            "none".into()
        } else {
            self.seats.iter().map(describe).collect::<Vec<_>>().join(", ")
        }
    }
}
