//! Final blocks as Zilliqa's "Tx blocks", and the transfers in them.

use serde::Serialize;
use serde_json::{Value, json};
use sherd_consensus::{Block, Certificate, Certified};
use sherd_directory::{FinalBlock, FinalBody, FinalHeader};
use sherd_primitives::{Amount, Form, Hash, Transfer};
use sherd_shard::MicroHeader;

use super::format::{plain, timestamp, upper};
use super::listing::{LISTING_PAGE, listing};
use super::transfers::show;
use crate::chain::{Chain, block_gas, gas_in};
use crate::jsonrpc::{Answer, Json, Number, Param, Params, RpcError, code, encode, merge, reply};
use crate::methods::definition::Method;
use crate::methods::definition::Run::Blocking;

const PAGE_SIZE: u32 = 2_500;
const PAGE: Param = Param::number("page", "Counts from 0. A page holds 2,500 transfers.").optional();

pub(super) const METHODS: &[Method] = &[
    Method {
        name: "GetLatestTxBlock",
        summary: "The latest final block.",
        params: &[],
        result: "object",
        run: Blocking(|chain, _| reply(tx_block(chain, &chain.stored_block(chain.height())?)?)),
    },
    Method {
        name: "GetTxBlock",
        summary: "A final block.",
        params: &[Param::HEIGHT],
        result: "object",
        run: Blocking(|chain, params| reply(tx_block(chain, &asked(chain, params)?)?)),
    },
    Method {
        name: "GetTxBlockVerbose",
        summary: "A final block, with who signed it.",
        params: &[Param::HEIGHT],
        result: "object",
        run: Blocking(verbose),
    },
    Method {
        name: "TxBlockListing",
        summary: "Heights and hashes of final blocks, newest first.",
        params: &[LISTING_PAGE],
        result: "object",
        run: Blocking(|chain, params| {
            listing(params, chain.height(), |height| Ok(chain.stored_block(height)?.block.header.hash()))
        }),
    },
    Method {
        name: "GetTransactionsForTxBlock",
        summary: "The ids of a block's transfers, in one list per shard.",
        params: &[Param::HEIGHT],
        result: "array",
        run: Blocking(|chain, params| {
            let block = with_transfers(chain, params)?;
            reply(ids_by_shard(chain, &block.header, &chain.all_transfers(&block)?)?)
        }),
    },
    Method {
        name: "GetTransactionsForTxBlockEx",
        summary: "A page of the ids of a block's transfers, in one list per shard.",
        params: &[Param::HEIGHT, PAGE],
        result: "object",
        run: Blocking(|chain, params| page(chain, params, |chain, header, _, all| ids_by_shard(chain, header, &all))),
    },
    Method {
        name: "GetTxnBodiesForTxBlock",
        summary: "A block's transfers, with their receipts.",
        params: &[Param::HEIGHT],
        result: "array",
        run: Blocking(|chain, params| {
            let block = with_transfers(chain, params)?;
            reply(bodies(chain, &block.header, 0, chain.all_bodies(&block)?)?)
        }),
    },
    Method {
        name: "GetTxnBodiesForTxBlockEx",
        summary: "A page of a block's transfers, with their receipts.",
        params: &[Param::HEIGHT, PAGE],
        result: "object",
        run: Blocking(|chain, params| page(chain, params, bodies)),
    },
];

fn asked(chain: &Chain, params: &Params) -> Result<Certified<FinalBlock>, RpcError> {
    chain.block(params.required::<Number>(0)?.0)?.ok_or_else(|| RpcError::params("Tx Block does not exist"))
}

fn total(amounts: impl Iterator<Item = Amount>) -> String {
    amounts.fold(Amount::ZERO, Amount::saturating_add).to_qa().to_string()
}

