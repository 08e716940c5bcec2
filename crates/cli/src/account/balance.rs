//! `sherd balance`: what an account holds, to the wei.

use serde_json::json;
use sherd_primitives::Address;

use crate::output::Format;
use crate::rpc_option::RpcOption;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The account, as zil1… or hex
    address: String,
    #[command(flatten)]
    rpc: RpcOption,
    #[command(flatten)]
    format: Format,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let address: Address = args.address.parse()?;
    let balance = args.rpc.connect().balance(address)?;
    let json = json!({ "address": address, "balance": balance.to_string(), "wei": balance });
    args.format.report(&json, format_args!("{balance} coins"))
}
