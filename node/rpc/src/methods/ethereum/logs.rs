//! Logs as Ethereum shows them, and `eth_getLogs`. Blocks are final, so no log is ever removed.

use std::ops::RangeInclusive;

use alloy_primitives::{Bloom, BloomInput};
use serde::Deserialize;
use serde_json::{Value, json};
use sherd_consensus::Height;
use sherd_contracts::Log;
use sherd_primitives::{Address, Hash};

use super::format::{Inclusion, quantity};
use super::tag::Tag;
use crate::chain::{BlockLog, Chain, LogFilter};
use crate::jsonrpc::{Answer, List, Param, Params, RpcError};
use crate::limits::{MAX_FILTER_TERMS, MAX_LOG_BLOCKS, MAX_LOGS, MAX_REPLY_BYTES};
use crate::methods::definition::Method;
use crate::methods::definition::Run::Blocking;

/// A log has no more.
const MAX_TOPICS: usize = 4;
/// A range this short is read block by block, which any node can do and which is quick.
const SHORT_RANGE: u64 = 16;

pub(super) const FILTER: Param =
    Param::new("filter", "object", "address and topics, with fromBlock and toBlock or with blockHash.");

pub(super) const METHODS: &[Method] = &[Method {
    name: "eth_getLogs",
    summary: "The logs that match a filter, oldest first.",
    params: &[FILTER],
    result: "array",
    run: Blocking(|chain, params| {
        let (filter, from, to) = read_filter(chain, params, 0)?;
        search(chain, &filter, from, to)
    }),
}];

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a string, a list of strings, or null")]
enum Choices {
    One(String),
    Any(Vec<Option<String>>),
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "the fields of a filter")]
struct Fields {
    from_block: Option<Tag>,
    to_block: Option<Tag>,
    block_hash: Option<Hash>,
    address: Option<Choices>,
    topics: Option<Vec<Option<Choices>>>,
}

/// Sorted. A null among them matches anything, as none at all do.
fn choices<T: Ord, E>(written: Option<Choices>, parse: impl Fn(&str) -> Result<T, E>) -> Result<Vec<T>, E> {
    let texts = match written {
        None => Vec::new(),
        Some(Choices::One(text)) => vec![text],
        Some(Choices::Any(texts)) => texts.into_iter().collect::<Option<_>>().unwrap_or_default(),
    };
    let mut values = texts.iter().map(|text| parse(text)).collect::<Result<Vec<_>, E>>()?;
    values.sort_unstable();
    Ok(values)
}

/// A filter, with its first and last heights. `None` is whichever block is the latest.
pub(super) fn read_filter(
    chain: &Chain,
    params: &Params,
    index: usize,
) -> Result<(LogFilter, Option<Height>, Option<Height>), RpcError> {
    let fields: Fields = params.required(index)?;
    let height = |tag| match tag {
        None | Some(Tag::Latest | Tag::Pending) => Ok(None),
        Some(Tag::Height(height)) => Ok(Some(height)),
        Some(Tag::Hash(_)) => Err(params.invalid(index, "name a block by its hash in blockHash")),
    };
    let (from, to) = match fields.block_hash {
        Some(_) if fields.from_block.or(fields.to_block).is_some() => {
            return Err(params.invalid(index, "cannot specify both blockHash and fromBlock/toBlock"));
        }
        Some(hash) => Tag::Hash(hash).height(chain).map(|height| (Some(height), Some(height)))?,
        None => (height(fields.from_block)?, height(fields.to_block)?),
    };
    if from.zip(to).is_some_and(|(from, to)| from > to) {
        return Err(RpcError::params("invalid block range params: fromBlock is after toBlock"));
    }
    Ok((terms(fields, params, index)?, from, to))
}

/// A subscription's filter, in which blocks mean nothing.
pub(super) fn read_terms(params: &Params, index: usize) -> Result<LogFilter, RpcError> {
    terms(params.optional(index)?.unwrap_or_default(), params, index)
}

