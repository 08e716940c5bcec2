//! `sherd history`: every transfer, call and reward of an address.

use std::fmt::Display;

use anyhow::ensure;
use serde::{Deserialize, Serialize};
use sherd_primitives::{Address, Amount, Hash};

use crate::output::{Format, line, note};
use crate::rpc_option::RpcOption;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The account, as zil1…, hex, a wallet's NAME, or NAME:ethereum for its Ethereum address
    address: String,
    /// Show only this many of the newest entries
    #[arg(long, value_name = "COUNT")]
    limit: Option<usize>,
    /// Print the result as CSV, with amounts in wei
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    #[command(flatten)]
    rpc: RpcOption,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize, Deserialize)]
struct Page {
    height: u64,
    entries: Vec<Entry>,
    next: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    kind: Kind,
    height: u64,
    id: Option<Hash>,
    from: Option<Address>,
    to: Option<Address>,
    amount: Amount,
    fee: Amount,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    failed: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Transfer,
    Call,
    Reward,
}

#[derive(Serialize)]
struct Report {
    address: Address,
    height: u64,
    entries: Vec<Entry>,
    complete: bool,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let (address, limit) = (super::address::parse(&args.address)?, args.limit.unwrap_or(usize::MAX));
    let rpc = args.rpc.connect_synced()?;
    // Nothing is printed before the last page, so that a failure leaves no list that looks whole.
    let Page { height, mut entries, mut next } = rpc.call("sherd_getHistory", [address])?;
    while let Some(cursor) = next.as_ref().filter(|_| entries.len() < limit) {
        let page: Page = rpc.call("sherd_getHistory", (address, cursor))?;
        ensure!(!page.entries.is_empty() && page.next != next, "the node's pages do not advance; ask another node");
        entries.extend(page.entries);
        next = page.next;
    }
    let complete = next.is_none() && entries.len() <= limit;
    entries.truncate(limit);

    if args.format.json {
        return line(serde_json::to_string(&Report { address, height, entries, complete })?);
    }
    if args.csv {
        line("kind,height,id,from,to,amount,fee")?;
    } else if entries.is_empty() && complete {
        line(format_args!("No transfers or rewards up to block {height}"))?;
    }
    entries.iter().try_for_each(|entry| line(if args.csv { entry.row() } else { entry.words(address) }))?;
    if !complete {
        note("older entries are left out; raise or drop --limit to see them");
    }
    Ok(())
}

fn or_blank(value: Option<impl Display>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

impl Entry {
    fn row(&self) -> String {
        let Self { kind, height, id, from, to, amount, fee, .. } = *self;
        let kind = match kind {
            Kind::Transfer => "transfer",
            Kind::Call => "call",
            Kind::Reward => "reward",
        };
        format!("{kind},{height},{},{},{},{},{}", or_blank(id), or_blank(from), or_blank(to), amount.0, fee.0)
    }

    fn words(&self, own: Address) -> String {
        let Self { kind, height, id, from, to, amount, fee, failed } = *self;
        let what = match (from, to) {
            (None, _) if height == 0 => format!("+{amount} coins from genesis"),
            (None, _) => format!("+{amount} coins as a reward"),
            (Some(from), _) if from != own => format!("+{amount} coins from {from}"),
            (_, None) => format!("-{amount} coins lost as it destroyed itself"),
            (_, Some(to)) if to == own => format!("{amount} coins to itself, fee {fee}"),
            (_, Some(to)) => format!("-{amount} coins to {to}, fee {fee}"),
        };
        let how = match kind {
            Kind::Call if failed => ", in a call that failed",
            Kind::Call => ", in a call",
            Kind::Transfer | Kind::Reward => "",
        };
        format!("block {height}: {what}{how}{}", or_blank(id.map(|id| format!(", id {id}"))))
    }
}
