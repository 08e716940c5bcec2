//! `eth_subscribe`, for new heads. Blocks are final, so none is ever taken back.

use std::collections::BTreeMap;

use serde::Serialize;

use super::blocks::new_head;
use super::format::quantity;
use crate::chain::Chain;
use crate::jsonrpc::{Answer, Json, Number, Param, Params, RpcError, Text, reply, to_bytes};
use crate::limits::MAX_SUBSCRIPTIONS;
use crate::methods::block_cache::CachedBlock;
use crate::methods::definition::Run::Subscription;
use crate::methods::definition::{Change, Method};

pub(super) const METHODS: &[Method] = &[
    Method {
        name: "eth_subscribe",
        summary: "On a WebSocket, sends the header of every final block from now on.",
        params: &[Param::new("kind", "string", "newHeads, or logs, of which there are none.")],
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

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Heads,
    Logs,
}

/// One connection's subscriptions. Ids mean something only there, so they just count.
#[derive(Clone, Default)]
pub(crate) struct Subscriptions {
    active: BTreeMap<u64, Kind>,
    last_id: u64,
}

#[derive(Serialize)]
struct Notification<'a> {
    jsonrpc: &'static str,
    method: &'static str,
    params: Item<'a>,
}

#[derive(Serialize)]
struct Item<'a> {
    subscription: String,
    result: &'a Json,
}

impl Subscriptions {
    pub(crate) fn is_empty(&self) -> bool {
        self.active.is_empty()
    }

    pub(crate) fn apply(&mut self, change: Change, params: &Params) -> Answer {
        match change {
            Change::Subscribe => self.subscribe(params),
            Change::Unsubscribe => reply(self.active.remove(&params.required::<Number>(0)?.0).is_some()),
        }
    }

    fn subscribe(&mut self, params: &Params) -> Answer {
        let kind = match &*params.required::<Text>(0)?.0 {
            "newHeads" => Kind::Heads,
            "logs" => Kind::Logs,
            _ => return Err(params.invalid(0, "only newHeads and logs are supported")),
        };
        if self.active.len() == MAX_SUBSCRIPTIONS {
            return Err(RpcError::limit(format!(
                "a connection has at most {MAX_SUBSCRIPTIONS} subscriptions; end one"
            )));
        }
        self.last_id += 1;
        self.active.insert(self.last_id, kind);
        reply(quantity(self.last_id))
    }

    /// The frames for one block, or `None` if the node does not have it.
    pub(crate) fn notify(&self, chain: &Chain, cached: &CachedBlock) -> Option<Vec<Vec<u8>>> {
        let frame = |(id, _)| {
            let head = cached.ethereum_head.get_or_init(|| new_head(chain, cached.height));
            let params = Item { subscription: quantity(id), result: head.as_ref().ok()? };
            Some(to_bytes(Notification { jsonrpc: "2.0", method: "eth_subscription", params }))
        };
        self.active.iter().filter(|(_, kind)| **kind == Kind::Heads).map(frame).collect()
    }
}
