//! `sherd balance`: what an account holds, to the wei, on the node's word or with a proof.

use serde_json::json;
use sherd_client::ProvenAccount;
use sherd_primitives::Amount;

use super::verify::VerifyOption;
use crate::output::Format;
use crate::rpc_option::RpcOption;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The account, as zil1…, hex, a wallet's NAME, or NAME:ethereum for its Ethereum address
    address: String,
    #[command(flatten)]
    verify: VerifyOption,
    #[command(flatten)]
    rpc: RpcOption,
    #[command(flatten)]
    format: Format,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let address = super::address::parse(&args.address)?;
    let show = |balance: Amount| json!({ "address": address, "balance": balance.to_string(), "wei": balance });
    let Some(mut client) = args.verify.client(&args.rpc)? else {
        let balance = args.rpc.connect_synced()?.balance(address)?;
        return args.format.report(&show(balance), format_args!("{balance} coins"));
    };
    let ProvenAccount { account, header } = client.account(address)?;
    let balance = account.unwrap_or_default().balance;
    let mut json = show(balance);
    json["exists"] = account.is_some().into();
    let absence = if account.is_some() { "" } else { ": the account does not exist" };
    args.verify.report(&args.format, &header, "balance", json, &format!("{balance} coins{absence}"))
}
