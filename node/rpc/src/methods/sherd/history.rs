//! What it takes to keep books: every entry of an address, and every payout of an epoch.

use serde_json::{Value, json};
use sherd_core::{HistoryCursor, HistoryEntry, HistoryItem};
use sherd_primitives::{Address, Amount};

use crate::chain::Chain;
use crate::jsonrpc::{Answer, Number, Param, Params, Text, reply};
use crate::methods::definition::Method;
use crate::methods::definition::Run::Blocking;

pub(super) const METHODS: &[Method] = &[
    Method {
        name: "sherd_getHistory",
        summary: "Up to 100 of an address's transfers and rewards, newest first, on a lookup node.",
        params: &[Param::ADDRESS, Param::new("cursor", "string", "The `next` of the page before.").optional()],
        result: "object",
        run: Blocking(history),
    },
    Method {
        name: "sherd_getRewards",
        summary: "What an epoch paid, and in which block. It is null until the epoch ends.",
        params: &[Param::EPOCH],
        result: "object|null",
        run: Blocking(rewards),
    },
];

fn history(chain: &Chain, params: &Params) -> Answer {
    let address = params.address(0)?;
    let from = match params.optional::<Text>(1)? {
        None => HistoryCursor { height: chain.height(), position: u32::MAX },
        Some(text) => {
            parse_cursor(&text.0).ok_or_else(|| params.invalid(1, "expected the `next` of an earlier page"))?
        }
    };
    if from.height > chain.height() {
        return Err(params.invalid(1, format_args!("it is past this node's latest block, {}", chain.height())));
    }
    let (entries, next) = chain.history_page(address, from)?;
    reply(json!({
        "entries": entries.iter().map(|entry| show(address, entry)).collect::<Value>(),
        "next": next.map(|next| format!("{}-{}", next.height, next.position)),
        "height": from.height,
    }))
}

fn parse_cursor(text: &str) -> Option<HistoryCursor> {
    let (height, position) = text.split_once('-')?;
    Some(HistoryCursor { height: height.parse().ok()?, position: position.parse().ok()? })
}

fn show(address: Address, HistoryEntry { cursor, item }: &HistoryEntry) -> Value {
    let (kind, id, from, to, amount, fee) = match item {
        HistoryItem::Transfer(it) => {
            ("transfer", Some(it.id()), Some(it.sender()), it.recipient(), it.amount(), it.fee())
        }
        HistoryItem::Reward(amount) => ("reward", None, None, address, *amount, Amount::ZERO),
    };
    json!({ "kind": kind, "height": cursor.height, "id": id, "from": from, "to": to, "amount": amount, "fee": fee })
}

fn rewards(chain: &Chain, params: &Params) -> Answer {
    reply(chain.hand_over(params.required::<Number>(0)?.0)?.map(|record| {
        let payouts = record.payouts.iter().map(|payout| json!({ "address": payout.to, "amount": payout.amount }));
        json!({ "height": record.start, "payouts": payouts.collect::<Value>() })
    }))
}
