//! `sherd testnet up`. However it ends, short of `--detach` succeeding, it leaves no node running.

use std::io::{self, IsTerminal};
use std::sync::mpsc::TryRecvError;
use std::thread;
use std::time::{Duration, Instant};

use sherd_testnet::{Folder, Launcher, Testnet, UpOptions, await_ready};

use super::printer::{self, Printer, Written};
use super::screen;
use crate::output::{self, Format};

const REDRAW: Duration = Duration::from_millis(400);
const REPRINT: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// `pbft`, with miners and shards, or `raft`, with members that trust each other and neither [default: pbft]
    #[arg(long, value_name = "KIND")]
    consensus: Option<sherd_directory::Consensus>,
    /// How many shards; with 0, the directory is the only one [default: 2]
    #[arg(long, value_name = "N")]
    shards: Option<u16>,
    /// How many miners make a shard [default: 4]
    #[arg(long, value_name = "N")]
    shard_size: Option<u16>,
    /// How many members the directory has. A single raft member is its own lookup [default: 4, or 3 with raft]
    #[arg(long, value_name = "N")]
    directory_size: Option<u16>,
    /// How often rewards are paid, and mined seats are won anew [default: 60s, or 5m with raft]
    #[arg(long, value_name = "DURATION", value_parser = crate::duration::parse)]
    epoch: Option<Duration>,
    /// Who checks each transfer's signature: its shard and some of the `directory`, or its `shard` alone [default: directory]
    #[arg(long, value_name = "POLICY")]
    endorsement: Option<sherd_directory::EndorsementPolicy>,
    /// One more account that a new network funds; may be repeated
    #[arg(long = "account", value_name = "ADDRESS=COINS", value_parser = crate::genesis::allocation)]
    accounts: Vec<sherd_directory::Allocation>,
    /// The lookup node's JSON-RPC port; 0 takes a free one [default: 4201, or as in the last run]
    #[arg(long, value_name = "N")]
    rpc_port: Option<u16>,
    /// Return once the network is ready, and leave it running
    #[arg(long)]
    detach: bool,
    #[command(flatten)]
    format: Format,
}

pub(crate) fn run(args: Args, folder: &Folder, dir_flag: &str) -> anyhow::Result<()> {
    let (launcher, printer) = (super::launcher()?, Printer::start());
    // Signals are caught by now, so the error too must be written where a pause cannot hold up the exit.
    let outcome = up(args, folder, dir_flag, &launcher, &printer).map_err(|error| {
        if error.is::<output::Closed>() {
            return error;
        }
        printer.note(format_args!("error: {error:#}"));
        output::Logged.into()
    });
    printer.finish(|| launcher.is_interrupted());
    outcome
}

fn up(args: Args, folder: &Folder, dir_flag: &str, launcher: &Launcher, printer: &Printer) -> anyhow::Result<()> {
    let Args { consensus, shards, shard_size, directory_size, epoch, endorsement, accounts, rpc_port, detach, format } =
        args;
    let (began, quietly) = (Instant::now(), format.json);
    let mut testnet = Testnet::prepare(
        folder,
        &UpOptions { consensus, shards, shard_size, directory_size, epoch, endorsement, accounts, rpc_port },
    )?;
    testnet.start_all(launcher)?;
    drop(testnet);

    let report_ready = || {
        if io::stderr().is_terminal() {
            printer.note("The nodes are running. Waiting for the network to be ready…");
        }
        await_ready(folder, launcher, |message| printer.note(message))?;
        let manifest = folder.load()?;
        let how_to_stop = if detach {
            format!("The network runs until `sherd testnet down{dir_flag}`.")
        } else {
            "Ctrl-C stops every node and keeps the chain.".to_owned()
        };
        let text = screen::welcome(&manifest, folder, began.elapsed())? + &how_to_stop;
        anyhow::Ok(printer.print(move || format.report(&manifest, text)))
    };
    let outcome = match report_ready() {
        Ok(welcome) if detach => match printer::wait(&welcome, || launcher.is_interrupted()) {
            // With `| head`, the reader may leave before the last line.
            Some(Err(error)) if !error.is::<output::Closed>() => Err(error),
            Some(_) => return Ok(()),
            None => Ok(()),
        },
        reported => reported.and_then(|welcome| watch(folder, launcher, printer, welcome, quietly)),
    };
    // If another command ended the network, whatever runs there by now is that command's.
    if folder.is_testnet() && (outcome.is_err() || launcher.is_interrupted()) {
        Testnet::down(folder)?;
    }
    outcome.inspect(|()| printer.note(format_args!("\nStopped. `sherd testnet up{dir_flag}` starts it again.")))
}

/// Shows the chain until the user interrupts, or until another command has stopped every node.
///
/// Nothing is added while the `last` write is under way.
fn watch(
    folder: &Folder,
    launcher: &Launcher,
    printer: &Printer,
    mut last: Written,
    quietly: bool,
) -> anyhow::Result<()> {
    let is_terminal = io::stdout().is_terminal();
    let (mut due, mut lines_shown) = (Instant::now(), 0);
    while !launcher.is_interrupted() && folder.is_testnet() {
        let manifest = folder.load()?;
        if manifest.running().next().is_none() {
            break;
        }
        let is_writing = match last.try_recv() {
            Ok(written) => written.map(|()| false)?,
            Err(error) => error == TryRecvError::Empty,
        };
        if !quietly && !is_writing && Instant::now() >= due {
            let lines = screen::live(&manifest).join("\n");
            let text = if is_terminal {
                // Back to the first of the old lines, and clear from there. Wrapping is off, so each takes one row.
                let back = "\x1b[F".repeat(lines_shown);
                lines_shown = lines.lines().count() + 1;
                format!("{back}\x1b[J\x1b[?7l\n{lines}\x1b[?7h")
            } else {
                lines
            };
            last = printer.print(|| output::line(text));
            due = Instant::now() + if is_terminal { REDRAW } else { REPRINT };
        }
        thread::sleep(REDRAW);
    }
    Ok(())
}
