//! Filters, which a client polls for what is new since it last asked.

use std::sync::Arc;
use std::time::Instant;

use sherd_primitives::Hash;

use super::format::quantity;
use super::logs::{FILTER, first_logs, read_filter, search};
use super::transfers::show;
use crate::chain::{Chain, Filter, Watched};
use crate::jsonrpc::{Answer, Json, List, Param, Params, RpcError, Text, code, encode, reply};
use crate::limits::{MAX_CHANGES, MAX_REPLY_BYTES};
use crate::methods::definition::Method;
use crate::methods::definition::Run::{self, Blocking};

const ID: Param = Param::new("filterId", "string", "What making the filter gave.");
pub(super) const WHOLE: Param = Param::new("whole", "boolean", "Whether to list whole transfers, not ids.").optional();

pub(super) const METHODS: &[Method] = &[
    Method {
        name: "eth_newFilter",
        summary: "Starts watching for logs, on a lookup node. A filter ends if it is not polled for 5 minutes.",
        params: &[FILTER],
        result: "string",
        run: Blocking(|chain, params| {
            let (filter, from, to) = read_filter(chain, params, 0)?;
            require_all_logs(chain)?;
            install(chain, Watched::Logs(filter, from, to), from.unwrap_or(0).max(chain.height() + 1))
        }),
    },
    Method {
        name: "eth_newBlockFilter",
        summary: "Starts watching for final blocks.",
        params: &[],
        result: "string",
        run: Run::Instant(|chain, _| install(chain, Watched::Blocks, chain.height() + 1)),
    },
    Method {
        name: "eth_newPendingTransactionFilter",
        summary: "Starts watching for transfers that this node accepts.",
        params: &[WHOLE],
        result: "string",
        run: Run::Instant(|chain, params| {
            let next = chain.accepted.borrow().count;
            install(chain, Watched::Pending { whole: params.optional(0)?.unwrap_or(false) }, next)
        }),
    },
    Method {
        name: "eth_getFilterChanges",
        summary: "What a filter has matched since it was last polled. What does not fit waits for the next poll.",
        params: &[ID],
        result: "array",
        run: Blocking(changes),
    },
    Method {
        name: "eth_getFilterLogs",
        summary: "What eth_getLogs gives for a filter of logs.",
        params: &[ID],
        result: "array",
        run: Blocking(|chain, params| match &find(chain, params)?.watched {
            Watched::Logs(filter, from, to) => search(chain, filter, *from, *to),
            _ => Err(not_found()),
        }),
    },
    Method {
        name: "eth_uninstallFilter",
        summary: "Ends a filter, and says whether there was one.",
        params: &[ID],
        result: "boolean",
        run: Run::Instant(|chain, params| {
            reply(id(params)?.is_some_and(|id| chain.filters.remove(id, Instant::now())))
        }),
    },
];

/// Another node would miss the logs of calls that it did not accept.
pub(super) fn require_all_logs(chain: &Chain) -> Result<(), RpcError> {
    if chain.visible.lookup { Ok(()) } else { Err(chain.not_kept("the logs of every block")) }
}

fn install(chain: &Chain, watched: Watched, next: u64) -> Answer {
    reply(quantity(chain.filters.install(watched, next, Instant::now())?))
}

fn id(params: &Params) -> Result<Option<u128>, RpcError> {
    let Text(text) = params.required(0)?;
    Ok(u128::from_str_radix(text.trim_start_matches("0x"), 16).ok())
}

/// Clients match on these words, and make the filter again.
fn not_found() -> RpcError {
    RpcError::new(code::REFUSED, "filter not found")
}

fn find(chain: &Chain, params: &Params) -> Result<Arc<Filter>, RpcError> {
    id(params)?.and_then(|id| chain.filters.get(id, Instant::now())).ok_or_else(not_found)
}

/// How a transfer that was accepted is reported, or `None` if the node has forgotten it.
pub(super) fn accepted(chain: &Chain, id: Hash, whole: bool) -> Option<Json> {
    if !whole {
        return Some(encode(id));
    }
    chain.find(id).ok()?.map(|(transfer, _)| encode(show(chain, &transfer, None)))
}

fn changes(chain: &Chain, params: &Params) -> Answer {
    let filter = find(chain, params)?;
    let mut list = List::default();
    // Waiting would let one slow poll hold every reader thread. That poll reports what is new.
    let Some(mut next) = filter.next.try_lock() else { return Ok(list.finish()) };
    match &filter.watched {
        Watched::Blocks => {
            for height in (*next..=chain.height()).take(MAX_CHANGES) {
                list.push(chain.stored_block(height)?.block.header.hash());
            }
            *next += list.len() as u64;
        }
        Watched::Pending { whole } => {
            let (ids, end) = chain.accepted.borrow().since(*next, MAX_CHANGES);
            let mut ids = ids.into_iter();
            while list.bytes() < MAX_REPLY_BYTES
                && let Some(id) = ids.next()
            {
                accepted(chain, id, *whole).into_iter().for_each(|shown| list.push(shown));
            }
            *next = end - ids.len() as u64;
        }
        Watched::Logs(terms, _, to) => {
            let heights = *next..=chain.height().min(to.unwrap_or(u64::MAX));
            if !heights.is_empty() {
                let (logs, last) = first_logs(chain, terms, heights)?;
                (list, *next) = (logs, last + 1);
            }
        }
    }
    Ok(list.finish())
}
