//! `sherd audit`: checks a stopped lookup node's data, and changes none of it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, ensure};
use serde_json::json;
use sherd_core::{Archive, Audit, AuditError};
use sherd_node::DataLock;
use sherd_primitives::RealCrypto;
use sherd_storage::Database;

use crate::files;
use crate::output::{self, Format};

const REPORT_EVERY: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The data directory of a stopped lookup node
    #[arg(long, value_name = "DIR")]
    data: PathBuf,
    #[command(flatten)]
    format: Format,
}

pub(crate) fn run(Args { data, format }: Args) -> anyhow::Result<()> {
    let (database, genesis) = (sherd_node::database_path(&data), data.join(files::GENESIS));
    let shown = data.display();
    ensure!(database.is_dir(), "{shown} holds no chain: give a lookup node's data, such as a testnet's nodes/lookup");
    let running = DataLock::holder(&data).with_context(|| format!("cannot read {shown}"))?.is_some();
    ensure!(!running, "{shown} is in use by a running node: stop it first, as with `sherd testnet stop lookup`");
    let (genesis, crypto) = (files::read_genesis(&genesis)?, Arc::new(RealCrypto::default()));
    let recovery = files::remembered_recovery(&data, &genesis)?;
    let database = Database::open_read_only(&database)?;

    let mut reported_at = Instant::now();
    let progress = |height, last| {
        if reported_at.elapsed() >= REPORT_EVERY {
            output::note(format_args!("Checked {height} of {last} blocks"));
            reported_at = Instant::now();
        }
    };
    match sherd_core::audit(Archive(&database), Arc::new(genesis), recovery, crypto, progress) {
        Ok(audit) => format.report(&audit, summary(&audit)),
        Err(AuditError::Wrong { height, what }) => {
            if format.json {
                output::line(json!({ "wrong": { "height": height, "what": what } }))?;
            }
            Err(anyhow!("block {height}: {what}; restore a backup, or sync into a new data directory"))
        }
        Err(other) => Err(other.into()),
    }
}

fn summary(audit: &Audit) -> String {
    let Audit { height, block_hash, state_root, hand_overs, transfers, accounts, supply, .. } = audit;
    let mut text = format!(
        "Nothing is wrong in {height} blocks, {hand_overs} hand-overs and {transfers} transfers\n\
         Last block  {block_hash}\n\
         State root  {state_root}\n\
         Supply      {supply} coins, in {accounts} accounts and the reward pot"
    );
    if audit.transfers_to_index > 0 {
        text += &format!(
            "\nThe node stopped with {} transfers still to index. It had yet to fetch {} of them, so only their \
             certified effect was checked. Run it until it has caught up, then audit again.",
            audit.transfers_to_index, audit.transfers_to_fetch
        );
    }
    text
}