fn terms(fields: Fields, params: &Params, index: usize) -> Result<LogFilter, RpcError> {
    let addresses = choices(fields.address, Address::parse_lenient).map_err(|error| params.invalid(index, error))?;
    let topics = fields.topics.into_iter().flatten().map(|written| choices(written, str::parse::<Hash>));
    let topics = topics.collect::<Result<Vec<_>, _>>().map_err(|error| params.invalid(index, error))?;
    if topics.len() > MAX_TOPICS {
        return Err(params.invalid(index, format_args!("exceed max topics: a log has up to {MAX_TOPICS}")));
    }
    if addresses.len() + topics.iter().map(Vec::len).sum::<usize>() > MAX_FILTER_TERMS {
        return Err(RpcError::limit(format!(
            "a filter names at most {MAX_FILTER_TERMS} addresses and topics; split it"
        )));
    }
    Ok(LogFilter { addresses, topics })
}

pub(super) fn bloom<'a>(mut bloom: Bloom, logs: impl IntoIterator<Item = &'a Log>) -> Bloom {
    for log in logs {
        bloom.accrue(BloomInput::Raw(&log.address.0));
        log.topics.iter().for_each(|topic| bloom.accrue(BloomInput::Raw(&topic.0)));
    }
    bloom
}

pub(super) fn show(BlockLog { log, index, transfer, position }: BlockLog, inclusion: Inclusion) -> Value {
    json!({
        "address": log.address,
        "topics": log.topics,
        "data": const_hex::encode_prefixed(&log.data),
        "blockHash": inclusion.block,
        "blockNumber": quantity(inclusion.height),
        "blockTimestamp": quantity(inclusion.seconds),
        "transactionHash": transfer,
        "transactionIndex": quantity(position),
        "logIndex": quantity(index),
        "removed": false,
    })
}

/// All matching logs between two heights, or a refusal that names a range which fits.
pub(super) fn search(chain: &Chain, filter: &LogFilter, from: Option<Height>, to: Option<Height>) -> Answer {
    let latest = chain.height();
    let (from, to) = (from.unwrap_or(latest), to.unwrap_or(latest));
    // An empty answer would let a client skip the logs of blocks that this node has yet to see.
    if from.max(to) > latest {
        return Err(RpcError::params(format!("block range extends beyond current head block, {latest}")));
    }
    if from > to {
        return Err(RpcError::params("invalid block range params: fromBlock is after toBlock"));
    }
    match first_logs(chain, filter, from..=to)? {
        (logs, last) if last == to => Ok(logs.finish()),
        (_, last) => Err(RpcError::limit(format!(
            "query returned more than {MAX_LOGS} results, {MAX_REPLY_BYTES} bytes or {MAX_LOG_BLOCKS} blocks to read. \
             Try with this block range [{from:#x}, {last:#x}]."
        ))),
    }
}

/// The matching logs of the first of `heights`, and the last height that they cover.
///
/// It stops only between blocks, once a limit is reached, so that any block's logs can be had.
pub(super) fn first_logs(
    chain: &Chain,
    filter: &LogFilter,
    heights: RangeInclusive<Height>,
) -> Result<(List, Height), RpcError> {
    let (mut logs, last) = (List::default(), *heights.end());
    let candidates = if last.saturating_sub(*heights.start()) < SHORT_RANGE {
        heights.collect()
    } else {
        chain.require_worker()?;
        chain.log_blocks(&filter.addresses, &filter.topics, heights, MAX_LOG_BLOCKS + 1)?
    };
    for (read, height) in candidates.into_iter().enumerate() {
        let block = chain.stored_block(height)?.block;
        if block.header.calls.is_none() {
            continue;
        }
        if read == MAX_LOG_BLOCKS || logs.len() >= MAX_LOGS || logs.bytes() >= MAX_REPLY_BYTES {
            return Ok((logs, height - 1));
        }
        chain.require_worker_if_large(&block.header)?;
        let inclusion = Inclusion::new(&block.header, 0);
        chain.each_log(&block, filter, |log| {
            logs.push(show(log, inclusion));
            Ok(())
        })?;
    }
    Ok((logs, last))
}
