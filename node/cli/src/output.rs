//! Printing that never panics, as `println!` does when its reader has gone.

use std::fmt::{self, Display};
use std::io::{self, ErrorKind, Write};

use anyhow::Context;
use serde::Serialize;

/// Standard output was closed, as by `| head`. The command stops quietly.
#[derive(Debug)]
pub(crate) struct Closed;

impl Display for Closed {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("standard output is closed")
    }
}

impl std::error::Error for Closed {}

/// The command failed, and its log has said why.
#[derive(Debug)]
pub(crate) struct Logged;

impl Display for Logged {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("see the log")
    }
}

impl std::error::Error for Logged {}

/// Prints a result.
pub(crate) fn line(text: impl Display) -> anyhow::Result<()> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Err(Closed.into()),
        written => written.context("cannot write to standard output"),
    }
}

/// Prints what is not a result, to standard error.
pub(crate) fn note(text: impl Display) {
    // There is nowhere left to report a failure.
    let _ = writeln!(io::stderr(), "{text}");
}

/// The `--json` flag.
#[derive(clap::Args)]
pub(crate) struct Format {
    /// Print the result as JSON
    #[arg(long)]
    pub(crate) json: bool,
}

impl Format {
    /// Prints a result for scripts or for people.
    pub(crate) fn report(&self, json: &impl Serialize, text: impl Display) -> anyhow::Result<()> {
        if self.json { line(serde_json::to_string(json)?) } else { line(text) }
    }
}
