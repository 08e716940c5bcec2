//! Files that operators write and pass around. Each error names the file.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use sherd_client::printable;
use sherd_directory::{Genesis, Recovery};
use sherd_primitives::RealCrypto;
use sherd_testnet::Manifest;

/// Where a data directory remembers its network.
pub(crate) const GENESIS: &str = "genesis.json";
/// Where it remembers the recovery that it follows.
pub(crate) const RECOVERY: &str = "recovery.json";

pub(crate) fn read(path: &Path) -> anyhow::Result<String> {
    sherd_files::read(path).with_context(|| format!("cannot read {}", path.display()))
}

/// Reads and checks a genesis file.
pub(crate) fn read_genesis(path: &Path) -> anyhow::Result<Genesis> {
    let (text, shown) = (read(path)?, path.display());
    let is_manifest = serde_json::from_str::<Manifest>(&text).is_ok();
    ensure!(!is_manifest, "{shown} is a testnet's manifest, not its genesis; give the genesis.json beside it");
    Genesis::parse(&text, &RealCrypto::default()).with_context(|| format!("{shown} is not a usable genesis"))
}

/// Reads and checks a recovery file.
pub(crate) fn read_recovery(path: &Path, genesis: &Genesis) -> anyhow::Result<Recovery> {
    let recovery = Recovery::parse(&read(path)?, genesis.hash(), &RealCrypto::default());
    recovery.map_err(|error| anyhow!("{} is not a usable recovery: {}", path.display(), printable(&error.to_string())))
}

/// The recovery that a data directory follows. Most follow the empty one.
pub(crate) fn remembered_recovery(data: &Path, genesis: &Genesis) -> anyhow::Result<Recovery> {
    let path = data.join(RECOVERY);
    if path.exists() { read_recovery(&path, genesis) } else { Ok(Recovery::default()) }
}

/// Writes a public file that must not exist yet.
pub(crate) fn create(path: &Path, text: &str) -> anyhow::Result<()> {
    match sherd_files::create(path, text) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Err(exists(path)),
        written => written.with_context(|| format!("cannot write {}", path.display())),
    }
}

/// Refuses early, before slow work, a path that [`create`] would refuse for being taken.
pub(crate) fn check_free(path: &Path) -> anyhow::Result<()> {
    if path.exists() { Err(exists(path)) } else { Ok(()) }
}

fn exists(path: &Path) -> anyhow::Error {
    anyhow!("{} exists, and is never overwritten; move it away or name another file", path.display())
}

/// Writes a public file over its last version.
pub(crate) fn replace(path: &Path, text: &str) -> anyhow::Result<()> {
    sherd_files::replace(path, text).with_context(|| format!("cannot write {}", path.display()))
}

/// The data directory of a node that was given none.
pub(crate) fn default_data() -> anyhow::Result<PathBuf> {
    Ok(sherd_client::home().context("give --data")?.join("node"))
}
