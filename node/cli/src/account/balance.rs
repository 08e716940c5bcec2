//! `sherd balance`: what an account holds, to the wei, on the node's word or with a proof.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use humantime::format_duration;
use serde_json::json;
use sherd_client::{LightClient, ProvenAccount};
use sherd_primitives::{Address, Hash};

use crate::files::{read_genesis, read_recovery};
use crate::output::{Format, note};
use crate::rpc_option::RpcOption;

/// A live chain makes a block every second or so.
const STALE: Duration = Duration::from_secs(20);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The account, as zil1…, hex, a wallet's NAME, or NAME:ethereum for its Ethereum address
    address: String,
    /// Check a proof of the balance, and do not take the node's word
    #[arg(long, requires = "genesis")]
    verify: bool,
    /// The network's genesis file, which --verify trusts
    #[arg(long, value_name = "FILE", requires = "verify")]
    genesis: Option<PathBuf>,
    /// Also trust this recent block's hash, and verify from there
    #[arg(long, value_name = "HASH", requires = "verify")]
    checkpoint: Option<Hash>,
    /// Also trust this output of `sherd recover`, if the chain was restarted
    #[arg(long, value_name = "FILE", requires = "verify")]
    recovery: Option<PathBuf>,
    #[command(flatten)]
    rpc: RpcOption,
    #[command(flatten)]
    format: Format,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let address = super::address::parse(&args.address)?;
    if let Some(genesis) = &args.genesis {
        return verify(&args, address, genesis);
    }
    let balance = args.rpc.connect_synced()?.balance(address)?;
    let json = json!({ "address": address, "balance": balance.to_string(), "wei": balance });
    args.format.report(&json, format_args!("{balance} coins"))
}

fn verify(args: &Args, address: Address, genesis: &Path) -> anyhow::Result<()> {
    let genesis = read_genesis(genesis)?;
    let recovery = args.recovery.as_ref().map(|path| read_recovery(path, &genesis)).transpose()?;
    let mut client = LightClient::following(args.rpc.connect(), genesis, recovery.unwrap_or_default())?;
    if let Some(checkpoint) = args.checkpoint {
        client.trust_checkpoint(checkpoint)?;
    }
    let ProvenAccount { account, header } = client.account(address)?;
    let age = SystemTime::now().duration_since(UNIX_EPOCH)?.saturating_sub(Duration::from_millis(header.timestamp));
    let (balance, shown_age) =
        (account.unwrap_or_default().balance, format_duration(Duration::from_secs(age.as_secs())));
    if age > STALE {
        note(format_args!(
            "warning: the header is {shown_age} old, so the balance may have changed since; ask another node"
        ));
    }
    let json = json!({
        "address": address,
        "balance": balance.to_string(),
        "wei": balance,
        "verified": true,
        "exists": account.is_some(),
        "height": header.height,
        "block_hash": header.hash(),
        "header_age_ms": age.as_millis() as u64,
        "stale": age > STALE,
    });
    let absence = if account.is_some() { "" } else { ": the account does not exist" };
    let root = if args.checkpoint.is_some() { "the checkpoint" } else { "genesis" };
    let proof = format!("Verified from {root} at block {}, whose header is {shown_age} old", header.height);
    args.format.report(&json, format_args!("{balance} coins{absence}\n{proof}"))
}
