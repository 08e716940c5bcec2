//! `sherd bench`: load against a running network.

use std::fs::File;
use std::io::BufWriter;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::builder::RangedU64ValueParser;
use clap::{ValueEnum, value_parser};
use sherd_client::{Rpc, RpcUrl};
use sherd_load::{CallLoad, Curve, Node, Options, Recipients, Report, Target};
use sherd_primitives::AccountKey;
use sherd_testnet::{Folder, NodeEntry};

use crate::account::send::{FormChoice, KEY_VARIABLE, key_from_environment};
use crate::output::{self, Format};
use crate::testnet::DEFAULT_DIR;

/// Signed transfers are held in memory, at about 115 bytes each.
const MAX_TRANSFERS: u64 = 100_000_000;
const MAX_CONNECTIONS: usize = 256;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The local testnet to load. Its nodes are also measured and compared
    #[arg(long, default_value = DEFAULT_DIR)]
    dir: PathBuf,
    /// Load this node, or any Ethereum-style endpoint, paying with the key in SHERD_PRIVATE_KEY
    #[arg(long, value_name = "URL", conflicts_with = "dir")]
    rpc: Option<RpcUrl>,
    /// How many transfers to time [default: 100000, or with --latency enough for 8 to 20 s]
    #[arg(long, value_name = "N", value_parser = up_to(MAX_TRANSFERS))]
    transfers: Option<usize>,
    /// How many accounts send them
    #[arg(long, value_name = "N", default_value = "2000", value_parser = up_to(1_000_000))]
    senders: usize,
    /// How they are signed
    #[arg(long, default_value = "ethereum", ignore_case = true)]
    form: FormChoice,
    /// Who is paid: a new account each time, one account, or accounts made before the clock starts
    #[arg(long, value_name = "WHO", default_value = "fresh", ignore_case = true)]
    recipients: RecipientChoice,
    /// How many accounts `--recipients existing` pays in turn [default: 100000]
    #[arg(long, value_name = "N", value_parser = up_to(MAX_TRANSFERS))]
    accounts: Option<usize>,
    /// Time calls to a contract that the run deploys, in place of plain transfers
    #[arg(long, value_name = "NAME", ignore_case = true)]
    call: Option<CallChoice>,
    /// Fill this many storage slots of that contract before the clock starts
    #[arg(long, value_name = "N", value_parser = up_to(MAX_TRANSFERS), requires = "call")]
    slots: Option<usize>,
    /// Keep the blocks full of endless loops while the clock runs, with at most this many
    #[arg(long, value_name = "N", value_parser = up_to(1_000_000))]
    loops: Option<usize>,
    /// Transfers in one request [default: 100, or 1 with --latency]
    #[arg(long, value_name = "N", value_parser = up_to(sherd_rpc::limits::MAX_BATCH as u64))]
    batch: Option<usize>,
    /// Requests under way at once [default: 4, or with --latency 16 to 256 by the rate]
    #[arg(long, value_name = "N", value_parser = up_to(MAX_CONNECTIONS as u64))]
    connections: Option<usize>,
    /// The most transfers sent and not yet final [default: 20000, or no limit with --rate]
    #[arg(long, value_name = "N", value_parser = up_to(MAX_TRANSFERS), conflicts_with = "latency")]
    window: Option<usize>,
    /// Offer this many transfers a second, or with --latency each of N,N,... in turn [default: no limit, or 10 with --latency]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..), value_delimiter = ',')]
    rate: Vec<u32>,
    /// Time each transfer from submitting to final, and report percentiles
    #[arg(long)]
    latency: bool,
    /// Also time this many reads of a balance or a nonce each second
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=1000), requires = "latency")]
    reads: Option<u32>,
    /// Write each request's times to this file, as CSV
    #[arg(long, value_name = "FILE", requires = "latency")]
    samples: Option<PathBuf>,
    /// Give up once the node has been away, or has made nothing final, for this long
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = crate::duration::parse)]
    patience: Duration,
    /// Append the id of every acknowledged transfer to this file
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    #[command(flatten)]
    format: Format,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum RecipientChoice {
    Fresh,
    Hot,
    Existing,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum CallChoice {
    Transfer,
    Swap,
    Compute,
}

fn up_to(most: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=most)
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    ensure!(args.latency || args.rate.len() < 2, "several rates make a curve of time to final: add --latency");
    let runs = match &args.rate[..] {
        [] => vec![args.options(args.latency.then_some(10))?],
        rates => rates.iter().map(|rate| args.options(Some(*rate))).collect::<anyhow::Result<_>>()?,
    };
    let (target, mut reports) = (args.target()?, Vec::new());
    // Before the first run, so that a wrong path costs none, and after each, so that a failure loses only its own.
    args.write_samples(&reports)?;
    for options in &runs {
        reports.push(sherd_load::run(&target, options, &|message| output::note(message))?);
        args.write_samples(&reports)?;
        if reports.len() < runs.len() {
            output::note(Curve(&reports));
        }
    }
    match &reports[..] {
        [report] => args.format.report(report, report),
        _ => args.format.report(&reports, Curve(&reports)),
    }
}

