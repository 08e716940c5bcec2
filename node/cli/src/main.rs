//! The `sherd` command. Results go to standard output; a failure is one line on standard error and a non-zero exit.

mod account;
mod audit;
mod bench;
mod deploy;
mod duration;
mod files;
mod genesis;
mod govern;
mod identity;
mod node;
mod output;
mod paths;
mod recover;
mod rpc_option;
mod signals;
mod status;
mod testnet;

use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use clap_complete::Shell;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A sharded blockchain that Zilliqa's and Ethereum's wallets can use
#[derive(Parser)]
#[command(name = "sherd", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a whole network on this machine
    Testnet(testnet::Args),
    /// Join a network, to follow it, mine or serve its history
    Node(Box<node::Args>),
    /// Show a node's chain, peers, seats and rewards
    Status(status::Args),
    /// Make, import and list encrypted keys
    Wallet(account::wallet::Args),
    /// Show what an account holds
    Balance(account::balance::Args),
    /// Show one word of a contract's storage
    Storage(account::storage::Args),
    /// Send coins and wait until the transfer is final
    Send(account::send::Args),
    /// Show where a transfer is
    Tx(account::tx::Args),
    /// List an account's transfers, calls and rewards, newest first
    History(account::history::Args),
    /// Put a running network under load, and verify the outcome
    Bench(bench::Args),
    /// Replay a stopped lookup node's chain from genesis and check everything
    Audit(audit::Args),
    /// Make a node's keys if it has none, and print their public part
    Identity(identity::Args),
    /// Write the genesis file of a network that spans machines
    Genesis(genesis::Args),
    /// Approve a change to the directory's members or to a setting
    Govern(govern::Args),
    /// Write the file that restarts a chain whose directory is lost for good
    Recover(recover::Args),
    /// Write the files that run a network with Docker Compose or Kubernetes
    Deploy(deploy::Args),
    /// Print the script that completes sherd's commands in a shell
    Completions {
        /// The shell
        #[arg(ignore_case = true)]
        shell: Shell,
    },
}

impl Command {
    fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Testnet(args) => testnet::run(args),
            Self::Node(args) => node::run(*args),
            Self::Status(args) => status::run(args),
            Self::Identity(args) => identity::run(args),
            Self::Genesis(args) => genesis::run(args),
            Self::Govern(args) => govern::run(args),
            Self::Recover(args) => recover::run(args),
            Self::Deploy(args) => deploy::run(args),
            Self::Completions { shell } => completions(shell),
            Self::Wallet(args) => account::wallet::run(args),
            Self::Balance(args) => account::balance::run(args),
            Self::Storage(args) => account::storage::run(args),
            Self::Send(args) => account::send::run(args),
            Self::Tx(args) => account::tx::run(args),
            Self::History(args) => account::history::run(args),
            Self::Bench(args) => bench::run(args),
            Self::Audit(args) => audit::run(args),
        }
    }
}

fn main() -> ExitCode {
    let matches = paths::expanding_home(Cli::command()).try_get_matches();
    let command = match matches.and_then(|matches| Cli::from_arg_matches(&matches)) {
        Ok(cli) => cli.command,
        Err(help) if !help.use_stderr() || help.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => {
            help.exit()
        }
        Err(misuse) => {
            output::note(one_line(&misuse));
            return ExitCode::from(2);
        }
    };
    match command.run() {
        Err(error) if error.is::<output::Logged>() => ExitCode::FAILURE,
        Err(error) if !error.is::<output::Closed>() => {
            output::note(format_args!("error: {error:#}"));
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

fn completions(shell: Shell) -> anyhow::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "sherd", &mut script);
    output::line(String::from_utf8(script)?.trim_end())
}

/// Clap's complaint and its tips, without the usage that follows them.
fn one_line(misuse: &clap::Error) -> String {
    let text = misuse.to_string();
    let lines = text.lines().take_while(|line| !line.starts_with("Usage:") && !line.starts_with("For more"));
    format!("{} (see --help)", lines.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" "))
}
