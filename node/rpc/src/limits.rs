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
/// How many times the minimum gas price a transfer may pay, unless its sender says that more is meant.
pub const MAX_PRICE_MULTIPLE: u64 = 100;
/// Bytes of results in one reply.
pub const MAX_REPLY_BYTES: usize = 32 << 20;
/// Bytes of large replies that all clients together have yet to read.
pub const MAX_UNREAD_BYTES: usize = 128 << 20;
/// Whole transfers or receipts in one result.
pub const MAX_BODIES: u32 = 25_000;
/// Entries in one answer of `sherd_getHistory`.
pub const HISTORY_PAGE: usize = 100;
/// Blocks in one answer of `eth_feeHistory`.
pub const MAX_FEE_BLOCKS: u64 = 1_024;
/// Percentiles in one call of `eth_feeHistory`.
pub const MAX_PERCENTILES: usize = 100;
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