impl Args {
    fn write_samples(&self, reports: &[Report]) -> anyhow::Result<()> {
        let Some(path) = &self.samples else { return Ok(()) };
        let written = File::create(path).and_then(|file| Curve(reports).write_samples(BufWriter::new(file)));
        written.with_context(|| format!("cannot write {}", path.display()))
    }

    fn options(&self, rate: Option<u32>) -> anyhow::Result<Options> {
        let Self { senders, latency, reads, patience, .. } = *self;
        let accounts_apply = self.accounts.is_none() || self.recipients == RecipientChoice::Existing;
        ensure!(accounts_apply, "--accounts counts existing recipients: add --recipients existing");
        if let Some(call) = self.call {
            ensure!(matches!(self.form, FormChoice::Ethereum), "only Ethereum's form can call: leave out --form");
            let is_hot_token = (call, self.recipients) == (CallChoice::Transfer, RecipientChoice::Hot);
            ensure!(
                self.recipients == RecipientChoice::Fresh || is_hot_token,
                "calls take no --recipients, but for `--call transfer --recipients hot`"
            );
        }
        let by_mode = |for_throughput, for_latency| if latency { for_latency } else { for_throughput };
        let (per_second, batch) = (rate.unwrap_or(0) as usize, self.batch.unwrap_or(by_mode(100, 1)));
        let transfers = per_second.saturating_mul(8).clamp(20 * per_second.min(10), 1_000_000);
        // Enough to keep the rate while each answer takes 100 ms.
        let connections = (per_second / batch / 10).clamp(16, MAX_CONNECTIONS);
        Ok(Options {
            transfers: self.transfers.unwrap_or(by_mode(100_000, transfers)),
            senders,
            form: self.form.into(),
            recipients: match self.recipients {
                RecipientChoice::Fresh => Recipients::Fresh,
                RecipientChoice::Hot => Recipients::Hot,
                RecipientChoice::Existing => Recipients::Existing(self.accounts.unwrap_or(100_000)),
            },
            call: self.call.map(|call| match call {
                CallChoice::Transfer => CallLoad::Transfer,
                CallChoice::Swap => CallLoad::Swap,
                CallChoice::Compute => CallLoad::Compute,
            }),
            slots: self.slots.unwrap_or(0),
            loops: self.loops.unwrap_or(0),
            batch,
            connections: self.connections.unwrap_or(by_mode(4, connections)),
            window: self.window.or(rate.is_none().then_some(20_000)),
            rate,
            latency,
            reads,
            patience,
            record: self.record.clone(),
        })
    }

    fn target(&self) -> anyhow::Result<Target> {
        if let Some(url) = &self.rpc {
            let funder = key_from_environment()?;
            let funder = funder.with_context(|| format!("--rpc needs a funded key: set {KEY_VARIABLE}"))?;
            return Ok(Target { rpc: Rpc::new(url.clone()), funder, nodes: Vec::new() });
        }
        let manifest = Folder::new(&self.dir)?.load()?;
        // People use the first accounts, and `sherd testnet fund` the last.
        let account = manifest.accounts.iter().nth_back(1).context("network.json lists too few accounts")?;
        let node = |node: &NodeEntry| {
            Ok(Node {
                name: node.name.clone(),
                pid: node.pid.unwrap_or_default().cast_unsigned(),
                rpc: node.connect()?,
            })
        };
        Ok(Target {
            rpc: Rpc::new(manifest.connect()?.url().clone()),
            funder: AccountKey::from_bytes(account.private_key.0)?,
            nodes: manifest.running().map(node).collect::<anyhow::Result<_>>()?,
        })
    }
}
