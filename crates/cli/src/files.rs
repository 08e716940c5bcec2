//! Files that operators write and pass around: read as editors save them, and written whole or not at all.

use std::fs::{File, Permissions};
use std::io::{ErrorKind, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use sherd_directory::Genesis;
use sherd_primitives::RealCrypto;
use sherd_testnet::Manifest;
use tempfile::{NamedTempFile, PersistError};

/// Several times a genesis with the most accounts and founders.
const MAX_BYTES: u64 = 64 << 20;

/// Reads text as UTF-8, or as its byte-order mark says.
pub(crate) fn read(path: &Path) -> anyhow::Result<String> {
    let (mut bytes, shown) = (Vec::new(), path.display());
    let size = File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes));
    ensure!(size.with_context(|| format!("cannot read {shown}"))? as u64 <= MAX_BYTES, "{shown} is over 64 MiB");
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!is_damaged && !text.contains('\0'), "{shown} is not UTF-8 text; save it as UTF-8");
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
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
    match draft(path, text)?.persist_noclobber(path) {
        Err(failure) if failure.error.kind() == ErrorKind::AlreadyExists => {
            bail!("{} exists, and is never overwritten; move it away or name another file", path.display())
        }
        written => settle(path, written),
    }
}

/// Writes a public file over its last version.
pub(crate) fn replace(path: &Path, text: &str) -> anyhow::Result<()> {
    settle(path, draft(path, text)?.persist(path))
}

/// A new name survives a power cut only once its folder is synced.
fn settle(path: &Path, renamed: Result<File, PersistError>) -> anyhow::Result<()> {
    let synced =
        renamed.map_err(|failure| failure.error).and_then(|_| File::open(path.with_file_name("."))?.sync_all());
    synced.with_context(|| format!("cannot write {}", path.display()))
}

fn draft(path: &Path, text: &str) -> anyhow::Result<NamedTempFile> {
    let attempt = || {
        let mut builder = tempfile::Builder::new();
        let file = builder.permissions(Permissions::from_mode(0o644)).tempfile_in(path.with_file_name("."))?;
        file.as_file().write_all(text.as_bytes())?;
        file.as_file().sync_all().map(|()| file)
    };
    attempt().with_context(|| format!("cannot write {}", path.display()))
}

/// The data directory of a node that was given none.
pub(crate) fn default_data() -> anyhow::Result<PathBuf> {
    Ok(sherd_client::home().context("give --data")?.join("node"))
}
