//! What a node asks of its process: enough files, and an end that is never silent or partial.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::{io, panic, process, thread};

use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

use super::log::Log;

const WANTED_FILES: u64 = 10_000;

/// A node that has lost a thread would look alive while it does nothing.
pub(super) fn end_on_any_panic(log: Log) {
    panic::set_hook(Box::new(move |panic| {
        let trace = Backtrace::capture();
        let trace = if trace.status() == BacktraceStatus::Captured { trace.to_string() } else { String::new() };
        log.fatal(&format!("thread {} {panic} {trace}", thread::current().name().unwrap_or("without a name")));
        log.flush();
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
