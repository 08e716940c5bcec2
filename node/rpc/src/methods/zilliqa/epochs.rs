//! Epochs and their committees. "DS block" n is the final block that seated epoch n, which for epoch 0 is block 0.

use serde_json::{Value, json};
use sherd_consensus::Certified;
use sherd_core::EpochRecord;
use sherd_directory::{FinalBlock, Roster};
use sherd_primitives::{Hash, Member};

use super::blocks::{signature, signers};
use super::format::{plain, timestamp, upper};
use super::listing::{LISTING_PAGE, listing};
use crate::chain::Chain;
use crate::jsonrpc::{Answer, Number, Param, Params, RpcError, code, merge, reply};
use crate::methods::definition::Method;
use crate::methods::definition::Run::Blocking;

pub(super) const METHODS: &[Method] = &[
    Method {
        name: "GetLatestDsBlock",
        summary: "How the current epoch began.",
        params: &[],
        result: "object",
        run: Blocking(|chain, _| reply(ds_block(chain, &chain.stored_epoch(chain.latest().epoch())?)?)),
    },
    Method {
        name: "GetDsBlock",
        summary: "How an epoch began.",
        params: &[Param::EPOCH],
        result: "object",
        run: Blocking(|chain, params| reply(ds_block(chain, &asked(chain, params)?)?)),
    },
    Method {
        name: "GetDsBlockVerbose",
        summary: "How an epoch began, with who signed the hand-over and who left the directory.",
        params: &[Param::EPOCH],
        result: "object",
        run: Blocking(verbose),
    },
    Method {
        name: "DSBlockListing",
        summary: "Epochs and the hashes of the blocks that began them, newest first.",
        params: &[LISTING_PAGE],
        result: "object",
        run: Blocking(|chain, params| listing(params, chain.latest().epoch(), |epoch| ds_hash(chain, epoch))),
    },
    Method {
        name: "GetCurrentDSComm",
        summary: "The directory's keys, and how many of its seats are permanent.",
        params: &[],
        result: "object",
        run: Blocking(directory),
    },
    Method {
        name: "GetShardMembers",
        summary: "The keys and peer ids of all of a shard's members.",
        params: &[Param::number("shard", "Counts from 0.")],
        result: "array",
        run: Blocking(shard_members),
    },
    Method {
        name: "GetMinerInfo",
        summary: "The keys in each committee of an epoch.",
        params: &[Param::EPOCH],
        result: "object",
        run: Blocking(miners),
    },
];

fn asked(chain: &Chain, params: &Params) -> Result<EpochRecord, RpcError> {
    chain.epoch(params.required::<Number>(0)?.0)?.ok_or_else(|| RpcError::params("DS Block does not exist"))
}

/// Zilliqa counts difficulty in leading zero bits.
pub(super) fn bits(nonces_per_solution: u64) -> u32 {
    nonces_per_solution.checked_ilog2().unwrap_or(0)
}

fn keys(members: &[Member]) -> Vec<String> {
    members.iter().map(|member| upper(member.identity.key.0)).collect()
}

fn ds_hash(chain: &Chain, epoch: u64) -> Result<Hash, RpcError> {
    Ok(chain.stored_block(chain.stored_epoch(epoch)?.start)?.block.header.hash())
}

fn previous_hash(chain: &Chain, roster: &Roster) -> Result<String, RpcError> {
    roster.epoch.checked_sub(1).map_or(Ok(chain.latest().genesis_hash()), |epoch| ds_hash(chain, epoch)).map(plain)
}

fn ds_block(chain: &Chain, record: &EpochRecord) -> Result<Value, RpcError> {
    let Certified { block: FinalBlock { header, .. }, certificate } = chain.stored_block(record.start)?;
    let roster = &record.roster;
    let entrants = roster.directory.iter().filter(|seat| seat.since == roster.epoch && roster.epoch > 0);
    Ok(json!({
        "header": {
            "BlockNum": roster.epoch.to_string(),
            "Timestamp": timestamp(header.timestamp),
            "PrevHash": previous_hash(chain, roster)?,
            "LeaderPubKey": upper(chain.proposer(&header)?.key.0),
            "PoWWinners": entrants.map(|seat| upper(seat.identity.key.0)).collect::<Value>(),
            "Difficulty": bits(record.difficulty.0),
            "DifficultyDS": bits(record.difficulty.0),
            "GasPrice": chain.rules().min_zilliqa_price.to_qa_ceil().to_string(),
        },
        "signature": signature(&certificate),
    }))
}

fn verbose(chain: &Chain, params: &Params) -> Answer {
    let record = asked(chain, params)?;
    let (roster, certified) = (&record.roster, chain.stored_block(record.start)?);
    let (committee, votes) = signers(chain, &certified)?;
    let before = chain.roster(certified.block.header.epoch)?;
    let held = |roster: &Roster, key| roster.directory.iter().any(|seat| seat.identity.key == key);
    let mut ejected = before.directory_members();
    ejected.retain(|member| !held(roster, member.identity.key));
    let more = json!({
        "Version": 1,
        "EpochNum": record.start.to_string(),
        "CommitteeHash": committee,
        "ShardingHash": plain(Hash::of("sherd/rpc/shards", &roster.shards)),
        "MembersEjected": keys(&ejected),
        "PoWWinnersIP": [],
        "SWInfo": {},
        "ReservedField": "",
    });
    let mut shown = merge(ds_block(chain, &record)?, votes);
    shown["PrevDSHash"] = shown["header"]["PrevHash"].clone();
    shown["header"] = merge(shown["header"].take(), more);
    reply(shown)
}

fn directory(chain: &Chain, _: &Params) -> Answer {
    let ledger = chain.latest();
    reply(json!({
        "CurrentDSEpoch": ledger.epoch().to_string(),
        "CurrentTxEpoch": (ledger.height() + 1).to_string(),
        "NumOfDSGuard": ledger.epoch_state().roster.directory.iter().filter(|seat| seat.permanent).count(),
        "dscomm": keys(ledger.committees().directory.members()),
    }))
}

fn shard_members(chain: &Chain, params: &Params) -> Answer {
    let (Number(index), shards) = (params.required(0)?, &chain.latest().committees().shards);
    let missing = || RpcError::new(code::PARAMETER, format!("Invalid shard ID: the last is {}", shards.len() - 1));
    let shard = usize::try_from(index).ok().and_then(|index| shards.get(index)).ok_or_else(missing)?;
    let show =
        |Member { identity, .. }: &Member| json!({ "PubKey": upper(identity.key.0), "NetworkInfo": identity.peer_id });
    reply(shard.members().iter().map(show).collect::<Value>())
}

fn miners(chain: &Chain, params: &Params) -> Answer {
    let roster = asked(chain, params)?.roster;
    let shard = |(members, _): (Vec<Member>, _)| json!({ "nodes": keys(&members), "size": members.len() });
    let shards: Value = chain.shards(&roster).into_iter().map(shard).collect();
    reply(json!({ "dscommittee": keys(&roster.directory_members()), "shards": shards }))
}
