//! What one client can ask of a node. `docs/rpc.md` states each of these.

use std::time::Duration;

/// Open connections, WebSockets included.
pub const MAX_CONNECTIONS: usize = 512;
/// Bytes in a request's body or a WebSocket message.
pub const MAX_REQUEST_BYTES: usize = 2 << 20;
/// Calls in a batch.
pub const MAX_BATCH: usize = 2_000;
/// Transfers that all clients together have waiting to be checked: about a second's work for one core.
pub const MAX_QUEUED_TRANSFERS: usize = 32_768;
/// A request with no more transfers than this is queued whatever else waits.
pub const SMALL_REQUEST_TRANSFERS: usize = 16;
/// A request with more calls than this is bulk work.
pub const SMALL_REQUEST_CALLS: usize = 16;
/// A longer request is parsed and answered at low priority.
pub const SMALL_REQUEST_BYTES: usize = 16 << 10;
/// A connection is busy once it has awaited replies for this much longer than it has paused.
pub const BUSY_AFTER: Duration = Duration::from_millis(50);
/// In that sum, a request takes at least this long.
pub const MIN_REQUEST_TIME: Duration = Duration::from_millis(5);
/// While more connections than this are busy with small requests, those requests are bulk work.
pub const MAX_BUSY_CONNECTIONS: usize = 16;
/// How many times the minimum gas price a transfer may pay, unless its sender says that more is meant.
pub const MAX_PRICE_MULTIPLE: u64 = 100;
/// Bytes of results in one reply.
pub const MAX_REPLY_BYTES: usize = 32 << 20;
/// Bytes of large replies that all clients together have yet to read.
pub const MAX_UNREAD_BYTES: usize = 128 << 20;
/// Whole transfers in one result of Zilliqa's API, which has pages.
pub const MAX_BODIES: u32 = 25_000;
/// Entries in one answer of `sherd_getHistory`.
pub const HISTORY_PAGE: usize = 100;
/// How old a block that a lookup has yet to index may be, while it still answers `null` for an unknown id.
pub const INDEX_GRACE: Duration = Duration::from_secs(10);
/// Blocks in one answer of `eth_feeHistory`.
pub const MAX_FEE_BLOCKS: u64 = 1_024;
/// Percentiles in one call of `eth_feeHistory`.
pub const MAX_PERCENTILES: usize = 100;
/// Gas for a call that is only tried, as in geth. More is lowered to this.
pub const MAX_CALL_GAS: u64 = 50_000_000;
/// Slow queries that all clients together have waiting or running: calls, traces, log searches and large blocks.
pub const MAX_SLOW_QUERIES: usize = 128;
/// About the bytes of the traces of calls in one result.
pub const MAX_TRACE_BYTES: usize = 32 << 20;
/// Logs after which a search reads no further block.
pub const MAX_LOGS: usize = 10_000;
/// Blocks that one search reads, of those that may hold a matching log.
pub const MAX_LOG_BLOCKS: usize = 10_000;
/// Addresses and topics in one filter.
pub const MAX_FILTER_TERMS: usize = 1_000;
/// Filters of all clients together.
pub const MAX_FILTERS: usize = 1_024;
/// How long one request waits for the receipts of pending transfers, where an idle chain makes no blocks.
pub const RECEIPT_WAIT: Duration = Duration::from_secs(2);
/// How long a filter lasts without a poll.
pub const FILTER_TIMEOUT: Duration = Duration::from_secs(300);
/// Blocks or transfers in one poll of a filter.
pub const MAX_CHANGES: usize = 4_096;
/// Accepted transfers that a filter or subscription can still be told of.
pub const RECENT_ACCEPTED: usize = 65_536;
/// Logs in the outcome of a call, outside Ethereum's API.
pub const SHOWN_LOGS: usize = 100;
/// Ethereum subscriptions on one WebSocket.
pub const MAX_SUBSCRIPTIONS: usize = 64;
/// Addresses that one WebSocket watches.
pub const MAX_WATCHED: usize = 10_000;
/// Blocks by which a subscriber may fall behind.
pub const MAX_LAG: u64 = 1_024;
/// How long a client gets to send a body, or to take a WebSocket message.
pub const TRANSFER_TIMEOUT: Duration = Duration::from_secs(30);
/// How long an HTTP connection may wait for its next request.
pub const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
/// How long a client may go on sending after the node has closed its side.
pub const LINGER_TIMEOUT: Duration = Duration::from_secs(10);
