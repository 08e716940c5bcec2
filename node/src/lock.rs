//! One process at a time runs on a data directory, and the kernel says which.
//!
//! A pid in a file may belong to another program by now. The holder of a record lock cannot.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::net::SocketAddr;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::io::Errno;
use rustix::process::{FlockType, Pid, fcntl_getlk};
use serde::{Deserialize, Serialize};

const FILE: &str = "node.lock";

/// Where a running node can be reached.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Endpoints {
    /// Its process.
    pub pid: u32,
    /// Where it serves JSON-RPC.
    pub rpc: SocketAddr,
    /// Where it meets peers.
    pub addresses: Vec<String>,
}

/// The claim of this process to a data directory, until it is dropped.
///
/// Closing any other descriptor of the file would end it too, so the holder must not ask who holds its own directory.
pub struct DataLock(File);

impl DataLock {
    /// Claims `data`, which must exist.
    pub fn take(data: &Path) -> io::Result<Self> {
        let file = File::options().create(true).append(true).open(data.join(FILE))?;
        match fcntl_lock(&file, FlockOperation::NonBlockingLockExclusive) {
            Err(Errno::AGAIN | Errno::ACCESS) => {
                let pid = Self::holder(data).ok().flatten().map(|pid| format!(" (pid {})", pid.as_raw_pid()));
                let pid = pid.unwrap_or_default();
                Err(io::Error::other(format!("another node{pid} runs on it; stop that one, or give another --data")))
            }
            locked => locked.map_err(io::Error::from).and_then(|()| file.set_len(0)).map(|()| Self(file)),
        }
    }

    /// Tells other processes that the node has started.
    pub fn announce(&mut self, endpoints: &Endpoints) -> io::Result<()> {
        self.0.write_all(&serde_json::to_vec(endpoints)?)
    }

    /// Whether the claim is void, since its file or the whole directory was deleted.
    pub fn is_deleted(&self) -> bool {
        self.0.metadata().is_ok_and(|file| file.nlink() == 0)
    }

    /// The process that runs on `data`, if any.
    pub fn holder(data: &Path) -> io::Result<Option<Pid>> {
        let file = match File::open(data.join(FILE)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            file => file?,
        };
        let hidden = || io::Error::other("a node runs on it in another container");
        fcntl_getlk(file, &FlockType::WriteLock.into())?.map(|lock| lock.pid.ok_or_else(hidden)).transpose()
    }

    /// What the process that runs on `data` has announced, if it has.
    pub fn endpoints(data: &Path) -> Option<Endpoints> {
        let endpoints: Endpoints = serde_json::from_slice(&fs::read(data.join(FILE)).ok()?).ok()?;
        (Self::holder(data).ok()??.as_raw_pid().cast_unsigned() == endpoints.pid).then_some(endpoints)
    }
}
