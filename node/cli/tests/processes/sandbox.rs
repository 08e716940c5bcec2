//! A folder to run commands in. When it is dropped, nothing that was started there is left running.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use sherd_client::Rpc;
use sherd_node::DataLock;
use tempfile::TempDir;

const TIMEOUT: Duration = Duration::from_secs(90);
static TURN: Mutex<()> = Mutex::new(());

/// Polls until `look` finds something.
#[track_caller]
pub(crate) fn wait_for<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(began.elapsed() < TIMEOUT, "gave up waiting for {what}");
        thread::sleep((began.elapsed() / 50).clamp(Duration::from_millis(2), Duration::from_millis(100)));
    }
}

#[track_caller]
pub(crate) fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

pub(crate) fn send_signal(pid: i32, signal: Signal) {
    kill_process(Pid::from_raw(pid).unwrap(), signal).unwrap();
}

pub(crate) struct Sandbox {
    folder: TempDir,
    _turn: MutexGuard<'static, ()>,
}

impl Sandbox {
    pub(crate) fn new() -> Self {
        Self { _turn: TURN.lock().unwrap_or_else(PoisonError::into_inner), folder: TempDir::new().unwrap() }
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// A shell line, in which `sherd` is the binary under test and takes over the shell's pid.
    fn command(&self, line: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-c", &format!("sherd() {{ exec \"$0\" \"$@\"; }}; {line}"), env!("CARGO_BIN_EXE_sherd")]);
        command.current_dir(self.folder.path()).env("SHERD_HOME", self.path("home")).stdin(Stdio::null());
        for variable in ["RUST_LOG", "SHERD_RPC", "SHERD_PRIVATE_KEY"] {
            command.env_remove(variable);
        }
        command
    }

    /// Runs a line that must succeed, and gives its output.
    #[track_caller]
    pub(crate) fn run(&self, line: &str) -> String {
        let output = self.command(line).output().unwrap();
        assert!(output.status.success(), "`{line}` failed: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    pub(crate) fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{line} --json"))).unwrap()
    }

    /// Runs a line that must fail with a last line that has all of `words`.
    #[track_caller]
    pub(crate) fn refuse(&self, line: &str, words: &[&str]) {
        let mut process = self.spawn("refused", line);
        assert!(matches!(process.wait().code(), Some(1 | 2)), "`{line}` did not fail: {}", process.output());
        let output = process.output();
        let last = output.lines().last().unwrap_or_default();
        assert!(last.starts_with("error: ") && words.iter().all(|word| last.contains(word)), "`{line}` said: {output}");
    }

    /// Starts a line in the background, with all its output in `NAME.log`.
    pub(crate) fn spawn(&self, name: &str, line: &str) -> Process {
        let log = self.path(&format!("{name}.log"));
        let file = File::create(&log).unwrap();
        Process { child: self.command(line).stdout(file.try_clone().unwrap()).stderr(file).spawn().unwrap(), log }
    }

    /// Starts `sherd node --data NAME` on free loopback ports, and waits until it serves.
    pub(crate) fn node(&self, name: &str, flags: &str) -> (Process, Rpc) {
        let line = format!("sherd node --data {name} --rpc-port 0 --listen /ip4/127.0.0.1/tcp/0 {flags}");
        let process = self.spawn(&name.replace('/', "-"), &line);
        (process, self.connect(name))
    }

    /// Waits until the node that runs on `data` serves.
    pub(crate) fn connect(&self, data: &str) -> Rpc {
        let endpoints = wait_for("a node to start", || DataLock::endpoints(&self.path(data)));
        Rpc::new(endpoints.rpc.to_string().parse().unwrap())
    }

    /// The processes that run in this sandbox, as the kernel lists them.
    pub(crate) fn processes(&self) -> Vec<i32> {
        let here = self.folder.path().canonicalize().unwrap();
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let inside = entries.filter(|entry| fs::read_link(entry.path().join("cwd")).is_ok_and(|cwd| cwd == here));
        inside.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        for entry in fs::read_dir(self.folder.path()).into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            let report = match name.ends_with(".log") {
                true => format!("tail -n 15 {name}"),
                false => format!("(sherd testnet status --dir {name}) && sherd testnet logs --dir {name} -n 60"),
            };
            if let Some(output) = thread::panicking().then(|| self.command(&report).output().ok()).flatten() {
                eprint!("{}", String::from_utf8_lossy(&output.stdout));
            }
            drop(self.command(&format!("sherd testnet reset --dir {name}")).output());
        }
    }
}

/// A background process, killed when dropped.
pub(crate) struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    pub(crate) fn output(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    #[track_caller]
    pub(crate) fn wait_to_say(&self, words: &str) {
        wait_until(words, || self.output().contains(words));
    }

    #[track_caller]
    pub(crate) fn wait(&mut self) -> ExitStatus {
        wait_for("a process to end", || self.child.try_wait().unwrap())
    }

    #[track_caller]
    pub(crate) fn end_with(&mut self, signal: Signal) -> ExitStatus {
        send_signal(self.child.id().cast_signed(), signal);
        self.wait()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        drop(self.child.kill());
        drop(self.child.wait());
    }
}
