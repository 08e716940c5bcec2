//! The node's status, and its network's rosters, blocks and genesis.

use serde_json::{Value, json};
use sherd_consensus::Certified;
use sherd_core::SeatStatus;
use sherd_directory::Ledger;
use sherd_primitives::{FastSet, Group, Member};
use sherd_shard::MicroHeader;

use crate::chain::Chain;
use crate::jsonrpc::{Answer, Number, Param, Params, RpcError, reply};
use crate::methods::definition::Method;
use crate::methods::definition::Run::{Blocking, Instant};
use crate::monitor::Health;

pub(super) const METHODS: &[Method] = &[
    Method {
        name: "sherd_status",
        summary: "The chain as this node sees it, what is wrong with it, and the node's peers, seats and miner.",
        params: &[],
        result: "object",
        run: Blocking(status),
    },
    Method {
        name: "sherd_getRoster",
        summary: "Who sits in each committee now, or was drawn for a past epoch or the announced next.",
        params: &[Param::EPOCH.optional()],
        result: "object",
        run: Blocking(roster),
    },
    Method {
        name: "sherd_getBlock",
        summary: "A final block, by default the latest, and the microblocks it merges.",
        params: &[Param::HEIGHT.optional()],
        result: "object",
        run: Blocking(block),
    },
    Method {
        name: "sherd_getShardOf",
        summary: "The shard that debits an address now.",
        params: &[Param::ADDRESS],
        result: "integer",
        run: Instant(|chain, params| reply(params.address(0)?.shard(chain.latest().committees().shards.len()))),
    },
    Method {
        name: "sherd_getGenesis",
        summary: "What a node needs to join this network.",
        params: &[],
        result: "object",
        run: Blocking(genesis),
    },
];

fn addresses(chain: &Chain) -> Vec<String> {
    chain.node.network().addresses().iter().map(ToString::to_string).collect()
}

fn status(chain: &Chain, _: &Params) -> Answer {
    let (status, node) = (chain.node.status(), chain.node);
    let (ledger, network) = (chain.latest(), node.network().stats());
    let (header, epoch_state) = (ledger.header(), ledger.epoch_state());
    let health = Health::of(chain, Some(&status));
    reply(json!({
        "health": health.state,
        "problems": health.problems,
        "peer_id": status.identity.peer_id,
        "chain_id": chain.rules().chain_id,
        "genesis_hash": ledger.genesis_hash(),
        "height": header.height,
        "block_hash": ledger.hash(),
        "state_root": header.state_root,
        "last_block_age_ms": health.last_block_age_ms,
        "epoch": ledger.epoch(),
        "rules": ledger.rules(),
        "consensus": ledger.consensus(),
        "leader": status.leader,
        "endorsement": ledger.endorsement_policy(),
        "phase": epoch_state.phase,
        "phase_ms_left": epoch_state.phase_time_left(ledger.timing()),
        "shards": shards(ledger),
        "total_transfers": header.total_transfers,
        "accounts": ledger.state().len(),
        "pot": epoch_state.pot,
        "supply": chain.supply(),
        "syncing": chain.is_syncing(&status),
        "snapshot": status.snapshot_progress.map(|(held, total)| json!({ "held": held, "total": total })),
        "lookup": chain.visible.lookup,
        "first_height": chain.visible.first_height,
        "indexed_height": chain.visible.indexed_height,
        "pending": status.entry_pending,
        "seats": status.seats.iter().map(seat).collect::<Value>(),
        "view_changes": status.counters.view_changes,
        "miner": {
            "state": status.miner,
            "text": status.miner.to_string(),
            "hash_rate": node.hash_rate(),
            "reward_to": status.identity.reward_to,
            "earned": status.earned,
        },
        "peers": status.peers.len(),
        "addresses": addresses(chain),
        "bytes_in": network.bytes_in,
        "bytes_out": network.bytes_out,
        "last_refusal": network.last_refusal,
        "clock_skew_ms": status.clock_skew,
    }))
}

fn seat(seat: &SeatStatus) -> Value {
    let committee = match seat.group {
        Group::Directory => json!("directory"),
        Group::Shard(index) => json!(index),
    };
    json!({ "committee": committee, "seats": seat.seats, "height": seat.height, "view": seat.view, "leader": seat.leader })
}

fn shards(ledger: &Ledger) -> Value {
    let tips = ledger.epoch_state().shards.iter().zip(&ledger.committees().shards);
    let shards = tips.enumerate().map(|(shard, (tip, committee))| {
        let leader = committee.member(tip.schedule.leader(committee, 0)).map(|member| member.identity.peer_id);
        json!({ "shard": shard, "height": tip.schedule.height() - 1, "transfers": tip.transfers, "leader": leader })
    });
    shards.collect()
}

fn roster(chain: &Chain, params: &Params) -> Answer {
    let roster = chain.roster(params.optional(0)?.map_or(chain.latest().epoch(), |Number(epoch)| epoch))?;
    let (shards, terms): (Vec<_>, Vec<_>) = chain.shards(&roster).into_iter().unzip();
    let member = |member: Member| json!({ "peer_id": member.identity.peer_id, "seats": member.seats });
    let committee = |members: Vec<Member>| members.into_iter().map(member).collect::<Value>();
    reply(json!({
        "epoch": roster.epoch,
        "directory": committee(roster.directory_members()),
        "shards": shards.into_iter().map(committee).collect::<Value>(),
        "terms": terms,
        "directory_serves_as_shard": roster.shards.is_empty(),
    }))
}

fn block(chain: &Chain, params: &Params) -> Answer {
    let height = params.optional(0)?.map_or(chain.height(), |Number(height)| height);
    let future = || RpcError::params(format!("block {height} does not exist yet; the latest is {}", chain.height()));
    let block = chain.block(height)?.ok_or_else(future)?.block;
    let microblock = |Certified { block, .. }: &Certified<MicroHeader>| {
        let MicroHeader { shard, height, .. } = block;
        json!({ "shard": shard, "height": height, "transfers": block.transfers() })
    };
    reply(json!({
        "height": height,
        "hash": block.header.hash(),
        "parent": block.header.parent,
        "timestamp_ms": block.header.timestamp,
        "state_root": block.header.state_root,
        "epoch": block.header.epoch,
        "transfers": block.header.transfers,
        "microblocks": chain.micro_headers(&block)?.iter().map(microblock).collect::<Value>(),
    }))
}

fn genesis(chain: &Chain, _: &Params) -> Answer {
    let (genesis, mut seen) = (chain.node.genesis(), FastSet::default());
    let mut bootnodes = [addresses(chain), genesis.bootnodes.clone()].concat();
    bootnodes.retain(|address| seen.insert(address.clone()));
    reply(json!({ "genesis": genesis, "bootnodes": bootnodes }))
}
