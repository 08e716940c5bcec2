//! How the launcher knows a node whose data directory, and with it its lock, was deleted.
//!
//! The node inherits the file, locked, as its standard input. So the pid in it is true for as long as it is locked.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;

use rustix::process::Pid;

use crate::folder::if_present;

/// An empty, locked file, for a node that is about to start.
pub(crate) fn create(path: &Path) -> io::Result<File> {
    // A new file, since another command may be testing the lock of the old one.
    if_present(std::fs::remove_file(path))?;
    let file = File::create_new(path)?;
    file.lock()?;
    Ok(file)
}

/// The process that was started with the file, while it runs.
pub(crate) fn holder(path: &Path) -> io::Result<Option<Pid>> {
    let Some(file) = if_present(File::open(path))? else { return Ok(None) };
    match file.try_lock_shared() {
        Ok(()) => Ok(None),
        Err(TryLockError::WouldBlock) => {
            Ok(io::read_to_string(file)?.parse().ok().filter(|&pid| pid > 0).and_then(Pid::from_raw))
        }
        Err(TryLockError::Error(error)) => Err(error),
    }
}
