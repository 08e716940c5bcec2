//! A testnet's directory. Commands that change it take turns, and files that are not the testnet's are never touched.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, bail, ensure};
use rustix::process::Pid;
use sherd_node::DataLock;

use crate::{Manifest, pid_file};

/// It also marks the directory as a testnet's.
const LOCK: &str = "testnet.lock";
const MANIFEST: &str = "network.json";
const GENESIS: &str = "genesis.json";
const NODES: &str = "nodes";
const LOGS: &str = "logs";
const PID_SUFFIX: &str = ".pid";

/// The directory of a local network.
#[derive(Debug, Clone)]
pub struct Folder(PathBuf);

impl Folder {
    /// Names a directory, which need not exist.
    pub fn new(path: &Path) -> anyhow::Result<Self> {
        Ok(Self(path::absolute(path).context("cannot use that --dir")?))
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Where the [`Manifest`] is.
    pub fn manifest(&self) -> PathBuf {
        self.0.join(MANIFEST)
    }

    /// Where the logs are.
    pub fn logs(&self) -> PathBuf {
        self.0.join(LOGS)
    }

    /// Whether a testnet was ever begun here.
    pub fn is_testnet(&self) -> bool {
        self.0.join(LOCK).exists()
    }

    pub(crate) fn genesis(&self) -> PathBuf {
        self.0.join(GENESIS)
    }

    pub(crate) fn data_of(&self, name: &str) -> PathBuf {
        self.0.join(NODES).join(name)
    }

    pub(crate) fn log_of(&self, name: &str) -> PathBuf {
        self.logs().join(format!("{name}.log"))
    }

    /// Whether a network was made here, even if its manifest is lost.
    pub(crate) fn has_network(&self) -> bool {
        self.manifest().exists() || self.genesis().exists()
    }

    /// The name of every node that may be running, found without the manifest.
    pub(crate) fn node_names(&self) -> io::Result<Vec<String>> {
        let list = |name| -> io::Result<Vec<_>> {
            if_present(fs::read_dir(self.0.join(name)))?.into_iter().flatten().map(|entry| Ok(entry?.path())).collect()
        };
        let (data, logs) = (list(NODES)?, list(LOGS)?);
        let with_data = data.iter().filter(|path| path.is_dir()).filter_map(|path| path.file_name()?.to_str());
        let launched = logs.iter().filter_map(|path| path.file_name()?.to_str()?.strip_suffix(PID_SUFFIX));
        let names: BTreeSet<_> = with_data.chain(launched).collect();
        Ok(names.into_iter().map(str::to_owned).collect())
    }

    /// The process that runs as this node, even if its data directory is gone.
    pub(crate) fn pid_of(&self, name: &str) -> io::Result<Option<Pid>> {
        match DataLock::holder(&self.data_of(name))? {
            None => pid_file::holder(&self.pid_file_of(name)),
            holder => Ok(holder),
        }
    }

    pub(crate) fn pid_file_of(&self, name: &str) -> PathBuf {
        self.logs().join(format!("{name}{PID_SUFFIX}"))
    }

    /// Makes this a testnet's directory, unless that would put a name that is in use at the mercy of `reset`.
    pub(crate) fn adopt(&self) -> anyhow::Result<()> {
        let taken = [MANIFEST, GENESIS, NODES, LOGS].into_iter().find(|name| self.0.join(name).exists());
        if let Some(name) = taken.filter(|_| !self.is_testnet()) {
            bail!("{} holds {name} but is not a testnet's; give another --dir", self.0.display());
        }
        let marked = fs::create_dir_all(&self.0).and_then(|()| File::create(self.0.join(LOCK)));
        marked.map(drop).with_context(|| format!("cannot write to {}", self.0.display()))
    }

    /// Waits for other commands to finish. They in turn wait until the file is dropped.
    pub(crate) fn lock(&self) -> anyhow::Result<File> {
        let file = if_present(File::open(self.0.join(LOCK)))?.with_context(|| self.no_testnet())?;
        file.lock().with_context(|| format!("cannot lock {}", self.0.display()))?;
        // The command before may have been `reset`.
        ensure!(file.metadata()?.nlink() > 0, self.no_testnet());
        Ok(file)
    }

    fn no_testnet(&self) -> String {
        format!("there is no testnet in {}; start one with `sherd testnet up`, or give --dir", self.0.display())
    }

    /// Reads the manifest, with today's paths and pids: the directory may have moved, and nodes may have died.
    pub fn load(&self) -> anyhow::Result<Manifest> {
        ensure!(self.is_testnet() && self.has_network(), self.no_testnet());
        let path = self.manifest();
        let read = || anyhow::Ok(serde_json::from_slice::<Manifest>(&fs::read(&path)?)?);
        let advice =
            || format!("cannot read {} (restore it, or start over with `sherd testnet reset`)", path.display());
        let mut manifest = read().with_context(advice)?;
        let version = manifest.version;
        ensure!(version == Manifest::VERSION, "{} has format {version}; use the sherd that wrote it", path.display());
        manifest.genesis = self.genesis();
        for node in &mut manifest.nodes {
            (node.data, node.log) = (self.data_of(&node.name), self.log_of(&node.name));
            let holder = self.pid_of(&node.name).with_context(|| node.data.display().to_string())?;
            node.pid = holder.map(|pid| pid.as_raw_pid());
        }
        Ok(manifest)
    }

    pub(crate) fn save(&self, manifest: &Manifest) -> anyhow::Result<()> {
        self.write(MANIFEST, &(serde_json::to_string_pretty(manifest)? + "\n"))
    }

    pub(crate) fn save_genesis(&self, text: &str) -> anyhow::Result<()> {
        self.write(GENESIS, text)
    }

    fn write(&self, name: &str, text: &str) -> anyhow::Result<()> {
        let path = self.0.join(name);
        sherd_files::replace(&path, text).with_context(|| format!("cannot write {}", path.display()))
    }

    /// Deletes the testnet's files, and the directory if nothing else is in it.
    pub(crate) fn erase(&self) -> io::Result<()> {
        for name in [NODES, LOGS] {
            if_present(fs::remove_dir_all(self.0.join(name)))?;
        }
        for name in [MANIFEST, GENESIS, LOCK] {
            if_present(fs::remove_file(self.0.join(name)))?;
        }
        // This fails, as it should, if the user keeps files here.
        drop(fs::remove_dir(&self.0));
        Ok(())
    }
}

pub(crate) fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}
