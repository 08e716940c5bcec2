//! What a node asks of its process: a log, enough files, and an end that is never silent or partial.

use std::io::{self, IsTerminal};
use std::{env, panic, process};

use anyhow::Context;
use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

use super::options::LogFormat;

const DEFAULT_FILTER: &str = "off,sherd=info";
const WANTED_FILES: u64 = 10_000;

pub(super) fn start_logging(format: LogFormat) -> anyhow::Result<()> {
    let chosen = env::var("RUST_LOG").ok().filter(|filter| !filter.trim().is_empty());
    let filter = EnvFilter::try_new(chosen.as_deref().unwrap_or(DEFAULT_FILTER)).context("RUST_LOG")?;
    // A failed write would be reported to the same closed stream, with a panic.
    let logger = tracing_subscriber::fmt().with_env_filter(filter).with_writer(io::stderr).log_internal_errors(false);
    match format {
        LogFormat::Json => logger.json().flatten_event(true).init(),
        LogFormat::Text if io::stderr().is_terminal() => logger.with_target(chosen.is_some()).init(),
        LogFormat::Text => logger.with_target(chosen.is_some()).with_ansi(false).init(),
    }
    Ok(())
}

/// A node that has lost a thread would look alive while it does nothing.
pub(super) fn end_on_any_panic() {
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        report(panic);
        process::abort();
    }));
}

/// Shells start programs with as few as 256 files, and leave it to them to ask for more.
pub(super) fn raise_file_limit() -> io::Result<()> {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.map_or(WANTED_FILES, |most| most.min(WANTED_FILES));
    Ok(setrlimit(Resource::Nofile, Rlimit { current: current.map(|now| now.max(wanted)), maximum })?)
}

/// Turns a write past the file-size limit from a wordless death into an error that names its cause.
pub(super) fn survive_oversized_writes() -> io::Result<()> {
    signal(SignalKind::from_raw(Signal::XFSZ.as_raw())).map(drop)
}
