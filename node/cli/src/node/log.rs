//! A node's log: one line for each event, in one format to the last line.
//!
//! Only one thread writes to standard error, so a reader that stops reading holds up nothing else.

use std::env;
use std::io::{self, IsTerminal, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, Sender};
use std::thread;
use std::time::{Duration, SystemTime};

use anyhow::Context;
use serde_json::json;
use tracing_subscriber::EnvFilter;

use super::options::LogFormat;

const DEFAULT_FILTER: &str = "off,sherd=info";
/// Lines beyond this are dropped and counted.
const MAX_QUEUED_BYTES: usize = 1 << 20;
/// How long unwritten lines may hold up the exit.
const FLUSH_LIMIT: Duration = Duration::from_secs(2);

enum Entry {
    Line(String),
    /// Answered once every earlier line is written.
    Flush(Sender<()>),
}

#[derive(Default)]
struct Backlog {
    bytes: AtomicUsize,
    dropped_lines: AtomicUsize,
}

#[derive(Clone)]
pub(super) struct Log {
    format: LogFormat,
    queue: Sender<Entry>,
    backlog: Arc<Backlog>,
}

impl Log {
    pub(super) fn start(format: LogFormat, mut sink: impl Write + Send + 'static) -> io::Result<Self> {
        let ((queue, entries), backlog) = (mpsc::channel(), Arc::<Backlog>::default());
        let log = Self { format, queue, backlog: backlog.clone() };
        // There is nowhere to report a failed write.
        thread::Builder::new().name("log".into()).spawn(move || {
            for entry in entries {
                match entry {
                    Entry::Line(line) => {
                        drop(sink.write_all(line.as_bytes()));
                        let is_drained = backlog.bytes.fetch_sub(line.len(), Relaxed) == line.len();
                        if is_drained && let dropped @ 1.. = backlog.dropped_lines.swap(0, Relaxed) {
                            let message = format!("dropped {dropped} lines, as the log was not read in time");
                            drop(sink.write_all(event(format, "WARN", &message).as_bytes()));
                        }
                    }
                    Entry::Flush(done) => _ = done.send(()),
                }
            }
        })?;
        Ok(log)
    }

    /// Makes this the log of every `tracing` event that `RUST_LOG` admits.
    pub(super) fn subscribe(&self) -> anyhow::Result<()> {
        let chosen = env::var("RUST_LOG").ok().filter(|filter| !filter.trim().is_empty());
        let filter = EnvFilter::try_new(chosen.as_deref().unwrap_or(DEFAULT_FILTER)).context("RUST_LOG")?;
        let log = self.clone();
        // Its own errors would go straight to standard error.
        let logger = tracing_subscriber::fmt()
            .with_env_filter(filter)
            .with_writer(move || log.clone())
            .log_internal_errors(false);
        match self.format {
            LogFormat::Json => logger.json().flatten_event(true).init(),
            LogFormat::Text if io::stderr().is_terminal() => logger.with_target(chosen.is_some()).init(),
            LogFormat::Text => logger.with_target(chosen.is_some()).with_ansi(false).init(),
        }
        Ok(())
    }

    /// Says why the process ends, whatever the filter and the backlog.
    pub(super) fn fatal(&self, cause: &str) {
        self.push(match self.format {
            LogFormat::Text => one_line(&format!("error: {cause}")),
            LogFormat::Json => event(self.format, "ERROR", cause),
        });
    }

    /// Waits until every line is written, or for [`FLUSH_LIMIT`].
    pub(super) fn flush(&self) {
        let (done, written) = mpsc::channel();
        drop(self.queue.send(Entry::Flush(done)));
        _ = written.recv_timeout(FLUSH_LIMIT);
    }

    fn push(&self, line: String) {
        self.backlog.bytes.fetch_add(line.len(), Relaxed);
        drop(self.queue.send(Entry::Line(line)));
    }
}

/// The subscriber writes each event whole, in one call.
impl Write for Log {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        if self.backlog.bytes.load(Relaxed) < MAX_QUEUED_BYTES {
            self.push(one_line(&String::from_utf8_lossy(event)));
        } else {
            self.backlog.dropped_lines.fetch_add(1, Relaxed);
        }
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A line like the subscriber's, for what no filter may hide.
fn event(format: LogFormat, level: &str, message: &str) -> String {
    let timestamp = humantime::format_rfc3339_micros(SystemTime::now()).to_string();
    one_line(&match format {
        LogFormat::Text => format!("{timestamp} {level:>5} {message}"),
        LogFormat::Json => {
            json!({ "timestamp": timestamp, "level": level, "message": message, "target": module_path!() }).to_string()
        }
    })
}

/// A line break in a path or in a peer's words must not pass for another event.
fn one_line(text: &str) -> String {
    text.trim_end().replace(['\n', '\r'], " ") + "\n"
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};

    use serde_json::Value;

    use super::*;

    #[test]
    fn lines_that_nobody_reads_are_dropped_whole_and_counted() {
        const LINES: usize = 4_096;
        let (reader, writer) = io::pipe().unwrap();
        let mut log = Log::start(LogFormat::Json, writer).unwrap();
        let line = format!("{{\n\"message\": \"{}\"}}\n", "x".repeat(1_000));
        (0..LINES).for_each(|_| log.write_all(line.as_bytes()).unwrap());
        drop(log);

        let (mut kept, mut dropped) = (0, 0);
        for line in BufReader::new(reader).lines() {
            let event: Value = serde_json::from_str(&line.unwrap()).unwrap();
            match event["message"].as_str().unwrap().strip_prefix("dropped ") {
                Some(rest) => dropped += rest.split(' ').next().unwrap().parse::<usize>().unwrap(),
                None => kept += 1,
            }
        }
        assert!(dropped > 0);
        assert_eq!(kept + dropped, LINES);
    }
}
