//! `sherd storage`: one word of a contract's storage, on the node's word or with a proof.

use serde_json::json;
use sherd_client::{ProvenSlot, parse_slot_key};
use sherd_primitives::Hash;

use super::verify::VerifyOption;
use crate::output::Format;
use crate::rpc_option::RpcOption;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The contract
    address: String,
    /// The slot's key, in decimal or 0x hex
    #[arg(value_parser = |text: &str| parse_slot_key(text).ok_or("expected a number below 2^256, in decimal or 0x hex"))]
    slot: Hash,
    #[command(flatten)]
    verify: VerifyOption,
    #[command(flatten)]
    rpc: RpcOption,
    #[command(flatten)]
    format: Format,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let address = super::address::parse(&args.address)?;
    let show = |value: Hash| json!({ "address": address, "slot": args.slot, "value": value });
    let Some(mut client) = args.verify.client(&args.rpc)? else {
        let value = args.rpc.connect_synced()?.storage(address, args.slot)?;
        return args.format.report(&show(value), value);
    };
    let ProvenSlot { value, header } = client.slot(address, args.slot)?;
    args.verify.report(&args.format, &header, "value", show(value), &value.to_string())
}
