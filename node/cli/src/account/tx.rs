//! `sherd tx`: where a transfer is, and how a call ended.

use anyhow::Context;
use serde_json::json;
use sherd_client::{CallOutcome, Ending, Log, Rpc, Stage, Terms, TransferStatus};
use sherd_primitives::Hash;

use crate::output::Format;
use crate::rpc_option::RpcOption;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The id of a transfer of either form
    id: String,
    #[command(flatten)]
    rpc: RpcOption,
    #[command(flatten)]
    format: Format,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let id: Hash = args.id.parse().context("this is not a transfer's id")?;
    let rpc = args.rpc.connect();
    let status = rpc.transfer_status(id)?.with_context(|| unknown(&rpc))?;
    let has_failed = status.call.as_ref().is_some_and(|call| call.outcome != Ending::Succeeded);
    let headline = match (status.height, status.stage) {
        (Some(height), _) if has_failed => format!("Final in block {height}, but it failed and paid only its fee"),
        (Some(height), _) => format!("Final in block {height}"),
        (None, Stage::Dropped) => format!("Dropped: {}", status.reason),
        (None, _) => format!("Pending: {}", status.reason),
    };
    let json = json!({
        "id": id,
        "status": status.stage,
        "reason": status.reason,
        "height": status.height,
        "from": status.sender,
        "to": status.recipient,
        "amount": status.terms.map(|terms| terms.amount.to_string()),
        "fee": status.terms.map(|terms| terms.fee.to_string()),
        "nonce": status.terms.map(|terms| terms.nonce),
        "call": status.call,
    });
    let TransferStatus { sender, recipient, terms, call, .. } = status;
    let rows =
        |Terms { amount, fee, nonce }| format!("\n  amount  {amount} coins\n  fee     {fee} coins\n  nonce   {nonce}");
    let terms = terms.map(rows).unwrap_or_default();
    let call = call.as_ref().map(call_rows).unwrap_or_default();
    args.format.report(&json, format_args!("{headline}\n  from    {sender}\n  to      {recipient}{terms}{call}"))
}

fn call_rows(call: &CallOutcome) -> String {
    let mut rows = vec![("call", call.failure().unwrap_or_else(|| "succeeded".to_owned()))];
    rows.extend(call.revert_data.iter().filter(|_| call.reason.is_none()).map(|data| ("data", data.to_string())));
    rows.push(("gas", format!("{} of {}", call.gas_used, call.gas_limit)));
    rows.extend(call.created.map(|contract| ("created", contract.to_string())));
    for Log { address, topics, data } in &call.logs {
        rows.push(("log", address.to_string()));
        rows.extend(topics.iter().map(|topic| ("  topic", topic.to_string())));
        rows.push(("  data", data.to_string()));
    }
    if call.log_count > call.logs.len() {
        rows.push(("logs", format!("{} in all, which eth_getTransactionReceipt lists", call.log_count)));
    }
    rows.iter().map(|(label, value)| format!("\n  {label:<7} {value}")).collect()
}

/// A lookup node knows every final transfer, and any node knows those that were sent to it.
fn unknown(rpc: &Rpc) -> String {
    let advice = match rpc.call::<String>("GetNodeType", ()).as_deref() {
        Ok("Lookup") => "check the id, or ask the node it was sent to, in case it is not final yet",
        _ => "ask a lookup node, or the node it was sent to",
    };
    format!("the node at {} does not know this transfer: {advice}", rpc.url())
}
