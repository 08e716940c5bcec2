//! Starting and stopping node processes. A signal goes only to a process that holds one of a node's locks.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, kill_process, test_kill_process};
use sherd_node::{DataLock, Endpoints};

use crate::{Folder, NodeEntry, pid_file};

const POLL: Duration = Duration::from_millis(5);
/// Loading a large state on a busy machine takes a while.
const START_LIMIT: Duration = Duration::from_secs(120);
/// After this long, a node that was asked to stop is killed.
const STOP_LIMIT: Duration = Duration::from_secs(15);
/// A process that has ended stays listed until its parent notices, which some never do.
const REAP_LIMIT: Duration = Duration::from_millis(500);

/// How to end a node.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    /// SIGTERM: it finishes its writes.
    Cleanly,
    /// SIGKILL: as in a crash.
    Kill,
}

/// Starts nodes.
pub struct Launcher {
    /// The `sherd` binary.
    pub binary: PathBuf,
    /// Set when the user gives up, which fails whatever is being waited for.
    pub interrupted: Arc<AtomicBool>,
}

impl Launcher {
    /// Whether the user has given up.
    pub fn is_interrupted(&self) -> bool {
        self.interrupted.load(Ordering::Relaxed)
    }

    /// Sleeps between two looks at something, unless the user has given up.
    pub(crate) fn pause(&self, duration: Duration) -> anyhow::Result<()> {
        ensure!(!self.is_interrupted(), "interrupted before the network was ready");
        thread::sleep(duration);
        Ok(())
    }

    /// Runs `sherd node` with `flags`, and returns once it listens. On failure no process is left.
    pub(crate) fn start(&self, folder: &Folder, node: &NodeEntry, flags: Vec<OsString>) -> anyhow::Result<Endpoints> {
        fs::create_dir_all(node.log.parent().unwrap_or(Path::new(".")))?;
        let log = File::options().create(true).append(true).open(&node.log);
        let log = log.with_context(|| format!("cannot write {}", node.log.display()))?;
        let logged_before = log.metadata()?.len();
        let pid_path = folder.pid_file_of(&node.name);
        let mut pid_file =
            pid_file::create(&pid_path).with_context(|| format!("cannot write {}", pid_path.display()))?;
        let mut command = Command::new(&self.binary);
        command.arg("node").args(flags).stdin(pid_file.try_clone()?).stdout(Stdio::null()).stderr(log);
        // In a group of its own, a node does not get the terminal's Ctrl-C.
        let mut child = command.process_group(0).spawn().with_context(|| format!("cannot start {}", node.name))?;
        let noted = pid_file.write_all(child.id().to_string().as_bytes()).context("cannot write a pid file");
        let started = noted.and_then(|()| self.await_start(&mut child, node, logged_before));
        if started.is_ok() {
            thread::spawn(move || child.wait());
        } else {
            child.kill()?;
            child.wait()?;
        }
        started
    }

    fn await_start(&self, child: &mut Child, node: &NodeEntry, logged_before: u64) -> anyhow::Result<Endpoints> {
        let deadline = Instant::now() + START_LIMIT;
        while Instant::now() < deadline {
            if let Some(endpoints) = DataLock::endpoints(&node.data).filter(|found| found.pid == child.id()) {
                return Ok(endpoints);
            }
            if let Some(status) = child.try_wait()? {
                let cause = last_error(&node.log, logged_before).unwrap_or_else(|| status.to_string());
                bail!("{} did not start: {cause}", node.name);
            }
            self.pause(POLL)?;
        }
        bail!("{} did not start in {} s; see {}", node.name, START_LIMIT.as_secs(), node.log.display())
    }
}

/// The error that a node ended with, if its log has one after the first `from` bytes.
fn last_error(log: &Path, from: u64) -> Option<String> {
    let (mut file, mut text) = (File::open(log).ok()?, String::new());
    file.seek(SeekFrom::Start(from)).and_then(|_| file.read_to_string(&mut text)).ok()?;
    Some(text.lines().last()?.trim_start_matches("error: ").to_owned())
}

/// Ends these nodes, and says how many of them ran.
pub(crate) fn stop(folder: &Folder, names: &[String], how: Stop) -> anyhow::Result<usize> {
    let all_ended = || names.iter().all(|name| matches!(folder.pid_of(name), Ok(None)));
    let pids = signal(folder, names, if how == Stop::Kill { Signal::KILL } else { Signal::TERM })?;
    if !wait(STOP_LIMIT, all_ended) {
        signal(folder, names, Signal::KILL)?;
        ensure!(wait(STOP_LIMIT, all_ended), "a node outlived SIGKILL; check the disk that holds its data");
    }
    wait(REAP_LIMIT, || pids.iter().all(|&pid| test_kill_process(pid).is_err()));
    Ok(pids.len())
}

fn signal(folder: &Folder, names: &[String], signal: Signal) -> anyhow::Result<Vec<Pid>> {
    let mut pids = Vec::new();
    for name in names {
        let failed = || format!("cannot stop the node in {}", folder.data_of(name).display());
        let Some(pid) = folder.pid_of(name).with_context(failed)? else { continue };
        match kill_process(pid, signal) {
            Ok(()) | Err(Errno::SRCH) => pids.push(pid),
            Err(refusal) => return Err(refusal).with_context(failed),
        }
    }
    Ok(pids)
}

fn wait(limit: Duration, is_done: impl Fn() -> bool) -> bool {
    let deadline = Instant::now() + limit;
    while !is_done() && Instant::now() < deadline {
        thread::sleep(POLL);
    }
    is_done()
}
