//! Counts and rates. Each comes from the latest block or two, so none costs more as the chain grows.

use serde_json::{Value, json};
use sherd_primitives::{Amount, Millis};

use super::epochs::bits;
use crate::chain::Chain;
use crate::jsonrpc::{Answer, Params, RpcError, reply};
use crate::methods::definition::Run::{Blocking, Instant};
use crate::methods::definition::{Method, Run};
use crate::methods::version::CLIENT_VERSION;

const fn stat(name: &'static str, summary: &'static str, result: &'static str, run: Run) -> Method {
    Method { name, summary, params: &[], result, run }
}

pub(super) const METHODS: &[Method] = &[
    stat("GetBlockchainInfo", "The counts and rates below, together.", "object", Blocking(all)),
    stat("GetNumTxBlocks", "Final blocks, counting block 0.", "string", Instant(|chain, _| reply(blocks(chain)))),
    stat("GetCurrentMiniEpoch", "The height being decided.", "string", Instant(|chain, _| reply(blocks(chain)))),
    stat("GetNumDSBlocks", "Epochs begun, counting epoch 0.", "string", Instant(|chain, _| reply(epochs(chain)))),
    stat("GetCurrentDSEpoch", "The current epoch.", "string", Instant(|chain, _| reply(epoch(chain)))),
    stat("GetNumTransactions", "Final transfers.", "string", Instant(|chain, _| reply(in_chain(chain)))),
    stat("GetNumTxnsDSEpoch", "Transfers in this epoch.", "string", Instant(|chain, _| reply(in_epoch(chain)))),
    stat("GetNumTxnsTxEpoch", "Transfers in the latest block.", "string", Instant(|chain, _| reply(in_block(chain)))),
    stat(
        "GetTransactionRate",
        "Transfers a second, over the latest block.",
        "number",
        Blocking(|chain, _| reply(transfer_rate(chain)?)),
    ),
    stat(
        "GetTxBlockRate",
        "Final blocks a second, since block 0.",
        "number",
        Instant(|chain, _| reply(lifetime_rate(chain, chain.height()))),
    ),
    stat(
        "GetDSBlockRate",
        "Epochs a second, since block 0.",
        "number",
        Instant(|chain, _| reply(lifetime_rate(chain, chain.latest().epoch()))),
    ),
    stat("GetPrevDifficulty", "This epoch's mining difficulty, in bits.", "integer", Instant(difficulty)),
    stat("GetPrevDSDifficulty", "The same, since one puzzle fills all seats.", "integer", Instant(difficulty)),
    stat("GetNumPeers", "Members of the directory and shards.", "integer", Instant(|chain, _| reply(members(chain)))),
    stat("GetShardingStructure", "Members of each shard.", "object", Instant(|chain, _| reply(structure(chain)))),
    stat("GetTotalCoinSupply", "All coins, with 12 decimals.", "string", Blocking(supply)),
    stat("GetTotalCoinSupplyAsInt", "All coins, rounded.", "integer", Blocking(whole_supply)),
    stat(
        "GetVersion",
        "This release of sherd.",
        "object",
        Instant(|_, _| reply(json!({ "Version": concat!("v", env!("CARGO_PKG_VERSION")), "Commit": "" }))),
    ),
    stat("GetClientVersion", "This release of sherd.", "string", Instant(|_, _| reply(CLIENT_VERSION))),
    stat(
        "GetProtocolVersion",
        "The format version of the network's genesis.",
        "string",
        Instant(|chain, _| reply(chain.latest().genesis().version.to_string())),
    ),
    stat(
        "GetNodeType",
        "Lookup if this node keeps every transfer, and otherwise Seed.",
        "string",
        Instant(|chain, _| reply(if chain.visible.lookup { "Lookup" } else { "Seed" })),
    ),
];

fn all(chain: &Chain, _: &Params) -> Answer {
    reply(json!({
        "NumTxBlocks": blocks(chain),
        "CurrentMiniEpoch": blocks(chain),
        "NumDSBlocks": epochs(chain),
        "CurrentDSEpoch": epoch(chain),
        "NumTransactions": in_chain(chain),
        "NumTxnsDSEpoch": in_epoch(chain),
        "NumTxnsTxEpoch": in_block(chain),
        "TransactionRate": transfer_rate(chain)?,
        "TxBlockRate": lifetime_rate(chain, chain.height()),
        "DSBlockRate": lifetime_rate(chain, chain.latest().epoch()),
        "NumPeers": members(chain),
        "ShardingStructure": structure(chain),
    }))
}

fn blocks(chain: &Chain) -> String {
    (chain.height() + 1).to_string()
}

fn epoch(chain: &Chain) -> String {
    chain.latest().epoch().to_string()
}

fn epochs(chain: &Chain) -> String {
    (chain.latest().epoch() + 1).to_string()
}

fn in_chain(chain: &Chain) -> String {
    chain.latest().header().total_transfers.to_string()
}

fn in_epoch(chain: &Chain) -> String {
    chain.latest().epoch_state().shards.iter().map(|shard| shard.transfers).sum::<u64>().to_string()
}

fn in_block(chain: &Chain) -> String {
    chain.latest().header().transfers.to_string()
}

/// How many a second, if `count` happened between `since` and the latest block.
fn rate(chain: &Chain, count: u64, since: Millis) -> f64 {
    1_000.0 * count as f64 / chain.latest().header().timestamp.saturating_sub(since).max(1) as f64
}

fn transfer_rate(chain: &Chain) -> Result<f64, RpcError> {
    let parent = chain.stored_block(chain.height().saturating_sub(1))?.block.header;
    Ok(rate(chain, chain.latest().header().transfers.into(), parent.timestamp))
}

fn lifetime_rate(chain: &Chain, count: u64) -> f64 {
    rate(chain, count, chain.latest().genesis().created_ms)
}

fn difficulty(chain: &Chain, _: &Params) -> Answer {
    reply(bits(chain.latest().epoch_state().difficulty.0))
}

fn members(chain: &Chain) -> usize {
    let (committees, epoch_state) = (chain.latest().committees(), chain.latest().epoch_state());
    let of_miners = (0..).zip(&committees.shards).filter(|(shard, _)| !epoch_state.directory_serves(*shard));
    committees.directory.members().len() + of_miners.map(|(_, shard)| shard.members().len()).sum::<usize>()
}

fn structure(chain: &Chain) -> Value {
    let sizes: Value = chain.latest().committees().shards.iter().map(|shard| shard.members().len()).collect();
    json!({ "NumPeers": sizes })
}

fn supply(chain: &Chain, _: &Params) -> Answer {
    let (qa, per_coin) = (chain.supply().to_qa(), Amount::coins(1).to_qa());
    reply(format!("{}.{:012}", qa / per_coin, qa % per_coin))
}

fn whole_supply(chain: &Chain, _: &Params) -> Answer {
    let coin = Amount::coins(1).0;
    reply(chain.supply().0.saturating_add(coin / 2) / coin)
}
