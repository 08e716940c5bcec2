//! Files that operators write and pass around. Each error names the file.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use sherd_directory::Genesis;
use sherd_primitives::RealCrypto;
use sherd_testnet::Manifest;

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

/// Writes a public file that must not exist yet.
pub(crate) fn create(path: &Path, text: &str) -> anyhow::Result<()> {
    match sherd_files::create(path, text) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            bail!("{} exists, and is never overwritten; move it away or name another file", path.display())
        }
        written => written.with_context(|| format!("cannot write {}", path.display())),
    }
}

/// Writes a public file over its last version.
pub(crate) fn replace(path: &Path, text: &str) -> anyhow::Result<()> {
    sherd_files::replace(path, text).with_context(|| format!("cannot write {}", path.display()))
}

/// The data directory of a node that was given none.
pub(crate) fn default_data() -> anyhow::Result<PathBuf> {
    Ok(sherd_client::home().context("give --data")?.join("node"))
}
