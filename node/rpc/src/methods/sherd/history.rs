//! What it takes to keep books: every entry of an address, and every payout of an epoch.

use serde_json::{Value, json};
use sherd_core::{EntryKind, HistoryCursor, HistoryEntry};

use crate::chain::Chain;
use crate::jsonrpc::{Answer, Number, Param, Params, Text, reply};
use crate::methods::definition::Method;
use crate::methods::definition::Run::Blocking;

pub(super) const METHODS: &[Method] = &[
    Method {
        name: "sherd_getHistory",
        summary: "Up to 100 of an address's transfers, calls and rewards, newest first, on a lookup node.",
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
        None => HistoryCursor::end_of(chain.height()),
        Some(text) => {
            parse_cursor(&text.0).ok_or_else(|| params.invalid(1, "expected the `next` of an earlier page"))?
        }
    };
    if from.height > chain.height() {
        return Err(params.invalid(1, format_args!("it is past this node's latest block, {}", chain.height())));
    }
    let (entries, next) = chain.history_page(address, from)?;
    reply(json!({
        "entries": entries.iter().map(show).collect::<Value>(),
        "next": next.map(|next| format!("{}-{}-{}", next.height, next.position, next.part)),
        "height": from.height,
    }))
}

fn parse_cursor(text: &str) -> Option<HistoryCursor> {
    let (height, rest) = text.split_once('-')?;
    let (position, part) = rest.split_once('-')?;
    Some(HistoryCursor { height: height.parse().ok()?, position: position.parse().ok()?, part: part.parse().ok()? })
}

fn show(&HistoryEntry { cursor, kind, id, from, to, amount, fee }: &HistoryEntry) -> Value {
    let name = match kind {
        EntryKind::Transfer => "transfer",
        EntryKind::Call | EntryKind::FailedCall => "call",
        EntryKind::Reward => "reward",
    };
    let mut shown = json!({ "kind": name, "height": cursor.height, "id": id, "from": from, "to": to, "amount": amount, "fee": fee });
    if kind == EntryKind::FailedCall {
        shown["failed"] = true.into();
    }
    shown
}

fn rewards(chain: &Chain, params: &Params) -> Answer {
    reply(chain.hand_over(params.required::<Number>(0)?.0)?.map(|record| {
        let payouts = record.payouts.iter().map(|payout| json!({ "address": payout.to, "amount": payout.amount }));
        json!({ "height": record.start, "payouts": payouts.collect::<Value>() })
    }))
}
