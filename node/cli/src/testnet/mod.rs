//! `sherd testnet`: a whole network of real processes on loopback.

mod logs;
mod printer;
mod screen;
mod up;

use std::env;
use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::Subcommand;
use serde_json::json;
use sherd_primitives::{Address, Amount};
use sherd_testnet::{Folder, Launcher, NodeEntry, Stop, Testnet};

use crate::output::{self, Format};
use crate::signals;

pub(crate) const DEFAULT_DIR: &str = ".sherd/testnet";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Where the network's keys, chains and logs are kept
    #[arg(long, global = true, default_value = DEFAULT_DIR)]
    dir: PathBuf,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Start a network, or resume the one in DIR
    Up(up::Args),
    /// Show the chain and every node
    Status(Format),
    /// Show the end of every node's log, or of one
    Logs(logs::Args),
    /// Stop one node
    Stop {
        /// The node, such as node-3 or lookup
        name: String,
        /// End it with SIGKILL, as in a crash
        #[arg(long)]
        kill: bool,
        #[command(flatten)]
        format: Format,
    },
    /// Start a node that was stopped or has died
    Start {
        /// The node, such as node-3 or lookup
        name: String,
        #[command(flatten)]
        format: Format,
    },
    /// Start one more miner. Enough of them form another shard. With raft, a node that `sherd govern` can add
    #[command(visible_alias = "add-node")]
    AddMiner(Format),
    /// Send coins from the last funded account
    Fund {
        /// The recipient, as zil1… or hex
        #[arg(value_parser = crate::account::address::parse)]
        address: Address,
        /// How many coins, such as 1.5
        #[arg(allow_negative_numbers = true)]
        amount: Amount,
        #[command(flatten)]
        format: Format,
    },
    /// Stop every node and keep the data
    Down,
    /// Stop every node and delete the network
    Reset,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let folder = Folder::new(&args.dir)?;
    let path = folder.path().display();
    match args.command {
        Command::Up(up) => up::run(up, &folder, &dir_flag(&args.dir)),
        Command::Status(format) => {
            let manifest = Testnet::open(&folder)?.refresh()?;
            screen::status(&manifest, &format)
        }
        Command::Logs(logs) => logs::run(logs, &folder.load()?),
        Command::Stop { name, kill, format } => {
            let mut testnet = Testnet::open(&folder)?;
            let node = testnet.stop(&name, if kill { Stop::Kill } else { Stop::Cleanly })?;
            format.report(node, format_args!("{} is stopped", node.name))
        }
        Command::Start { name, format } => report_start(Testnet::open(&folder)?.start(&name, &launcher()?)?, &format),
        Command::AddMiner(format) => add_node(Testnet::open(&folder)?, &format),
        Command::Fund { address, amount, format } => {
            let (id, height) = Testnet::open(&folder)?.fund(address, amount)?;
            let json = json!({ "id": id, "height": height, "to": address, "amount": amount.to_string() });
            format.report(&json, format_args!("Sent {amount} coins to {address}\nTransfer {id} is final"))
        }
        Command::Down | Command::Reset if !folder.is_testnet() => {
            output::line(format_args!("There is no testnet in {path}, so nothing was done."))
        }
        Command::Down => {
            let message = if Testnet::down(&folder)? == 0 { "No node was running" } else { "Stopped every node" };
            output::line(format_args!("{message}. The chain is kept in {path}."))
        }
        Command::Reset => {
            Testnet::reset(&folder)?;
            output::line(format_args!("Deleted the testnet in {path}."))
        }
    }
}

fn launcher() -> anyhow::Result<Launcher> {
    let binary = env::current_exe().context("cannot find the sherd binary")?;
    Ok(Launcher { binary, interrupted: signals::interruption()? })
}

fn add_node(mut testnet: Testnet, format: &Format) -> anyhow::Result<()> {
    let is_named = !testnet.layout().consensus.has_mining();
    let node = testnet.add_node(&launcher()?)?;
    report_start(node, format)?;
    if is_named {
        output::note(format_args!(
            "It is not a member yet. Save the output of `sherd identity --data {}` as FILE, and have more than half of \
             the members approve it with `sherd govern add-member FILE`.",
            shell_word(&node.data)
        ));
    }
    Ok(())
}

fn report_start(node: &NodeEntry, format: &Format) -> anyhow::Result<()> {
    format.report(node, format_args!("{} is running at {}", node.name, node.rpc.as_deref().unwrap_or_default()))
}

/// What a pasted command needs to reach this network.
fn dir_flag(dir: &Path) -> String {
    if dir == Path::new(DEFAULT_DIR) { String::new() } else { format!(" --dir {}", shell_word(dir)) }
}

fn shell_word(path: &Path) -> String {
    let text = path.to_string_lossy();
    let is_plain = text.chars().all(|c| c.is_alphanumeric() || "/._-+".contains(c));
    if is_plain { text.into_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}
