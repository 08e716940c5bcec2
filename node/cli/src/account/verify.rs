//! `--verify`: the flags that say what a light client trusts, and the account that it gives of a proof.

use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use humantime::format_duration;
use serde_json::Value;
use sherd_client::LightClient;
use sherd_directory::FinalHeader;
use sherd_primitives::Hash;

use crate::files::{read_genesis, read_recovery};
use crate::output::{Format, note};
use crate::rpc_option::RpcOption;

/// A live chain makes a block every second or so.
const STALE: Duration = Duration::from_secs(20);

#[derive(clap::Args)]
pub(crate) struct VerifyOption {
    /// Check a proof, and do not take the node's word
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
}

impl VerifyOption {
    /// `None` without `--verify`.
    pub(crate) fn client(&self, rpc: &RpcOption) -> anyhow::Result<Option<LightClient>> {
        let Some(genesis) = &self.genesis else { return Ok(None) };
        let genesis = read_genesis(genesis)?;
        let recovery = self.recovery.as_ref().map(|path| read_recovery(path, &genesis)).transpose()?;
        let mut client = LightClient::following(rpc.connect(), genesis, recovery.unwrap_or_default())?;
        if let Some(checkpoint) = self.checkpoint {
            client.trust_checkpoint(checkpoint)?;
        }
        Ok(Some(client))
    }

    /// Prints `json` or `text`, and what is known of the `header` under which its `subject` was proven.
    pub(crate) fn report(
        &self,
        format: &Format,
        header: &FinalHeader,
        subject: &str,
        mut json: Value,
        text: &str,
    ) -> anyhow::Result<()> {
        let age = SystemTime::now().duration_since(UNIX_EPOCH)?.saturating_sub(Duration::from_millis(header.timestamp));
        let shown_age = format_duration(Duration::from_secs(age.as_secs()));
        if age > STALE {
            let genesis = self.genesis.as_deref().map(read_genesis).transpose()?;
            note(match genesis.is_none_or(|genesis| genesis.consensus.has_idle_blocks()) {
                true => format!(
                    "warning: the header is {shown_age} old, so the {subject} may have changed since; ask another node"
                ),
                false => format!(
                    "note: the header is {shown_age} old. This network makes no blocks while it is idle, so only \
                     another node can show whether the {subject} has changed since"
                ),
            });
        }
        json["verified"] = true.into();
        json["height"] = header.height.into();
        json["block_hash"] = header.hash().to_string().into();
        json["header_age_ms"] = (age.as_millis() as u64).into();
        json["stale"] = (age > STALE).into();
        let root = if self.checkpoint.is_some() { "the checkpoint" } else { "genesis" };
        let proof = format!("Verified from {root} at block {}, whose header is {shown_age} old", header.height);
        format.report(&json, format_args!("{text}\n{proof}"))
    }
}
