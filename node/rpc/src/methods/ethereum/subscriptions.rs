//! `eth_subscribe`, for heads, logs and accepted transfers. Blocks are final, so none is ever taken back.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;

use super::blocks::new_head;
use super::filters::{accepted, require_all_logs};
use super::format::{Inclusion, quantity};
use super::logs;
use crate::chain::{Chain, LogFilter};
use crate::jsonrpc::{Answer, Number, Param, Params, RpcError, Text, reply, to_bytes};
use crate::limits::{MAX_REPLY_BYTES, MAX_SUBSCRIPTIONS};
use crate::methods::block_cache::CachedBlock;
use crate::methods::definition::Run::Subscription;
use crate::methods::definition::{Change, Method};

/// Accepted transfers are sent this many at a time, so that they do not hold up blocks.
const ACCEPTED_AT_ONCE: usize = 64;

pub(super) const METHODS: &[Method] = &[
    Method {
        name: "eth_subscribe",
        summary: "On a WebSocket, sends every header, matching log or accepted transfer from now on.",
        params: &[
            Param::new("kind", "string", "newHeads, logs or newPendingTransactions."),
            Param::new(
                "filter",
                "object|boolean",
                "For logs, address and topics. For transfers, true to get them whole.",
            )
            .optional(),
        ],
        result: "string",
        run: Subscription(Change::Subscribe),
    },
    Method {
        name: "eth_unsubscribe",
        summary: "On a WebSocket, ends a subscription.",
        params: &[Param::new("subscription", "string", "What eth_subscribe gave.")],
        result: "boolean",
        run: Subscription(Change::Unsubscribe),
    },
];

#[derive(Clone)]
enum Kind {
    Heads,
    Logs(Arc<LogFilter>),
    Pending { whole: bool },
}

/// One connection's subscriptions. Ids mean something only there, so they just count.
#[derive(Clone, Default)]
pub(crate) struct Subscriptions {
    active: BTreeMap<u64, Kind>,
    last_id: u64,
    /// The number of the first accepted transfer that is yet to be sent.
    next_accepted: u64,
}

#[derive(Serialize)]
struct Notification<T> {
    jsonrpc: &'static str,
    method: &'static str,
    params: Item<T>,
}

#[derive(Serialize)]
struct Item<T> {
    subscription: String,
    result: T,
}

/// The notifications that go out together. They are limited as one reply is.
#[derive(Default)]
struct Frames {
    frames: Vec<Vec<u8>>,
    bytes: usize,
}

impl Frames {
    fn push(&mut self, id: u64, result: impl Serialize) -> Result<(), RpcError> {
        let params = Item { subscription: quantity(id), result };
        let frame = to_bytes(Notification { jsonrpc: "2.0", method: "eth_subscription", params });
        self.bytes += frame.len();
        self.frames.push(frame);
        if self.bytes > MAX_REPLY_BYTES { Err(RpcError::limit("too many notifications at once")) } else { Ok(()) }
    }
}

impl Subscriptions {
    pub(crate) fn is_empty(&self) -> bool {
        self.active.is_empty()
    }

    pub(crate) fn apply(&mut self, chain: &Chain, change: Change, params: &Params) -> Answer {
        match change {
            Change::Subscribe => self.subscribe(chain, params),
            Change::Unsubscribe => reply(self.active.remove(&params.required::<Number>(0)?.0).is_some()),
        }
    }

    fn subscribe(&mut self, chain: &Chain, params: &Params) -> Answer {
        let kind = match &*params.required::<Text>(0)?.0 {
            "newHeads" => Kind::Heads,
            "logs" => require_all_logs(chain).and(logs::read_terms(params, 1)).map(Arc::new).map(Kind::Logs)?,
            "newPendingTransactions" => Kind::Pending { whole: params.optional(1)?.unwrap_or(false) },
            _ => return Err(params.invalid(0, "only newHeads, logs and newPendingTransactions are supported")),
        };
        if self.active.len() == MAX_SUBSCRIPTIONS {
            return Err(RpcError::limit(format!(
                "a connection has at most {MAX_SUBSCRIPTIONS} subscriptions; end one"
            )));
        }
        if self.next_accepted().is_none() {
            self.next_accepted = chain.accepted.borrow().count;
        }
        self.last_id += 1;
        self.active.insert(self.last_id, kind);
        reply(quantity(self.last_id))
    }

    /// The frames for one block.
    pub(crate) fn notify(&self, chain: &Chain, cached: &CachedBlock) -> Result<Vec<Vec<u8>>, RpcError> {
        let (mut frames, header) = (Frames::default(), chain.stored_block(cached.height)?.block.header);
        let with_calls = header.calls.map(|_| Inclusion::new(&header, 0));
        for (&id, kind) in &self.active {
            match kind {
                Kind::Heads => {
                    let head = cached.ethereum_head.get_or_init(|| new_head(chain, cached.height));
                    frames.push(id, head.as_ref().map_err(RpcError::clone)?)?;
                }
                Kind::Logs(filter) => {
                    if let Some(inclusion) = with_calls {
                        for settled in cached.final_transfers(chain).map_err(RpcError::clone)? {
                            let matching = settled.block_logs().filter(|it| filter.matches(it.log));
                            matching.map(|log| logs::show(log, inclusion)).try_for_each(|log| frames.push(id, log))?;
                        }
                    }
                }
                Kind::Pending { .. } => {}
            }
        }
        Ok(frames.frames)
    }

    /// The number of the accepted transfer that is awaited, if any are asked for.
    pub(crate) fn next_accepted(&self) -> Option<u64> {
        self.active.values().any(|kind| matches!(kind, Kind::Pending { .. })).then_some(self.next_accepted)
    }

    /// The frames for the next few accepted transfers.
    pub(crate) fn notify_accepted(&mut self, chain: &Chain) -> Result<Vec<Vec<u8>>, RpcError> {
        let (ids, next) = chain.accepted.borrow().since(self.next_accepted, ACCEPTED_AT_ONCE);
        self.next_accepted = next;
        let mut frames = Frames::default();
        for (&id, kind) in &self.active {
            if let Kind::Pending { whole } = *kind {
                ids.iter().filter_map(|it| accepted(chain, *it, whole)).try_for_each(|shown| frames.push(id, shown))?;
            }
        }
        Ok(frames.frames)
    }
}
