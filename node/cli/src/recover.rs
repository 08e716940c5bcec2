//! `sherd recover`: finds the last block of a chain that has halted for good, and writes the file that restarts it.

use std::fmt::{self, Display};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, ensure};
use serde::Serialize;
use sherd_core::{Archive, Survey};
use sherd_directory::Consensus;
use sherd_network::Multiaddr;
use sherd_node::DataLock;
use sherd_primitives::{Hash, Millis, PeerId, RealCrypto};
use sherd_storage::Database;

use crate::output::{self, Format};
use crate::{files, identity, node};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The data directory of a stopped node. Leave the other survivors running, to be asked for later blocks
    #[arg(long, value_name = "DIR")]
    data: PathBuf,
    /// The new directory's members: files with the output of `sherd identity`
    #[arg(long, value_name = "FILE", required = true, num_args = 1..)]
    founder: Vec<PathBuf>,
    /// The file to make
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// A survivor to ask, besides those that DIR knows; may be repeated
    #[arg(long, value_name = "MULTIADDR")]
    bootnode: Vec<Multiaddr>,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct Report {
    #[serde(skip)]
    consensus: Consensus,
    file: PathBuf,
    recovery: Hash,
    /// The last block that is kept.
    height: u64,
    block_hash: Hash,
    /// Whether that block was only prepared, or only in a log.
    adopted: bool,
    answered: Vec<PeerId>,
    /// Peers that claim blocks which they did not give.
    ahead: Vec<Tip>,
    last_refusal: Option<String>,
}

#[derive(Serialize)]
struct Tip {
    peer_id: PeerId,
    height: u64,
}

pub(crate) fn run(Args { data, founder, out, bootnode, format }: Args) -> anyhow::Result<()> {
    files::check_free(&out)?;
    let founders = founder.iter().map(|path| identity::read_member(path)).collect::<anyhow::Result<Vec<_>>>()?;
    let (database, shown) = (sherd_node::database_path(&data), data.display());
    let no_chain = || format!("{shown} holds no chain; give the --data of a node that survived");
    ensure!(database.is_dir(), no_chain());
    let _lock = DataLock::take(&data).with_context(|| format!("cannot use {shown}"))?;
    let genesis = Arc::new(files::read_genesis(&data.join(files::GENESIS))?);
    let (earlier, database) = (files::remembered_recovery(&data, &genesis)?, Database::open_read_only(&database)?);
    let survey = Survey::open(Archive(&database), genesis.clone(), earlier, Arc::new(RealCrypto::default()))?;
    let mut survey = survey.with_context(no_chain)?;
    // Unusable founders are refused before the wait.
    let now = SystemTime::UNIX_EPOCH.elapsed()?.as_millis() as Millis;
    survey.conclude(founders.clone(), now)?;

    let bootnodes = [bootnode, node::known_peers(&data)?].concat();
    output::note(format_args!("{shown} ends at block {}. Asking other nodes for later ones", survey.ledger().height()));
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let last_refusal = runtime.block_on(sherd_node::ask_peers(&mut survey, bootnodes))?;
    runtime.shutdown_background();

    let recovery = survey.conclude(founders, now)?;
    let restart = recovery.last().context("the recovery has no restart")?;
    files::create(&out, &recovery.to_json(genesis.hash()))?;
    let height = restart.header.height - 1;
    let ahead = survey.tips().iter().filter(|(_, tip)| **tip > height);
    let report = Report {
        consensus: genesis.consensus,
        file: out,
        recovery: restart.header.hash(),
        height,
        block_hash: restart.header.parent,
        adopted: restart.adopted.is_some(),
        answered: survey.tips().keys().copied().collect(),
        ahead: ahead.map(|(&peer_id, &height)| Tip { peer_id, height }).collect(),
        last_refusal,
    };
    format.report(&report, &report)
}

impl Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { recovery, height, block_hash, .. } = self;
        let file = self.file.display();
        let prepared = if self.adopted { "adopted: it is the last block" } else { "none found after the last block" };
        writeln!(formatter, "Wrote {file}\nRecovery        {recovery}\nLast block      {height}, {block_hash}")?;
        let label = if self.consensus.has_log() { "Logged block" } else { "Prepared block" };
        writeln!(formatter, "{label:<15} {prepared}\nNodes answered  {}", self.answered.len())?;
        self.answered.iter().try_for_each(|peer| writeln!(formatter, "  {peer}"))?;
        if self.answered.is_empty() {
            writeln!(
                formatter,
                "warning: no node answered, so the chain may be longer, or still running; name a survivor with --bootnode"
            )?;
        }
        for Tip { peer_id, height } in &self.ahead {
            writeln!(
                formatter,
                "warning: {peer_id} claims block {height} but did not give the blocks up to it; \
                 if you trust it, run `sherd recover` on its data instead"
            )?;
        }
        if let Some(refusal) = &self.last_refusal {
            writeln!(formatter, "warning: {refusal}")?;
        }
        write!(
            formatter,
            "\nA later block that none of these nodes saw is lost, with its transfers.\n\
             Next, give this one file to every operator, and start each node with `sherd node --recovery {file}`.\n\
             The chain goes on once {} of the new founders run.",
            match self.consensus {
                Consensus::Pbft => "more than two thirds",
                Consensus::Raft => "more than half",
            }
        )
    }
}