pub(super) fn tx_block(chain: &Chain, certified: &Certified<FinalBlock>) -> Result<Value, RpcError> {
    let header = &certified.block.header;
    let microblocks = chain.microblocks(&certified.block)?;
    let payouts = match header.hands_over.then(|| chain.stored_epoch(header.next_epoch())).transpose()? {
        Some(record) => (!chain.lacks_payouts(&record)).then_some(record.payouts),
        None => Some(Vec::new()),
    };
    let deltas: Vec<_> = microblocks.iter().map(|microblock| microblock.header.delta).collect();
    let gas = |gas| gas_in(Form::Zilliqa, gas).to_string();
    let info = |header: &MicroHeader| {
        json!({
            "MicroBlockHash": plain(header.hash()),
            "MicroBlockShardId": header.shard,
            "MicroBlockTxnRootHash": plain(Hash::of("sherd/rpc/selections", &header.selections)),
        })
    };
    Ok(json!({
        "header": {
            "Version": 1,
            "BlockNum": header.height.to_string(),
            "DSBlockNum": header.epoch.to_string(),
            "Timestamp": timestamp(header.timestamp),
            "PrevBlockHash": plain(header.parent),
            "MinerPubKey": upper(chain.proposer(header)?.key.0),
            "NumTxns": header.transfers,
            "NumPages": header.transfers.div_ceil(PAGE_SIZE),
            "NumMicroBlocks": microblocks.len(),
            "GasLimit": gas(FinalBody::GAS_LIMIT),
            "GasUsed": gas(block_gas(header)),
            "TxnFees": chain.block_fees(header, &microblocks)?.map(|fees| fees.to_qa().to_string()),
            "Rewards": payouts.map(|payouts| total(payouts.iter().map(|payout| payout.amount))),
            "MbInfoHash": plain(header.body),
            "StateRootHash": plain(header.state_root),
            "StateDeltaHash": plain(Hash::of("sherd/rpc/deltas", &deltas)),
        },
        "body": {
            "BlockHash": plain(header.hash()),
            "HeaderSign": signature(&certified.certificate),
            "MicroBlockInfos": microblocks.iter().map(|microblock| info(&microblock.header)).collect::<Value>(),
        },
    }))
}

pub(super) fn signature(certificate: &Certificate) -> String {
    const_hex::encode_upper(certificate.votes.signature.0)
}

/// The hash of the committee that certified a block, and its votes. Only the second round's are kept, so they stand
/// for both of Zilliqa's.
pub(super) fn signers(chain: &Chain, certified: &Certified<FinalBlock>) -> Result<(String, Value), RpcError> {
    let members = chain.roster(certified.block.header.epoch)?.directory_members();
    let signed: Vec<_> = (0..members.len()).map(|at| certified.certificate.votes.signers.contains(at)).collect();
    let votes = json!({ "CS1": signature(&certified.certificate), "B1": signed, "B2": signed });
    Ok((plain(FinalHeader::directory_hash(&members)), votes))
}

fn verbose(chain: &Chain, params: &Params) -> Answer {
    let certified = asked(chain, params)?;
    let (mut shown, (committee, votes)) = (tx_block(chain, &certified)?, signers(chain, &certified)?);
    shown["header"]["CommitteeHash"] = committee.into();
    shown["body"] = merge(shown["body"].take(), votes);
    reply(shown)
}

fn no_transfers() -> RpcError {
    RpcError::new(code::MISCELLANEOUS, "TxBlock has no transactions")
}

fn with_transfers(chain: &Chain, params: &Params) -> Result<FinalBlock, RpcError> {
    Some(asked(chain, params)?.block).filter(|block| block.header.transfers > 0).ok_or_else(no_transfers)
}

/// The last list is the directory's own in Zilliqa, and is empty here.
pub(super) fn ids_by_shard(
    chain: &Chain,
    header: &FinalHeader,
    all: &[Transfer],
) -> Result<Vec<Vec<String>>, RpcError> {
    let shards = chain.roster(header.epoch)?.shards.len().max(1);
    let mut lists = vec![Vec::new(); shards + 1];
    all.iter().for_each(|transfer| lists[usize::from(transfer.sender().shard(shards))].push(plain(transfer.id())));
    Ok(lists)
}

fn bodies(chain: &Chain, header: &FinalHeader, first: u32, transfers: Vec<Transfer>) -> Result<Vec<Json>, RpcError> {
    let settled = chain.with_receipts(header, first, transfers)?;
    Ok(settled.iter().map(|it| encode(show(chain, it, header.height))).collect())
}

fn page<T: Serialize>(
    chain: &Chain,
    params: &Params,
    list: fn(&Chain, &FinalHeader, u32, Vec<Transfer>) -> Result<T, RpcError>,
) -> Answer {
    #[derive(Serialize)]
    #[serde(rename_all = "PascalCase")]
    struct Page<T> {
        curr_page: u32,
        num_pages: u32,
        transactions: T,
    }
    let (block, page) = (asked(chain, params)?.block, params.optional(1)?.map_or(0, |Number(page)| page));
    let num_pages = block.header.transfers.div_ceil(PAGE_SIZE);
    let curr_page = u32::try_from(page).ok().filter(|page| *page < num_pages).ok_or_else(no_transfers)?;
    let positions = curr_page * PAGE_SIZE..(curr_page + 1).saturating_mul(PAGE_SIZE);
    let transactions = list(chain, &block.header, positions.start, chain.transfers(&block, positions)?)?;
    reply(Page { curr_page, num_pages, transactions })
}
