//! What the page polls. A caller names the last block it has, so a poll reads only the few blocks since.

use serde_json::{Value, json};
use sherd_consensus::Certified;
use sherd_directory::{EpochPhase, FinalBlock};
use sherd_primitives::Millis;
use sherd_shard::MicroHeader;

use crate::chain::Chain;
use crate::jsonrpc::{Answer, Number, Param, Params, RpcError, reply};
use crate::methods::definition::Method;
use crate::methods::definition::Run::Blocking;
use crate::monitor::{CommitteeHealth, Health};

const MAX_BLOCKS: u64 = 64;
/// The throughput chart's past: every fourth block, as far back as either limit allows.
const TOTALS_STEP: usize = 4;
const MAX_TOTALS: usize = 256;
const TOTALS_SPAN_MS: Millis = 300_000;

pub(super) const METHODS: &[Method] = &[
    Method {
        name: "sherd_getOverview",
        summary: "Health, phases, who is missing from each committee, and up to 64 of the newest blocks.",
        params: &[Param::number("after", "Leave out the blocks up to this height.").optional()],
        result: "object",
        run: Blocking(overview),
    },
    Method {
        name: "sherd_getTotals",
        summary: "Pairs of a timestamp and the transfers final by then, for up to the last five minutes.",
        params: &[],
        result: "array",
        run: Blocking(totals),
    },
];

fn overview(chain: &Chain, params: &Params) -> Answer {
    let (status, ledger) = (chain.node.status(), chain.latest());
    let oldest = chain.height().saturating_sub(MAX_BLOCKS - 1).max(chain.visible.first_height);
    let first = params.optional(0)?.map_or(oldest, |Number(after)| after.saturating_add(1).max(oldest));
    let blocks = (first..=chain.height()).map(|height| summary(chain, &chain.stored_block(height)?.block));
    let phases = [EpochPhase::Settled, EpochPhase::Mining, EpochPhase::Drawing, EpochPhase::Announced];
    reply(json!({
        "version": env!("CARGO_PKG_VERSION"),
        "eth_chain_id": chain.rules().eth_chain_id(),
        "health": Health::of(chain, Some(&status)),
        "epoch": ledger.epoch(),
        "phases": phases.map(|phase| json!({ "phase": phase, "ms": phase.duration(ledger.timing()) })),
        "committees": CommitteeHealth::of_all(ledger, &status),
        "blocks": blocks.collect::<Result<Value, _>>()?,
    }))
}

/// A block with the view that made it and each of its microblocks. A view above 0 means that a leader failed.
pub(super) fn summary(chain: &Chain, block: &FinalBlock) -> Result<Value, RpcError> {
    let microblock = |Certified { block, .. }: &Certified<MicroHeader>| {
        let MicroHeader { shard, height, origin, .. } = block;
        json!({ "shard": shard, "height": height, "transfers": block.transfers(), "view": origin.view })
    };
    let header = &block.header;
    Ok(json!({
        "height": header.height,
        "epoch": header.epoch,
        "timestamp_ms": header.timestamp,
        "view": header.origin.view,
        "hands_over": header.hands_over,
        "transfers": header.transfers,
        "total_transfers": header.total_transfers,
        "microblocks": chain.micro_headers(block)?.iter().map(microblock).collect::<Value>(),
    }))
}

fn totals(chain: &Chain, _: &Params) -> Answer {
    let (mut totals, since) = (Vec::new(), chain.latest().header().timestamp.saturating_sub(TOTALS_SPAN_MS));
    for height in (chain.visible.first_height..=chain.height()).rev().step_by(TOTALS_STEP).take(MAX_TOTALS) {
        let header = chain.stored_block(height)?.block.header;
        totals.push((header.timestamp, header.total_transfers));
        if header.timestamp <= since {
            break;
        }
    }
    totals.reverse();
    reply(totals)
}
