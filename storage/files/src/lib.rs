//! Small text files. They are read as editors save them, and written whole or not at all, to survive a power cut.

use std::fs::{DirBuilder, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;

use tempfile::{NamedTempFile, PersistError};
use zeroize::Zeroizing;

/// Several times a genesis with the most accounts and founders.
const MAX_BYTES: usize = 64 << 20;
const MAX_SECRET_BYTES: usize = 64 << 10;

/// Reads a public file, with `\n` for every kind of line end.
pub fn read(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    if File::open(path)?.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)? > MAX_BYTES {
        return Err(io::Error::other("it is over 64 MiB"));
    }
    let text = decode(&bytes)?;
    if text.contains('\0') { Err(not_text()) } else { Ok(text.replace("\r\n", "\n").replace('\r', "\n")) }
}

/// Reads a key or a password, and leaves no copy of it in memory.
pub fn read_secret(source: impl Read) -> io::Result<Zeroizing<String>> {
    // Allocated once, so that growing leaves no copy behind.
    let mut bytes = Zeroizing::new(Vec::with_capacity(MAX_SECRET_BYTES + 1));
    if source.take(MAX_SECRET_BYTES as u64 + 1).read_to_end(&mut bytes)? > MAX_SECRET_BYTES {
        return Err(io::Error::other("it is over 64 KiB, which no key or password file is"));
    }
    decode(&bytes).map(Zeroizing::new)
}

/// As UTF-8, or as a byte-order mark says.
fn decode(bytes: &[u8]) -> io::Result<String> {
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(bytes);
    if is_damaged { Err(not_text()) } else { Ok(text.into_owned()) }
}

fn not_text() -> io::Error {
    io::Error::other("it is not Unicode text: save it as UTF-8")
}

/// Writes a public file. If it exists, it stays as it is and the error is [`io::ErrorKind::AlreadyExists`].
pub fn create(path: &Path, text: &str) -> io::Result<()> {
    settle(path, draft(path, text, 0o644)?.persist_noclobber(path))
}

/// The same for a file that only its owner may read, in a folder that is made likewise if need be.
pub fn create_secret(path: &Path, text: &str) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder_of(path))?;
    settle(path, draft(path, text, 0o600)?.persist_noclobber(path))
}

/// Writes a public file over its last version. A reader sees one or the other.
pub fn replace(path: &Path, text: &str) -> io::Result<()> {
    settle(path, draft(path, text, 0o644)?.persist(path))
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn draft(path: &Path, text: &str, mode: u32) -> io::Result<NamedTempFile> {
    let file = tempfile::Builder::new().permissions(Permissions::from_mode(mode)).tempfile_in(folder_of(path))?;
    file.as_file().write_all(text.as_bytes())?;
    file.as_file().sync_all().map(|()| file)
}

/// A new name survives a power cut only once its folder is synced.
fn settle(path: &Path, renamed: Result<File, PersistError>) -> io::Result<()> {
    renamed.map_err(|failure| failure.error)?;
    File::open(folder_of(path))?.sync_all()
}
