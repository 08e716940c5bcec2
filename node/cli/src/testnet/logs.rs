//! `sherd testnet logs`: the nodes' logs, merged by time, with each peer id named.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::thread;
use std::time::Duration;

use anyhow::Context;
use sherd_testnet::{Manifest, NodeEntry};

use crate::output;

/// How far back into each log the command looks.
const MAX_BYTES: u64 = 4 << 20;
const POLL: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// One node, such as node-3 or lookup [default: all]
    name: Option<String>,
    /// How many lines to show
    #[arg(short = 'n', long, value_name = "N", default_value_t = 100)]
    lines: usize,
    /// Go on to show new lines as they come
    #[arg(short, long)]
    follow: bool,
}

pub(crate) fn run(args: Args, manifest: &Manifest) -> anyhow::Result<()> {
    let nodes = match &args.name {
        Some(name) => std::slice::from_ref(&manifest.nodes[manifest.find(name)?]),
        None => &manifest.nodes,
    };
    let mut tails: Vec<_> = nodes.iter().map(|node| Tail { node, read: 0, time: String::new() }).collect();
    let mut most = args.lines;
    loop {
        let mut lines = Vec::new();
        for tail in &mut tails {
            tail.read_into(&mut lines).with_context(|| format!("cannot read {}", tail.node.log.display()))?;
        }
        lines.sort_by(|(one, _), (other, _)| one.cmp(other));
        lines[lines.len().saturating_sub(most)..]
            .iter()
            .try_for_each(|(_, line)| output::line(manifest.name_peers(line)))?;
        if !args.follow {
            return Ok(());
        }
        most = usize::MAX;
        thread::sleep(POLL);
    }
}

struct Tail<'a> {
    node: &'a NodeEntry,
    read: u64,
    /// The last timestamp, which also places the lines that have none.
    time: String,
}

impl Tail<'_> {
    /// Adds the whole lines that are new, each with its time.
    fn read_into(&mut self, lines: &mut Vec<(String, String)>) -> io::Result<()> {
        if !self.node.log.exists() {
            return Ok(());
        }
        let (mut file, mut bytes) = (File::open(&self.node.log)?, Vec::new());
        let start = self.read.max(file.metadata()?.len().saturating_sub(MAX_BYTES));
        file.seek(SeekFrom::Start(start))?;
        file.take(MAX_BYTES).read_to_end(&mut bytes)?;
        bytes.truncate(bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1));
        let starts_mid_line = start > self.read;
        self.read = start + bytes.len() as u64;
        for line in String::from_utf8_lossy(&bytes).lines().skip(starts_mid_line.into()) {
            if let Some(time) = line.split(' ').next().filter(|word| humantime::parse_rfc3339(word).is_ok()) {
                time.clone_into(&mut self.time);
            }
            lines.push((self.time.clone(), format!("{:<8} {line}", self.node.name)));
        }
        Ok(())
    }
}
